"""The one table reader: CSV and TSV in any dialect, XLSX, JSON Lines and Parquet, all as text cells."""

import csv
import datetime
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import openpyxl
import pyarrow
import pyarrow.parquet

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import key
from .files import File, tidy

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADER = 50

# A row's number in the file, and its cells.
Record = tuple[int, list[str]]
# Says whether a column's key is one that the caller looks for.
Recognises = Callable[[str], bool]


@dataclass(frozen=True)
class Row:
    place: str
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass
class Table:
    name: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    # Qualtrics puts each question's wording in a second header row.
    descriptions: list[str] = field(default_factory=list)

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has."""
        keys = [key(column) for column in self.header]
        for name in map(key, names):
            if keys.count(name) > 1:
                raise DsgError(f"{self.name} has two columns named {self.header[keys.index(name)]!r}. Rename one.")
            if name in keys:
                return keys.index(name)
        return None

    def require(self, *names: str, remedy: str = "Add it.") -> int:
        if (column := self.find(*names)) is None:
            raise DsgError(f"{self.name} has no column {names[0]!r}, only {', '.join(self.header[:40])}. {remedy}")
        return column

    def optional(self, chosen: str | None, *usual: str) -> int | None:
        """A column that an option names must exist."""
        return self.require(chosen, remedy="Check the option's spelling.") if chosen else self.find(*usual)


def read_table(file: File, recognises: Recognises, expected: str) -> Table:
    """The header is the row with the most recognised names, which also settles the delimiter or the sheet."""
    if file.suffix in (".xlsx", ".xlsm"):
        sheets = _sheets(file)
        records = sheets[_best(file, [sheet[:ROWS_ABOVE_HEADER] for sheet in sheets], recognises, expected)[0]]
    elif file.suffix in (".jsonl", ".ndjson", ".parquet"):
        records = _records_of_objects(_parquet_objects(file) if file.suffix == ".parquet" else _json_objects(file))
    elif file.suffix in (".xls", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".rtf"):
        raise DsgError(f"{file.name}: DSG does not read {file.suffix} files. Save it as XLSX, CSV or plain text.")
    else:
        text = file.text()
        records = _delimited(text, find_header(file, text, recognises, expected)[0], file.name)
    _, (header_number, header) = _best(file, [records[:ROWS_ABOVE_HEADER]], recognises, expected)
    table = Table(file.name, [name.strip() for name in header])
    for number, cells in records:
        cells = [cell.strip() for cell in cells]
        if number > header_number and any(cells) and cells != table.header:
            _add_row(table, Row(f"{file.name}, row {number}", cells))
    return table


def _add_row(table: Table, row: Row) -> None:
    if not table.rows:
        if any(key(cell) == key(name) == "responseid" for cell, name in zip(row.cells, table.header, strict=False)):
            table.descriptions = row.cells
            return
        if row[0].startswith('{"ImportId"'):
            return
    width = max(column for column, name in enumerate(table.header, 1) if name)
    if any(row.cells[width:]):
        raise DsgError(
            f"{row.place} has more cells than the header has names. "
            "Name the extra column, or put quotes around text that holds the separator."
        )
    table.rows.append(row)


def find_header(file: File, text: str, recognises: Recognises, expected: str) -> tuple[str, Record]:
    """The delimiter and the header of delimited text."""
    csv.field_size_limit(limits.TABLE_BYTES)
    readers = [
        csv.reader(io.StringIO(text[: limits.MIB]), delimiter=mark, skipinitialspace=True) for mark in DELIMITERS
    ]
    heads = [list(enumerate(islice(reader, ROWS_ABOVE_HEADER), 1)) for reader in readers]
    index, header = _best(file, heads, recognises, expected)
    return DELIMITERS[index], header


def _best(file: File, heads: Sequence[list[Record]], recognises: Recognises, expected: str) -> tuple[int, Record]:
    def merit(candidate: tuple[int, Record]) -> int:
        return len({key(cell) for cell in candidate[1][1] if len(cell) < 200 and recognises(key(cell))})

    best = max(((index, record) for index, head in enumerate(heads) for record in head), key=merit, default=None)
    if best is None:
        raise DsgError(f"{file.name} is empty.")
    if not merit(best):
        raise DsgError(f"{file.name} has no header row that names {expected}.")
    return best


def _delimited(text: str, delimiter: str, name: str) -> list[Record]:
    records: list[Record] = []
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        records.extend(enumerate(reader, 1))
    except csv.Error:
        # Tab-separated text often quotes nothing, and then a quotation mark is just a character.
        if delimiter == "\t":
            return unquoted_records(text)
        raise DsgError(
            f"{name}, row {len(records) + 1}: a quotation mark is never closed, or text follows it. "
            'Write a quotation mark inside a cell as "".'
        ) from None
    return records


def unquoted_records(text: str) -> list[Record]:
    return [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))


def _sheets(file: File) -> list[list[Record]]:
    def cell_text(cell: Any, source: Any) -> str:
        if cell.value is None and source.data_type == "f" and cell.data_type != "str":
            # A formula that no spreadsheet has calculated is not a blank.
            return str(source.value)
        # A number shown as 007 is that id.
        padded = isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or "")
        return _as_text(cell.value).zfill(len(cell.number_format) if padded else 0)

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(file.content)).infolist())
        limits.check_size(f"{file.name}, unpacked,", unpacked, limits.TABLE_BYTES)
        books = [openpyxl.load_workbook(io.BytesIO(file.content), True, data_only=only) for only in (True, False)]
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise DsgError(f"{file.name} is damaged, has a password or is no workbook. Save it again as XLSX.") from None
    sheets = []
    for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True):
        # Some programs write wrong dimensions, which would hide rows.
        values.reset_dimensions()
        formulas.reset_dimensions()
        rows = enumerate(zip(values.rows, formulas.rows, strict=True), 1)
        if values.sheet_state == "visible":
            sheets.append([(number, list(map(cell_text, *row))) for number, row in rows])
    return sheets


def _json_objects(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(file.text().split("\n"), 1):
        if line.strip():
            try:
                yield number, {**json.loads(line)}
            except (ValueError, TypeError):
                raise DsgError(f"{file.name}, row {number} is not a JSON object. Write one object a line.") from None


def _parquet_objects(file: File) -> Iterable[tuple[int, dict[str, Any]]]:
    try:
        parquet = pyarrow.parquet.ParquetFile(io.BytesIO(file.content))
        unpacked = sum(parquet.metadata.row_group(group).total_byte_size for group in range(parquet.num_row_groups))
        limits.check_size(f"{file.name}, unpacked,", unpacked, limits.TABLE_BYTES)
        return enumerate(parquet.read().to_pylist(), 1)
    except (pyarrow.ArrowException, OSError):
        raise DsgError(f"{file.name} is damaged or is not Parquet. Export it again.") from None


def _records_of_objects(objects: Iterable[tuple[int, dict[str, Any]]]) -> list[Record]:
    """A list spreads over as many columns of one name, so a list of turns gives one turn each."""
    rows = [
        (number, {name: value if isinstance(value, list) else [value] for name, value in values.items()})
        for number, values in objects
    ]
    columns: dict[str, int] = {}
    for _, values in rows:
        columns |= {name: max(len(cells), columns.get(name, 1)) for name, cells in values.items()}
    records = [(0, [name for name, width in columns.items() for _ in range(width)])]
    for number, values in rows:
        padded = ((values.get(name, []) + [None] * width)[:width] for name, width in columns.items())
        records.append((number, [_as_text(cell) for cells in padded for cell in cells]))
    return records
