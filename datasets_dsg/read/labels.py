"""Interviews, people, visits and splits from a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES

from .. import limits
from ..options import ReadOptions
from ..record import SPLITS, Label
from .cells import as_number, is_blank, key, may_be_speech, name_parts, shown
from .cues import word_count
from .files import File
from .roles import Role, reads_as_speech, role_of
from .scores import ScoreColumns
from .tables import Row, Table, read_saved_table, read_table
from .vocabulary import entries, keys

ADD_IDS = "Add a column named id, with a code for each interview, or name the column that has one with --id-column"
LONGEST_ID = 150
ID_NAMES, EVENT_NAMES, INSTANCE_NAMES = map(entries, ("id_columns", "event_columns", "instance_columns"))


def read_label_table(source: Path, options: ReadOptions, *other_names: str) -> Table:
    """From a file, or from a folder that `save_to_disk` wrote. `other_names` help to find the header."""
    named = (options.id_column, options.score_column, *options.item_columns, *other_names)
    names = set(map(key, (*ID_NAMES, *EVENT_NAMES, *SCALES, "split", "gender", "person", *filter(None, named))))
    header = (lambda name: key(name) in names, f"an id. {ADD_IDS}")
    if source.is_dir():
        return read_saved_table(source, *header)
    return read_table(File.read(source, limits.TABLE_BYTES, options.encoding), *header, options.sheet)


def loosely(name: str) -> tuple[str, ...]:
    """Spreadsheets drop leading zeros, some file systems ignore case, and people vary their separators."""
    return tuple(part.lstrip("0") or "0" for part in name_parts(name.casefold())) or (name,)


def parse_gender(cell: str) -> str:
    spelt = [gender for gender in ("female", "male") if key(cell) in keys(gender)]
    return "" if is_blank(cell) else spelt[0] if spelt else cell.casefold()


def parse_split(cell: str, place: str) -> str:
    if not (split := next((split for split in SPLITS if key(cell) in keys(split)), "")) and not is_blank(cell):
        raise DsgError(f"{place}: the split is {shown(cell)}. Write train, validation or test.")
    return split


def _name(row: Row, column: int | None, what: str) -> str:
    """A cell that names something. Spreadsheets turn 7 into 7.0."""
    cell = row.worded(column) if what == "visit" else row[column]
    if len(cell) > LONGEST_ID or (what != "visit" and word_count(cell) > 2 and reads_as_speech(cell)):
        raise DsgError(f"{row.place}: the {what} is {shown(cell)}. Check the row's cells, and --{what}-column.")
    is_missing = is_blank(cell) or (what == "person" and (key(cell) in keys("missing") or (as_number(cell) or 0) < 0))
    return "" if is_missing else re.sub(r"^(\d+)\.0$", r"\1", cell)


@dataclass(frozen=True)
class LabelColumns:
    """Where a user's table keeps each part of a label."""

    scores: ScoreColumns
    id: int
    person: int | None
    visit: int | None
    instance: int | None
    split: int | None
    gender: int | None

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "LabelColumns":
        scores = ScoreColumns.find(table, options)
        visit = table.optional(options.visit_column, *EVENT_NAMES, *entries("visit_columns"))
        identifier, person = _id_and_person(table, options, has_visits=visit is not None)
        split = table.optional(options.split_column, "split")
        gender = table.optional(options.gender_column, "gender", "sex")
        return cls(scores, identifier, person, visit, _instance(table, scores, identifier, visit), split, gender)

    @property
    def used(self) -> set[int | None]:
        return {*self.scores.columns, self.id, self.person, self.visit, self.instance, self.split, self.gender}


def _distinct(table: Table, *columns: int) -> int:
    return len({tuple(row[column] for column in columns) for row in table.rows})


def _id_and_person(table: Table, options: ReadOptions, has_visits: bool) -> tuple[int, int | None]:
    names = [options.id_column] if options.id_column else ID_NAMES
    is_redcap = table.find(*EVENT_NAMES, *INSTANCE_NAMES) is not None and not options.id_column
    if is_redcap and table.find(*EVENT_NAMES, "redcap_repeat_instrument", "Repeat Instrument") == 1:
        # REDCap's record comes first under any name, and only that column is filled in at every event.
        identifier = 0
    else:
        identifier = table.require(*(["record_id", *names] if is_redcap else names), remedy=f"{ADD_IDS}.")
    person = table.optional(options.person_column, *entries("person_columns"))
    if person is not None and any(role_of(row[person]) is Role.INTERVIEWER for row in table.rows[:10]):
        person = None
    subject = table.find(*entries("subject_columns")) if person is None else None
    if subject is not None and subject != identifier:
        return identifier, subject if _names_people(table, identifier, subject) else None
    record = None if subject is None or options.id_column or has_visits else table.find("record_id", "ResponseId")
    # Someone who filled the form in twice has two records.
    if record is not None and _distinct(table, record, identifier) > _distinct(table, identifier):
        return record, identifier
    return identifier, person


def _names_people(table: Table, identifier: int, column: int) -> bool:
    """`patient` may instead say yes or no, and `subject` give a topic."""
    values = {row[column] for row in table.rows if not is_blank(row[column])}
    if key(table.header[column]).endswith("id"):
        return not any(map(may_be_speech, values))
    is_flag = {key(value) for value in values} <= keys("yes", "no") | {"0", "1"}
    return not is_flag and len(values) >= _distinct(table, identifier) / 10 and not any(map(may_be_speech, values))


def _instance(table: Table, scores: ScoreColumns, identifier: int, visit: int | None) -> int | None:
    """A repeating form's instances are visits if the questionnaire is what repeats, and not, say, a list of drugs."""
    column = table.find(*INSTANCE_NAMES)
    scored = (row for row in table.rows if row[column] and any(row[held] for held in scores.columns))
    return column if max(Counter((row[identifier], row[visit]) for row in scored).values(), default=0) > 1 else None


@dataclass
class LabelTable:
    """A table's interviews by id, each with its rows."""

    columns: LabelColumns
    labels: dict[str, Label] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    # The cell of the id column, which in a longitudinal table is not the whole id.
    records: dict[str, str] = field(default_factory=dict)
    # By id, what is wrong with its rows.
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_labels(table: Table, options: ReadOptions) -> LabelTable:
    columns = LabelColumns.find(table, options)
    for record, count in Counter(row[columns.id] for row in table.rows).most_common(1):
        limits.check_lines(f"{table.name}, id {shown(record)},", count)
    found = LabelTable(columns)
    rows = [row for row in table.rows if not _is_preview(table, row)]
    if previews := len(table.rows) - len(rows):
        found.notes.append(f"{previews} preview, test or spam responses are left out")
    keyed = [(*_record_and_visit(row, columns, found.faults), row) for row in rows]
    visits = {visit for _, visit, _ in keyed}
    # In REDCap's exports an id stays the same when a person's second visit is added.
    is_longitudinal = len(visits) > 1 and columns.visit == table.find(*EVENT_NAMES) is not None
    attended = {(record, visit) for record, visit, _ in keyed if visit}
    is_longitudinal |= len(attended) > len({record for record, _ in attended})
    for record, visit, row in keyed:
        name = f"{record}_{visit}" if is_longitudinal and visit else record
        if found.records.setdefault(name, record) != record:
            raise DsgError(f"{row.place}: two interviews would both have the id {name}. Rename one.")
        found.rows[name].append(row)
        label = found.labels.setdefault(name, Label(name, row.place, visit=visit))
        try:
            row.check()
            # The person is kept even where the score is faulty.
            _merge(label, given := _label(name, visit, row, columns))
            columns.scores.score(row, given)
            _merge(label, given)
        except DsgError as error:
            found.faults.setdefault(name, str(error))
    _join_people(found, table.name)
    return found


def _is_preview(table: Table, row: Row) -> bool:
    if table.find("ResponseId") is None:
        return False
    status, channel = row[table.find("Status")], row[table.find("DistributionChannel")]
    is_qualtrics_status = table.find("StartDate") is not None or not status.isdigit()
    return (is_qualtrics_status and key(status) in keys("no_response")) or key(channel) in ("preview", "test")


def _record_and_visit(row: Row, columns: LabelColumns, faults: dict[str, str]) -> tuple[str, str]:
    """A row without a usable id goes by its number, so that it stops nobody else."""
    try:
        if not (record := _name(row, columns.id, "id")):
            raise DsgError(f"{row.place}: the id is blank. Fill it in, or delete the row.")
        if key(record) in keys("totals"):
            raise DsgError(f"{row.place}: the id is {record!r}, so this is a row of totals and no person. Delete it.")
        return record, "_".join(
            filter(None, (_name(row, column, "visit") for column in (columns.visit, columns.instance)))
        )
    except DsgError as error:
        faults[number := row.place.rpartition(", ")[2].replace(" ", "-")] = str(error)
        return number, ""


def _label(name: str, visit: str, row: Row, columns: LabelColumns) -> Label:
    gender, split = parse_gender(row.worded(columns.gender)), parse_split(row.worded(columns.split), row.place)
    return Label(name, row.place, _name(row, columns.person, "person"), visit, gender=gender, split=split)


def _merge(first: Label, label: Label) -> None:
    """An id's rows may repeat a value or leave it blank, but not contradict it."""
    for name in ("score", "item_scores", "person", "visit", "gender", "split"):
        known, given = getattr(first, name), getattr(label, name)
        if known in (None, "", []):
            setattr(first, name, given)
        elif given not in (None, "", [], known):
            here, there = (shown(value) if isinstance(value, str) else value for value in (given, known))
            raise DsgError(
                f"{label.place}: id {label.id} has two values of {name}: {here} here, and {there} in {first.place}. "
                "Correct one, or tell the person's visits apart with --visit-column."
            )
    first.repairs += [repair for repair in label.repairs if repair not in first.repairs]


def merge_labels(labels: Iterable[Label]) -> dict[str, Label]:
    merged: dict[str, Label] = {}
    for label in labels:
        _merge(merged.setdefault(label.id, label), label)
    return merged


def _join_people(found: LabelTable, place: str) -> None:
    """What a record or a person gives once holds for all their visits."""
    given = {found.records[name]: label.person for name, label in found.labels.items() if label.person}
    spellings: dict[tuple[str, ...], str] = {}
    for name, label in found.labels.items():
        label.person = label.person or given.get(found.records[name], "")
        if label.person and (first := spellings.setdefault(loosely(label.person), label.person)) != label.person:
            raise DsgError(f"{place}: {first!r} and {label.person!r} may be one person. Spell them alike, or less so.")
        label.person = label.person or found.records[name]
    genders = {label.person: label.gender for label in found.labels.values() if label.gender}
    splits = {label.person: label.split for label in found.labels.values() if label.split}
    for label in found.labels.values():
        label.gender = label.gender or genders.get(label.person, "")
        label.split = label.split or splits.get(label.person, "")
