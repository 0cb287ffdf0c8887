"""CCC, MAE and RMSE as `evaluate` metrics. They need no download: `CCC().compute(predictions=, references=)`."""

from typing import Any

import datasets
import evaluate

from .evaluation.statistics import score_metrics


class _ScoreMetric(evaluate.Metric):
    def __init__(self, **options: Any) -> None:
        # Scores are clinical data, and `evaluate` would otherwise write them to its shared cache.
        super().__init__(**{"keep_in_memory": True} | options)

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features(predictions=datasets.Value("float64"), references=datasets.Value("float64"))
        return evaluate.MetricInfo(description=type(self).__doc__ or "", citation="", features=features)

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, float]:
        """Compare estimated scores, `predictions`, with questionnaire scores, `references`."""
        name = type(self).__name__.lower()
        return {name: float(score_metrics(predictions, references)[name][0])}


class CCC(_ScoreMetric):
    """Lin's concordance correlation coefficient."""


class MAE(_ScoreMetric):
    """Mean absolute error."""


class RMSE(_ScoreMetric):
    """Root mean squared error."""
