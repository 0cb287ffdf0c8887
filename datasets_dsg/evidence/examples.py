"""Classifies statements by their likeness to labelled examples."""

import tomllib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .judge import judge_for

PENALTY = 0.1


def read_examples(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}_examples.toml").read_text("utf-8"))


class Classifier:
    """Kernel ridge regression on embeddings, solved on first use. What resembles no example scores near 0."""

    def __init__(self, examples: Mapping[Any, Sequence[str]], language: str, sharpness: float) -> None:
        """The greater the `sharpness`, the closer a statement must be to an example to score."""
        self.sharpness = sharpness
        self.classes: list[Hashable] = list(examples)
        # The multilingual embedder learns from both languages, and the English one cannot read Chinese.
        self.examples = {
            label: [text for text in texts if language != "en" or text.isascii()] for label, texts in examples.items()
        }
        self.embed = judge_for(language).embedder
        self.known = self.embed([text for texts in self.examples.values() for text in texts]).astype(float)
        targets = np.repeat(np.eye(len(examples)), [len(texts) for texts in self.examples.values()], axis=0)
        self.weights = np.linalg.solve(self._closeness(self.known) + PENALTY * np.eye(len(targets)), targets)

    def _closeness(self, vectors: NDArray[Any]) -> NDArray[np.float64]:
        return np.exp(self.sharpness * (vectors @ self.known.T - 1))

    def __call__(self, statements: Sequence[str]) -> NDArray[np.float64]:
        """(statements, classes), about 1 for an example of that class."""
        return self._closeness(self.embed(statements)) @ self.weights
