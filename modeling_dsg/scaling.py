"""Input scaling, fitted on training rows and saved with the weights."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

# The statistics leave out a value that lies this many times the central 90%'s width beyond it.
OUTLIER_WIDTHS = 5
STEPS_FOR_QUANTILES = 4096


class Scaler(nn.Module):
    """Standardises by statistics of the training rows. What is missing becomes the training mean."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int, max_deviations: float) -> None:
        super().__init__()
        # A feature that barely varied in training must not swamp the others when it does vary.
        self.max_deviations = max_deviations
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, parts: Sequence[Tensor], per_feature: bool) -> None:
        """`parts` are (steps, size) each, and are never joined: all of a study's steps in doubles are large."""
        low, high = _fences(parts) if per_feature else (-torch.inf, torch.inf)

        def usable() -> Iterator[Tensor]:
            return (part.double().where((part > low) & (part < high), torch.nan) for part in parts)

        known = torch.as_tensor(sum(part.isfinite().sum(0) for part in usable())).clamp(min=1)
        self.mean.copy_(sum(part.nansum(0) for part in usable()) / known)
        variance = sum((part - self.mean).square().nansum(0) for part in usable()) / known
        spread = (variance if per_feature else variance.mean()).sqrt()
        self.spread.copy_(torch.where(spread > 1e-6 * self.mean.abs().clamp(min=1e-6), spread, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).nan_to_num().clamp(-self.max_deviations, self.max_deviations)

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised * self.spread + self.mean

    @property
    def is_fitted(self) -> bool:
        return bool((self.mean != 0).any() | (self.spread != 1).any())


def _fences(parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each feature's plausible range. One wild cell would otherwise set the spread, and flatten all the others."""
    stride = sum(map(len, parts)) // STEPS_FOR_QUANTILES + 1
    sample = torch.cat([*(part[::stride] for part in parts), torch.full((1, parts[0].shape[1]), torch.nan)])
    low, high = sample.nanquantile(0.05, 0, interpolation="higher"), sample.nanquantile(0.95, 0, interpolation="lower")
    # A feature that is nearly always the same, such as a rare action unit, has no range to go by.
    reach = torch.where(high > low, OUTLIER_WIDTHS * (high - low), torch.inf)
    return low.nan_to_num() - reach, high.nan_to_num() + reach
