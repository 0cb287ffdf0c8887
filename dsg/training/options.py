"""What the user chooses about a training."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..baselines import DSG
from ..recipes import ADAPTING_EPOCHS, ADAPTING_RATE, PAPER_RATE_ON_CMDC, RECIPES, Recipe

if TYPE_CHECKING:
    from ..checkpoint import TrainingRecord


@dataclass(frozen=True)
class TrainOptions:
    """A setting that is None is left to the recipe."""

    # Empty where a model, or its processor, names the embedder.
    embedder: str
    recipe: str = "default"
    seed: int = 0
    cv: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    decay_epochs: int | None = None
    batch_size: int | None = None
    # A rival's name or "module:Class". None is DSG's network, or that of the model to adapt.
    architecture: str | None = None
    # Fields of `DsgConfig` to change, such as {"use_video": False}, and keyword arguments for the architecture.
    config: dict[str, Any] = field(default_factory=dict)
    # None leaves it to the device.
    mixed_precision: str | None = None
    # Accelerate's trackers.
    report_to: Sequence[str] = ()
    # The model to adapt, its revision on the Hub, and whether the code that it carries may run.
    start: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    # False for the options of a model that began from other weights, which its record does not hold.
    is_complete: bool = True

    @classmethod
    def like(cls, record: "TrainingRecord") -> "TrainOptions":
        settings = record.settings
        return cls(
            "",
            record.recipe,
            record.seed,
            record.cv,
            settings.epochs,
            settings.learning_rate,
            settings.decay_epochs,
            settings.batch_size,
            None if record.architecture == DSG else record.architecture,
            settings.architecture,
            is_complete=bool(record.digest) and not record.adapted_from,
        )

    def resolve(self, corpus: str, start: "TrainingRecord | None" = None, network: type | None = None) -> Recipe:
        """`network` is an architecture's class, which may name the `learning_rate` that suits it."""
        recipe = RECIPES[self.recipe]
        if start:
            recipe = replace(start.settings, epochs=ADAPTING_EPOCHS, learning_rate=ADAPTING_RATE)
        elif rate := getattr(network, "learning_rate", None):
            recipe = replace(recipe, learning_rate=rate)
        elif self.recipe == "paper" and corpus == "cmdc":
            recipe = replace(recipe, learning_rate=PAPER_RATE_ON_CMDC)
        epochs = self.epochs or recipe.epochs
        return replace(
            recipe,
            epochs=epochs,
            learning_rate=self.learning_rate or recipe.learning_rate,
            # A longer training stretches the schedule, or its added epochs would run at next to no rate.
            decay_epochs=self.decay_epochs or max(recipe.decay_epochs, recipe.decay_epochs * epochs // recipe.epochs),
            batch_size=self.batch_size or recipe.batch_size,
            architecture=recipe.architecture | self.config,
        )
