"""Interviews as the model's inputs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datasets_dsg.record import Interview
from datasets_dsg.runtime.embedding import shared_embedder
from datasets_dsg.runtime.pretrained import find_pretrained
from modeling_dsg import DsgProcessor
from modeling_dsg.configuration_dsg import LLM_INPUTS
from modeling_dsg.ragged import Inputs, Ragged

from .linear import Floats

PREDICTION_BATCH = 32


def take(inputs: Inputs, rows: list[int] | NDArray[np.bool_] | slice) -> Inputs:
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


def attach_embedder(processor: DsgProcessor, location: str | None = None) -> None:
    """Let the processor embed on the best device and with the cache, in the precision that it was trained with."""
    source = find_pretrained(*processor.embedder_address(location))
    processor.use_embedder(shared_embedder(source, processor.embedder.get("precision") == "int8"))


@dataclass(frozen=True)
class Examples:
    interviews: Sequence[Interview]
    inputs: Inputs

    @classmethod
    def encode(cls, interviews: Sequence[Interview], processor: DsgProcessor) -> "Examples":
        return cls(interviews, processor.encode([interview.row() for interview in interviews]))

    def __len__(self) -> int:
        return len(self.interviews)

    @property
    def persons(self) -> list[str]:
        return [interview.person for interview in self.interviews]

    @property
    def scores(self) -> Floats:
        return np.array([interview.score for interview in self.interviews], float)

    def where(self, chosen: NDArray[np.bool_]) -> "Examples":
        return Examples(list(compress(self.interviews, chosen)), take(self.inputs, chosen))
