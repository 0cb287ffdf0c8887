"""The training record, which is `training` in a checkpoint's config.json. docs/training.md lists its keys."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modeling_dsg import DsgConfig, DsgError
from modeling_dsg.configuration_dsg import CHECKPOINT_FORMAT
from modeling_dsg.errors import check_format

from ..baselines import DSG
from ..recipes import Recipe


@dataclass(frozen=True)
class TrainingData:
    splits: list[str]
    digest: str
    # For each split, a digest of all its people together.
    people_digests: dict[str, str]
    origin: str


@dataclass(frozen=True)
class Population:
    """Whom the model learnt from, and the least that an interview must have to be like theirs."""

    people: int
    interviews: int
    languages: list[str]
    fewest_words: int
    least_similarity: float


@dataclass(frozen=True)
class HeldOut:
    """The error on people left out of the fit, and that of guessing the training mean for them."""

    people: int
    mae: float
    mae_of_mean: float


@dataclass(frozen=True)
class TrainingRecord:
    # Of everything that decided the weights. Empty, with no `held_out`, once they were changed outside `dsg train`.
    digest: str
    corpus: str
    simulated: bool
    caveat: str
    features: dict[str, str]
    data: TrainingData
    recipe: str
    settings: Recipe
    seed: int
    cv: int | None
    folds: int
    fold: int | None
    population: Population
    held_out: HeldOut | None
    processes: int
    precision: str | None = None
    # By stage, how much of the output rests on the networks and not on the linear model: 0 to 1.
    network_shares: dict[str, float] = field(default_factory=dict)
    # 90% of estimated changes between two visits are within this many points of the measured change.
    error_of_change: float | None = None
    # The people with several visits on whom that was measured. With none, two visits' errors count as independent.
    change_people: int = 0
    # The digest of the model that `--from` named.
    adapted_from: str | None = None
    # DSG's network, a rival's name, or "module:Class".
    architecture: str = DSG

    @property
    def network_share(self) -> float | None:
        return self.network_shares.get("score")

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, training: object, margins: dict[str, Any] | None = None) -> "TrainingRecord":
        """`margins` are the config's. They give format 1, which recorded none, its error of change."""
        if isinstance(training, dict) and "error_of_change" not in training and margins:
            training = training | {"error_of_change": math.sqrt(2) * margins[max(margins, key=len)]}
        try:
            return _ADAPTER.validate_python(training)
        except ValidationError:
            raise DsgError("The model's config.json has no whole training record. Copy or train it again.") from None


_ADAPTER = TypeAdapter(TrainingRecord)


def read_record(folder: Path) -> TrainingRecord | None:
    """None if the folder holds no finished model, or a damaged one."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if config["model_type"] != DsgConfig.model_type:
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    check_format(config.get("format_version"), CHECKPOINT_FORMAT, f"The model {folder}")
    try:
        return TrainingRecord.from_json(config.get("training"), config.get("margins"))
    except DsgError:
        return None
