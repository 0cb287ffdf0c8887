"""The one table reader: CSV and TSV in any dialect, and the formats of `records`, all as text cells."""

import csv
import io
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise, product, zip_longest
from pathlib import Path

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import key, may_be_speech
from .files import File
from .formats import check_format
from .layouts import LAYOUTS
from .records import Record, Sheet, read_objects, read_saved_dataset, read_statistics_file, read_workbook

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADER = 50
_WORKBOOKS, _OBJECTS, _STATISTICS = (".xlsx", ".xlsm"), (".jsonl", ".ndjson", ".parquet"), (".sav", ".zsav", ".dta")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOKS, *_OBJECTS, *_STATISTICS)

# Says whether a column's name is one that the caller looks for.
Recognises = Callable[[str], bool]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    place: str
    cells: list[str]
    value_labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    # One such row spoils its interview, and no other.
    overflows: bool = False

    def check(self) -> None:
        if self.overflows:
            raise DsgError(
                f"{self.place} has more cells than the header has names. "
                "Name the extra column, or put quotes around text that holds the separator."
            )

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def worded(self, column: int | None) -> str:
        """What an SPSS or Stata file says that the cell's code stands for, or else the cell."""
        return "" if column is None else self.value_labels.get(column, {}).get(self[column], self[column])


@dataclass
class Table:
    name: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    # Each column's question, from Qualtrics' second row or a statistics package's labels.
    descriptions: list[str] = field(default_factory=list)
    # What stands above the header.
    title: list[str] = field(default_factory=list)

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.header):
            columns.setdefault(key(name), []).append(column)
        return columns

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has."""
        for columns in filter(None, (self._columns.get(key(name)) for name in names)):
            if len(columns) > 1:
                raise DsgError(f"{self.name} has two columns named {self.header[columns[0]]!r}. Rename one.")
            return columns[0]
        return None

    def require(self, *names: str, remedy: str = "Add it.") -> int:
        described = [column for column, text in enumerate(self.descriptions) if key(text) == key(names[0])]
        if (column := self.find(*names)) is None and len(described) != 1:
            listed = ", ".join("..." if may_be_speech(name) else name for name in self.header[:40])
            raise DsgError(f"{self.name} has no column {names[0]!r}, only {listed}. {remedy}")
        return described[0] if column is None else column

    def optional(self, chosen: str | None, *usual: str) -> int | None:
        """A column that an option names must exist."""
        return self.require(chosen, remedy="Check the option's spelling.") if chosen else self.find(*usual)


def read_table(file: File, recognises: Recognises, expected: str, sheets: Sequence[str] = ()) -> Table:
    """The header is the row with the most recognised names, which also settles the delimiter or the sheet."""
    check_format(file)
    if file.suffix in _WORKBOOKS:
        chosen = _chosen_sheets(file, read_workbook(file), recognises, sheets)
    elif file.suffix in _OBJECTS:
        chosen = [read_objects(file)]
    elif file.suffix in _STATISTICS:
        chosen = [read_statistics_file(file)]
    elif file.suffix == ".json" or file.content.startswith(b"PK\3\4"):
        raise DsgError(f"{file.name} is no table. Save it as CSV, XLSX or JSON Lines, with one object a line.")
    else:
        text = file.text()
        chosen = [Sheet(_delimited(text, find_header(file.name, text, recognises, expected)[0], file.name))]
    first, *others = (_table(file.name, sheet, recognises, expected, len(chosen) > 1) for sheet in chosen)
    for other in others:
        if list(map(key, other.header)) != list(map(key, first.header)):
            raise DsgError(f"{file.name}: the sheets of --sheet have different columns. Make one sheet of them.")
        first.rows += other.rows
    return first


def read_saved_table(folder: Path, recognises: Recognises, expected: str) -> Table:
    return _table(str(folder), read_saved_dataset(folder), recognises, expected, False)


def _chosen_sheets(file: File, sheets: list[Sheet], recognises: Recognises, names: Sequence[str]) -> list[Sheet]:
    if names:
        by_name = {key(sheet.name): sheet for sheet in sheets}
        if missing := [name for name in names if key(name) not in by_name]:
            raise DsgError(f"{file.name} has no sheet {missing[0]!r}, only {_sheet_names(sheets)}. Check --sheet.")
        return [by_name[name] for name in dict.fromkeys(map(key, names))]
    filled = [sheet for sheet in sheets if sum(any(cells) for _, cells in sheet.records) > 1] or sheets
    merits = [
        max((_merit(cells, recognises) for _, cells in sheet.records[:ROWS_ABOVE_HEADER]), default=0)
        for sheet in filled
    ]
    found = [sheet for sheet, merit in zip(filled, merits, strict=True) if merit >= min(2, max(merits))]
    if len(found) > 1 and max(merits):
        raise DsgError(
            f"{file.name} has data on the sheets {_sheet_names(found)}. Name those to read with --sheet NAME..., "
            "which joins their rows."
        )
    if others := [sheet for sheet in filled if sheet is not found[0]]:
        logger.warning("%s: the sheets %s are not read. --sheet chooses others.", file.name, _sheet_names(others))
    return found[:1]


def _sheet_names(sheets: Sequence[Sheet]) -> str:
    return ", ".join(repr(sheet.name) for sheet in sheets)


def _table(name: str, sheet: Sheet, recognises: Recognises, expected: str, names_sheet: bool) -> Table:
    records = [(number, [cell.strip() for cell in cells]) for number, cells in sheet.records]
    records = [(number, cells) for number, cells in records if any(cells) and not cells[0].startswith("```")]
    first = records.index(_best(name, [records[:ROWS_ABOVE_HEADER]], recognises, expected)[1])
    first, length = _survey_header([cells for _, cells in records[: first + 4]]) or (first, 1)
    descriptions = records[first + 1][1] if length > 1 else sheet.descriptions
    # SurveyMonkey heads only the first column of a grid.
    header = [cell or below for cell, below in zip_longest(records[first][1], descriptions, fillvalue="")]
    table = Table(name, header, [], descriptions, [cell for _, cells in records[:first] for cell in cells])
    width = max(column for column, cell in enumerate(header, 1) if cell)
    place = f"{name}, sheet {sheet.name!r}" if names_sheet else name
    for number, cells in records[first + length :]:
        if cells != header:
            table.rows.append(Row(f"{place}, row {number}", cells, sheet.value_labels, any(cells[width:])))
    return table


def _survey_header(rows: Sequence[list[str]]) -> tuple[int, int] | None:
    """Its first row and its length, where a survey tool has written its questions below the columns' names."""
    for index, cells in enumerate(rows):
        if index and cells[0].startswith('{"ImportId"'):
            return max(0, index - 2), min(index, 2) + 1
    for survey, (index, pair) in product(LAYOUTS["survey"].values(), enumerate(pairwise(rows))):
        for name, below in zip(*pair, strict=False):
            if name != below and re.fullmatch(survey["id_column"], name) and re.fullmatch(survey["below"], below):
                return index, 2
    return None


def find_header(name: str, text: str, recognises: Recognises, expected: str) -> tuple[str, Record]:
    """The delimiter and the header of delimited text."""
    csv.field_size_limit(limits.TABLE_BYTES)
    start = text[: limits.MIB]
    readers = [csv.reader(io.StringIO(start), delimiter=mark, skipinitialspace=True) for mark in DELIMITERS]
    heads = [list(enumerate(islice(reader, ROWS_ABOVE_HEADER), 1)) for reader in readers]
    index, header = _best(name, heads, recognises, expected)
    return DELIMITERS[index], header


def _merit(cells: Sequence[str], recognises: Recognises) -> int:
    names = (cell for cell in cells if len(cell) < 100 and any(map(str.isalpha, cell)))
    return len({key(name) for name in names if recognises(name.strip())})


def _best(name: str, heads: Sequence[list[Record]], recognises: Recognises, expected: str) -> tuple[int, Record]:
    candidates = [(index, record) for index, head in enumerate(heads) for record in head]
    if not candidates:
        raise DsgError(f"{name} is empty.")
    merits = [(_merit(cells, recognises), len(cells) > 1) for _, (_, cells) in candidates]
    if not max(merits)[0]:
        raise DsgError(f"{name} has no header row that names {expected}.")
    return candidates[merits.index(max(merits))]


def _delimited(text: str, delimiter: str, name: str) -> list[Record]:
    records: list[Record] = []
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    # Tab-separated text often quotes nothing, and then a quotation mark is just a character.
    unquoted = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1) if delimiter == "\t"]
    try:
        records.extend(enumerate(reader, 1))
    except csv.Error:
        if unquoted:
            return unquoted
        raise DsgError(
            f"{name}, row {len(records) + 1}: a quotation mark is not closed in its cell, or text follows it. "
            'Write a quotation mark inside a cell as "".'
        ) from None
    widths = {line.count(delimiter) for line in text.split("\n") if line}
    if reader.line_num > len(records) and len(widths) == 1 and widths != {0}:
        if unquoted:
            return unquoted
        logger.warning("%s: a quoted cell holds lines that look like rows. Check that nobody is missing.", name)
    return records
