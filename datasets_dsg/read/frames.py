"""Frame features as OpenFace, openSMILE, Praat and the corpora write them."""

import csv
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
from .cells import key
from .files import File, tidy
from .formats import check_format
from .tables import Table, find_header
from .times import check_duration, time_columns, time_kind

SOURCE_NAMES = ("file", "name", "filename", "input")
BOOKKEEPING = {*SOURCE_NAMES, "", "frame", "frameindex", "framenumber", "index", "face", "faceid", "class", "unnamed0"}
MIN_FACE_CONFIDENCE = 0.75
# openSMILE writes this in place of the amplitude of a formant that it did not find.
FORMANT_FLOOR = -201
# These are 0 where the voice is silent or unvoiced. openSMILE marks its own with "nz", and skips those zeros too.
VOICED_ONLY = re.compile(
    r".*_sma\d*nz|(f0(final|raw)?|pitch|(jitter|shimmer)(local|ddp)?)(_sma\d*|[ _(]*hz\)?)?|covarep_0", re.IGNORECASE
)
# Pose, gaze and action units. Landmarks describe a face's shape, and so its owner, more than its expression.
_FACE_FEATURE = re.compile(r"pose_[TR][xyz]|gaze_(?:[01]|angle)_[xyz]|AU\d\d_[rc]|[TR][xyz]|[xyz]_h[01]", re.I)
_UNMEASURED = ("", "NA", "N/A", "n/a", "#N/A", "null", "None", "?", "--undefined--", "undefined", "-nan(ind)")
_NOT_NUMBERS = [
    padding + spelling
    for padding in ("", " ")
    for spelling in (*_UNMEASURED, "-1.#IND", "1.#IND", "1.#QNAN", "1.#INF", "-1.#INF")
]
_HEAD_BYTES = limits.MIB // 4


@dataclass(frozen=True)
class Frames:
    """`values` is (frames, features), with NaN for whatever was not measured."""

    names: list[str]
    times: NDArray[np.float64]
    values: NDArray[np.float32]


@dataclass(frozen=True)
class _Layout:
    encoding: str
    delimiter: str
    header_rows: int
    width: int
    # The first rows below the header.
    sample: str


def read_frames(file: File, all_face_columns: bool = False, unvoiced: str = "omitted") -> Frames:
    """A file with a header and a time column. Frames in which OpenFace lost the face become NaN."""
    head, encoding = _head(file)
    delimiter, (header_number, header) = find_header(file, head, _is_bookkeeping, "a time")
    table = Table(file.name, [name.strip() for name in header])
    if (time := time_columns(table.header).get("start")) is None:
        raise DsgError(f"{file.name} has no column 'time'. Add each frame's time in seconds.")
    lines = head.split("\n")[header_number : header_number + 200]
    layout = _Layout(encoding, delimiter, header_number, len(header), "\n".join(lines))
    quality = {name: own for name in ("success", "confidence", "face_id") if (own := table.find(name)) is not None}
    # A column of words, such as a file's name or a note, is no feature.
    others = _columns_of_words(lines, delimiter) | set(quality.values())
    features = [
        column for column, name in enumerate(table.header) if not _is_bookkeeping(name) and column not in others
    ]
    if "success" in quality and not all_face_columns:
        features = [column for column in features if _FACE_FEATURE.fullmatch(table.header[column])] or features
    names = [table.header[column] for column in features]
    if not names or len({name.casefold() for name in names}) < len(names):
        raise DsgError(f"{file.name} needs feature columns beside the time, each with a name of its own.")

    as_clock = any(
        ":" in "".join(row[time.index : time.index + 1]) for row in csv.reader(lines[:2], delimiter=delimiter)
    )
    source = table.find(*SOURCE_NAMES)
    as_text = [column for column in (time.index if as_clock else None, source) if column is not None]
    columns = _parse(file, layout, [time.index, *features, *quality.values()], as_text)
    if as_clock:
        times = np.array([time.read(cell or "", file.name) for cell in columns[time.index]])
    else:
        times = columns[time.index] * time.unit
    check_duration(np.nanmax(times, initial=0), file.name)
    if "face_id" in quality and len(np.unique(columns[quality["face_id"]][np.isfinite(times)])) > 1:
        raise DsgError(f"{file.name} tracks several faces. Keep only the rows of the participant's face_id.")
    _check_one_recording(file.name, times, () if source is None else columns[source])

    values = _matrix([columns[column] for column in features])
    if "success" in quality:
        values[columns[quality["success"]] != 1] = np.nan
        if "confidence" in quality:
            values[~(columns[quality["confidence"]] >= MIN_FACE_CONFIDENCE)] = np.nan
    for index, name in enumerate(names):
        if "amplitudelogrel" in name.casefold():
            values[values[:, index] <= FORMANT_FLOOR, index] = np.nan
        if unvoiced == "omitted" and VOICED_ONLY.fullmatch(name):
            values[values[:, index] == 0, index] = np.nan
    return Frames(names, times, values)


def _is_bookkeeping(name: str) -> bool:
    return key(name) in BOOKKEEPING or bool(time_kind(name))


def _check_one_recording(
    name: str, times: NDArray[np.float64], sources: Sequence[object] | NDArray[np.float64]
) -> None:
    """openSMILE appends to a file that exists, and its Python package takes several recordings at once."""
    known = times[np.isfinite(times)]
    repeats = len(known) - len(np.unique(known))
    # Some tools name each frame instead.
    is_several = 1 < len(set(sources) - {"", None}) < len(times)
    if is_several or (repeats > len(known) / 10 and (np.diff(known) < 0).any()):
        raise DsgError(
            f"{name} holds the frames of several recordings. Keep only those of this interview's participant."
        )
    if len(known) > 1 and repeats == len(known) - 1:
        raise DsgError(f"{name} gives all its frames one time. Extract them from the recording, with their times.")


def read_headless_frames(file: File, prefix: str, rate: float | None = None) -> Frames:
    """Rows of bare features at `rate` Hz or, without a rate, rows of a name, a time and features."""
    head, encoding = _head(file)
    first_row = head.partition("\n")[0]
    delimiter = ";" if ";" in first_row else ","
    layout = _Layout(encoding, delimiter, 0, first_row.count(delimiter) + 1, first_row)
    columns = list(_parse(file, layout, range(0 if rate else 1, layout.width)).values())
    times = np.arange(len(columns[0])) / rate if rate else columns.pop(0)
    return Frames(numbered(prefix, len(columns)), times, _matrix(columns))


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _columns_of_words(lines: list[str], delimiter: str) -> set[int]:
    rows = [row for row in csv.reader(lines[:50], delimiter=delimiter) if any(row)]
    worded = set()
    for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
        known = (
            own for own in cells if own not in _NOT_NUMBERS and own.strip().casefold().lstrip("-") not in ("nan", "inf")
        )
        first = next(known, "")
        if all(re.search(r"[^\W\d_eE]", cell) for cell in (first, *known)):
            worded.add(column)
    return worded


def _head(file: File) -> tuple[str, str]:
    """The first rows, and their encoding. The rest are numbers, which Arrow reads straight from the bytes."""
    if file.is_blank:
        raise DsgError(f"{file.name} is empty. Delete it if this interview has no such features.")
    check_format(file)
    if not (encoding := file.encoding(_HEAD_BYTES)):
        raise file.not_text()
    return tidy(file.content[:_HEAD_BYTES].decode(encoding, "replace")), encoding


def _matrix(columns: Sequence[NDArray[np.float64]]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = np.array(columns, np.float32).T
    values[np.isinf(values)] = np.nan
    return values


def _parse(
    file: File, layout: _Layout, numbers: Sequence[int], texts: Sequence[int] = ()
) -> dict[int, NDArray[np.float64]]:
    has_decimal_commas = re.search(r"\d,\d" if layout.delimiter != "," else r'"\s*-?\d+,\d', layout.sample)
    types = {str(column): pyarrow.float64() for column in numbers} | {str(column): pyarrow.string() for column in texts}
    try:
        parsed = pyarrow.csv.read_csv(
            pyarrow.BufferReader(file.content),
            pyarrow.csv.ReadOptions(
                skip_rows=layout.header_rows,
                column_names=list(map(str, range(layout.width))),
                block_size=limits.MIB,
                use_threads=False,
                encoding=layout.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, invalid_row_handler=lambda row: "error" if key(row.text) else "skip"
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_NOT_NUMBERS,
                decimal_point="," if has_decimal_commas else ".",
            ),
        )
    except UnicodeDecodeError:
        raise file.not_text() from None
    except pyarrow.ArrowInvalid as error:
        if "Empty CSV" in str(error):
            return {int(column): np.zeros(0) for column in types}
        # Arrow's message goes on to quote the row, which may hold words.
        where = re.search(r"Row #(\d+)", str(error))
        what = "has too few or too many cells" if "Expected" in str(error) else "holds something that is no number"
        raise DsgError(
            f"{file.name}{f', row {where[1]}' if where else ''} {what}. Mend that row, or export the file again."
        ) from None
    return {int(column): parsed[column].to_numpy() for column in types}
