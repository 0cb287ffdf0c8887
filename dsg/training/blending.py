"""Fits the default recipe's `Blend` to the networks' out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from modeling_dsg.blend import Blend, Calibration, block_sizes, linear_features
from modeling_dsg.losses import stage_loss
from modeling_dsg.ragged import Inputs

from ..checkpoint.examples import batches, take
from ..checkpoint.linear import Floats, Linear, fit_by_turn, fit_grouped_ridge, fit_shares


def as_floats(values: Tensor) -> Floats:
    return values.double().cpu().numpy()


def _turn_spread(inputs: Inputs) -> Floats:
    """The covariance of an interview's turns around their mean, summed over the interviews."""
    spread = np.zeros((inputs["summaries"].shape[2],) * 2)
    for batch in batches(inputs):
        deviations = batch["text"].map(lambda turns: (turns - turns.mean(0)) / len(turns) ** 0.5).packed()
        spread += as_floats(deviations.T @ deviations)
    return spread


def _linear_models(sizes: Mapping[str, int], features: Floats, turn_spread: Floats, scores: Floats) -> list[Linear]:
    """On all features; on ratings, voice and face; on the impression; and on the text by turn. They err differently."""
    names = np.repeat(list(sizes), list(sizes.values()))
    whole = fit_grouped_ridge(features, list(sizes.values()), scores)

    def widened(part: Linear, columns: Any) -> Linear:
        weights = np.zeros(len(names))
        weights[columns] = part.weights
        return Linear(whole.centre, weights, whole.intercept)

    models = [whole]
    for groups in (("audio", "video", "ratings"), ("impression",)):
        if widths := [size for name, size in sizes.items() if name in groups]:
            columns = np.isin(names, groups)
            models.append(widened(fit_grouped_ridge(features[:, columns], widths, scores), columns))
    if "text" in sizes:
        models.append(widened(fit_by_turn(features[:, names == "text"], turn_spread, scores), names == "text"))
    return models


def fit_blend(
    blend: Blend,
    views: Sequence[Inputs],
    networks: Sequence[Mapping[str, Tensor]],
    scores: Tensor,
    folds: Sequence[Any],
) -> list[Floats]:
    """Fit on `views[0]`, the scaled inputs in full. Each further view hides some of them.

    Returns each view's estimates from networks, linear models and shares that were fitted without the row.
    """
    sizes, labels = block_sizes(blend.config), as_floats(scores)
    features = [as_floats(linear_features(blend.config, view)) for view in views]
    spreads = [_turn_spread(take(views[0], held)) for held in folds]
    spread = np.sum(spreads, 0)
    final = _linear_models(sizes, features[0], spread, labels)
    # (views, rows, estimators): the networks, the linear models, and a constant.
    parts = np.ones((len(views), len(labels), len(final) + 2))
    parts[..., 0] = [as_floats(outputs["score"][:, 0]) for outputs in networks]
    for held, own_spread in zip(folds, spreads, strict=True):
        for index, model in enumerate(_linear_models(sizes, features[0][~held], spread - own_spread, labels[~held])):
            parts[:, held, index + 1] = [model(own[held]) for own in features]
    estimates = np.empty(parts.shape[:2])
    for held in folds:
        estimates[:, held] = parts[:, held] @ fit_shares(parts[0, ~held, :-1], labels[~held])

    network_share, *shares, constant = fit_shares(parts[0, :, :-1], labels)
    # Linear models that share a centre add up to one.
    fitted = {
        "centre": final[0].centre,
        "weights": np.array(shares) @ [model.weights for model in final],
        "intercept": sum(shares) * final[0].intercept + constant,
        "network_share": network_share,
    }
    for name, values in fitted.items():
        blend.get_buffer(name).copy_(torch.as_tensor(values))
    for stage, calibration in blend.calibrations.items():
        _calibrate(calibration, stage, networks[0][stage], scores.new_tensor(estimates[0]), scores)
    return list(estimates)


def _calibrate(calibration: Calibration, stage: str, logits: Tensor, estimates: Tensor, scores: Tensor) -> None:
    coefficients = torch.zeros_like(calibration.coefficients, requires_grad=True)
    optimizer = torch.optim.LBFGS([coefficients], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        # A weak prior keeps a band without training rows from being ruled out.
        prior = coefficients.square().sum() / (20 * len(scores))
        loss = stage_loss(stage, calibration(logits, estimates[:, None], coefficients), scores) + prior
        loss.backward()
        return loss

    optimizer.step(objective)
    calibration.coefficients.copy_(coefficients.detach())
