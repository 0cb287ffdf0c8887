"""Frame features as OpenFace, openSMILE and the corpora write them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pyarrow
import pyarrow.csv
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import check_duration, key, seconds
from .files import File
from .tables import Table, find_header

TIME_NAMES = ("time", "timestamp", "frameTime", "time_s", "seconds", "start")
BOOKKEEPING = {*map(key, TIME_NAMES), "", "frame", "frameindex", "faceid", "name", "file", "end", "class", "unnamed0"}
MIN_FACE_CONFIDENCE = 0.75
# openSMILE writes this in place of the amplitude of a formant that it did not find.
FORMANT_FLOOR = -201
# Pose, gaze and action units. Landmarks describe a face's shape, and so its owner, more than its expression.
_FACE_FEATURE = re.compile(r"pose_[TR][xyz]|gaze_(?:[01]|angle)_[xyz]|AU\d\d_[rc]|[TR][xyz]|[xyz]_h[01]", re.I)
_NOT_NUMBERS = [
    padding + spelling
    for padding in ("", " ")
    for spelling in ("", "NA", "N/A", "n/a", "#N/A", "null", "?", "-1.#IND", "1.#IND", "1.#QNAN", "1.#INF", "-1.#INF")
]


@dataclass(frozen=True)
class Frames:
    """`values` is (frames, features), with NaN for whatever was not measured."""

    names: list[str]
    times: NDArray[np.float64]
    values: NDArray[np.float32]


def read_frames(file: File, all_face_columns: bool = False) -> Frames:
    """A file with a header and a time column. Frames in which OpenFace lost the face become NaN."""
    encoding, head = _head(file)
    delimiter, (header_number, header) = find_header(file, head, BOOKKEEPING.difference([""]).__contains__, "a time")
    table = Table(file.name, [name.strip() for name in header])
    time = table.require(*TIME_NAMES, remedy="Add each frame's time in seconds.")
    quality = {
        name: column for name in ("success", "confidence", "face_id") if (column := table.find(name)) is not None
    }
    features = [c for c, name in enumerate(table.header) if key(name) not in BOOKKEEPING and c not in quality.values()]
    sample = head.split("\n")[header_number : header_number + 200]
    # A column of words, such as a file's name or a note, is no feature.
    worded = _columns_of_words(sample, delimiter)
    features = [column for column in features if column not in worded]
    if "success" in quality and not all_face_columns:
        features = [column for column in features if _FACE_FEATURE.fullmatch(table.header[column])] or features
    names = [table.header[column] for column in features]
    if not names or len({name.casefold() for name in names}) < len(names):
        raise DsgError(f"{file.name} needs feature columns beside the time, each with a name of its own.")

    body = "\n".join(sample)
    as_clock = bool(re.search(r"\d:\d\d:\d\d", body))
    columns = _parse(
        file,
        encoding,
        delimiter,
        header_number,
        len(header),
        body,
        [time, *features, *quality.values()],
        text_column=time if as_clock else None,
    )
    times = np.array([seconds(cell or "", file.name) for cell in columns[time]]) if as_clock else columns[time]
    values = _matrix([columns[column] for column in features])
    if "face_id" in quality and np.nanmax(columns[quality["face_id"]], initial=0) > 0:
        raise DsgError(f"{file.name} tracks several faces. Keep only the rows of the participant's face_id, as 0.")
    if "success" in quality:
        values[columns[quality["success"]] != 1] = np.nan
        if "confidence" in quality:
            values[~(columns[quality["confidence"]] >= MIN_FACE_CONFIDENCE)] = np.nan
    for index, name in enumerate(names):
        if "amplitudelogrel" in name.casefold():
            values[values[:, index] <= FORMANT_FLOOR, index] = np.nan
    check_duration(np.nanmax(times, initial=0), file.name)
    return Frames(names, times, values)


def read_headless_frames(file: File, prefix: str, rate: float | None = None) -> Frames:
    """Rows of bare features at `rate` Hz or, without a rate, rows of a name, a time and features."""
    encoding, head = _head(file)
    first_row = head.partition("\n")[0]
    delimiter = ";" if ";" in first_row else ","
    width = first_row.count(delimiter) + 1
    wanted = list(range(0 if rate else 1, width))
    columns = list(_parse(file, encoding, delimiter, 0, width, first_row, wanted).values())
    times = np.arange(len(columns[0])) / rate if rate else columns.pop(0)
    return Frames(numbered(prefix, len(columns)), times, _matrix(columns))


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _columns_of_words(lines: list[str], delimiter: str) -> set[int]:
    rows = [row for row in csv.reader(lines[:10], delimiter=delimiter) if any(row)]
    worded = set()
    for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
        known = [
            cell
            for cell in cells
            if cell.strip().casefold().lstrip("-") not in ("nan", "inf") and cell not in _NOT_NUMBERS
        ]
        if known and all(re.search(r"[^\W\d_eE]", cell) for cell in known):
            worded.add(column)
    return worded


def _head(file: File) -> tuple[str, str]:
    if file.is_blank:
        raise DsgError(f"{file.name} is empty. Delete it if this interview has no such features.")
    encoding = file.encoding(sample=4096)
    return encoding, io.TextIOWrapper(io.BytesIO(file.content), encoding, errors="replace").read(limits.MIB // 4)


def _matrix(columns: Sequence[NDArray[np.float64]]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = np.array(columns, np.float32).T
    values[np.isinf(values)] = np.nan
    return values


def _parse(
    file: File,
    encoding: str,
    delimiter: str,
    skip: int,
    width: int,
    sample: str,
    wanted: list[int],
    text_column: int | None = None,
) -> dict[int, NDArray[np.float64]]:
    has_decimal_commas = re.search(r"\d,\d" if delimiter != "," else r'"\s*-?\d+,\d', sample)
    types = {str(column): pyarrow.string() if column == text_column else pyarrow.float64() for column in wanted}
    try:
        parsed = pyarrow.csv.read_csv(
            pyarrow.BufferReader(file.content),
            pyarrow.csv.ReadOptions(
                skip_rows=skip,
                column_names=list(map(str, range(width))),
                # Windows-1252 is what plain ASCII is detected as, and Arrow reads UTF-8 without converting.
                encoding="utf8" if file.content.isascii() and "16" not in encoding else encoding,
                block_size=4 * limits.MIB,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, invalid_row_handler=lambda row: "error" if key(row.text) else "skip"
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_NOT_NUMBERS,
                decimal_point="," if has_decimal_commas else ".",
            ),
        )
    except (pyarrow.ArrowInvalid, UnicodeDecodeError) as error:
        if "Empty CSV" in str(error):
            return {column: np.zeros(0) for column in wanted}
        raise DsgError(
            f"{file.name} is not a table of numbers ({str(error)[:160]}). Mend that row, or export the file again."
        ) from None
    return {column: parsed[str(column)].to_numpy() for column in wanted}
