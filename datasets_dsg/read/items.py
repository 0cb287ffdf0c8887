"""A scale's items in a table: which columns hold them, and what an answer is worth."""

import re
from collections import defaultdict
from collections.abc import Sequence

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS, MAX_ITEM_SCORE, Scale

from ..record import Label
from .cells import key, name_parts, number, shown
from .tables import Row, Table
from .vocabulary import keys

# After a scale's name, these mark a column about the whole form, as REDCap's `phq9_complete` is.
_NO_ITEM = re.compile(r"total|score|sum|bin|sev|complet|timestamp|date|cat|flag|diff|func|impair")
_NINTH_ITEM = re.compile(r"suicid|harm|hurt|death|dead|thought")
_NUMBER = re.compile(r"(?<!\d)\d\d?(?!\d)|(?<![a-z])[a-z]$")


def stem_of(scale: Scale) -> str:
    """How the names of a scale's columns start: "phq" for PHQ-9."""
    return key(scale.name).rstrip("0123456789") or key(scale.name)


def worded_points(cell: str) -> int | None:
    """For "Several days", and for "1 - Several days" whatever the number."""
    wording = key(cell[:200]).strip("0123456789")
    return next((points for points in range(MAX_ITEM_SCORE + 1) if wording in keys(f"answer_{points}")), None)


def parse_items(row: Row, columns: Sequence[int], scale: Scale) -> list[int | None]:
    points: list[int | None] = []
    for column, highest in zip(columns, scale.item_maxima or [None] * len(columns), strict=False):
        worded = worded_points(row.worded(column))
        value = number(row[column], row.place, "an item") if worded is None else worded
        if value is not None and not (value == int(value) and 0 <= value <= (highest or scale.max_score)):
            is_shifted = value == (highest or 0) + 1
            raise DsgError(
                f"{row.place}: an item is {shown(row[column])}, and it runs from 0 to {highest or scale.max_score}. "
                + (f"If the export codes them 1 to {value:g}, export the answers' wording. " if is_shifted else "")
                + "If it is a code for a missing answer, make such cells blank."
            )
        points.append(None if value is None else int(value))
    return points


def set_item_scores(label: Label, row: Row, columns: list[int], scale: Scale) -> None:
    """A corpus's total is official. Items that do not bear it out are dropped."""
    items = [points for points in parse_items(row, columns, scale) if points is not None]
    if len(items) == len(scale.items) and sum(items) == label.score:
        label.item_scores = items
    elif label.score is not None:
        label.repairs.append("the item scores are incomplete or do not add up to the total, and are left out")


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
        if complete := [own for own in series if all(item in own for item in range(1, needed + 1))]:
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
    if len(series) > 1 or any(len(own[item]) > 1 for own in series for item in range(1, count + 1)):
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
        is_like_item = all(cell in "0123" or worded_points(cell) is not None for cell in cells)
        if cells and column not in items and is_like_item and (is_next or is_named) and not _NO_ITEM.search(key(name)):
            raise DsgError(
                f"{table.name} has eight PHQ items, and the column {shown(name)} may be the ninth. Name all nine "
                "with --item-columns, or pass --scale phq8."
            )
