"""The paper's equations on stock `torch.nn` modules, as the baseline for training speed."""

import torch
from torch import Tensor, nn

from modeling_dsg import DsgConfig
from modeling_dsg.inputs import masked_mean
from modeling_dsg.layers import mlp, sinusoids


def _transformer(config: DsgConfig) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(
        config.hidden_size,
        config.num_attention_heads,
        config.intermediate_size,
        config.dropout,
        batch_first=True,
        norm_first=True,
    )
    # DSG has dropout only on the residual branches, so the baseline is spared the rest too.
    layer.self_attn.dropout = layer.dropout.p = 0.0
    return nn.TransformerEncoder(layer, 1, nn.LayerNorm(config.hidden_size), enable_nested_tensor=False)


class StockNetwork(nn.Module):
    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.projections = nn.ModuleDict({name: mlp(size, width, width) for name, size in config.modalities.items()})
        self.encoders = nn.ModuleDict({name: _transformer(config) for name in config.modalities})
        self.summary, self.gate = mlp(config.text_size, width, width), nn.Linear(width, 3)
        self.forth, self.back = (
            nn.MultiheadAttention(width, config.num_attention_heads, batch_first=True) for _ in "12"
        )
        self.cls, self.pooling = nn.Parameter(torch.zeros(1, 1, width)), _transformer(config)
        self.head = mlp(4 * width, width, 1, config.dropout)

    def forward(self, inputs: dict[str, Tensor], mask: Tensor, summary: Tensor) -> Tensor:
        h_s = self.summary(summary)[:, None]
        gated = []
        for (name, encoder), gate in zip(self.encoders.items(), self.gate(h_s).sigmoid().split(1, 2), strict=True):
            steps = self.projections[name](inputs[name])
            steps = steps + sinusoids(steps.shape[1], steps.shape[2], steps.device)
            gated.append(gate * encoder(steps, src_key_padding_mask=~mask))
        h_cat, mask = torch.cat(gated, 1), mask.repeat(1, len(gated))
        z1 = self.forth(h_s, h_cat, h_cat, key_padding_mask=~mask, need_weights=False)[0][:, 0]
        z2 = masked_mean(self.back(h_cat, h_s, h_s, need_weights=False)[0], mask)
        with_cls = torch.cat([self.cls.expand(len(h_s), -1, -1), h_cat], 1)
        h_cls = self.pooling(with_cls, src_key_padding_mask=nn.functional.pad(~mask, (1, 0)))[:, 0]
        return self.head(torch.cat([h_s[:, 0], h_cls, z1, z2], 1))[:, 0]
