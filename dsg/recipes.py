"""Training settings. The architecture is in `DsgConfig`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    epochs: int
    learning_rate: float
    # The rate falls tenfold this often.
    decay_epochs: int
    # Fields of `DsgConfig` that differ from the paper's, and keyword arguments for a user's network.
    architecture: dict[str, Any]
    batch_size: int = 24
    weight_decay: float = 0.01
    # Folds within the training rows, for out-of-fold predictions.
    inner_folds: int = 3

    def rate_at(self, epoch: int) -> float:
        return self.learning_rate * 0.1 ** (epoch // self.decay_epochs)


_DEFAULT_ARCHITECTURE = {
    "use_blend": True,
    "residual_z2": True,
    "use_findings": True,
    "enrich_summary": True,
    "dropout": 0.2,
    "embedding_dropout": 0.7,
    "max_deviations": 5.0,
    "stages": ["screening", "score", "severity"],
}
RECIPES = {
    "default": Recipe(6, 5e-4, 4, _DEFAULT_ARCHITECTURE, inner_folds=5),
    # Section 3.2. It names no weight decay, so that is AdamW's default.
    "paper": Recipe(150, 7e-4, 50, {}),
}
PAPER_RATE_ON_CMDC = 5e-4
# A trained model is moved only a little towards a small local sample.
ADAPTING_EPOCHS, ADAPTING_RATE = 5, 1e-4
