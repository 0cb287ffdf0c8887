"""The Bi-LSTM baseline of CMDC (Zou et al.): each modality is read in both directions, and the last states joined."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

if TYPE_CHECKING:
    from modeling_dsg import DsgConfig, NetworkInputs


WIDTH = 64


class Reader(nn.Module):
    def __init__(self, size: int, input_dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(input_dropout)
        self.lstm = nn.LSTM(size, WIDTH, batch_first=True, bidirectional=True)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        """(B, 2 * WIDTH), with zeros for an interview that lacks the modality."""
        lengths = mask.sum(1).clamp(min=1).cpu()
        packed = pack_padded_sequence(self.dropout(steps), lengths, batch_first=True, enforce_sorted=False)
        _, (last, _) = self.lstm(packed)
        return last.transpose(0, 1).flatten(1) * mask[:, :1]


class BiLstm(nn.Module):
    learning_rate = 1e-3

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        self.readers = nn.ModuleDict(
            {name: Reader(size, config.input_dropout(name)) for name, size in config.modalities.items()}
        )
        joined = 2 * WIDTH * len(self.readers)
        self.head = nn.Sequential(
            nn.Dropout(config.dropout), nn.Linear(joined, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs)
        )

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> Tensor:
        return self.head(torch.cat([reader(*inputs[name].padded()) for name, reader in self.readers.items()], 1))
