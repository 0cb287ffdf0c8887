"""Dataset rows as tensors, with what training and evaluation need to know about each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from numpy.typing import NDArray
from torch import Tensor

from datasets_dsg.folder import Manifest, read_dataset, read_manifest
from datasets_dsg.interview import FRAME_MODALITIES
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.configuration_dsg import LLM_INPUTS
from modeling_dsg.ragged import Inputs, Ragged

Row = dict[str, Any]
PREDICTION_BATCH = 32


def rows_of(splits: Mapping[str, Dataset]) -> list[Row]:
    """Plain rows that know their split, with arrays for audio and video."""
    rows = []
    for split, dataset in splits.items():
        arrays = dataset.select_columns(list(FRAME_MODALITIES)).with_format("numpy")
        plain = dataset.remove_columns(list(FRAME_MODALITIES)).to_list()
        rows += [row | frames | {"split": str(split)} for row, frames in zip(plain, arrays, strict=True)]
    return rows


def take(inputs: Inputs, rows: Tensor | NDArray[Any] | slice) -> Inputs:
    return {name: values[rows] for name, values in inputs.items()}


def batches(inputs: Inputs) -> Iterator[Inputs]:
    return (
        take(inputs, slice(row, row + PREDICTION_BATCH)) for row in range(0, len(inputs["summaries"]), PREDICTION_BATCH)
    )


def without(inputs: Inputs, names: Collection[str]) -> Inputs:
    """The same rows as if these inputs were missing. All else from the LLM goes with the summaries."""
    hidden = {*names, *LLM_INPUTS * ("summaries" in names)}
    return {
        name: _emptied(values) if name.removesuffix("_mask") in hidden else values for name, values in inputs.items()
    }


def _emptied(values: Ragged | Tensor) -> Ragged | Tensor:
    return values.map(lambda steps: steps[:0]) if isinstance(values, Ragged) else torch.zeros_like(values)


@dataclass(frozen=True)
class Examples:
    rows: Sequence[Row]
    inputs: Inputs

    @classmethod
    def encode(cls, rows: Sequence[Row], processor: DsgProcessor) -> "Examples":
        return cls(rows, processor.encode(rows))

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> NDArray[Any]:
        return np.array([row[name] for row in self.rows])

    @property
    def scores(self) -> Tensor:
        return torch.tensor([row["score"] for row in self.rows], dtype=torch.float32)

    def where(self, chosen: NDArray[np.bool_]) -> "Examples":
        return Examples(list(compress(self.rows, chosen)), take(self.inputs, chosen))


@dataclass(frozen=True)
class Corpus:
    """A summarised dataset, read for training or evaluation."""

    manifest: Manifest
    rows: list[Row]

    @classmethod
    def read(cls, data: str | Path) -> "Corpus":
        manifest, splits = read_manifest(data), read_dataset(data)
        if any("summarized_by" not in split.column_names for split in splits.values()):
            raise DsgError(f"{data} has no summaries yet. Run: dsg summarize {data}")
        return cls(manifest, rows_of(splits))
