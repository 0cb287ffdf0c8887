"""What a model has to beat, and its parts alone. They are fitted on the model's rows, and saved beside it."""

from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from modeling_dsg import DsgModel
from modeling_dsg.blend import linear_features
from modeling_dsg.inputs import Inputs
from modeling_dsg.scales import Scale

from .examples import Examples
from .linear import Floats, Linear, fit_ridge, variance_ratio
from .prediction import as_floats

BASELINE_TITLES = {
    "mean": "Training mean",
    "ridge": "Ridge",
    "ridge_rescaled": "Ridge, rescaled",
    "zero_shot": "LLM zero-shot",
}
PART_TITLES = {
    "networks": "The networks alone",
    "linear": "The linear part alone",
    "ridge_same_features": "Ridge on the same features, rescaled",
}
# The LLM's total is a PHQ's, and estimates no other scale.
ZERO_SHOT_SCALES = ("phq8", "phq9")


def mean_embeddings(examples: Examples) -> Floats:
    return as_floats(examples.inputs.text.means())


def blend_features(model: DsgModel, inputs: Inputs) -> Floats:
    """What the model's linear part reads."""
    return np.vstack(
        [as_floats(linear_features(model.config, model.scale_inputs(batch))) for batch in inputs.batches()]
    )


def zero_shot_scores(examples: Examples, mean: float) -> Floats:
    """Where the LLM refused, its best guess is the training `mean`. Dropping the row would change the comparison."""
    totals = [interview.summaries and interview.summaries.zero_shot_score for interview in examples.interviews]
    return np.array([mean if total is None else total for total in totals])


@dataclass(frozen=True)
class Baselines:
    # On the mean embedding of the turns.
    ridge: Linear
    # The factor that gives ridge's estimates the variance of the labels.
    stretch: float
    # On the features of the blend's linear model, by keys of `PART_TITLES`.
    parts: dict[str, Linear] = field(default_factory=dict)

    @classmethod
    def fit(cls, examples: Examples, parts: dict[str, Linear] | None = None) -> "Baselines":
        features = mean_embeddings(examples)
        ridge = fit_ridge(features, examples.scores, examples.persons)
        return cls(ridge, variance_ratio(examples.scores, ridge(features)), parts or {})

    def predict(self, examples: Examples, scale: Scale) -> dict[str, Floats]:
        mean, ridge = self.ridge.intercept, self.ridge(mean_embeddings(examples))
        estimates = {
            "mean": np.full(len(examples), mean),
            "ridge": ridge,
            "ridge_rescaled": mean + self.stretch * (ridge - mean),
        }
        if scale.name in ZERO_SHOT_SCALES:
            estimates["zero_shot"] = zero_shot_scores(examples, mean)
        return {name: values.clip(scale.min_score, scale.max_score) for name, values in estimates.items()}

    def predict_parts(self, examples: Examples, model: DsgModel) -> dict[str, Floats]:
        if not self.parts:
            return {}
        features = blend_features(model, examples.inputs)
        ends = model.scale.min_score, model.scale.max_score
        return {name: self.parts[name](features).clip(*ends) for name in PART_TITLES if name in self.parts}

    def to_bytes(self) -> bytes:
        numbers = np.array([self.ridge.intercept, self.stretch])
        arrays = {"centre": self.ridge.centre, "weights": self.ridge.weights, "numbers": numbers}
        for name, part in self.parts.items():
            arrays |= {f"{name}/{key}": np.atleast_1d(values) for key, values in vars(part).items()}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, contents: bytes) -> "Baselines":
        saved = safetensors.numpy.load(contents)
        intercept, stretch = saved["numbers"].tolist()
        parts = {
            name: Linear(saved[f"{name}/centre"], saved[f"{name}/weights"], saved[f"{name}/intercept"].item())
            for name in PART_TITLES
            if f"{name}/centre" in saved
        }
        return cls(Linear(saved["centre"], saved["weights"], intercept), stretch, parts)
