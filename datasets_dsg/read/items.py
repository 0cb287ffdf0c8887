"""A scale's items in a table: which columns hold them, and what an answer is worth."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS, MAX_ITEM_SCORE, Scale

from ..record import Label
from .cells import as_number, is_blank, key, name_parts, shown
from .cues import word_count
from .tables import Row, Table
from .vocabulary import is_first_person, keys

# After a scale's name, these mark a column about the whole form, as REDCap's `phq9_complete` is.
_NO_ITEM = re.compile(r"total|score|sum|bin|sev|complet|timestamp|date|cat|flag|diff|func|impair")
_NINTH_ITEM = re.compile(r"suicid|harm|hurt|death|dead|thought")
_NUMBER = re.compile(r"(?<!\d)0?\d\d?(?!\d)|(?<![a-z])[a-z]$")
# LimeSurvey's A2 and AO02, "2 - Sometimes" and "Sometimes (2)".
_CODE = re.compile(r"(?:AO?|L)(\d+)|(\d+) ?[-=.:)] ?[^\W\d]\D*|\D+[(\[](\d+)[)\]]")
LONGEST_ANSWER = 6


def stem_of(scale: Scale) -> str:
    """How the names of a scale's columns start: "phq" for PHQ-9."""
    return key(scale.name).rstrip("0123456789") or key(scale.name)


def worded_points(cell: str) -> int | None:
    """For "Several days", and for "1 - Several days" whatever the number."""
    wording = key(re.sub(r"\(.*\)", "", cell[:200])).strip("0123456789")
    return next((points for points in range(MAX_ITEM_SCORE + 1) if wording in keys(f"answer_{points}")), None)


def _code(cell: str) -> float | None:
    found = _CODE.fullmatch(cell)
    return as_number(next(filter(None, found.groups())) if found else cell)


def _is_unanswered(cell: str, wording: str) -> bool:
    return is_blank(cell) or (as_number(cell) or 0) < 0 or key(wording) in keys("missing")


@dataclass(frozen=True)
class Items:
    """A questionnaire's columns, which one rule turns into points."""

    columns: Sequence[int]
    scale: Scale
    # The code of the lowest answer. None where the table does not show it.
    lowest: float | None = 0

    @classmethod
    def coded_as_in(cls, table: Table, columns: Sequence[int], scale: Scale, total: int | None) -> "Items":
        """The answers' wording shows the coding; else a code that fits only one does; else the total."""
        offsets, fits = set[float](), set[float]()
        for column, highest in zip(columns, scale.item_maxima, strict=False):
            labels = table.rows[0].value_labels.get(column, {}) if table.rows else {}
            for cell, wording in {**{row[column]: row[column] for row in table.rows}, **labels}.items():
                if (code := _code(cell)) is None or _is_unanswered(cell, wording):
                    continue
                offsets |= set() if (points := worded_points(wording)) is None else {code - points}
                fits |= {0} if code == 0 else {1} if code == highest + 1 else set()
        sums = ((as_number(row[total]), [_code(row[column]) for column in columns]) for row in table.rows if columns)
        gaps = {sum(filter(None, codes)) - score for score, codes in sums if score is not None and all(codes)}
        shown_by = offsets or fits or {gap / len(columns) for gap in gaps if gap in (0, len(columns))}
        return cls(columns, scale, shown_by.pop() if len(shown_by) == 1 else None if scale.item_maxima else 0)

    def points(self, row: Row) -> list[int | None]:
        """None for an item that was not answered."""
        maxima = self.scale.item_maxima or [int(self.scale.max_score)] * len(self.columns)
        return [self._points(row, column, highest) for column, highest in zip(self.columns, maxima, strict=False)]

    def _points(self, row: Row, column: int, highest: int) -> int | None:
        cell, wording = row[column], row.worded(column)
        if _is_unanswered(cell, wording):
            return None
        if (points := worded_points(wording)) is not None:
            return points
        if (code := _code(cell)) is None:
            answer = repr(cell) if word_count(cell) <= LONGEST_ANSWER and not is_first_person(cell) else shown(cell)
            raise DsgError(f"{row.place}: DSG does not know the answer {answer}. Export the items as numbers.")
        if self.lowest is None:
            raise DsgError(
                f"{row.place.partition(', row')[0]} does not show whether it codes the answers 0 to {highest} or 1 to "
                f"{highest + 1}. Say which with --items-from 0 or --items-from 1, or export the answers' wording."
            )
        if code - self.lowest not in range(highest + 1):
            raise DsgError(
                f"{row.place}: an item is {shown(cell)}, and it runs from {self.lowest:g} to "
                f"{self.lowest + highest:g}. If it is a code for a missing answer, make such cells blank."
            )
        return int(code - self.lowest)


def set_item_scores(label: Label, row: Row, columns: list[int], scale: Scale) -> None:
    """A corpus's total is official. Items that do not bear it out are dropped."""
    items = [points for points in Items(columns, scale).points(row) if points is not None]
    if len(items) == len(scale.items) and sum(items) == label.score:
        label.item_scores = items
    elif label.score is not None:
        label.repairs.append("the item scores are incomplete or do not add up to the total, and are left out")


def answer_columns(table: Table) -> list[str]:
    """The names of the columns that hold the PHQ's answers in words, whatever they are called."""
    answers = ((name, {row.worded(column) for row in table.rows}) for column, name in enumerate(table.header))
    return [name for name, cells in answers if any(worded_points(cell) is not None for cell in cells)]


def _numbered(table: Table, stem: str, needed: int) -> list[dict[int, list[int]]]:
    """Each series of columns such as `phq9_1`, `phq9_2` and so on, by number."""
    alike: dict[tuple[str, str], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    titled: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column, name in enumerate(name.casefold()[:100] for name in table.header):
        for found in (found for found in _NUMBER.finditer(name) if stem in key(name[: found.start()])):
            item = int(found[0]) if found[0].isdigit() else ord(found[0]) - ord("a") + 1
            before, after = name[: found.start()], name[found.end() :]
            alike[before, after][item].append(column)
            # `phq9_given_by` is about the form, where `phq9_suicide` is its ninth item.
            is_form = key(before) + found[0] == "phq9" and not _NINTH_ITEM.search(after)
            if not is_form and (not _NO_ITEM.match(key(after)) or len(name_parts(after)) > 2):
                titled[before][item].append(column)
    # The names either differ in their number alone, or each goes on with its own title.
    for series in (alike.values(), titled.values()):
        if complete := [found for found in series if all(item in found for item in range(1, needed + 1))]:
            return complete
    return []


def _worded(table: Table) -> dict[int, list[int]]:
    found: dict[int, list[int]] = defaultdict(list)
    for column, name in enumerate(table.header):
        wording = key(name + "".join(table.descriptions[column : column + 1]))
        items = [item for item, topic in enumerate(ITEMS, 1) if any(part in wording for part in keys(f"item_{topic}"))]
        for item in items[:1]:
            found[item].append(column)
    return found


def find_item_columns(table: Table, scale: Scale) -> list[int]:
    """The items' columns in order, by name or by the PHQ's wording. Empty unless all are there."""
    count = len(scale.items)
    series = _numbered(table, stem_of(scale), count) if count > 1 else []
    if not series and count and scale.items == ITEMS[:count]:
        # A form may number some items and spell out others.
        mixed = _worded(table) | next(iter(_numbered(table, stem_of(scale), count - 1)), {})
        series = [mixed] if all(item in mixed for item in range(1, count + 1)) else []
    if len(series) > 1 or any(len(found[item]) > 1 for found in series for item in range(1, count + 1)):
        raise DsgError(
            f"{table.name} has several columns for one {scale.title} item. Name the right ones with --item-columns."
        )
    return [series[0][item][0] for item in range(1, count + 1)] if series else []


def check_no_ninth_item(table: Table, items: Sequence[int]) -> None:
    """A PHQ-9 whose last item goes unrecognised must not pass for a PHQ-8."""
    for column, name in enumerate(table.header):
        cells = [row.worded(column) for row in table.rows if row[column]]
        is_next = column == max(items) + 1 and any(worded_points(cell) is not None for cell in cells)
        is_named = _NINTH_ITEM.search(name.casefold()) or re.search(r"^phq.*\D9$|^phq\W?9\D", name.casefold())
        is_like_item = all(
            _code(cell) in range(MAX_ITEM_SCORE + 2) or worded_points(cell) is not None for cell in cells
        )
        if cells and column not in items and is_like_item and (is_next or is_named) and not _NO_ITEM.search(key(name)):
            raise DsgError(
                f"{table.name} has eight PHQ items, and the column {shown(name)} may be the ninth. Name all nine "
                "with --item-columns, or pass --scale phq8."
            )
