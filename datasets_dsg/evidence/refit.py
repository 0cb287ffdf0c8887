"""Fits the classifiers that ship in `examples/`. Run it after changing the examples or the self-harm hints.

python -m datasets_dsg.evidence.refit
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save_file

from modeling_dsg.scales import ITEMS
from modeling_dsg.store import digest

from .classifier import SHARPNESS, Floats, closeness, fitted_file, read_examples, readable, unit_vectors
from .items import item_examples
from .judge import judge_for, judge_models
from .self_harm_phrases import hint_features

PENALTY = 0.1
# How much more two statements have in common when they share a kind of hint.
HINT_WEIGHTS = (1.0, 0.5, 0.5)


@dataclass(frozen=True)
class Problem:
    name: str
    language: str
    texts: list[str]
    # (texts, classes), and (texts, features) that scale the kernel. A statement's own features weigh the outputs.
    targets: Floats
    features: Floats

    @property
    def digest(self) -> str:
        settings = SHARPNESS[self.name], PENALTY, HINT_WEIGHTS, judge_models(self.language)[0]
        return digest(self.texts, self.targets.tolist(), self.features.tolist(), settings)

    def fit(self) -> None:
        vectors = judge_for(self.language).embedder(self.texts)
        stored = (127 * vectors / np.abs(vectors).max(1, keepdims=True)).round().astype(np.int8)
        known, weighted = unit_vectors(stored).astype(float), self.features * HINT_WEIGHTS[: self.features.shape[1]]
        kernel = closeness(self.name, known, known) * (weighted @ self.features.T)
        weights = np.linalg.solve(kernel + PENALTY * np.eye(len(kernel)), self.targets) * weighted
        tensors = {"vectors": stored, "weights": np.ascontiguousarray(weights, np.float32)}
        save_file(tensors, fitted_file(self.name, self.language), {"digest": self.digest})


def _classes(name: str, language: str, classes: list[list[str]]) -> Problem:
    texts = [text for own in classes for text in own]
    targets = np.repeat(np.eye(len(classes)), list(map(len, classes)), axis=0)
    return Problem(name, language, texts, targets, np.ones((len(texts), 1)))


def problems() -> Iterator[Problem]:
    for language in ("en", "zh"):
        items, questions = item_examples(language), read_examples("question")
        yield _classes("item", language, list(items.values()))
        yield _classes("question", language, [readable(questions[name], language) for name in (*ITEMS, "unrelated")])
        mentions, others = (readable(read_examples("self_harm")[name], language) for name in ("mentions", "others"))
        others += [text for (item, _), texts in items.items() if item != "self_harm" for text in texts]
        texts = mentions + others
        is_mention = (np.arange(len(texts)) < len(mentions)).astype(float)
        yield Problem("self_harm", language, texts, is_mention[:, None], hint_features(texts))


if __name__ == "__main__":
    for problem in problems():
        problem.fit()
