"""XLSX, JSON Lines and Parquet as rows of text cells, the way CSV has them."""

import datetime
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import openpyxl
import pyarrow
import pyarrow.parquet

from modeling_dsg.errors import DsgError

from .. import limits
from .files import File, tidy

# A row's number in the file, and its cells.
Record = tuple[int, list[str]]


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))


def read_sheets(file: File) -> list[list[Record]]:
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


def read_objects(file: File) -> list[Record]:
    return _records_of_objects(_parquet_objects(file) if file.suffix == ".parquet" else _json_objects(file))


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
