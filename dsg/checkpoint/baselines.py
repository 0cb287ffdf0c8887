"""What a model has to beat. They are fitted on the model's own rows, and saved beside it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from .examples import Examples
from .linear import Floats, Linear, fit_ridge

BASELINES_FILE = "baselines.safetensors"
BASELINE_TITLES = {
    "mean": "Training mean",
    "ridge": "Ridge",
    "ridge_rescaled": "Ridge, rescaled",
    "zero_shot": "LLM zero-shot",
}


def mean_embeddings(examples: Examples) -> Floats:
    return examples.inputs["text"].means().double().numpy()


@dataclass(frozen=True)
class Baselines:
    ridge: Linear
    # The factor that gives ridge's estimates the variance of the labels.
    stretch: float

    @classmethod
    def fit(cls, examples: Examples) -> "Baselines":
        features, scores = mean_embeddings(examples), examples.column("score").astype(float)
        ridge = fit_ridge(features, scores, list(examples.column("person")))
        return cls(ridge, float(scores.std() / max(ridge(features).std(), 1e-9)))

    def predict(self, examples: Examples, max_score: int) -> dict[str, Floats]:
        mean, ridge = self.ridge.intercept, self.ridge(mean_embeddings(examples))
        # Where the LLM refused, its best guess is the mean. Dropping the row would change the comparison.
        zero_shot = [mean if row["zero_shot_score"] is None else row["zero_shot_score"] for row in examples.rows]
        estimates = (np.full(len(examples), mean), ridge, mean + self.stretch * (ridge - mean), np.array(zero_shot))
        return {name: values.clip(0, max_score) for name, values in zip(BASELINE_TITLES, estimates, strict=True)}

    def save(self, folder: Path) -> None:
        numbers = np.array([self.ridge.intercept, self.stretch])
        save_file(
            {"centre": self.ridge.centre, "weights": self.ridge.weights, "numbers": numbers}, folder / BASELINES_FILE
        )

    @classmethod
    def load(cls, folder: Path) -> "Baselines":
        saved = load_file(folder / BASELINES_FILE)
        intercept, stretch = saved["numbers"].tolist()
        return cls(Linear(saved["centre"], saved["weights"], intercept), stretch)
