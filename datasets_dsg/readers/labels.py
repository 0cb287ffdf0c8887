"""Scores, splits and people from a table."""

from collections.abc import Iterable
from dataclasses import dataclass

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES, Scale, get_scale

from ..interview import Label
from ..options import ReadOptions
from .cells import key, number, shown
from .phq_items import find_item_columns, parse_items
from .tables import Row, Table

ID_NAMES = ("id", "interview_id", "participant_id", "record_id", "subject_id", "study_id", "ResponseId")
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "development"),
    "test": ("test", "testing"),
}
GENDERS = {"na": ""} | dict.fromkeys(("m", "male", "男"), "male") | dict.fromkeys(("f", "female", "女"), "female")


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


def parse_gender(cell: str) -> str:
    return GENDERS.get(key(cell), cell.casefold())


def parse_split(cell: str, place: str) -> str:
    for split, names in SPLIT_NAMES.items():
        if key(cell) in names:
            return split
    if cell:
        raise DsgError(f"{place}: the split is {shown(cell)}. Write train, validation or test.")
    return ""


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
        return Label(row[self.id], row.place, row[self.person], "", 0, score, items, gender, split)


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
