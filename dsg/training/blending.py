"""Fits the default recipe's `Blend` to the networks' out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling_dsg.blend import Blend, block_sizes, linear_features
from modeling_dsg.losses import stage_loss
from modeling_dsg.ragged import Inputs

from ..checkpoint.examples import Examples, batches, take
from ..checkpoint.linear import Floats, Linear, fit_by_turn, fit_grouped_ridge, fit_ridge, fit_shares, variance_ratio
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


def _turn_spread(inputs: Inputs) -> Floats:
    """The covariance of an interview's turns around their mean, summed over the interviews."""
    spread = np.zeros((inputs["summaries"].shape[2],) * 2)
    for batch in batches(inputs):
        deviations = batch["text"].map(lambda turns: (turns - turns.mean(0)) / len(turns) ** 0.5).packed()
        spread += as_floats(deviations.T @ deviations)
    return spread


def _linear_models(sizes: Mapping[str, int], features: Floats, turn_spread: Floats, scores: Floats) -> list[Linear]:
    """On all features; on items, voice and face; on the impression; and on the text by turn. They err differently."""
    names = np.repeat(list(sizes), list(sizes.values()))
    whole = fit_grouped_ridge(features, list(sizes.values()), scores)

    def widened(part: Linear, columns: Mask) -> Linear:
        weights = np.zeros(len(names))
        weights[columns] = part.weights
        return replace(whole, weights=weights)

    models = [whole]
    for groups in (("audio", "video", "ratings", "findings"), ("impression",)):
        if widths := [size for name, size in sizes.items() if name in groups]:
            columns = np.isin(names, groups)
            models.append(widened(fit_grouped_ridge(features[:, columns], widths, scores), columns))
    if "text" in sizes:
        models.append(widened(fit_by_turn(features[:, names == "text"], turn_spread, scores), names == "text"))
    return models


def _joined(models: Sequence[Linear], shares: Floats) -> Linear:
    """Linear models that share a centre and an intercept add up to one. The last share is a constant."""
    weights = shares[:-1] @ [model.weights for model in models]
    return Linear(models[0].centre, weights, float(shares[:-1].sum() * models[0].intercept + shares[-1]))


def _store(blend: Blend, **fitted: Floats | float) -> None:
    for name, values in fitted.items():
        blend.get_buffer(name).copy_(torch.as_tensor(values).float())


def fit_blend(
    blend: Blend, views: Sequence[Inputs], networks: Floats, examples: Examples, folds: Sequence[Mask]
) -> Blended:
    """Fit on `views[0]`, the scaled inputs in full. Each further view hides some. `networks` is (views, rows)."""
    sizes, labels = block_sizes(blend.config), examples.scores
    features = [as_floats(linear_features(blend.config, view)) for view in views]
    spreads = [_turn_spread(take(views[0], held)) for held in folds]
    spread = np.sum(spreads, 0)
    final = _linear_models(sizes, features[0], spread, labels)
    # (views, rows, estimators): the networks, the linear models, and a constant.
    parts = np.ones((len(views), len(labels), len(final) + 2))
    parts[..., 0] = networks
    for held, own_spread in zip(folds, spreads, strict=True):
        for index, model in enumerate(_linear_models(sizes, features[0][~held], spread - own_spread, labels[~held])):
            parts[:, held, index + 1] = [model(own[held]) for own in features]
    estimates = np.empty(parts.shape[:2])
    for held in folds:
        estimates[:, held] = parts[:, held] @ fit_shares(parts[0, ~held, :-1], labels[~held])

    shares = fit_shares(parts[0, :, :-1], labels)
    _store(blend, network_share=shares[0], **vars(_joined(final, shares[1:])))
    compared = {
        "linear": _joined(final, fit_shares(parts[0, :, 1:-1], labels)),
        "ridge_same_features": _rescaled_ridge(features[0], examples),
    }
    return Blended(estimates, _share(shares[0] * networks[0], parts[0, :, 1:] @ shares[1:]), compared)


def adapt_blend(
    blend: Blend, views: Sequence[Inputs], networks: Floats, examples: Examples, folds: Sequence[Mask]
) -> Blended:
    """Keep a trained blend, and add a ridge model of its errors here. On few rows that is little more than a shift."""
    sizes = list(block_sizes(blend.config).values())
    features = np.stack([as_floats(linear_features(blend.config, view)) for view in views])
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
    own, other = (float(np.sqrt(term.var(0).sum())) for term in (networks, rest))
    return own / max(own + other, 1e-9)


def calibrate(blend: Blend, stage: str, logits: Tensor, estimates: Floats, scores: Floats) -> tuple[Tensor, float]:
    """Fit a stage's probabilities, from where they stand. Returns the calibrated logits and the networks' share."""
    calibration, scale = blend.calibrations[stage], blend.config.outcome
    logits, blended, labels = logits.cpu(), torch.tensor(estimates).float()[:, None], torch.tensor(scores).float()
    start = calibration.coefficients.cpu()
    # The slope is fitted in the PHQ's units, so that one prior suits every scale.
    units = torch.ones_like(start)
    units[1] = PHQ_RANGE / (scale.max_score - scale.min_score)
    change = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")
    # A weak prior keeps a band without training rows from being ruled out. Fitted coefficients are moved less.
    firmness = (1 if start.any() else 1 / 20) / len(labels)

    def objective() -> Tensor:
        optimizer.zero_grad()
        calibrated = calibration(logits, blended, start + change * units)
        loss = stage_loss(stage, calibrated, labels, scale) + firmness * change.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    fitted = start + change.detach() * units
    calibration.coefficients.copy_(fitted)
    calibrated, own = calibration(logits, blended, fitted), fitted[0] * logits
    # A softmax ignores what a row's logits have in common.
    return calibrated, _share(*(as_floats(term - term.mean(1, keepdim=True)) for term in (own, calibrated - own)))
