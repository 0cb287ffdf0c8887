"""What the user chooses about a training."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..recipes import ADAPTING_EPOCHS, ADAPTING_RATE, PAPER_RATE_ON_CMDC, RECIPES, Recipe

if TYPE_CHECKING:
    from ..checkpoint import TrainingRecord


@dataclass(frozen=True)
class TrainOptions:
    # Empty where a model, or its processor, names the embedder.
    embedder: str
    recipe: str = "default"
    seed: int = 0
    cv: int | None = None
    epochs: int | None = None
    # Fields of `DsgConfig` to change, such as {"use_video": False}.
    architecture: dict[str, Any] = field(default_factory=dict)
    # None leaves it to the device.
    mixed_precision: str | None = None
    # The model to adapt, and its revision on the Hub.
    start: str | None = None
    revision: str | None = None
    # False for the options of a model that began from other weights, which its record does not hold.
    is_complete: bool = True

    @classmethod
    def like(cls, record: "TrainingRecord") -> "TrainOptions":
        settings, from_scratch = record.settings, bool(record.digest) and not record.adapted_from
        return cls(
            "", record.recipe, record.seed, record.cv, settings.epochs, settings.architecture, is_complete=from_scratch
        )

    def resolve(self, corpus: str, start: "TrainingRecord | None" = None) -> Recipe:
        recipe = RECIPES[self.recipe]
        if start:
            recipe = replace(start.settings, epochs=ADAPTING_EPOCHS, learning_rate=ADAPTING_RATE)
        elif self.recipe == "paper" and corpus == "cmdc":
            recipe = replace(recipe, learning_rate=PAPER_RATE_ON_CMDC)
        return replace(
            recipe, epochs=self.epochs or recipe.epochs, architecture=recipe.architecture | self.architecture
        )
