"""Scores, splits and people from a table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import MAX_ITEM_SCORE, SCALES, Scale, get_scale

from ..interview import Label
from ..options import ReadOptions
from .cells import key, number, shown
from .tables import Row, Table

ID_NAMES = ("id", "interview_id", "participant_id", "record_id", "subject_id", "study_id", "ResponseId")
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "development"),
    "test": ("test", "testing"),
}
GENDERS = {"na": ""} | dict.fromkeys(("m", "male", "男"), "male") | dict.fromkeys(("f", "female", "女"), "female")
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


def label_keys(options: ReadOptions) -> set[str]:
    named = (options.id_column, options.score_column, *options.item_columns)
    return {key(name) for name in (*ID_NAMES, *SCALES, "split", "gender", "person", *filter(None, named))}


def parse_score(cell: str, scale: Scale, place: str) -> float | None:
    score = number(cell, place, "the score")
    if score is not None and not 0 <= score <= scale.max_score:
        raise DsgError(
            f"{place}: the score {score:g} is outside {scale.title}'s range of 0 to {scale.max_score}. "
            "Correct it, or leave it blank if it is unknown."
        )
    return score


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


def parse_gender(cell: str) -> str:
    return GENDERS.get(key(cell), cell.casefold())


def parse_split(cell: str, place: str) -> str:
    for split, names in SPLIT_NAMES.items():
        if key(cell) in names:
            return split
    if cell:
        raise DsgError(f"{place}: the split is {shown(cell)}. Write train, validation or test.")
    return ""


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


@dataclass(frozen=True)
class LabelColumns:
    """Where a user's table keeps each part of a label."""

    scale: Scale
    id: int
    total: int | None
    items: list[int]
    person: int | None
    split: int | None
    gender: int | None

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "LabelColumns":
        items = [table.require(name) for name in options.item_columns]
        if not items and not options.score_column:
            items = find_item_columns(table)
        scale, total = _scale_and_total(table, options, items)
        if items and len(items) < len(scale.items):
            raise DsgError(f"{table.name} has {len(items)} item columns, and {scale.title} has {len(scale.items)}.")
        id_names = [options.id_column] if options.id_column else ID_NAMES
        return cls(
            scale=scale,
            id=table.require(*id_names, remedy="Name the id column with --id-column."),
            total=total,
            items=items[: len(scale.items)],
            person=table.optional(options.person_column, "person", "person_id"),
            split=table.optional(options.split_column, "split"),
            gender=table.optional(options.gender_column, "gender"),
        )

    def label(self, row: Row) -> Label:
        if not row[self.id]:
            raise DsgError(f"{row.place}: the id is blank. Fill it in, or delete the row.")
        items = parse_items(row, self.items)
        score = parse_score(row[self.total], self.scale, row.place)
        if items and self.total is None:
            score = float(sum(items))
        elif items and score not in (None, sum(items)):
            raise DsgError(
                f"{row.place}: the total is {score:g} but the items add up to {sum(items)}. "
                "Correct one, or choose the total with --score-column."
            )
        gender, split = parse_gender(row[self.gender]), parse_split(row[self.split], row.place)
        return Label(row[self.id], row.place, row[self.person], score, items, gender, split)


def _scale_and_total(table: Table, options: ReadOptions, items: list[int]) -> tuple[Scale, int | None]:
    def total_of(name: str) -> int | None:
        spellings = [key(f"{name}{ending}") for ending in ("", "total", "score", "totalscore", "sum")]
        columns = [c for c, title in enumerate(table.header) if key(title) in spellings and c not in items]
        if len(columns) > 1:
            raise DsgError(f"{table.name} has several {name} totals. Name the right one with --score-column.")
        return columns[0] if columns else None

    if options.score_column:
        total = table.require(options.score_column, remedy="Check --score-column.")
        named = [name for name in SCALES if name in key(options.score_column)]
        if not options.scale and not named:
            raise DsgError(f"{table.name}: say which scale {options.score_column!r} is, with --scale phq8 or phq9.")
        return get_scale(options.scale or named[0]), total
    totals = {name: column for name in SCALES if (column := total_of(name)) is not None}
    if options.scale:
        if options.scale not in totals and not items and (totals or table.find("score", "total") is not None):
            raise DsgError(f"{table.name} has no {options.scale} column. Name the scores with --score-column.")
        return get_scale(options.scale), totals.get(options.scale)
    if len(totals) > 1:
        raise DsgError(f"{table.name} has both phq8 and phq9. Choose one with --scale.")
    if not totals and not items:
        raise DsgError(
            f"{table.name} has no phq8 or phq9 column and no item columns. Name the scores with --score-column "
            "and --scale, or pass --scale alone if there are no labels."
        )
    name = next(iter(totals), f"phq{len(items)}")
    return get_scale(name), totals.get(name)


def merge_labels(labels: Iterable[Label]) -> dict[str, Label]:
    """One label per id. An id's rows may repeat a value or leave it blank, but not contradict it."""
    merged: dict[str, Label] = {}
    for label in labels:
        first = merged.setdefault(label.id, label)
        for name in ("score", "item_scores", "person", "gender", "split"):
            known, given = getattr(first, name), getattr(label, name)
            if known in (None, "", []):
                setattr(first, name, given)
            elif given not in (None, "", [], known):
                raise DsgError(
                    f"{label.place}: id {label.id} has two values of {name}: {given} here, and {known} in "
                    f"{first.place}. Correct one, or give each visit its own id and join them in a person column."
                )
    return merged
