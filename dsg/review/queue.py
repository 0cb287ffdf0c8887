"""Which interviews need a person, in what order, and which of them a search finds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ..assessment.record import GRAVITIES
from ..report.listing import Entry

PEOPLE_A_PAGE = 40
Tab = Literal["all", "flagged", "unsigned", "signed"]


class Filters(BaseModel):
    show: Tab = "all"
    search: str = ""
    level: str = ""
    item: str = ""
    page: Annotated[int, Field(ge=1)] = 1


def is_signed(entry: Entry) -> bool:
    return entry.progress == "signed"


TABS: dict[Tab, Callable[[Entry], bool]] = {
    "all": lambda entry: True,
    "flagged": lambda entry: entry.flag_is_open,
    "unsigned": lambda entry: not is_signed(entry),
    "signed": is_signed,
}


def by_need(entries: Iterable[Entry]) -> list[Entry]:
    """Open flags by level, then what has been begun, then the unreviewed, then the signed."""

    def need(entry: Entry) -> tuple[int, bool, bool, str]:
        gravity = GRAVITIES.index(entry.gravity) if entry.flag_is_open else len(GRAVITIES)
        return gravity, is_signed(entry), entry.progress == "unreviewed", entry.id

    return sorted(entries, key=need)


def by_person(entries: Iterable[Entry]) -> list[list[Entry]]:
    """A person stands where their most pressing visit would."""
    people = defaultdict(list)
    for entry in by_need(entries):
        people[entry.person].append(entry)
    return [sorted(visits, key=lambda entry: (entry.visit_number, entry.id)) for visits in people.values()]


class _Turn(BaseModel):
    text: str


class _Spoken(BaseModel):
    """All that a search needs of a report, which is far quicker to read than the whole."""

    transcript: list[_Turn]


class Search:
    """Looks in ids, people, visits and the participant's words. The words are kept in memory only."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._words: dict[str, tuple[Entry, str]] = {}

    def matching(self, entries: Sequence[Entry], filters: Filters) -> list[Entry]:
        sought = _folded(filters.search)
        return [
            entry
            for entry in entries
            if filters.level in ("", entry.gravity)
            and (not filters.item or _status(entry, filters.item) == "reported")
            and (not sought or sought in self._text_of(entry))
        ]

    def _text_of(self, entry: Entry) -> str:
        known, text = self._words.get(entry.name, (None, ""))
        # A report that has changed has a new entry.
        if known is not entry:
            spoken = _Spoken.model_validate_json((self._folder / f"{entry.name}.json").read_bytes())
            names = (entry.id, entry.person, entry.visit)
            text = "\n".join(_folded(part) for part in (*names, *(turn.text for turn in spoken.transcript)))
            self._words[entry.name] = entry, text
        return text


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'").replace("\n", " ").strip()


def _status(entry: Entry, item: str) -> object:
    return entry.columns.get(f"reviewer_item_{item}") or entry.columns.get(f"item_{item}")
