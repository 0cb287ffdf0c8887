"""Scores statements by their likeness to labelled examples: kernel ridge regression on embeddings.

Embedding the examples takes minutes on a CPU, so the fitted classifiers ship with the package. `refit.py` writes them.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from .judge import judge_for

EXAMPLES = Path(__file__).with_name("examples")
# The greater it is, the closer a statement must be to an example to score.
SHARPNESS = {"item": 2.0, "question": 2.0, "self_harm": 2.5}

Floats = NDArray[np.floating]


@cache
def read_examples(name: str) -> dict[str, Any]:
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text("utf-8"))


def readable(texts: Sequence[str], language: str) -> list[str]:
    """The multilingual embedder learns from both languages, and the English one cannot read Chinese."""
    return [text for text in texts if language != "en" or text.isascii()]


def fitted_file(name: str, language: str) -> Path:
    return EXAMPLES / f"{name}-{'english' if language == 'en' else 'multilingual'}.safetensors"


def unit_vectors(stored: NDArray[np.int8]) -> Floats:
    vectors = stored.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def closeness(name: str, vectors: Floats, known: Floats) -> Floats:
    return np.exp(SHARPNESS[name] * (vectors @ known.T - 1))


@dataclass(frozen=True)
class Classifier:
    name: str
    language: str
    # The examples' embeddings, and what each adds to each output.
    known: Floats
    weights: Floats

    def __call__(self, statements: Sequence[str]) -> Floats:
        """(statements, outputs). What resembles no example scores near 0."""
        return closeness(self.name, judge_for(self.language).embedder(statements), self.known) @ self.weights


@cache
def load_classifier(name: str, language: str) -> Classifier:
    stored = load_file(fitted_file(name, language))
    return Classifier(name, language, unit_vectors(stored["vectors"]), stored["weights"])
