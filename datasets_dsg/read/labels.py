"""Interviews, people, visits and splits from a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES

from ..options import ReadOptions
from ..record import Label
from .cells import as_number, is_blank, key, may_be_speech, name_parts, shown
from .cues import word_count
from .layout import reads_as_speech
from .roles import Role, role_of
from .scores import ScoreColumns
from .tables import Row, Table
from .vocabulary import keys

ID_NAMES = ("id", "interview_id", "participant_id", "record_id", "subject_id", "study_id", "ResponseId", "patient_id")
LONGEST_ID = 150
PERSON_NAMES = ("person", "person_id")
# These name the person, where another column names the interview.
SUBJECT_NAMES = ("participant_id", "subject_id", "patient_id", "client_id", "participant", "subject", "patient", "pid")
EVENT_NAMES = ("redcap_event_name", "Event Name")
VISIT_NAMES = ("visit", "visit_name", "visit_number", "timepoint", "session", "wave")
# These may name visits, or something else.
OCCASION_NAMES = ("date", "visitdate", "interviewdate", "event", "eventname", "occasion", "assessment", "week", "month")
INSTANCE_NAMES = ("redcap_repeat_instance", "Repeat Instance")
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "development"),
    "test": ("test", "testing"),
}
# Qualtrics' statuses of a preview, a test and spam, as codes and as words.
_NOT_A_RESPONSE = {"1", "2", "8", "9", "12", "17", "surveypreview", "surveytest", "spam", "previewspam", "importedspam"}
_VISIT_IN_ID = re.compile(r"(.+?)[-_ ](?:(?:v|t|visit|wave|session|week|month)[-_ ]?\d+|pre|post|baseline|follow.?up)")


def is_label_column(name: str, options: ReadOptions) -> bool:
    named = filter(None, (options.id_column, options.score_column, *options.item_columns))
    return key(name) in map(key, (*ID_NAMES, *EVENT_NAMES, *SCALES, "split", "gender", "person", *named))


def loosely(name: str) -> tuple[str, ...]:
    """Spreadsheets drop leading zeros, some file systems ignore case, and people vary their separators."""
    return tuple(part.lstrip("0") or "0" for part in name_parts(name.casefold())) or (name,)


def parse_gender(cell: str) -> str:
    spelt = [gender for gender in ("female", "male") if key(cell) in keys(gender)]
    return "" if is_blank(cell) else spelt[0] if spelt else cell.casefold()


def parse_split(cell: str, place: str) -> str:
    for split, names in SPLIT_NAMES.items():
        if key(cell) in names:
            return split
    if not is_blank(cell):
        raise DsgError(f"{place}: the split is {shown(cell)}. Write train, validation or test.")
    return ""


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
        visit = table.optional(options.visit_column, *EVENT_NAMES, *VISIT_NAMES)
        identifier, person = _id_and_person(table, options, has_visits=visit is not None)
        split = table.optional(options.split_column, "split")
        gender = table.optional(options.gender_column, "gender", "sex")
        return cls(scores, identifier, person, visit, _instance(table, scores, identifier, visit), split, gender)


def _distinct(table: Table, *columns: int) -> int:
    return len({tuple(row[column] for column in columns) for row in table.rows})


def _id_and_person(table: Table, options: ReadOptions, has_visits: bool) -> tuple[int, int | None]:
    names = [options.id_column] if options.id_column else ID_NAMES
    is_redcap = table.find(*EVENT_NAMES, *INSTANCE_NAMES) is not None and not options.id_column
    if is_redcap and table.find(*EVENT_NAMES, "redcap_repeat_instrument", "Repeat Instrument") == 1:
        # REDCap's record comes first under any name, and only that column is filled in at every event.
        identifier = 0
    else:
        identifier = table.require(*(["record_id", *names] if is_redcap else names), remedy="Name it with --id-column.")
    person = table.optional(options.person_column, *PERSON_NAMES)
    if person is not None and any(role_of(row[person]) is Role.INTERVIEWER for row in table.rows[:10]):
        person = None
    subject = table.find(*SUBJECT_NAMES) if person is None else None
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
    scored = (row for row in table.rows if row[column] and any(row[own] for own in scores.columns))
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
    found = LabelTable(columns)
    rows = [row for row in table.rows if not _is_preview(table, row)]
    if previews := len(table.rows) - len(rows):
        found.notes.append(f"{previews} preview, test or spam responses are left out")
    keyed = [(_record(row, columns), _visit(row, columns), row) for row in rows]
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
            _merge(label, _label(name, visit, row, columns))
        except DsgError as error:
            found.faults.setdefault(name, str(error))
    _join_people(found, table.name)
    if columns.visit is None:
        _check_rows_hide_no_visits(found, table)
    if columns.person is None and not is_longitudinal:
        _check_ids_hide_no_visits(found.labels, table.name)
    return found


def _is_preview(table: Table, row: Row) -> bool:
    if table.find("ResponseId") is None:
        return False
    status, channel = row[table.find("Status")], row[table.find("DistributionChannel")]
    is_qualtrics_status = table.find("StartDate") is not None or not status.isdigit()
    return (is_qualtrics_status and key(status) in _NOT_A_RESPONSE) or key(channel) in ("preview", "test")


def _record(row: Row, columns: LabelColumns) -> str:
    if not (record := _name(row, columns.id, "id")):
        raise DsgError(f"{row.place}: the id is blank. Fill it in, or delete the row.")
    if key(record) in ("total", "totals", "sum", "mean", "average"):
        raise DsgError(f"{row.place}: the id is {record!r}, so this is a row of totals and no person. Delete it.")
    return record


def _visit(row: Row, columns: LabelColumns) -> str:
    return "_".join(filter(None, (_name(row, columns.visit, "visit"), _name(row, columns.instance, "visit"))))


def _label(name: str, visit: str, row: Row, columns: LabelColumns) -> Label:
    label = Label(name, row.place, _name(row, columns.person, "person"), visit)
    label.gender, label.split = (
        parse_gender(row.worded(columns.gender)),
        parse_split(row.worded(columns.split), row.place),
    )
    columns.scores.score(row, label)
    return label


def _merge(first: Label, label: Label) -> None:
    """An id's rows may repeat a value or leave it blank, but not contradict it."""
    for name in ("score", "item_scores", "person", "visit", "gender", "split"):
        known, given = getattr(first, name), getattr(label, name)
        if known in (None, "", []):
            setattr(first, name, given)
        elif given not in (None, "", [], known):
            here, there = (shown(own) if isinstance(own, str) else own for own in (given, known))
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
        label.gender, label.split = (
            label.gender or genders.get(label.person, ""),
            label.split or splits.get(label.person, ""),
        )


def _check_rows_hide_no_visits(found: LabelTable, table: Table) -> None:
    """An id's rows are one interview. That is in doubt if a score is given on one date and not on another."""
    for column in (column for column, name in enumerate(table.header) if key(name) in OCCASION_NAMES):
        for name, rows in found.rows.items():
            scored = {row[column] for row in rows if any(row[own] for own in found.columns.scores.columns)}
            if scored and {row[column] for row in rows} - scored - {""}:
                found.faults[name] = (
                    f"{rows[0].place}: the rows of id {name} differ in {table.header[column]!r}, and not all have a "
                    f"score. If they are visits, pass --visit-column {table.header[column]!r}. If not, repeat it."
                )


def _check_ids_hide_no_visits(ids: Iterable[str], place: str) -> None:
    stems: dict[str, str] = {}
    for name in ids:
        if (found := _VISIT_IN_ID.fullmatch(name.casefold())) and (first := stems.setdefault(found[1], name)) != name:
            raise DsgError(
                f"{place}: {first} and {name} look like one person's visits, which must stay in one split. Add a "
                "person column. If they are different people, pass the id column as --person-column."
            )


def number_visits(labels: Sequence[Label]) -> None:
    """In the order of their numbers or dates if they differ in nothing else, and otherwise in the table's."""
    by_person: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        if label.visit:
            by_person[label.person].append(label)
    for visits in by_person.values():
        if len({re.sub(r"\d+", "0", label.visit) for label in visits}) == 1 and not _may_be_local_date(visits[0].visit):
            visits.sort(
                key=lambda label: (as_number(label.visit) or 0, [int(own) for own in re.findall(r"\d+", label.visit)])
            )
        else:
            visits.sort(key=lambda label: key(label.visit) not in ("screening", "baseline", "pre"))
        for number, label in enumerate(visits, 1):
            label.visit_number = number


def _may_be_local_date(visit: str) -> bool:
    """01/02/2026 is in January or in February."""
    return bool(re.match(r"\d\d?[-./]\d\d?[-./]\d", visit))
