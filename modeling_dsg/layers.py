"""Transformer parts.

Shapes here and in `fusion.py`: B interviews, N steps of them all end to end, L steps of one, D = hidden_size.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from .configuration_dsg import DsgConfig
from .packing import Packing


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    layers = nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers)


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    rates = 10_000 ** -torch.arange(0, width, 2, device=device).div(width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


class Dropout(nn.Dropout):
    """PyTorch's CPU kernel draws a random number for each value, on one core. This makes four of each draw."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not 0 < self.p < 1 or values.device.type != "cpu":
            return super().forward(values)
        draws = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: values.numel()].view(values.shape) >= int((self.p - 0.5) * 2**16)
        return values * kept.view(torch.uint8).to(values.dtype).div_(1 - self.p)


class Attention(nn.Module):
    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.heads = config.num_attention_heads
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.key_value = nn.Linear(config.hidden_size, 2 * config.hidden_size)
        self.output = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, steps: Tensor, packing: Packing) -> Tensor:
        """(N, D): each step attends to those of the same interview."""
        to_key, to_value = self.key_value.weight.chunk(2)
        # The keys' bias shifts all of a query's scores alike, which the softmax ignores.
        projected = self.query(steps), linear(steps, to_key), linear(steps, to_value, self.key_value.bias.chunk(2)[1])
        by_head = [packing.blocks(part.unflatten(1, (self.heads, -1))) for part in projected]
        attended = []
        for block in zip(*by_head, strict=True):
            query, key, value = (part.transpose(1, 2) for part in block)
            attended.append(scaled_dot_product_attention(query, key, value, packing.visible).transpose(1, 2))
        return self.output(packing.join(attended).flatten(1))

    def pool(self, query: Tensor, steps: Tensor, packing: Packing) -> Tensor:
        """(B, D) from one query an interview. One without steps gives zeros.

        It projects the query and the pooled steps instead of every step, to the same result.
        """
        to_key, to_value = self.key_value.weight.view(2, self.heads, -1, steps.shape[1])
        by_head = self.query(query).unflatten(1, (self.heads, -1)).transpose(0, 1)
        probes = (by_head @ to_key).transpose(0, 1)[:, None]  # (B, 1, heads, D)
        blocks = packing.blocks(steps)
        pooled = [
            scaled_dot_product_attention(
                probe, block[:, None], block[:, None], packing.visible, scale=to_key.shape[1] ** -0.5
            )
            for probe, block in zip(probes.chunk(len(blocks)), blocks, strict=True)
        ]
        values = (torch.cat(pooled)[:, 0].transpose(0, 1) @ to_value.mT).transpose(0, 1).flatten(1)
        return self.output(values + self.key_value.bias.chunk(2)[1]) * (packing.counts > 0)


class EncoderLayer(nn.Module):
    """A pre-norm Transformer layer."""

    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(config.hidden_size)
        self.attention = Attention(config)
        self.feed_forward_norm = nn.LayerNorm(config.hidden_size)
        self.feed_forward = mlp(config.hidden_size, config.intermediate_size, config.hidden_size)
        self.dropout = Dropout(config.dropout)

    def forward(self, steps: Tensor, packing: Packing, first_only: bool) -> Tensor:
        normed = self.attention_norm(steps)
        if first_only:
            steps = steps.index_select(0, packing.counts[:, 0].cumsum(0) - packing.counts[:, 0])
            attended = self.attention.pool(self.attention_norm(steps), normed, packing)
        else:
            attended = self.attention(normed, packing)
        steps = steps + self.dropout(attended)
        return steps + self.dropout(self.feed_forward(self.feed_forward_norm(steps)))


class Encoder(nn.Module):
    def __init__(self, config: DsgConfig, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(depth))
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, steps: Tensor, packing: Packing, first_only: bool = False) -> Tensor:
        """(N, D), or (B, D) for each interview's first step alone, which spares most of the last layer's work."""
        for depth, layer in enumerate(self.layers, 1):
            steps = layer(steps, packing, first_only and depth == len(self.layers))
        return self.norm(steps)
