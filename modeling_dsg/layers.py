"""Transformer parts.

Shapes here and in `fusion.py`: B interviews, L steps, Q queries, D = hidden_size. A mask is True at real steps.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from .configuration_dsg import DsgConfig

# From here on, arithmetic costs more than the calls that start it.
LONG_SEQUENCE = 32


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def masked_mean(steps: Tensor, mask: Tensor) -> Tensor:
    return (steps * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    rates = 10_000 ** -torch.arange(0, width, 2, device=device).div(width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


class Attention(nn.Module):
    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.heads = config.num_attention_heads
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.key_value = nn.Linear(config.hidden_size, 2 * config.hidden_size)
        self.output = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, queries: Tensor, steps: Tensor, mask: Tensor) -> Tensor:
        """(B, Q, D) from (B, Q, D), (B, L, D) and (B, L). A row without real steps gives zeros."""
        query = self.query(queries).unflatten(2, (self.heads, -1)).transpose(1, 2)
        # Some kernels return NaN for a row that is masked throughout.
        present = mask.any(1, keepdim=True)
        visible = (mask | ~present)[:, None, None]
        if queries.shape[1] == 1 and steps.shape[1] > LONG_SEQUENCE:
            attended = self._attend_once(query, steps, visible)
        else:
            key, value = self.key_value(steps).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = scaled_dot_product_attention(query, key, value, visible)
        return self.output(attended.transpose(1, 2).flatten(2)) * present[..., None]

    def _attend_once(self, query: Tensor, steps: Tensor, visible: Tensor) -> Tensor:
        """The same for a single query, projecting it and the pooled steps instead of every step.

        The keys' bias shifts all scores alike, which the softmax ignores.
        """
        to_key, to_value = self.key_value.weight.view(2, self.heads, query.shape[3], -1)
        scores = torch.einsum("bhe,hed->bhd", query[:, :, 0] * query.shape[3] ** -0.5, to_key) @ steps.mT
        pooled = scores.masked_fill(~visible[:, 0], -torch.inf).softmax(2) @ steps
        bias = self.key_value.bias.view(2, self.heads, -1)[1]
        return (torch.einsum("bhd,hed->bhe", pooled, to_value) + bias)[:, :, None]


class EncoderLayer(nn.Module):
    """A pre-norm Transformer layer."""

    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(config.hidden_size)
        self.attention = Attention(config)
        self.feed_forward_norm = nn.LayerNorm(config.hidden_size)
        self.feed_forward = mlp(config.hidden_size, config.intermediate_size, config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, steps: Tensor, mask: Tensor, rows: slice) -> Tensor:
        normed = self.attention_norm(steps)
        steps = steps[:, rows] + self.dropout(self.attention(normed[:, rows], normed, mask))
        return steps + self.dropout(self.feed_forward(self.feed_forward_norm(steps)))


class Encoder(nn.Module):
    def __init__(self, config: DsgConfig, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(depth))
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, steps: Tensor, mask: Tensor, rows: slice = slice(None)) -> Tensor:
        """Encode (B, L, D). The last layer computes only `rows`, which saves most of its work for [CLS]."""
        for depth, layer in enumerate(self.layers, 1):
            steps = layer(steps, mask, rows if depth == len(self.layers) else slice(None))
        return self.norm(steps)
