"""The Multimodal Transformer (Tsai et al.): each modality attends to each of the others, and then to itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from modeling_dsg import DsgConfig, NetworkInputs


WIDTH, HEADS, LAYERS = 40, 4, 2
# A modality's (B, steps, width) and its mask.
Stream = tuple[Tensor, Tensor]


class Layer(nn.Module):
    """A pre-norm Transformer layer whose keys and values may come from another modality."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.attention = nn.MultiheadAttention(width, HEADS, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, steps: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        # A source without steps shows its padding, since attention to nothing is not a number, and is then zeroed.
        present, source = mask[:, :1], self.norm(source)
        attended, _ = self.attention(self.norm(steps), source, source, ~mask & present, need_weights=False)
        steps = steps + self.dropout(attended) * present[..., None]
        return steps + self.dropout(self.feed_forward(steps))


class Target(nn.Module):
    """One modality, reinforced by each of the others, and pooled."""

    def __init__(self, others: int, dropout: float) -> None:
        super().__init__()
        self.width = WIDTH * max(others, 1)
        self.crossmodal = nn.ModuleList(
            nn.Sequential(*(Layer(WIDTH, dropout) for _ in range(LAYERS))) for _ in range(others)
        )
        self.memory = nn.ModuleList(Layer(self.width, dropout) for _ in range(LAYERS))

    def forward(self, steps: Tensor, mask: Tensor, others: list[Stream]) -> Tensor:
        reinforced = [steps] * len(others)
        for index, layers in enumerate(self.crossmodal):
            for layer in layers.children():
                reinforced[index] = layer(reinforced[index], *others[index])
        steps = torch.cat(reinforced or [steps], 2)
        for layer in self.memory:
            steps = layer(steps, steps, mask)
        return (steps * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class MulT(nn.Module):
    learning_rate = 1e-3

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Dropout(config.input_dropout(name)), nn.Conv1d(size, WIDTH, 3, padding=1))
                for name, size in config.modalities.items()
            }
        )
        targets = [Target(len(config.modalities) - 1, config.dropout) for _ in config.modalities]
        self.targets, joined = nn.ModuleList(targets), sum(target.width for target in targets)
        self.residual = nn.Sequential(
            nn.Linear(joined, joined), nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(joined, joined)
        )
        self.head = nn.Linear(joined, outputs)

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> Tensor:
        streams: list[Stream] = []
        for name, convolve in self.convolutions.items():
            steps, mask = inputs[name].padded()
            rates = 10_000 ** -(torch.arange(0, WIDTH, 2, device=steps.device) / WIDTH)
            angles = torch.arange(steps.shape[1], device=steps.device)[:, None] * rates
            streams.append((convolve(steps.mT).mT + torch.cat([angles.sin(), angles.cos()], 1), mask))
        pooled = [
            target(*streams[index], streams[:index] + streams[index + 1 :]) for index, target in enumerate(self.targets)
        ]
        joined = torch.cat(pooled, 1)
        return self.head(joined + self.residual(joined))
