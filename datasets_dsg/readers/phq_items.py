"""The PHQ's items in a table: which columns hold them, and what an answer is worth."""

import re
from collections.abc import Iterable

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import MAX_ITEM_SCORE, SCALES

from ..interview import Label
from .cells import key, number, shown
from .tables import Row, Table

ANSWERS = (
    ("not at all", "完全不会", "完全没有", "没有"),
    ("several days", "好几天", "有几天", "几天"),
    ("more than half the days", "more than half of the days", "一半以上的天数", "一半以上时间"),
    ("nearly every day", "几乎每天"),
)
# How each question starts, for exports that head a column with its wording.
QUESTIONS = (
    "little interest or pleasure",
    "feeling down, depressed",
    "trouble falling",
    "feeling tired",
    "poor appetite",
    "feeling bad about yourself",
    "trouble concentrating",
    "moving or speaking so slowly",
    "thoughts that you would be better off",
)
_ITEM = re.compile(r"phq[-_ ]?(?:[89][-_ .]*)?(?:q|item)?[-_ .]?0?([1-9])(?:[-_ .:]+(?!total|score|sum|bin|sev)\D.*)?")
_POINTS = {
    key(spelling): points
    for points, wordings in enumerate(ANSWERS)
    for wording in wordings
    for spelling in (wording, f"{points} {wording}", f"{wording} {points}")
}


def parse_items(row: Row, columns: Iterable[int]) -> list[int]:
    """The item scores, or none at all if one is blank."""
    points = []
    for cell in (row[column] for column in columns):
        worded = _POINTS.get(key(cell))
        value = number(cell, row.place, "an item") if worded is None else worded
        if value is not None and value not in range(MAX_ITEM_SCORE + 1):
            raise DsgError(
                f"{row.place}: an item is {shown(cell)}, and items run from 0 to {MAX_ITEM_SCORE}. "
                "If the export codes them 1 to 4, export the answers' wording."
            )
        points.append(value)
    return [] if None in points else [int(value or 0) for value in points]


def set_item_scores(label: Label, row: Row, columns: list[int]) -> None:
    """A corpus's total is official. Items that do not bear it out are dropped."""
    items = parse_items(row, columns)
    if items and sum(items) == label.score:
        label.item_scores = items
    elif label.score is not None:
        label.repairs.append("the item scores are incomplete or do not add up to the total, and are left out")


def find_item_columns(table: Table) -> list[int]:
    """The PHQ items' columns in order, by name or by wording. Empty unless at least the first eight are there."""
    found: dict[int, list[int]] = {}
    for column, name in enumerate(table.header):
        wording = key(name + "".join(table.descriptions[column : column + 1]))
        numbered = _ITEM.fullmatch(name.casefold())
        worded = (item for item, start in enumerate(QUESTIONS, 1) if key(start) in wording)
        if item := int(numbered[1]) if numbered else next(worded, None):
            found.setdefault(item, []).append(column)
    if not all(item in found for item in range(1, 8)):
        return []
    # "phq9" is the ninth item beside "phq1", and the total beside "phq9_1".
    if key(table.header[found[1][0]]) != "phq1":
        found = {item: [c for c in columns if key(table.header[c]) not in SCALES] for item, columns in found.items()}
    elif table.header[found[1][0]].casefold() != "phq1":
        found = {
            item: [c for c in columns if table.header[c].casefold() not in SCALES] for item, columns in found.items()
        }
    if any(len(columns) > 1 for columns in found.values()):
        raise DsgError(f"{table.name} has several columns for one PHQ item. Name the right ones with --item-columns.")
    return [found[item][0] for item in sorted(found) if found[item]] if found.get(8) else []
