"""Interviews as the model's inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from datasets_dsg.record import Interview
from datasets_dsg.runtime.embedding import find_embedder, shared_embedder
from modeling_dsg import DsgProcessor
from modeling_dsg.inputs import Inputs

from .linear import Floats


def attach_embedder(processor: DsgProcessor, location: str | None = None) -> None:
    """Let the processor embed on the best device and with the cache, in the precision that it was trained with."""
    source = find_embedder(*processor.embedder_address(location))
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

    def in_split(self, split: str) -> NDArray[np.bool_]:
        return np.array([interview.split == split for interview in self.interviews])

    def with_splits(self, splits: Iterable[str]) -> "Examples":
        pairs = zip(self.interviews, splits, strict=True)
        return Examples([replace(interview, split=split) for interview, split in pairs], self.inputs)

    def where(self, chosen: NDArray[np.bool_]) -> "Examples":
        return Examples(list(compress(self.interviews, chosen)), self.inputs.select(chosen))
