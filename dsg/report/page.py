"""Renders the pages. Everything that a person or an LLM wrote is escaped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from datasets_dsg.languages.wording import wording
from datasets_dsg.released_files import REPORT_MARK

from ..assessment.record import Assessment, Item, Quote, Sentence
from .listing import Entry
from .numbers import ShownScale, clock, percent
from .reviewed import Review

VERSION = 1

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {"clock": clock, "percent": percent, "named": lambda key, names: names[key]}
TEMPLATES.globals["generator"] = REPORT_MARK


@dataclass(frozen=True)
class ShownItem:
    name: str
    # An item's status, or "unclear".
    status: str
    quotes: list[Quote]
    earlier: list[Quote]


def shown_item(item: Item, report: Assessment) -> ShownItem:
    """The last item has all the flagged words, and never contradicts the banner."""
    if item.name != "self_harm" or report.self_harm != "raised":
        return ShownItem(item.name, item.status, item.quotes, item.earlier)
    agrees = report.self_harm_level == "past" or (item.status == "reported" and report.self_harm_level != "possible")
    earlier = {quote.place for quote in item.earlier}
    quotes = {quote.place: quote for quote in [*report.self_harm_quotes, *item.quotes] if quote.place not in earlier}
    return ShownItem(item.name, item.status if agrees else "unclear", list(quotes.values()), item.earlier)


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


def context(report: Assessment, review: Review | None = None, language: str | None = None) -> dict[str, object]:
    """What the macros of parts.html and corrections.html draw on."""
    language, review = language or report.language, review or Review(report)
    items = [shown_item(item, report) for item in report.items]
    now = {item.name: item.status for item in items} | {name: review.status(name) for name in review.changed_items}
    return {
        "report": report,
        "review": review,
        "language": language,
        "say": wording(language),
        "tell": wording(language, "review"),
        "scale": report.outcome,
        "shown": ShownScale(report.outcome, language),
        "items": items,
        "reported_items": [name for name, status in now.items() if status == "reported"],
        "past_items": [item.name for item in items if item.earlier and now[item.name] not in ("reported", "unclear")],
        # Summaries that code wrote would repeat the list of items, and an LLM's might contradict a reviewer.
        "brief": [] if report.summaries_by_code or review.changed_items else in_brief(report.summaries),
        "unchecked_turns": sorted({place.turn for place in report.unchecked}),
    }


def render_report(report: Assessment, review: Review | None = None, person_page: str | None = None) -> str:
    return TEMPLATES.get_template("report.html").render(context(report, review), person_page=person_page)


def render_index(entries: Sequence[Entry], unreadable: Sequence[str], person_page: Callable[[str], str | None]) -> str:
    languages = {entry.language for entry in entries}
    language = languages.pop() if len(languages) == 1 else "en"
    return TEMPLATES.get_template("index.html").render(
        entries=entries,
        unreadable=unreadable,
        person_page=person_page,
        language=language,
        say=wording(language),
        tell=wording(language, "review"),
        shown_on=cache(partial(ShownScale, language=language)),
    )
