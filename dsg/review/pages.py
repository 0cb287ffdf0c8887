"""Draws the page's screens, with the report's templates and wording."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, FileSystemLoader

from datasets_dsg import limits
from datasets_dsg.languages.wording import LANGUAGES, wording
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS

from ..assessment.record import FLAG_ORDER
from ..report import page
from ..report.corrections import NAME_CHARACTERS, TEXT_CHARACTERS, Change, Undo
from ..report.numbers import ShownScale
from ..report.person import visits_context
from ..report.reviewed import SELF_HARM, Quotation, Review, ReviewedItem, Step, claim_of
from .decisions import JUDGEMENTS, Refused, last_step, settling, verdict_on
from .labels import agreement, all_labels
from .queue import PEOPLE_A_PAGE, TABS, Filters, Search, by_person, is_finished
from .transcript import marked_turns, surroundings, verbatim
from .uploads import UPLOAD_BYTES, Upload
from .workspace import Workspace


def address(screen: str, filters: Filters | None = None, **query: object) -> str:
    """The queue's filters travel along, so that the next interview is the next of that search."""
    query = (filters.model_dump(exclude_defaults=True) if filters else {}) | query
    return f"{screen}?{urlencode(query)}" if query else screen


def _anchor(quotation: Quotation) -> str:
    return "-".join(map(str, claim_of(quotation.finding)))


def _undoing(step: Step) -> list[Change]:
    return [Undo(number=number) for number in step.corrections]


assert page.TEMPLATES.loader
_TEMPLATES = page.TEMPLATES.overlay(
    loader=ChoiceLoader([FileSystemLoader(Path(__file__).parent / "templates"), page.TEMPLATES.loader])
)
_TEMPLATES.filters = _TEMPLATES.filters | {
    "anchor": _anchor,
    "verbatim": verbatim,
    "dumped": lambda changes: [change.model_dump() for change in changes],
}
_TEMPLATES.globals = _TEMPLATES.globals | {
    "address": address,
    "settling": settling,
    "surroundings": surroundings,
    "undoing": _undoing,
    "verdict_on": verdict_on,
    "name_characters": NAME_CHARACTERS,
    "text_characters": TEXT_CHARACTERS,
    "languages": {code: wording(code, "review")["language"] for code in LANGUAGES},
}


def report_styles() -> str:
    return _TEMPLATES.get_template("report.css").render()


@dataclass(frozen=True)
class Viewer:
    name: str
    # Empty until they choose one. A screen then has the language of its interviews.
    language: str

    def language_for(self, spoken: Collection[str]) -> str:
        return self.language or (next(iter(spoken)) if len(spoken) == 1 else "en")


def _render(screen: str, viewer: Viewer, context: dict[str, object], **values: object) -> str:
    shared = {"screen": screen, "reviewer": viewer.name, "filters": None}
    return _TEMPLATES.get_template(f"{screen}.html").render(context | shared | values)


def queue_page(workspace: Workspace, search: Search, filters: Filters, viewer: Viewer) -> str:
    entries = workspace.entries()
    language, rows = viewer.language_for(workspace.languages), search.rows(entries, filters)
    people = by_person(row for row in rows if TABS[filters.show](row.entry))
    pages = max(1, math.ceil(len(people) / PEOPLE_A_PAGE))
    number = min(filters.page, pages)
    shown = people[(number - 1) * PEOPLE_A_PAGE : number * PEOPLE_A_PAGE]

    # Gravest first, and whatever the filters hide.
    visits = defaultdict(list)
    for entry in entries:
        visits[entry.person].append(entry)
    flagged = {}
    for entry in (row.entry for person in shown for row in person if row.entry.flag_is_open):
        # It may have been damaged or removed since it was listed.
        with suppress(DsgError, Refused):
            flagged[entry.id] = workspace.review(entry.id)

    return _render(
        "queue",
        viewer,
        page.wording_context(language),
        entries=entries,
        faults=workspace.faults(),
        filters=filters.model_copy(update={"page": 1}),
        simulated={entry.simulated for entry in entries},
        counts={name: sum(belongs(row.entry) for row in rows) for name, belongs in TABS.items()},
        has_next=not all(is_finished(row.entry) for person in people for row in person),
        people=shown,
        visits=visits,
        flagged=flagged,
        number=number,
        pages=pages,
        levels=FLAG_ORDER,
        items=ITEMS,
        shown_on=cache(partial(ShownScale, language=language)),
    )


def _is_waiting(item: ReviewedItem, review: Review) -> bool:
    if item.name == SELF_HARM and review.flag.state:
        return review.flag.state == "open"
    is_unread = any(quotation.state == "unchecked" for quotation in item.quotations)
    return is_unread and not (item.settlement or review.signature)


def interview_page(workspace: Workspace, interview_id: str, filters: Filters, viewer: Viewer) -> str:
    review = workspace.review(interview_id)
    items = list(review.items.values())
    return _render(
        "interview",
        viewer,
        page.report_context(review, viewer.language),
        filters=filters,
        flag_first=sorted(items, key=lambda item: not (item.name == SELF_HARM and review.flag.state)),
        waiting=[item.name for item in items if _is_waiting(item, review)],
        judgements=JUDGEMENTS,
        turns=marked_turns(review),
        visits=workspace.visits_of(review.report.person),
        has_recording=workspace.recording(interview_id) is not None,
        is_added=workspace.is_added(interview_id),
        can_correct_speakers=workspace.can_correct_speakers(review.report),
        last_step=last_step(review, viewer.name),
        person_page=None,
    )


def person_page(workspace: Workspace, person: str, viewer: Viewer) -> str:
    if not (links := {entry.id: address("interview", id=entry.id) for entry in workspace.visits_of(person)}):
        raise Refused("not_found", 404)
    return _render("chart", viewer, visits_context(list(map(workspace.review, links)), links, viewer.language))


def labels_page(workspace: Workspace, viewer: Viewer) -> str:
    labels, context = all_labels(workspace.reviews()), page.wording_context(viewer.language_for(workspace.languages))
    return _render("labels", viewer, context, labels=labels, agreement=agreement(labels))


def uploads_page(workspace: Workspace, uploads: Sequence[Upload], viewer: Viewer) -> str:
    sizes = {"transcript": limits.TRANSCRIPT_BYTES // limits.MIB, "recording": UPLOAD_BYTES // limits.MIB}
    context = page.wording_context(viewer.language_for(workspace.languages))
    return _render("uploads", viewer, context, uploads=uploads, sizes=sizes)


def problem_page(message: str, language: str, viewer: Viewer) -> str:
    return _render("problem", viewer, page.wording_context(language), message=message)
