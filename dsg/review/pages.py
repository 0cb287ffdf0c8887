"""Draws the page's screens, with the report's own templates and wording."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, FileSystemLoader

from datasets_dsg import limits
from datasets_dsg.languages.wording import LANGUAGES, wording
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS

from ..assessment.record import GRAVITIES
from ..report import page
from ..report.corrections import NAME_CHARACTERS, TEXT_CHARACTERS, Verdict
from ..report.numbers import ShownScale
from ..report.reviewed import ReviewedFinding, claim_of
from .decisions import Refused, last_step
from .labels import agreement, all_labels
from .queue import PEOPLE_A_PAGE, TABS, Filters, Search, by_person
from .transcript import marked_turns, verbatim
from .uploads import UPLOAD_BYTES, Upload
from .workspace import Workspace


def address_of(interview_id: str) -> str:
    return f"interview?{urlencode({'id': interview_id})}"


def _step_name(own: ReviewedFinding | Verdict) -> str:
    return "-".join(map(str, claim_of(own if isinstance(own, Verdict) else own.finding)))


def _verdict(own: ReviewedFinding, action: str) -> dict[str, object]:
    fields = asdict(own.finding) | {"action": action, "words": own.words}
    return {name: fields[name] for name in Verdict.model_fields}


assert page.TEMPLATES.loader
_TEMPLATES = page.TEMPLATES.overlay(
    loader=ChoiceLoader([FileSystemLoader(Path(__file__).parent / "templates"), page.TEMPLATES.loader])
)
_TEMPLATES.filters = _TEMPLATES.filters | {
    "address": address_of,
    "step": _step_name,
    "verdict": _verdict,
    "verbatim": verbatim,
    "sentence_case": lambda text: text[:1].upper() + text[1:],
}


def report_styles() -> str:
    return _TEMPLATES.get_template("report.css").render()


@dataclass(frozen=True)
class Viewer:
    name: str
    # Empty until they choose one. A screen then has the language of its interviews.
    language: str

    def language_for(self, spoken: Collection[str] = ()) -> str:
        return self.language or (next(iter(spoken)) if len(spoken) == 1 else "en")


def _render(name: str, viewer: Viewer, language: str, **values: object) -> str:
    shared = {
        "page": name,
        "language": language,
        "languages": {code: wording(code, "review")["language"] for code in LANGUAGES},
        "say": wording(language),
        "tell": wording(language, "review"),
        "reviewer": viewer.name,
        "name_characters": NAME_CHARACTERS,
        "text_characters": TEXT_CHARACTERS,
    }
    return _TEMPLATES.get_template(f"{name}.html").render(values | shared)


def queue_page(workspace: Workspace, search: Search, filters: Filters, viewer: Viewer) -> str:
    entries = workspace.entries()
    language, matching = viewer.language_for(workspace.languages), search.matching(entries, filters)
    people = by_person(filter(TABS[filters.show], matching))
    pages = max(1, math.ceil(len(people) / PEOPLE_A_PAGE))
    number = min(filters.page, pages)
    shown = people[(number - 1) * PEOPLE_A_PAGE : number * PEOPLE_A_PAGE]

    reviews, unreadable = {}, workspace.unreadable()
    for entry in (entry for visits in shown for entry in visits if entry.flag_is_open):
        try:
            reviews[entry.id] = workspace.review(entry.id)
        except DsgError as error:
            unreadable.append(str(error))
        except Refused:
            continue

    def link(**changes: object) -> str:
        return f"./?{urlencode(filters.model_copy(update={'page': 1} | changes).model_dump(exclude_defaults=True))}"

    return _render(
        "queue",
        viewer,
        language,
        entries=entries,
        unreadable=unreadable,
        filters=filters,
        simulated={entry.simulated for entry in entries},
        counts={name: sum(map(belongs, matching)) for name, belongs in TABS.items()},
        people=shown,
        reviews=reviews,
        number=number,
        pages=pages,
        link=link,
        levels=GRAVITIES,
        items=ITEMS,
        shown_on=cache(partial(ShownScale, language=language)),
    )


def interview_page(workspace: Workspace, interview_id: str, viewer: Viewer) -> str:
    review = workspace.review(interview_id)
    language = viewer.language or review.report.language
    undone = last_step(review, viewer.name)
    verdicts = [change for number in undone if isinstance(change := review.standing[number].change, Verdict)]
    values = page.context(review.report, review, language) | {
        "turns": marked_turns(review),
        "visits": workspace.visits_of(review.report.person),
        "has_recording": workspace.recording(interview_id) is not None,
        "undo": [{"action": "undo", "number": number} for number in undone],
        "undone_step": _step_name(verdicts[0]) if verdicts else "",
    }
    values.pop("language")
    return _render("interview", viewer, language, **values)


def labels_page(workspace: Workspace, viewer: Viewer) -> str:
    labels = all_labels(workspace.reviews())
    return _render(
        "labels", viewer, viewer.language_for(workspace.languages), labels=labels, agreement=agreement(labels)
    )


def uploads_page(workspace: Workspace, uploads: Sequence[Upload], viewer: Viewer) -> str:
    sizes = {"transcript": limits.TRANSCRIPT_BYTES // limits.MIB, "recording": UPLOAD_BYTES // limits.MIB}
    return _render("uploads", viewer, viewer.language_for(workspace.languages), uploads=uploads, sizes=sizes)


def problem_page(message: str, viewer: Viewer) -> str:
    return _render("problem", viewer, viewer.language_for(), message=message)
