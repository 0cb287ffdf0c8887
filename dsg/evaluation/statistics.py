"""Metrics over weighted rows. `weights` is (samples, rows), so one call covers a whole bootstrap.

A metric that a sample cannot define, such as sensitivity without a positive case, is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
BOOTSTRAP_SAMPLES = 2000


def bootstrap_weights(persons: ArrayLike, seed: int) -> Floats:
    """How often each row is drawn when people are resampled. The first sample is the data itself."""
    people, person = np.unique(np.asarray(persons), return_inverse=True)
    draws = np.random.default_rng(seed).multinomial(
        len(people), np.full(len(people), 1 / len(people)), BOOTSTRAP_SAMPLES
    )
    return np.vstack([np.ones(len(people)), draws])[:, person]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 1e-9, bottom, np.nan)


def weighted_mean(values: ArrayLike, weights: Floats) -> Floats:
    return _ratio(weights @ np.asarray(values, float), weights.sum(1))


def score_metrics(estimates: ArrayLike, scores: ArrayLike, weights: Floats | None = None) -> dict[str, Floats]:
    x, y = np.asarray(estimates, float), np.asarray(scores, float)
    weights = np.ones((1, len(y))) if weights is None else weights
    mean_x, mean_y, xx, yy, xy = (weighted_mean(values, weights) for values in (x, y, x * x, y * y, x * y))
    variance_x, variance_y, covariance = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    return {
        "ccc": 2 * covariance / (variance_x + variance_y + (mean_x - mean_y) ** 2).clip(1e-8),
        "mae": weighted_mean(np.abs(x - y), weights),
        "rmse": np.sqrt(weighted_mean((x - y) ** 2, weights)),
        "r": _ratio(
            covariance, np.sqrt(np.where(np.minimum(variance_x, variance_y) > 1e-9, variance_x * variance_y, 0))
        ),
    }


def calibration_slope(estimates: Floats, scores: Floats, weights: Floats) -> Floats:
    """Of the scores on the estimates. Below 1, the estimates spread wider than they should."""
    mean_x, mean_y, xx, xy = (
        weighted_mean(values, weights) for values in (estimates, scores, estimates**2, estimates * scores)
    )
    return _ratio(xy - mean_x * mean_y, xx - mean_x**2)


def confusion(true: ArrayLike, predicted: ArrayLike, classes: int, weights: Floats) -> Floats:
    """(samples, true class, predicted class)."""
    cells = np.asarray(true, int) * classes + np.asarray(predicted, int)
    return (weights @ (cells[:, None] == np.arange(classes**2))).reshape(-1, classes, classes)


def screening_metrics(positive: ArrayLike, ranking: Floats, truth: Mask, weights: Floats) -> dict[str, Floats]:
    true_negative, false_positive, false_negative, true_positive = (
        confusion(truth, positive, 2, weights).reshape(-1, 4).T
    )
    order = np.argsort(ranking)
    ties = np.unique(ranking[order], return_index=True)[1]
    cases, controls = (np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (truth, ~truth))
    return {
        "f1": _ratio(2 * true_positive, 2 * true_positive + false_positive + false_negative),
        "auroc": _ratio((cases * (controls.cumsum(1) - controls / 2)).sum(1), cases.sum(1) * controls.sum(1)),
        "sensitivity": _ratio(true_positive, true_positive + false_negative),
        "specificity": _ratio(true_negative, true_negative + false_positive),
    }


def severity_metrics(bands: ArrayLike, true_bands: ArrayLike, classes: int, weights: Floats) -> dict[str, Floats]:
    """Macro-F1 over the bands that occur, and kappa with quadratic weights."""
    counts = confusion(true_bands, bands, classes, weights)
    true, predicted = counts.sum(2), counts.sum(1)
    f1 = _ratio(2 * counts.diagonal(axis1=1, axis2=2), true + predicted)
    ranks = np.arange(classes)
    cost = (ranks[:, None] - ranks) ** 2
    by_chance = _ratio(np.einsum("st,sp,tp->s", true, predicted, cost), true.sum(1))
    return {
        "macro_f1": _ratio(np.nansum(f1, 1), np.isfinite(f1).sum(1)),
        "kappa": 1 - _ratio((counts * cost).sum((1, 2)), by_chance),
    }
