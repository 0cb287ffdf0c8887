"""Arrays in NumPy, MATLAB, ARFF and pickle files. Nothing in a file is ever run."""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from ..read.files import File


class _PickledType:
    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _PickledArray:
    """Stands where NumPy's constructors would, and only collects the numbers."""

    def __init__(self, *_: object) -> None:
        self.array: NDArray[Any] | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_column, content = state
        self.array = _from_buffer(content, kind, shape, "F" if by_column else "C")


def _from_buffer(content: bytes, kind: _PickledType, shape: tuple[int, ...], order: Any, *_: object) -> NDArray[Any]:
    if kind.code not in ("f2", "f4", "f8", "u1", "i4", "i8") or kind.byte_order not in tuple("<>=|"):
        raise pickle.UnpicklingError("it does not hold numbers")
    return np.frombuffer(content, kind.byte_order + kind.code).reshape(shape, order=order)


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("numpy", "_reconstruct"): _PickledArray,
            ("numpy", "ndarray"): _PickledArray,
            ("numpy", "dtype"): _PickledType,
            ("numpy", "_frombuffer"): _from_buffer,
            ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
            ("__builtin__", "bytes"): lambda: b"",
        }
        if (stand_in := stand_ins.get((module.partition(".")[0], name))) is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain arrays are read")
        return stand_in


def _from_pickle(file: File) -> Any:
    loaded = _ArrayUnpickler(io.BytesIO(file.content), encoding="latin-1").load()
    return loaded.array if isinstance(loaded, _PickledArray) else loaded


def _from_arff(file: File) -> Any:
    """openSMILE's rows: a name, the values, and a class."""
    rows = [line.split(",") for line in file.text().split("\n") if line.strip() and line[0] not in "@%"]
    return [[cell.replace("?", "nan") for cell in row[1:-1]] for row in rows]


def _from_matlab(file: File) -> Any:
    from scipy.io import loadmat  # Slow to import, and seldom needed.

    return loadmat(io.BytesIO(file.content), variable_names=["feature"])["feature"]


def read_array(file: File) -> NDArray[np.float32]:
    """(rows, features). A single vector is one row."""
    readers = {
        ".pkl": _from_pickle,
        ".csv": _from_arff,
        ".mat": _from_matlab,
        ".npy": lambda file: np.load(io.BytesIO(file.content), allow_pickle=False),
    }
    try:
        array = np.asarray(readers[file.suffix](file), np.float32)
        return array.reshape(-1, array.shape[-1])
    except Exception as error:  # Each parser fails differently.
        raise DsgError(f"{file.name} could not be read as an array of numbers: {error}.") from None
