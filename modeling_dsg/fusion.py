"""One stage of the paper: equations 1 to 5 and the predictor."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_dsg import MODALITIES, DsgConfig
from .inputs import NetworkInputs, Ragged
from .layers import Attention, Dropout, Encoder, mlp, sinusoids
from .packing import Packing, concatenate


class NetworkOutput(NamedTuple):
    """What a stage's network returns. One that has nothing else to show may return its logits alone."""

    # (B, outputs). The score stage's one output is in standard deviations from the training rows' mean.
    logits: Tensor
    # (B, any width): what the predictor read.
    hidden_states: Tensor | None = None
    # (B, 3), for text, audio and video.
    gates: Tensor | None = None


class ModalityEncoder(nn.Module):
    """Equation 1: a projection to the common width, then a Transformer."""

    def __init__(self, config: DsgConfig, size: int, input_dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(input_dropout)
        self.project = mlp(size, config.hidden_size, config.hidden_size)
        self.encoder = Encoder(config, config.num_encoder_layers)

    def forward(self, interviews: Ragged) -> tuple[Tensor, Packing]:
        steps = self.project(self.dropout(interviews.packed()))
        packing = Packing(interviews.lengths, steps.device)
        waves = sinusoids(max(packing.lengths), steps.shape[1], steps.device).to(steps.dtype)
        return self.encoder(steps + waves.index_select(0, packing.positions), packing), packing


class AttentionPooling(nn.Module):
    """H_CLS: the encoding of a learned token placed before H_cat."""

    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.cls = nn.Parameter(torch.zeros(1, 1, config.hidden_size))
        self.encoder = Encoder(config, config.num_fusion_layers)

    def forward(self, steps: Tensor, packing: Packing) -> Tensor:
        batch = len(packing.lengths)
        cls = self.cls[0].expand(batch, -1), Packing([1] * batch, steps.device)
        return self.encoder(*concatenate([cls, (steps, packing)]), first_only=True)


class CrossAttention(nn.Module):
    """z1 and z2 (equations 3 and 4)."""

    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        self.residual = config.residual_z2
        self.summary_to_steps = Attention(config)
        # With h_S as the only key the softmax is 1, so every query gets output(value(h_S)).
        self.value = nn.Linear(config.hidden_size, config.hidden_size)
        self.output = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, summary: Tensor, steps: Tensor, packing: Packing) -> list[Tensor]:
        z2 = self.output(self.value(summary))
        if self.residual:
            z2 = packing.mean((steps + packing.to_steps(z2)).relu_())
        return [self.summary_to_steps.pool(summary, steps, packing), z2]


class StageNetwork(nn.Module):
    """Parts that the config switches off are not built: unused weights break distributed training."""

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        width = config.hidden_size
        guided = config.use_summary and bool(config.modalities)
        self.encoders = nn.ModuleDict(
            {
                name: ModalityEncoder(config, size, config.input_dropout(name))
                for name, size in config.modalities.items()
            }
        )
        self.dropout = Dropout(config.embedding_dropout)
        enriching = config.vectors if config.use_summary and config.enrich_summary else {}
        self.enrich = nn.ModuleDict({name: nn.Linear(size, width) for name, size in enriching.items()})
        self.summary = mlp(config.text_size, width, width) if config.use_summary else None
        self.gate = nn.Linear(width, len(MODALITIES)) if guided and config.use_gate else None
        self.cross_attention = CrossAttention(config) if guided and config.use_cross_attention else None
        self.pooling = AttentionPooling(config) if config.modalities and config.use_attention_pooling else None
        parts = config.use_summary + bool(config.modalities) + 2 * (self.cross_attention is not None)
        self.head = mlp(parts * width, width, outputs, config.dropout)

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> NetworkOutput:
        """`summary` is (B, text_size): the embedding of the summary that guides this stage."""
        fused = []
        gates = summary.new_ones(len(summary), len(MODALITIES))
        if self.summary is not None:
            summary = self.summary(self.dropout(summary))
            for name, project in self.enrich.items():
                values = inputs[name].means()
                summary = summary + project(self.dropout(values) if name == "impression" else values)
            fused.append(summary)
        if self.gate is not None:
            gates = self.gate(summary).sigmoid()  # Equation 2
        if self.encoders:
            gated = []
            for name, encoder in self.encoders.items():
                steps, packing = encoder(inputs[name])
                gated.append((steps * packing.to_steps(gates[:, MODALITIES.index(name), None]), packing))
            steps, packing = concatenate(gated)  # H_cat
            fused.append(packing.mean(steps) if self.pooling is None else self.pooling(steps, packing))
            if self.cross_attention is not None:
                fused += self.cross_attention(summary, steps, packing)
        joined = torch.cat(fused, 1)  # Equation 5
        return NetworkOutput(self.head(joined), joined, gates)
