"""The depression baseline of AVEC 2019 (Ringeval et al.): a GRU for each modality, and the mean of their estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

if TYPE_CHECKING:
    from modeling_dsg import DsgConfig, NetworkInputs


WIDTH, DROPOUT = 64, 0.2


class Branch(nn.Module):
    def __init__(self, size: int, outputs: int, input_dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(input_dropout)
        self.gru = nn.GRU(size, WIDTH, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(1).clamp(min=1).cpu()
        _, last = self.gru(pack_padded_sequence(self.dropout(steps), lengths, batch_first=True, enforce_sorted=False))
        return self.head(last[0])


class RecurrentBaseline(nn.Module):
    learning_rate = 1e-3

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleDict(
            {name: Branch(size, outputs, config.input_dropout(name)) for name, size in config.modalities.items()}
        )

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> Tensor:
        estimates = torch.stack([branch(*inputs[name].padded()) for name, branch in self.branches.items()])
        present = torch.stack([inputs[name].present for name in self.branches])[..., None]
        return (estimates * present).sum(0) / present.sum(0).clamp(min=1)
