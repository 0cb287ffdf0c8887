"""Input scaling, fitted on training rows and saved with the weights."""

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

    def fit(self, values: Tensor, per_feature: bool) -> None:
        values = values.double()
        self.mean.copy_(values.nanmean(0).nan_to_num())
        variance = ((values - self.mean) ** 2).nanmean(0).nan_to_num()
        spread = (variance if per_feature else variance.mean()).sqrt()
        self.spread.copy_(torch.where(spread > 1e-6 * self.mean.abs().clamp(min=1e-6), spread, 1.0))

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        scaled = ((values - self.mean) / self.spread).nan_to_num().clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return scaled * mask[..., None]
