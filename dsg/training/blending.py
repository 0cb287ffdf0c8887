"""Fits the default recipe's `Blend` to the networks' out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling_dsg.blend import Blend, block_sizes
from modeling_dsg.losses import stage_loss

from ..checkpoint.examples import Examples
from ..checkpoint.linear import Floats, Linear, fit_grouped_ridge, fit_ridge, fit_shares, variance_ratio
from ..checkpoint.prediction import as_floats

Mask = NDArray[np.bool_]
PHQ_RANGE = 27


@dataclass(frozen=True)
class Blended:
    # (views, rows), each from networks, linear models and shares that were fitted without the row.
    estimates: Floats
    network_share: float
    # For comparison, by keys of `PART_TITLES`.
    parts: dict[str, Linear]


def _store(blend: Blend, **fitted: Floats | float) -> None:
    for name, values in fitted.items():
        blend.get_buffer(name).copy_(torch.as_tensor(values).float())


def fit_blend(blend: Blend, features: Floats, networks: Floats, examples: Examples, folds: Sequence[Mask]) -> Blended:
    """`features` and `networks` begin with (views, rows). The first view has every input, and is the one fitted on."""
    sizes, scores = list(block_sizes(blend.config).values()), examples.scores
    # (views, rows, estimators): the networks, the ridge model, and a constant.
    parts = np.ones((*networks.shape, 3))
    parts[..., 0] = networks
    for held in folds:
        parts[:, held, 1] = fit_grouped_ridge(features[0, ~held], sizes, scores[~held])(features[:, held])
    estimates = np.empty(networks.shape)
    for held in folds:
        estimates[:, held] = parts[:, held] @ fit_shares(parts[0, ~held, :2], scores[~held])

    ridge, shares = fit_grouped_ridge(features[0], sizes, scores), fit_shares(parts[0, :, :2], scores)
    _store(blend, network_share=shares[0], **vars(ridge.rescaled(*shares[1:])))
    compared = {
        "linear": ridge.rescaled(*fit_shares(parts[0, :, 1:2], scores)),
        "ridge_same_features": _rescaled_ridge(features[0], examples),
    }
    return Blended(estimates, _share(shares[0] * networks[0], parts[0, :, 1:] @ shares[1:]), compared)


def adapt_blend(blend: Blend, features: Floats, networks: Floats, examples: Examples, folds: Sequence[Mask]) -> Blended:
    """Keep a trained blend, and add a ridge model of its errors here. On few rows that is little more than a shift."""
    sizes = list(block_sizes(blend.config).values())
    earlier = Linear(as_floats(blend.centre), as_floats(blend.weights), float(blend.intercept))
    weighted = float(blend.network_share) * networks
    estimates = weighted + earlier(features)
    errors = examples.scores - estimates[0]
    for held in folds:
        estimates[:, held] += fit_grouped_ridge(features[0, ~held], sizes, errors[~held])(features[:, held])
    correction = fit_grouped_ridge(features[0], sizes, errors)
    _store(
        blend, weights=earlier.weights + correction.weights, intercept=earlier.intercept + correction(earlier.centre)
    )
    compared = {"ridge_same_features": _rescaled_ridge(features[0], examples)}
    return Blended(estimates, _share(weighted[0], estimates[0] - weighted[0]), compared)


def _rescaled_ridge(features: Floats, examples: Examples) -> Linear:
    # The penalties to choose from suit features of unit length.
    length = np.sqrt(features.shape[1])
    ridge = fit_ridge(features / length, examples.scores, examples.persons)
    stretch = variance_ratio(examples.scores, ridge(features / length))
    return Linear(ridge.centre * length, ridge.weights * stretch / length, ridge.intercept)


def _share(networks: Floats, rest: Floats) -> float:
    """The networks' part of the two terms' spreads over people."""
    of_networks, of_rest = (float(np.sqrt(term.var(0).sum())) for term in (networks, rest))
    return of_networks / max(of_networks + of_rest, 1e-9)


def calibrate(
    blend: Blend, stage: str, logits: Tensor, estimates: Floats, scores: Floats, is_adapting: bool
) -> tuple[Tensor, float]:
    """Fit a stage's probabilities, anew or from where they stand. Returns the logits and the networks' share."""
    calibration, scale = blend.calibrations[stage], blend.config.outcome
    logits, blended, labels = logits.cpu(), torch.tensor(estimates).float()[:, None], torch.tensor(scores).float()
    start = calibration.coefficients.cpu() * is_adapting
    # The slope is fitted in the PHQ's units, so that one prior suits every scale.
    units = torch.ones_like(start)
    units[1] = PHQ_RANGE / (scale.max_score - scale.min_score)
    change = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")
    # A weak prior keeps a band without training rows from being ruled out. Fitted coefficients are moved less.
    firmness = (1 if is_adapting else 1 / 20) / len(labels)

    def objective() -> Tensor:
        optimizer.zero_grad()
        calibrated = calibration(logits, blended, start + change * units)
        loss = stage_loss(stage, calibrated, labels, scale) + firmness * change.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    fitted = start + change.detach() * units
    calibration.coefficients.copy_(fitted)
    calibrated, of_networks = calibration(logits, blended, fitted), fitted[0] * logits
    # A softmax ignores what a row's logits have in common.
    return calibrated, _share(
        *(as_floats(term - term.mean(1, keepdim=True)) for term in (of_networks, calibrated - of_networks))
    )
