"""CubeMLP (Sun et al.): the modalities are stacked into a cube, and small MLPs mix it along each axis in turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

if TYPE_CHECKING:
    from modeling_dsg import DsgConfig, NetworkInputs


STEPS, WIDTH, BLOCKS = 16, 64, 2


class Mixer(nn.Module):
    """Mixes one axis of (B, steps, modalities, channels)."""

    def __init__(self, axis: int, size: int, dropout: float) -> None:
        super().__init__()
        self.axis, self.norm = axis, nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(size, size), nn.GELU(), nn.Linear(size, size), nn.Dropout(dropout))

    def forward(self, cube: Tensor) -> Tensor:
        return self.norm(cube + self.mlp(cube.transpose(self.axis, 3)).transpose(self.axis, 3))


class CubeMlp(nn.Module):
    learning_rate = 1e-3

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        self.projections = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Dropout(config.input_dropout(name)), nn.Linear(size, WIDTH))
                for name, size in config.modalities.items()
            }
        )
        axes = list(enumerate((STEPS, len(config.modalities), WIDTH), 1))
        self.blocks = nn.Sequential(*(Mixer(axis, size, config.dropout) for axis, size in axes * BLOCKS))
        self.head = nn.Linear(STEPS * len(config.modalities) * WIDTH, outputs)

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> Tensor:
        planes = [project(_resampled(*inputs[name].padded())) for name, project in self.projections.items()]
        return self.head(self.blocks(torch.stack(planes, 2)).flatten(1))


def _resampled(steps: Tensor, mask: Tensor) -> Tensor:
    """(B, STEPS, size), from each interview's real steps."""
    lengths = mask.sum(1).clamp(min=1).tolist()
    return torch.stack([adaptive_avg_pool1d(row[:end].T, STEPS).T for row, end in zip(steps, lengths, strict=True)])
