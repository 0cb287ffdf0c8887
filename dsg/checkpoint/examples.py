"""Dataset rows as tensors, with what training and evaluation need to know about each."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling_dsg import DsgProcessor
from modeling_dsg.configuration_dsg import LLM_INPUTS
from modeling_dsg.ragged import Inputs, Ragged

from .corpus import Row

PREDICTION_BATCH = 32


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
