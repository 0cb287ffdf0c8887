"""Two ways to run a text encoder over many texts: in padded batches, or in int8 without padding."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedConfig

from .batching import batches_by_length, runs
from .int8 import InputQuantizer, Int8Linear, fits

Tokens = Sequence[Sequence[int]]
# Which texts, their (texts, tokens, size) last states, and which of those tokens are real.
Batch = tuple[list[int], Tensor, Tensor]
# The activations of more would not stay in the processor's cache.
TOKENS_PER_PASS = 512
_BERT_PARTS = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
# By model type, where a layer's attention keeps its query, key, value, output and norm.
ATTENTION_PARTS = {
    "bert": _BERT_PARTS,
    "xlm-roberta": _BERT_PARTS,
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}


class PaddedEncoder:
    """Runs any model as it is."""

    def __init__(self, model: Any) -> None:
        self.model, self.padding = model, getattr(model.config, "pad_token_id", None) or 0

    def __call__(self, texts: Tokens) -> Iterator[Batch]:
        device = self.model.device
        for batch in batches_by_length(list(map(len, texts)), device):
            rows = [torch.tensor(texts[index]) for index in batch]
            tokens = nn.utils.rnn.pad_sequence(rows, True, self.padding).to(device)
            mask = (torch.arange(tokens.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]).to(device)
            yield batch, self.model(input_ids=tokens, attention_mask=mask.long()).last_hidden_state.float(), mask


def runs_in_int8(config: PreTrainedConfig) -> bool:
    is_plain = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in ATTENTION_PARTS and is_plain and fits(config)


def _in_int8(*layers: Any) -> Int8Linear:
    """One layer, with the outputs of these side by side."""
    weights, bias = [layer.weight.data for layer in layers], torch.cat([layer.bias.data for layer in layers])
    return Int8Linear(weights, bias, InputQuantizer())


class _Int8Layer:
    def __init__(self, layer: Any, config: PreTrainedConfig) -> None:
        *projections, output, self.first_norm = map(layer.attention.get_submodule, ATTENTION_PARTS[config.model_type])
        self.project, self.join = _in_int8(*projections), _in_int8(output)
        self.widen, self.narrow = _in_int8(layer.intermediate.dense), _in_int8(layer.output.dense)
        self.activate, self.last_norm = layer.intermediate.intermediate_act_fn, layer.output.LayerNorm
        self.heads = config.num_attention_heads

    def __call__(self, states: Tensor, groups: Sequence[Tensor], biases: Sequence[Tensor | None]) -> Tensor:
        """`states` is (tokens, size), for one group after another. A group is the tokens of texts of one length."""
        projected = self.project(states).split([group.numel() for group in groups])
        attended = []
        for rows, group, bias in zip(projected, groups, biases, strict=True):
            query, key, value = rows.view(*group.shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4).contiguous()
            attended.append(scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(0, 1))
        states = self.first_norm(self.join(torch.cat(attended).flatten(1)).add_(states))
        result: Tensor = self.last_norm(self.narrow(self.activate(self.widen(states))).add_(states))
        return result


class Int8Encoder:
    """Runs a model of BERT's kind on a CPU.

    Padding would change the order of attention's sums, and rounding to integers would blow that difference up.
    Without it, a text's states do not depend on the other texts.
    """

    def __init__(self, model: Any) -> None:
        self.embed = model.embeddings
        self.layers = [_Int8Layer(layer, model.config) for layer in model.encoder.layer]
        # What is left of the encoder gives MPNet its bias for the distance between two tokens.
        del model.encoder.layer
        self.position_bias = getattr(model.encoder, "compute_position_bias", lambda _tokens: None)

    def __call__(self, texts: Tokens) -> Iterator[Batch]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for run in runs([len(texts[index]) for index in order], TOKENS_PER_PASS) if order else ():
            yield from self._read(texts, order[run])

    @torch.no_grad()
    def _read(self, texts: Tokens, chosen: list[int]) -> list[Batch]:
        batches = [list(alike) for _, alike in groupby(chosen, lambda index: len(texts[index]))]
        groups = [torch.tensor([texts[index] for index in batch]) for batch in batches]
        biases = [self.position_bias(group[:1]) for group in groups]
        states = torch.cat([self.embed(input_ids=group).flatten(0, 1) for group in groups])
        for layer in self.layers:
            states = layer(states, groups, biases)
        parts = zip(batches, groups, states.split([group.numel() for group in groups]), strict=True)
        return [(batch, rows.view(*group.shape, -1), group >= 0) for batch, group, rows in parts]


Encoder = PaddedEncoder | Int8Encoder
