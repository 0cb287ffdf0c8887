"""Input scaling, fitted on training rows and saved with the weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# A feature that barely varied in training must not swamp the others when it does vary.
MAX_DEVIATIONS = 10.0


class Scaler(nn.Module):
    """Standardises by statistics of the training rows. What is missing becomes the training mean."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, parts: Sequence[Tensor], per_feature: bool) -> None:
        """`parts` are (steps, size) each, and are never joined: all of a study's steps in doubles are large."""
        known = torch.as_tensor(sum(part.isfinite().sum(0) for part in parts)).clamp(min=1)
        self.mean.copy_(sum(part.double().nansum(0) for part in parts) / known)
        variance = sum((part.double() - self.mean).square().nansum(0) for part in parts) / known
        spread = (variance if per_feature else variance.mean()).sqrt()
        self.spread.copy_(torch.where(spread > 1e-6 * self.mean.abs().clamp(min=1e-6), spread, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).nan_to_num().clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
