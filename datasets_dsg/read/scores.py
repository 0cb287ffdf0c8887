"""Which scale a table holds, and each row's score on it."""

import shlex
from dataclasses import dataclass

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES, Scale, load_scale

from ..options import ReadOptions
from ..record import Label
from .cells import key, may_be_speech, number
from .items import Items, answer_columns, check_no_ninth_item, find_item_columns, stem_of
from .tables import Row, Table
from .vocabulary import keys, names_a_scale

PHQ8, PHQ9 = SCALES["phq8"], SCALES["phq9"]
_TOTALS = ("total", "score", "totalscore", "scoretotal", "sum", "sumscore", "tot")


def parse_score(cell: str, scale: Scale, place: str) -> float | None:
    if scale.is_binary and key(cell) in keys("yes", "no"):
        return float(key(cell) in keys("yes"))
    score = number(cell, place, "the score")
    if score is not None and (not scale.min_score <= score <= scale.max_score or (scale.is_binary and score % 1)):
        raise DsgError(
            f"{place}: the score {score:g} is outside {scale.title}'s range of {scale.min_score:g} to "
            f"{scale.max_score:g}. Correct it, or leave it blank if it is unknown."
        )
    return score


@dataclass(frozen=True)
class ScoreColumns:
    scale: Scale
    total: int | None
    items: Items
    # Whether the total stands whatever the items add up to, because the user named it.
    trusts_total: bool = False
    # REDCap's or Qualtrics' column that says whether the form was filled in.
    status: int | None = None

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "ScoreColumns":
        named = [table.require(name, remedy="Check --item-columns.") for name in options.item_columns]
        scale = load_scale(options.scale) if options.scale else _recognised_scale(table, options, named)
        if named and scale.items and len(named) != len(scale.items) and (scale, len(named)) != (PHQ8, 9):
            raise DsgError(f"--item-columns names {len(named)} columns, but {scale.title} has {len(scale.items)}.")
        items = named[: len(scale.items) or None] or _items(table, scale, options)
        if options.score_column:
            total: int | None = table.require(options.score_column, remedy="Check --score-column.")
        else:
            total = _total(table, scale, items)
        others = any(key(name) in _TOTALS or names_a_scale(name) for name in table.header)
        if total is None and not items and options.needs_labels and (others or answer_columns(table)):
            raise DsgError(f"{table.name} has no {scale.name} column. {_how_to_name_scores(table)}.")
        if options.items_from is None:
            coded = Items.coded_as_in(table, items, scale, total)
        else:
            coded = Items(items, scale, int(options.items_from))
        status = table.find(f"{scale.name}_complete", f"{stem_of(scale)}_complete", "Finished")
        return cls(scale, total, coded, bool(options.score_column) and not named, status)

    @property
    def columns(self) -> list[int]:
        return [*self.items.columns, *([] if self.total is None else [self.total])]

    def score(self, row: Row, label: Label) -> None:
        total = worded if key(worded := row.worded(self.total)) in keys("yes", "no") else row[self.total]
        label.score = parse_score(total, self.scale, row.place)
        try:
            points = self.items.points(row)
        except DsgError:
            if self.trusts_total:
                return
            raise
        given = [value for value in points if value is not None]
        is_unfilled = not points and key(row[self.status]) in ("0", "incomplete", "false") and label.score == 0
        if is_unfilled or (len(given) < len(points) and label.score == sum(given)):
            # A form's formula counts a blank as 0.
            label.score = None
            label.repairs.append("the total was computed over blank items, so this interview is unlabelled")
        elif points and len(given) == len(points) and label.score in (None, sum(given)):
            label.score, label.item_scores = float(sum(given)), given
            if self.items.lowest:
                label.repairs.append(f"the items' codes are read as starting at {self.items.lowest:g}")
        elif points and len(given) == len(points) and not self.trusts_total:
            raise DsgError(
                f"{row.place}: the total is {label.score:g} but the items add up to {sum(given)}. "
                "Correct one, or choose the total with --score-column."
            )
        elif given and label.score is None:
            label.repairs.append("an item is blank, so this interview is unlabelled")


def _items(table: Table, scale: Scale, options: ReadOptions) -> list[int]:
    try:
        return find_item_columns(table, scale)
    except DsgError:
        # Beside a named total, the items only show whether the form was blank.
        if options.score_column:
            return []
        raise


def _total(table: Table, scale: Scale, items: list[int]) -> int | None:
    """`phq_total` does not say which PHQ, so it counts only beside items or --scale."""
    spellings = {key(name) + ending for name in (scale.name, scale.title) for ending in ("", *_TOTALS)}
    spellings |= {f"total{key(scale.name)}"}
    if items or scale not in (PHQ8, PHQ9):
        spellings |= {stem_of(scale) + ending for ending in ("", *_TOTALS)}
    # Beside `phq_1`, `phq_9` is the ninth item also where only eight are summed.
    taken = items + (find_item_columns(table, PHQ9) if scale == PHQ8 and items else [])
    columns = [column for column, name in enumerate(table.header) if key(name) in spellings and column not in taken]
    if scale == PHQ8 and len(taken) > 2 * len(items):
        columns = [column for column in columns if "phq8" in key(table.header[column])]
    if len(columns) > 1:
        raise DsgError(f"{table.name} has several {scale.name} totals. Name the right one with --score-column.")
    return columns[0] if columns else None


def _recognised_scale(table: Table, options: ReadOptions, named: list[int]) -> Scale:
    """Only the PHQ is read unasked, since a study's other questionnaires are no reason to predict them."""
    if options.score_column:
        for scale in SCALES.values():
            if scale.name in key(options.score_column):
                return scale
        raise DsgError(f"{table.name}: say which scale {options.score_column!r} is with --scale, such as phq8 or phq9.")
    items = named or find_item_columns(table, PHQ9) or find_item_columns(table, PHQ8)
    totals = [
        scale
        for scale in (PHQ8, PHQ9)
        for column, name in enumerate(table.header)
        if column not in items and key(name) in (scale.name + ending for ending in ("", *_TOTALS))
    ]
    if len(set(totals)) > 1:
        raise DsgError(f"{table.name} has both phq8 and phq9. Choose one with --scale.")
    if totals == [PHQ9] and len(items) == len(PHQ8.items):
        raise DsgError(
            f"{table.name} has a PHQ-9 total but only eight items. Pass --scale phq8 to add those up, or --scale phq9 "
            "if the total counts a ninth."
        )
    if totals or len(items) == len(PHQ9.items):
        return totals[0] if totals else PHQ9
    if items and not named:
        check_no_ninth_item(table, items)
    if items or not options.needs_labels:
        return PHQ8 if items else PHQ9
    raise DsgError(
        f"{table.name} has no phq8 or phq9 column. {_how_to_name_scores(table)}, and give --scale. "
        "If there are no labels, pass --scale alone."
    )


def _how_to_name_scores(table: Table) -> str:
    names = [shlex.quote(name) for name in answer_columns(table) if not may_be_speech(name)]
    offer = f" (the PHQ's answers stand in {' '.join(names)})" if names else ""
    return f"Name the total with --score-column, or the items in their order with --item-columns{offer}"
