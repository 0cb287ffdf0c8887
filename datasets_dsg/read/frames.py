"""Frame features as OpenFace, openSMILE, Praat and the corpora write them."""

import csv
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import key
from .files import File, tidy
from .formats import check_format
from .layouts import LAYOUTS
from .tables import find_header
from .times import check_duration, time_columns, time_kind

# openSMILE writes this in place of the amplitude of a formant that it did not find.
FORMANT_FLOOR = -201
# These are 0 where the voice is silent or unvoiced. openSMILE marks its own with "nz", and skips those zeros too.
VOICED_ONLY = re.compile(
    r".*_sma\d*nz|(f0(final|raw)?|pitch|(jitter|shimmer)(local|ddp)?)(_sma\d*|[ _(]*hz\)?)?|covarep_0", re.IGNORECASE
)
_NOT_NUMBERS = [padding + spelling for padding in ("", " ") for spelling in LAYOUTS["frames"]["unmeasured"]]
# The rows that show how a file is written. The rest are more numbers.
_HEAD = limits.MIB // 4


@dataclass(frozen=True)
class Frames:
    """`values` is (frames, features), with NaN for whatever was not measured."""

    names: list[str]
    times: NDArray[np.float64]
    values: NDArray[np.float32]


@dataclass(frozen=True)
class _Grid:
    """Delimited numbers, below `header_rows` rows of something else."""

    name: str
    text: str
    delimiter: str
    header_rows: int
    width: int

    @property
    def first_rows(self) -> list[list[str]]:
        lines = self.text[:_HEAD].splitlines()[self.header_rows : self.header_rows + 200]
        return list(filter(any, csv.reader(lines, delimiter=self.delimiter)))


def read_frames(file: File, all_face_columns: bool = False, unvoiced: str = "omitted") -> Frames:
    """A file with a header and a time column. Frames in which a tracker lost the face become NaN."""
    text = _text_of(file)
    delimiter, (above, header) = find_header(file.name, tidy(text[:_HEAD]), _is_bookkeeping, "a time")
    grid, header = _Grid(file.name, text, delimiter, above, len(header)), list(map(str.strip, header))
    if (time := time_columns(header).get("start")) is None:
        raise DsgError(f"{file.name} has no column 'time'. Add each frame's time in seconds.")
    trackers = (face for face in LAYOUTS["face"].values() if _columns(header, face["recognised_by"]))
    tracker: dict[str, Any] = next(trackers, {})
    least = {column: value for name, value in tracker.get("least", {}).items() for column in _columns(header, name)}
    features = _features(grid, header, "" if all_face_columns else tracker.get("features", ""), least)
    faces = _columns(header, "face_id|frame") if tracker else []
    sources = _columns(header, LAYOUTS["frames"]["source"])[:1]
    is_clock = any(":" in "".join(row[time.index : time.index + 1]) for row in grid.first_rows[:2])
    columns = _parse(grid, [time.index, *features, *least, *faces], sources + [time.index] * is_clock)
    cells = columns[time.index]
    times = np.array([time.read(cell or "", file.name) for cell in cells]) if is_clock else cells * time.unit
    check_duration(np.nanmax(times, initial=0), file.name)
    _check_one_face(file.name, {key(header[column]): columns[column][np.isfinite(times)] for column in faces})
    _check_one_recording(file.name, times, {name for column in sources for name in columns[column] if name})
    names, values = [header[column] for column in features], _matrix([columns[column] for column in features])
    for column, value in least.items():
        values[~(columns[column] >= value)] = np.nan
    # A head has a pitch too.
    return Frames(names, times, _without_silence(values, names, omits_unvoiced=unvoiced == "omitted" and not tracker))


def _columns(header: Sequence[str], pattern: str) -> list[int]:
    return [column for column, name in enumerate(header) if re.fullmatch(pattern, name, re.IGNORECASE)]


def _features(grid: _Grid, header: Sequence[str], wanted: str, others: Container[int]) -> list[int]:
    """A column of words, such as a note, is no feature."""
    numeric = []
    for column, (name, *cells) in enumerate(zip_longest(header, *grid.first_rows[:50], fillvalue="")):
        known = [cell for cell in cells if cell not in _NOT_NUMBERS and key(cell) not in ("nan", "inf")]
        is_worded = known and all(re.search(r"[^\W\d_eE]", cell) for cell in known)
        if not is_worded and not _is_bookkeeping(name) and column not in others:
            numeric.append(column)
    features = [column for column in _columns(header, wanted) if column in numeric] or numeric
    if not features or len({header[column].casefold() for column in features}) < len(features):
        raise DsgError(f"{grid.name} needs feature columns beside the time, each with a different name.")
    return features


def _without_silence(values: NDArray[np.float32], names: Sequence[str], omits_unvoiced: bool) -> NDArray[np.float32]:
    for index, name in enumerate(names):
        if "amplitudelogrel" in name.casefold():
            values[values[:, index] <= FORMANT_FLOOR, index] = np.nan
        if omits_unvoiced and VOICED_ONLY.fullmatch(name):
            values[values[:, index] == 0, index] = np.nan
    return values


def _check_one_face(name: str, columns: Mapping[str, NDArray[np.float64]]) -> None:
    """OpenFace numbers the faces. Py-Feat gives each a row, under one frame's number."""
    if len(np.unique(columns.get("faceid", []))) > 1 or (np.diff(columns.get("frame", [])) == 0).any():
        raise DsgError(f"{name} tracks several faces. Keep only the rows of the participant's face.")


def _is_bookkeeping(name: str) -> bool:
    return bool(_columns([name], "{source}|{bookkeeping}".format(**LAYOUTS["frames"])) or time_kind(name))


def _check_one_recording(name: str, times: NDArray[np.float64], sources: set[str]) -> None:
    """openSMILE appends to a file that exists, and its Python package takes several recordings at once."""
    known = times[np.isfinite(times)]
    repeats = len(known) - len(np.unique(known))
    # Some tools name each frame instead.
    is_several = 1 < len(sources) < len(times)
    if is_several or (repeats > len(known) / 10 and (np.diff(known) < 0).any()):
        raise DsgError(f"{name} holds the frames of several recordings. Keep only those of this participant.")
    if len(known) > 1 and repeats == len(known) - 1:
        raise DsgError(f"{name} gives all its frames one time. Extract them from the recording, with their times.")


def read_headless_frames(file: File, prefix: str, rate: float | None = None) -> Frames:
    """Rows of bare features at `rate` Hz or, without a rate, rows of a name, a time and features."""
    text = _text_of(file)
    first_row = text[:_HEAD].partition("\n")[0]
    delimiter = ";" if ";" in first_row else ","
    grid = _Grid(file.name, text, delimiter, 0, first_row.count(delimiter) + 1)
    columns = list(_parse(grid, range(0 if rate else 1, grid.width)).values())
    times = np.arange(len(columns[0])) / rate if rate else columns.pop(0)
    return Frames(numbered(prefix, len(columns)), times, _matrix(columns))


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _text_of(file: File) -> str:
    if file.is_blank:
        raise DsgError(f"{file.name} is empty. Delete it if this interview has no such features.")
    check_format(file)
    return file.decoded(_HEAD)


def _matrix(columns: Sequence[NDArray[np.float64]]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = np.array(columns, np.float32).T
    values[np.isinf(values)] = np.nan
    return values


def _parse(grid: _Grid, numbers: Sequence[int], texts: Sequence[int] = ()) -> dict[int, NDArray[np.float64]]:
    has_decimal_commas = any(re.match(r"\s*-?\d+,\d", cell) for row in grid.first_rows for cell in row)
    types = {str(column): pyarrow.float64() for column in numbers} | {str(column): pyarrow.string() for column in texts}
    try:
        parsed = pyarrow.csv.read_csv(
            pyarrow.BufferReader(grid.text.encode()),
            pyarrow.csv.ReadOptions(
                skip_rows=grid.header_rows,
                column_names=list(map(str, range(grid.width))),
                block_size=limits.MIB,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=grid.delimiter, invalid_row_handler=lambda row: "error" if key(row.text) else "skip"
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_NOT_NUMBERS,
                decimal_point="," if has_decimal_commas else ".",
            ),
        )
    except pyarrow.ArrowInvalid as error:
        if "Empty CSV" in str(error):
            return {int(column): np.zeros(0) for column in types}
        # Arrow's message goes on to quote the row, which may hold words.
        where = re.search(r"Row #(\d+)", str(error))
        what = "has too few or too many cells" if "Expected" in str(error) else "holds something that is no number"
        raise DsgError(
            f"{grid.name}{f', row {where[1]}' if where else ''} {what}. Mend that row, or export the file again."
        ) from None
    return {int(column): parsed[column].to_numpy() for column in types}
