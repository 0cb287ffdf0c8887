"""A person's visits: their names, their order, and tables that hide them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from modeling_dsg.errors import DsgError

from ..read.cells import as_number, key, name_parts
from ..read.labels import LabelTable
from ..read.tables import Table
from ..read.vocabulary import keys
from ..record import Label

# REDCap ends an event's name with its arm, and people leave that out.
ARM = re.compile(r"[_ (]+arm[_ ]\d+(:.*\))?", re.IGNORECASE)
_STAGES = ("screening", "baseline", "midway", "post", "follow_up", "final")
_STAGE_DAYS = {"screening": -math.inf, "baseline": 0.0, "final": math.inf}
# These come first or last, whatever the others are called.
_OUTERMOST: dict[float | None, int] = {-math.inf: -2, 0.0: -1, math.inf: 1}
_UNIT_DAYS = {"day": 1.0, "week": 7.0, "month": 30.4, "year": 365.0}
_NUMBERED = re.compile(r"(?:visit|session|wave|timepoint|round)\d\d?|[vt]\d|(?:19|20)\d\d[01]\d[0-3]\d")
_ENDS_IN_VISIT = re.compile(r"(\D*\d+[^\W_]*(?:[-_]\d{3,})*|[^\W\d_]+)[-_ ](.+)")
# 01/02/2026 is in January or in February.
_LOCAL_DATE = re.compile(r"\d\d?[-./]\d\d?[-./]\d")


def _stage(visit: str) -> int | None:
    words = [part for part in name_parts(visit) if not part.isdigit()]
    spellings = {"".join(words), *words}
    return next((index for index, stage in enumerate(_STAGES) if spellings & keys(f"visit_{stage}")), None)


def _days(visit: str) -> float | None:
    """Since the baseline, as "week 4" and "6-month follow-up" give them."""
    parts = name_parts(visit)
    numbers = [int(part) for part in parts if part.isdecimal()]
    units = [days for unit, days in _UNIT_DAYS.items() if not keys(unit).isdisjoint(parts)]
    if len(numbers) == len(units) == 1:
        return numbers[0] * units[0]
    return None if (stage := _stage(visit)) is None else _STAGE_DAYS.get(_STAGES[stage])


def names_a_visit(name: str) -> bool:
    name = ARM.sub("", name)
    return _stage(name) is not None or _days(name) is not None or bool(_NUMBERED.fullmatch(key(name)))


def person_and_visit(name: str) -> tuple[str, str]:
    """As in 007_month_12. Both are empty unless the name ends in a visit's."""
    found = _ENDS_IN_VISIT.fullmatch(name)
    return (found[1], found[2]) if found and names_a_visit(found[2]) else ("", "")


def in_order(visits: Sequence[str]) -> list[int]:
    """Their indices, from the first visit on. Visits that cannot be compared keep their order."""
    names = [ARM.sub("", visit) for visit in visits]
    days = list(map(_days, names))
    order = sorted(range(len(names)), key=lambda index: _OUTERMOST.get(days[index], 0))
    # By each measure, the ranks of the visits that it applies to.
    measures: dict[str, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for index, (name, day) in enumerate(zip(names, days, strict=True)):
        numbers = tuple(map(int, re.findall(r"\d+", name)))
        if day is not None:
            measures["days"][index] = (day, *numbers)
        elif (stage := _stage(name)) is not None:
            measures["stage"][index] = (stage, *numbers)
        elif not _LOCAL_DATE.match(name):
            measures[re.sub(r"\d+", "0", name.casefold())][index] = (as_number(name) or 0, *numbers)
    for ranks in measures.values():
        ranked = iter(sorted(ranks, key=ranks.__getitem__))
        order = [next(ranked) if index in ranks else index for index in order]
    return order


def check_no_visits_are_hidden(found: LabelTable, table: Table) -> None:
    if found.columns.visit is None:
        _check_rows_hide_no_visits(found, table)
    if found.columns.person is None and found.records.keys() == set(found.records.values()):
        _check_ids_hide_no_visits(found.labels, table.name)


def _check_rows_hide_no_visits(found: LabelTable, table: Table) -> None:
    """An id's rows are one interview. That is in doubt if a score is given on one date and not on another."""
    for column in (column for column, name in enumerate(table.header) if key(name) in keys("occasion_columns")):
        for name, rows in found.rows.items():
            scored = {row[column] for row in rows if any(row[held] for held in found.columns.scores.columns)}
            if scored and {row[column] for row in rows} - scored - {""}:
                found.faults[name] = (
                    f"{rows[0].place}: the rows of id {name} differ in {table.header[column]!r}, and not all have a "
                    f"score. If they are visits, pass --visit-column {table.header[column]!r}. If not, repeat it."
                )


def _check_ids_hide_no_visits(ids: Iterable[str], place: str) -> None:
    stems: dict[str, str] = {}
    for name in ids:
        if (person := person_and_visit(name)[0].casefold()) and (first := stems.setdefault(person, name)) != name:
            raise DsgError(
                f"{place}: {first} and {name} look like one person's visits, which must stay in one split. Add a "
                "person column. If they are different people, pass the id column as --person-column."
            )


def number_visits(labels: Sequence[Label]) -> None:
    by_person: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        if label.visit:
            by_person[label.person].append(label)
    for visits in by_person.values():
        for number, index in enumerate(in_order([label.visit for label in visits]), 1):
            visits[index].visit_number = number
