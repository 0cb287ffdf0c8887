"""Linear fits in closed form: the default recipe's linear model, its blend, and the ridge baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

Floats = NDArray[np.float64]
MAX_COMPONENTS = 256
EVIDENCE_ROUNDS = 40
SHARE_PENALTY = 20
RIDGE_PENALTIES = np.logspace(-3, 3, 25)


@dataclass(frozen=True)
class Linear:
    centre: Floats
    weights: Floats
    intercept: float

    def __call__(self, features: Floats) -> Floats:
        """A missing feature counts as its training mean."""
        return np.nan_to_num(features - self.centre) @ self.weights + self.intercept

    def rescaled(self, factor: float, shift: float) -> "Linear":
        return Linear(self.centre, factor * self.weights, float(factor * self.intercept + shift))


def variance_ratio(scores: Floats, estimates: Floats) -> float:
    """The factor that gives the estimates the variance of the scores."""
    return float(scores.std() / max(estimates.std(), 1e-9))


def _centred(features: Floats) -> tuple[Floats, Floats]:
    centre = np.nansum(features, 0) / np.isfinite(features).sum(0).clip(1)
    return centre, np.nan_to_num(features - centre)


def fit_grouped_ridge(features: Floats, sizes: Sequence[int], scores: Floats) -> Linear:
    """Ridge with a penalty per group of features, each set by the marginal likelihood (MacKay's updates).

    A group that explains nothing gets an endless penalty, so noise in voice or face costs almost nothing.
    """
    centre, centred = _centred(features)
    targets = scores - scores.mean()
    # Each group's principal components, which keep the system small however wide the features are.
    blocks, bases = np.split(centred, np.cumsum(sizes)[:-1], axis=1), []
    for block in blocks:
        directions = np.linalg.svd(block, full_matrices=False)[2][:MAX_COMPONENTS].T
        bases.append(directions / max(np.sqrt((block**2).sum(1).mean()), 1e-6))
    design = np.hstack([block @ basis for block, basis in zip(blocks, bases, strict=True)])
    group = np.repeat(range(len(bases)), [basis.shape[1] for basis in bases])
    # Solved in the span of the rows, which in a small study has far fewer dimensions than the features.
    span, rotated = np.linalg.qr(design)
    kernels = np.stack([rotated[:, group == index] @ rotated[:, group == index].T for index in range(len(bases))])

    penalties = np.full(len(bases), float(len(bases)))
    for _ in range(EVIDENCE_ROUNDS):
        inverse = np.linalg.inv(np.tensordot(1 / penalties, kernels, 1) + np.eye(len(rotated)))
        weights = targets @ span @ inverse @ rotated / penalties[group]
        freedom = (np.tensordot(kernels, inverse) / penalties).clip(1e-9)
        noise = ((targets - design @ weights) ** 2).sum() / max(len(scores) - 1 - freedom.sum(), 1e-3)
        updated = (noise * freedom / np.bincount(group, weights**2).clip(1e-12)).clip(0.05, 1e6)
        if np.allclose(updated, penalties, rtol=0.01):
            break
        penalties = updated
    parts = [basis @ weights[group == index] for index, basis in enumerate(bases)]
    return Linear(centre, np.concatenate(parts), float(scores.mean()))


def fit_shares(estimates: Floats, scores: Floats) -> Floats:
    """Weights, never negative, and then a constant, that join out-of-fold estimates (rows, estimators).

    Least squares shrinks towards the mean by the correlation r, and so underrates severe depression. Undoing
    all of that maximises CCC but adds error. Stretching by r ** -0.5 lies midway.
    """
    means = estimates.mean(0)
    centred, targets = estimates - means, scores - scores.mean()
    # The estimates are much alike, and a mild penalty shares the weight out instead of picking one by chance.
    penalty = np.diag(np.sqrt(SHARE_PENALTY * (centred**2).mean(0)))
    weights = nnls(np.vstack([centred, penalty]), np.pad(targets, (0, len(penalty))))[0]
    joined = centred @ weights
    if joined.std() > 1e-9:
        correlation = np.corrcoef(joined, targets)[0, 1]
        weights *= correlation / np.sqrt(max(correlation, 0.5)) * targets.std() / joined.std()
    return np.append(weights, scores.mean() - means @ weights)


def fit_ridge(features: Floats, scores: Floats, persons: Sequence[str]) -> Linear:
    """Plain ridge, with the penalty that has the least error when each person is left out in turn."""
    centre, centred = _centred(features)
    targets = scores - scores.mean()
    left, singular, right = np.linalg.svd(centred, full_matrices=False)
    _, person, visits = np.unique(persons, return_inverse=True, return_counts=True)
    returning = [np.flatnonzero(person == index) for index in np.flatnonzero(visits > 1)]

    def held_out_error(penalty: float) -> float:
        shrunk = left * (singular**2 / (singular**2 + penalty))
        residuals = targets - shrunk @ (left.T @ targets)
        errors = residuals / (1 - (shrunk * left).sum(1) - 1 / len(scores))
        for rows in returning:
            leverage = shrunk[rows] @ left[rows].T + 1 / len(scores)
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - leverage, residuals[rows])
        return float((errors**2).mean())

    penalty = min(RIDGE_PENALTIES, key=held_out_error)
    return Linear(centre, right.T @ (singular / (singular**2 + penalty) * (left.T @ targets)), float(scores.mean()))
