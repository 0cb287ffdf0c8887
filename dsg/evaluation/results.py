"""From predictions to the contents of metrics.json."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.scales import BAND_NAMES, band_index, is_positive, whole_points

from ..checkpoint.baselines import BASELINE_TITLES
from . import statistics
from .statistics import Floats, weighted_mean, with_interval


def decisions(columns: Mapping[str, NDArray[Any]], name: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """A predictor's screening outcome, its ranking for AUROC, and its band. Without a stage, the score decides."""
    points = whole_points(columns[name])
    positive, ranking, bands = is_positive(points), columns[name], band_index(points)
    if name == "prediction" and "screening" in columns:
        positive, ranking = columns["screening"] > 0.5, columns["screening"]
    if name == "prediction" and "severity" in columns:
        bands = columns["severity"].argmax(1)
    return positive, ranking, bands


@dataclass(frozen=True)
class Sample:
    """Labelled predictions as columns, with bootstrap weights that all predictors share."""

    columns: Mapping[str, NDArray[Any]]
    weights: Floats
    # Metrics are averaged over these sets of rows: the official folds, or else just all rows.
    parts: Sequence[NDArray[np.bool_]]

    def _averaged(self, measure: Callable[[Floats], dict[str, Floats]]) -> dict[str, Floats]:
        results = [measure(self.weights * part) for part in self.parts]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return {name: np.nanmean([result[name] for result in results], 0) for name in results[0]}

    def metrics(self, name: str) -> dict[str, Floats]:
        scores = self.columns["score"]
        positive, ranking, bands = decisions(self.columns, name)
        return self._averaged(
            lambda weights: (
                statistics.score_metrics(self.columns[name], scores, weights)
                | statistics.screening_metrics(positive, ranking, scores, weights)
                | statistics.severity_metrics(bands, scores, weights)
            )
        )

    def errors(self) -> dict[str, Floats]:
        """Bias is the estimate minus the questionnaire score."""
        score, low, high = (self.columns[name] for name in ("score", "low", "high"))
        return self._averaged(
            lambda weights: {
                "bias": weighted_mean(self.columns["prediction"] - score, weights),
                "coverage": weighted_mean((low <= score) & (score <= high), weights * np.isfinite(low)),
                "width": weighted_mean(np.nan_to_num(high - low), weights * np.isfinite(low)),
            }
        )

    def within(self, rows: NDArray[np.bool_]) -> "Sample":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Sample(columns, self.weights[:, rows], [part[rows] for part in self.parts])

    @property
    def people(self) -> int:
        return len(set(self.columns["person"]))


def _intervals(samples: Mapping[str, Floats]) -> dict[str, Any]:
    return {name: with_interval(values) for name, values in samples.items()}


def _comparison(sample: Sample) -> dict[str, Any]:
    model = sample.metrics("prediction")
    baselines = {name: sample.metrics(name) for name in BASELINE_TITLES}
    return {
        "people": sample.people,
        "metrics": _intervals(model | sample.errors()),
        "baselines": {name: _intervals(metrics) for name, metrics in baselines.items()},
        # The model minus the baseline, on the same resamples.
        "differences": {
            name: _intervals({metric: model[metric] - values for metric, values in metrics.items()})
            for name, metrics in baselines.items()
        },
    }


def measure(rows: Sequence[Mapping[str, Any]], average_folds: bool, seed: int) -> dict[str, Any]:
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    parts = [columns["fold"] == fold for fold in set(columns["fold"])] if average_folds else [np.full(len(rows), True)]
    sample = Sample(columns, statistics.bootstrap_weights(list(columns["person"]), seed), parts)
    bands = band_index(columns["score"])
    by_band = {name: sample.within(bands == band) for band, name in enumerate(BAND_NAMES) if band in bands}
    counts = statistics.confusion(bands, decisions(columns, "prediction")[2], len(BAND_NAMES), sample.weights[:1])
    genders = sorted(set(columns["gender"]) - {None})
    return _comparison(sample) | {
        "by_gender": {str(gender): _comparison(sample.within(columns["gender"] == gender)) for gender in genders},
        "by_band": {name: {"people": own.people} | _intervals(own.errors()) for name, own in by_band.items()},
        "confusion": counts[0].astype(int).tolist(),
    }
