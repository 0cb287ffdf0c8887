"""Training settings. The architecture is in `DsgConfig`."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Recipe:
    epochs: int
    learning_rate: float
    # The rate falls tenfold this often.
    decay_epochs: int
    architecture: dict[str, Any]
    batch_size: int = 24
    weight_decay: float = 0.01
    # Folds within the training rows, for out-of-fold predictions.
    inner_folds: int = 3

    def rate_at(self, epoch: int) -> float:
        return self.learning_rate * 0.1 ** (epoch // self.decay_epochs)


RECIPES = {
    "default": Recipe(20, 5e-4, 15, {"use_blend": True, "residual_z2": True, "dropout": 0.2}, inner_folds=5),
    # Section 3.2. It names no weight decay, so that is AdamW's default.
    "paper": Recipe(150, 7e-4, 50, {}),
}
PAPER_RATE_ON_CMDC = 5e-4


@dataclass(frozen=True)
class TrainOptions:
    embedder: str
    recipe: str = "default"
    seed: int = 0
    cv: int | None = None
    epochs: int | None = None
    # Fields of `DsgConfig` to change, such as {"use_video": False}.
    architecture: dict[str, Any] = field(default_factory=dict)

    def resolve(self, corpus: str) -> Recipe:
        recipe = RECIPES[self.recipe]
        if self.recipe == "paper" and corpus == "cmdc":
            recipe = replace(recipe, learning_rate=PAPER_RATE_ON_CMDC)
        return replace(
            recipe, epochs=self.epochs or recipe.epochs, architecture=recipe.architecture | self.architecture
        )
