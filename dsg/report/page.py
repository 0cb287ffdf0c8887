"""Renders the pages. Everything that a person or an LLM wrote is escaped."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from datasets_dsg.languages.sentences import without_tags
from datasets_dsg.languages.wording import wording
from datasets_dsg.upgrade import REPORT_MARK

from ..assessment.record import Assessment, Sentence, statement_key
from .listing import Entry
from .numbers import ShownScale, clock, percent
from .reviewed import Review

VERSION = 3

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "clock": clock,
    "percent": percent,
    "named": lambda key, names: names[key],
    "spoken": without_tags,
    "sentence_case": lambda text: text[:1].upper() + text[1:],
}
TEMPLATES.globals["generator"] = REPORT_MARK


def in_brief(summaries: Mapping[str, Sequence[Sentence]]) -> list[Sentence]:
    """From each stage, the first supported sentence that says something new."""
    chosen: list[Sentence] = []
    for sentences in summaries.values():
        for sentence in sentences:
            is_new = all(SequenceMatcher(None, sentence.text, other.text).ratio() < 0.7 for other in chosen)
            if sentence.verdict == "supported" and is_new:
                chosen.append(sentence)
                break
    return chosen


def translated(note: str, language: str) -> str:
    """Readers store their notes in English. A language's notes.toml rewords them, with `{}` for the parts that vary."""
    for english, reworded in wording(language, "notes").items():
        if match := re.fullmatch("(.+?)".join(map(re.escape, english.split("{}"))), note):
            return str(reworded.format(*(translated(part, language) for part in match.groups())))
    return note


def wording_context(language: str) -> dict[str, object]:
    return {
        "language": language,
        "say": wording(language),
        "tell": wording(language, "review"),
        "translated": partial(translated, language=language),
    }


def report_context(review: Review, language: str = "") -> dict[str, object]:
    """What sheet.html and the macros that it uses draw on."""
    report = review.report
    language = language or report.page_language
    return wording_context(language) | {
        "report": report,
        "review": review,
        "scale": report.outcome,
        "shown": ShownScale(report.outcome, language),
        "statement": wording(language)[statement_key(report.outcome, report.prediction is not None)],
        # Summaries that code wrote would repeat the list of items, and an LLM's might contradict a reviewer.
        "brief": [] if report.summaries_by_code or review.changed_items else in_brief(report.summaries),
        "unchecked_turns": dict.fromkeys(sorted(place.turn for place in report.unchecked)),
    }


def render_report(report: Assessment, review: Review | None = None, person_page: str | None = None) -> str:
    context = report_context(review or Review(report))
    return TEMPLATES.get_template("report.html").render(context, person_page=person_page)


def render_index(entries: Sequence[Entry], unreadable: Sequence[str], person_page: Callable[[str], str | None]) -> str:
    languages = {entry.language for entry in entries}
    language = languages.pop() if len(languages) == 1 else "en"
    return TEMPLATES.get_template("index.html").render(
        wording_context(language),
        entries=entries,
        unreadable=unreadable,
        person_page=person_page,
        shown_on=cache(partial(ShownScale, language=language)),
    )
