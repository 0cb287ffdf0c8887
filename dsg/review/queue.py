"""Which interviews need a person, in what order, and which of them a search finds."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from datasets_dsg.languages.sentences import without_tags

from ..assessment.record import FLAG_ORDER
from ..report.listing import Entry, natural_key

PEOPLE_A_PAGE = 40
EXCERPT_CHARACTERS = 50
Tab = Literal["all", "flagged", "resolved", "unreviewed", "begun", "signed", "changed"]
# Why a search found an interview, the best reason first.
REASONS = ("id", "person", "visit", "name", "words", "")


class Filters(BaseModel):
    show: Tab = "all"
    search: str = ""
    level: str = ""
    item: str = ""
    page: Annotated[int, Field(ge=1)] = 1


def is_finished(entry: Entry) -> bool:
    return entry.progress == "signed" and not entry.flag_is_open


TABS: dict[Tab, Callable[[Entry], bool]] = {
    "all": lambda entry: True,
    "flagged": lambda entry: entry.flag_is_open,
    "resolved": lambda entry: entry.has_flag and not entry.flag_is_open,
    "unreviewed": lambda entry: entry.progress == "unreviewed",
    "begun": lambda entry: entry.progress in ("in progress", "damaged"),
    "signed": lambda entry: entry.progress == "signed",
    "changed": lambda entry: bool(entry.columns["outdated_corrections"]),
}


@dataclass(frozen=True)
class Row:
    entry: Entry
    reason: str = ""
    # Where the sought words were said, and those words with what stands before and after them.
    turn: int = 0
    excerpt: tuple[str, ...] = ()

    @property
    def urgency(self) -> int:
        return FLAG_ORDER.index(self.entry.flag_level) if self.entry.flag_is_open else len(FLAG_ORDER)


def by_need(rows: Iterable[Row]) -> list[Row]:
    """The best matches first. Then open flags by level, what has been begun, the unreviewed, and the signed."""

    def need(row: Row) -> tuple[object, ...]:
        progress = row.entry.progress == "signed", row.entry.progress == "unreviewed"
        return REASONS.index(row.reason), row.urgency, *progress, natural_key(row.entry.id)

    return sorted(rows, key=need)


def by_person(rows: Iterable[Row]) -> list[list[Row]]:
    """A person stands where their most pressing visit would. Their open flags lead, and the rest go by date."""
    people = defaultdict(list)
    for row in by_need(rows):
        people[row.entry.person].append(row)
    return [
        sorted(visits, key=lambda row: (REASONS.index(row.reason), row.urgency, row.entry.visit_number))
        for visits in people.values()
    ]


class _Turn(BaseModel):
    text: str


class _Transcript(BaseModel):
    """All that a search needs of a report, which is far quicker to read than the whole."""

    transcript: list[_Turn]
    set_aside: list[_Turn] = []


class Search:
    """Looks in ids, people, visits and the participant's words. The words are kept in memory only."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._words: dict[str, tuple[Entry, str]] = {}

    def rows(self, entries: Sequence[Entry], filters: Filters) -> list[Row]:
        """Those that pass every filter but the tab."""
        chosen = [
            entry
            for entry in entries
            if filters.level in ("", entry.flag_level, "not checked" if entry.has_unchecked else "")
            and filters.item in ("", *entry.reported_items)
        ]
        if not (sought := _plain(filters.search)):
            return list(map(Row, chosen))
        # A 7 is not found in 17, nor "tired" in "retired".
        phrase = re.compile(rf"{re.escape(sought)}(?<![a-z0-9].{{{len(sought)}}})", re.IGNORECASE)
        return [row for entry in chosen if (row := _by_name(entry, sought) or self._by_words(entry, phrase))]

    def _by_words(self, entry: Entry, phrase: re.Pattern[str]) -> Row | None:
        known, text = self._words.get(entry.name, (None, ""))
        # A report that has changed has a new entry.
        if known is not entry:
            report = _Transcript.model_validate_json((self._folder / f"{entry.name}.json").read_bytes())
            text = "\n".join(_plain(turn.text) for turn in (*report.transcript, *report.set_aside))
            self._words[entry.name] = entry, text
        if not (found := phrase.search(text)):
            return None
        before = text[max(0, found.start() - EXCERPT_CHARACTERS) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + EXCERPT_CHARACTERS].partition("\n")[0]
        return Row(entry, "words", text.count("\n", 0, found.start()) + 1, (before, found[0], after))


def _plain(text: str) -> str:
    return without_tags(unicodedata.normalize("NFKC", text)).replace("’", "'")


def _name_parts(name: str) -> list[str | int]:
    """So that "p1 week 12" names P001_week-12."""
    parts = (re.findall(r"[^\W_]+", part) if isinstance(part, str) else [part] for part in natural_key(name))
    return [word for words in parts for word in words]


def _by_name(entry: Entry, sought: str) -> Row | None:
    if sought.casefold() == _plain(entry.id).casefold():
        return Row(entry, "id")
    parts, person, visit = map(_name_parts, (sought, entry.person, entry.visit))
    if not parts:
        return None
    if parts in (_name_parts(entry.id), person + visit, person):
        return Row(entry, "person")
    if parts == visit:
        return Row(entry, "visit")
    names = _plain(f"{entry.id} {entry.person} {entry.visit}").casefold()
    return Row(entry, "name") if all(word in names for word in sought.casefold().split()) else None
