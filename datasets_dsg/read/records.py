"""XLSX, JSON Lines, Parquet, SPSS and Stata as rows of text cells, the way CSV has them."""

import datetime
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import datasets
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from modeling_dsg.errors import DsgError

from .. import limits
from .files import File, tidy, walk

# A row's number in the file, and its cells.
Record = tuple[int, list[str]]
# A table of JSON objects may be this many times larger than its values, before it counts as no table.
MOST_PADDING = 50


@dataclass
class Sheet:
    records: list[Record]
    name: str = ""
    # By column, what a statistics package says that it and its codes stand for.
    descriptions: list[str] = field(default_factory=list)
    value_labels: dict[int, dict[str, str]] = field(default_factory=dict)


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))


def read_workbook(file: File) -> list[Sheet]:
    import openpyxl  # Slow to import.

    size = 0

    def cell_text(cell: Any, source: Any) -> str:
        nonlocal size
        if cell.value is None and source.data_type == "f" and cell.data_type != "str":
            # A formula that no spreadsheet has calculated is not a blank.
            return str(source.value)
        # A number shown as 007 is that id.
        padded = isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or "")
        text = _as_text(cell.value).zfill(len(cell.number_format) if padded else 0)
        # A workbook stores a repeated text once, and an empty cell not at all.
        limits.check_size(f"{file.name}, unpacked,", size := size + len(text) + limits.CELL_BYTES, limits.TABLE_BYTES)
        return text

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(file.content)).infolist())
        limits.check_size(f"{file.name}, unpacked,", unpacked, limits.TABLE_BYTES)
        books = [openpyxl.load_workbook(io.BytesIO(file.content), True, data_only=only) for only in (True, False)]
        sheets = []
        for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True):
            # Some programs write wrong dimensions, which would hide rows.
            values.reset_dimensions()
            formulas.reset_dimensions()
            rows = enumerate(zip(values.rows, formulas.rows, strict=True), 1)
            sheets.append(Sheet([(number, list(map(cell_text, *row))) for number, row in rows], values.title))
    except DsgError:
        raise
    except Exception:  # The parser fails in many ways.
        raise DsgError(f"{file.name} is damaged, has a password or is no workbook. Save it again as XLSX.") from None
    return sheets


def read_statistics_file(file: File) -> Sheet:
    """Values that the file declares missing become blanks."""
    import pyreadstat  # Slow to import.

    read = pyreadstat.read_dta if file.suffix == ".dta" else pyreadstat.read_sav
    try:
        _, about = read(io.BytesIO(file.content), metadataonly=True, output_format="dict")
        cells = (about.number_rows or 0) * (about.number_columns or 0)
        limits.check_size(f"{file.name}, unpacked,", cells * limits.CELL_BYTES, limits.TABLE_BYTES)
        columns, about = read(io.BytesIO(file.content), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError):
        raise DsgError(f"{file.name} is damaged, or is no SPSS or Stata file. Save it again, or as CSV.") from None
    rows = (list(map(_as_text, row)) for row in zip(*columns.values(), strict=True))
    value_labels = {
        column: {_as_text(code): tidy(label) for code, label in about.variable_value_labels.get(name, {}).items()}
        for column, name in enumerate(columns)
    }
    descriptions = [about.column_names_to_labels.get(name) or "" for name in columns]
    return Sheet([(0, list(columns)), *enumerate(rows, 1)], "", descriptions, value_labels)


def read_objects(file: File) -> Sheet:
    objects = _parquet_objects(file) if file.suffix == ".parquet" else _json_objects(file)
    return Sheet(_records_of_objects(objects, file.name))


def read_saved_dataset(folder: Path) -> Sheet:
    """What `save_to_disk` wrote. The names of several splits become a column."""
    limits.check_size(folder, sum(path.stat().st_size for path in walk(folder)), limits.TABLE_BYTES)
    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError, pyarrow.ArrowException):
        raise DsgError(f"{folder} is damaged. Save the dataset again, with save_to_disk or as Parquet.") from None
    splits = saved if isinstance(saved, datasets.DatasetDict) else {"": saved}
    named = (
        ({"split": split} if len(splits) > 1 else {}) | row
        for split in splits
        for row in splits[split].data.to_pylist()
    )
    sheet = Sheet(_records_of_objects(enumerate(named, 1), str(folder)))
    features = {name: feature for rows in splits.values() for name, feature in rows.features.items()}
    for column, name in enumerate(sheet.records[0][1]):
        if isinstance(feature := features.get(name), datasets.ClassLabel):
            sheet.value_labels[column] = {str(code): label for code, label in enumerate(feature.names)}
    return sheet


def _json_objects(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(file.text().split("\n"), 1):
        if line.strip():
            try:
                yield number, {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                raise DsgError(f"{file.name}, row {number} is not a JSON object. Write one object a line.") from None


def _parquet_objects(file: File) -> Iterable[tuple[int, dict[str, Any]]]:
    """A Parquet file stores a repeated value once, so its size is worked out before any value is spelt out."""
    name = f"{file.name}, unpacked,"
    try:
        about = pyarrow.parquet.read_metadata(io.BytesIO(file.content))
        groups = [about.row_group(group) for group in range(about.num_row_groups)]
        chunks = [group.column(column) for group in groups for column in range(about.num_columns)]
        size = sum(chunk.total_uncompressed_size + chunk.num_values * limits.CELL_BYTES for chunk in chunks)
        limits.check_size(name, size, limits.TABLE_BYTES)
        texts = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
        table = pyarrow.parquet.ParquetFile(io.BytesIO(file.content), read_dictionary=texts).read()
        size = sum(_spelt_out_size(chunk) for column in table.columns for chunk in column.chunks)
        limits.check_size(name, size, limits.TABLE_BYTES)
        return enumerate(table.to_pylist(), 1)
    except (pyarrow.ArrowException, OSError):
        raise DsgError(f"{file.name} is damaged or is not Parquet. Export it again.") from None


def _spelt_out_size(array: pyarrow.Array) -> int:
    if pyarrow.types.is_struct(array.type):
        return sum(map(_spelt_out_size, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _spelt_out_size(array.values)
    if pyarrow.types.is_dictionary(array.type) and not pyarrow.types.is_primitive(array.type.value_type):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(lengths).as_py() or 0
    return array.nbytes


def _flattened(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An object that lists its turns as objects gives a row for each, with its other values repeated."""
    listed = (name for name, cell in values.items() if isinstance(cell, list) and cell and isinstance(cell[0], dict))
    name = next((name for name in listed if {"text", "content"} & values[name][0].keys() and "word" not in name), None)
    if name is None:
        yield values
        return
    shared = {column: value for column, value in values.items() if column != name}
    for turn in values[name]:
        said = turn if isinstance(turn, dict) else {"text": turn}
        yield {column.replace("content", "text"): value for column, value in said.items()} | {
            column: value for column, value in shared.items() if column not in said or column == "id"
        }


def _records_of_objects(objects: Iterable[tuple[int, dict[str, Any]]], place: str) -> list[Record]:
    """A list spreads over as many columns of one name, so a list of turns gives one turn each."""
    rows = [
        (number, {name: value if isinstance(value, list) else [value] for name, value in values.items()})
        for number, nested in objects
        for values in _flattened(nested)
    ]
    columns: dict[str, int] = {}
    for _, values in rows:
        columns |= {name: max(len(cells), columns.get(name, 1)) for name, cells in values.items()}
    present = sum(len(cells) for _, values in rows for cells in values.values())
    if len(rows) * sum(columns.values()) > MOST_PADDING * present + 10_000:
        raise DsgError(f"{place}: its rows share too few of their keys to be one table. Give each row the same keys.")
    records = [(0, [tidy(name) for name, width in columns.items() for _ in range(width)])]
    for number, values in rows:
        padded = ((values.get(name, []) + [None] * width)[:width] for name, width in columns.items())
        records.append((number, [_as_text(cell) for cells in padded for cell in cells]))
    return records
