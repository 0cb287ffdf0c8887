"""The one table reader: CSV and TSV in any dialect, XLSX, JSON Lines and Parquet, all as text cells."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import key
from .files import File
from .records import Record, read_objects, read_sheets

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADER = 50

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
        sheets = read_sheets(file)
        records = sheets[_best(file, [sheet[:ROWS_ABOVE_HEADER] for sheet in sheets], recognises, expected)[0]]
    elif file.suffix in (".jsonl", ".ndjson", ".parquet"):
        records = read_objects(file)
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
            return _unquoted_records(text)
        raise DsgError(
            f"{name}, row {len(records) + 1}: a quotation mark is never closed, or text follows it. "
            'Write a quotation mark inside a cell as "".'
        ) from None
    return records


def _unquoted_records(text: str) -> list[Record]:
    return [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
