"""The stages' objectives (section 2.3)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .scales import Scale


def ccc_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Equation 6, with r * s_t * s_p written as the covariance so that zero spread stays finite."""
    predictions, targets = predictions.float(), targets.float()
    covariance = ((predictions - predictions.mean()) * (targets - targets.mean())).mean()
    spread = predictions.var(correction=0) + targets.var(correction=0) + (predictions.mean() - targets.mean()) ** 2
    return 1 - 2 * covariance / spread.clamp(min=1e-8)


def stage_loss(stage: str, outputs: Tensor, scores: Tensor, scale: Scale) -> Tensor:
    """Every stage's label follows from the questionnaire score."""
    if stage == "score":
        return ccc_loss(outputs[:, 0], scores)
    edges = (scale.cutoff,) if stage == "screening" else scale.band_starts[1:]
    return cross_entropy(outputs.float(), torch.bucketize(scores, scores.new_tensor(edges), right=True))
