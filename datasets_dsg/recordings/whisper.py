"""Runs a Whisper model on windows of up to 30 seconds, and says where in the window each token was heard.

On a CPU its layers run in int8, and the encoder joins neighbouring frames that are nearly the same (Bolya et al.,
Token Merging), which leaves less for every later layer and for the decoder to read.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cosine_similarity, gelu, linear, scaled_dot_product_attention
from transformers import AutoProcessor, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from modeling_dsg.embedding import Pretrained
from modeling_dsg.errors import DsgError

from ..runtime.int8 import InputQuantizer, Int8Linear
from ..runtime.pretrained import load_weights
from .sound import RATE, Samples, as_floats

WINDOW_SECONDS = 30
SAMPLES_PER_FRAME = 320
# After this share of the encoder's layers, this share of the frames is left.
MERGES = {1 / 4: 0.7, 1 / 2: 0.55, 3 / 4: 0.45}
# The activations of more would not stay in the processor's cache.
FRAMES_AT_ONCE = 384
# Whisper can loop. Nobody speaks 14 tokens a second, or says the same thing this often in a row.
MOST_TOKENS_PER_SECOND, MOST_REPEATS, SHORTEST_LOOP = 14, 4, 24
_ENGLISH_ONLY_VOCABULARY = 51_864

Linear = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Encoding:
    """One window, as the decoder reads it."""

    # For each of the decoder's layers: (heads, head size, merged frames), and (heads, merged frames, head size).
    keys: Sequence[Tensor]
    values: Sequence[Tensor]
    # For each frame of sound, the merged frame that holds it.
    merged_index: Tensor


@dataclass
class Hypothesis:
    """What the decoder wrote for one window."""

    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    # For each token and then for the end, the (alignment heads, head size) queries with which it was chosen.
    queries: list[Tensor] = field(default_factory=list)


def _linear(*layers: Any, in_int8: bool) -> Linear:
    """One layer, with the outputs of these side by side."""
    weight = torch.cat([layer.weight.data for layer in layers]) if len(layers) > 1 else layers[0].weight.data
    bias = torch.cat([weight.new_zeros(len(each.weight)) if each.bias is None else each.bias.data for each in layers])
    return Int8Linear(weight, bias, InputQuantizer()) if in_int8 else partial(linear, weight=weight, bias=bias)


def _by_head(states: Tensor, parts: int, heads: int) -> Tensor:
    """From (windows, tokens, parts * size) to (parts, windows, heads, tokens, head size)."""
    return states.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


class _Layer:
    """What the encoder's and the decoder's layers have in common."""

    def __init__(self, layer: Any, join: Callable[..., Linear]) -> None:
        attention = layer.self_attn
        self.heads = attention.num_heads
        self.first_norm, self.last_norm = deepcopy(layer.self_attn_layer_norm), deepcopy(layer.final_layer_norm)
        self.project = join(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output, self.widen, self.narrow = join(attention.out_proj), join(layer.fc1), join(layer.fc2)

    def query_key_value(self, states: Tensor) -> Tensor:
        return _by_head(self.project(self.first_norm(states)), 3, self.heads)

    def feed_forward(self, states: Tensor) -> Tensor:
        return self.narrow(gelu(self.widen(self.last_norm(states)))).add_(states)


class _EncoderLayer(_Layer):
    def __call__(self, states: Tensor) -> Tensor:
        query, key, value = self.query_key_value(states)
        attended = scaled_dot_product_attention(query, key, value)
        states = self.output(attended.transpose(1, 2).flatten(2)).add_(states)
        return torch.cat(list(map(self.feed_forward, states.split(FRAMES_AT_ONCE, 1))), 1)


class _DecoderLayer(_Layer):
    def __init__(self, layer: Any, join: Callable[..., Linear], index: int) -> None:
        super().__init__(layer, join)
        attention, self.cross_norm, self.index = layer.encoder_attn, deepcopy(layer.encoder_attn_layer_norm), index
        self.cross_query, self.cross_output = join(attention.q_proj), join(attention.out_proj)
        self.cross_key_value = join(attention.k_proj, attention.v_proj)

    def keys_and_values(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled and laid out once, since every token reads them all."""
        keys, values = _by_head(self.cross_key_value(encoded), 2, self.heads)[:, 0]
        return keys.mT.contiguous().mul_(keys.shape[-1] ** -0.5), values.contiguous()

    def __call__(self, states: Tensor, past: Tensor, windows: Sequence[Encoding]) -> tuple[Tensor, Tensor]:
        """`past` holds the keys and values so far, and room at its end for those of `states`.

        Returns the new states, and the queries with which the last token read the sound.
        """
        projected, count = self.query_key_value(states), states.shape[1]
        past[..., -count:, :] = projected[1:]
        attended = scaled_dot_product_attention(projected[0], past[0], past[1], is_causal=count > 1)
        states = self.output(attended.transpose(1, 2).flatten(2)).add_(states)
        (queries,) = _by_head(self.cross_query(self.cross_norm(states)), 1, self.heads)
        heard = [
            torch.bmm(torch.bmm(query, window.keys[self.index]).softmax(-1), window.values[self.index])
            for query, window in zip(queries, windows, strict=True)
        ]
        states = self.cross_output(torch.stack(heard).transpose(1, 2).flatten(2)).add_(states)
        return self.feed_forward(states), queries[:, :, -1]


def _pairs(states: Tensor, count: int) -> Tensor:
    """For each of (frames, size), its place among the `count` that are left once the most alike neighbours are joined.

    A frame joins at most one other at a time. Longer chains blur whole syllables away.
    """
    centred = states - states.mean(0)
    is_free, is_first, pairs = [True] * len(states), [True] * len(states), len(states) - count
    for index in cosine_similarity(centred[:-1], centred[1:]).argsort(descending=True).tolist():
        if pairs and is_free[index] and is_free[index + 1]:
            is_free[index] = is_free[index + 1] = is_first[index + 1] = False
            pairs -= 1
    return torch.tensor(is_first).cumsum(0) - 1


def _merged(states: Tensor, merged_index: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The fewer states, each the mean over its frames of sound, and the new `merged_index`."""
    joined = _pairs(states, count)[merged_index]
    sizes = torch.bincount(joined)
    sums = states.new_zeros(len(sizes), states.shape[1]).index_add_(0, joined, states[merged_index])
    return sums / sizes[:, None], joined


def _looping(tokens: list[int]) -> int:
    """How many tokens at the end only repeat those before them."""
    for period in range(1, len(tokens) // MOST_REPEATS + 1):
        repeats = max(MOST_REPEATS, -(-SHORTEST_LOOP // period))
        if tokens[-period * repeats :] == tokens[-period:] * repeats:
            return period * (repeats - 1)
    return 0


class Whisper:
    def __init__(self, source: Pretrained, dtype: torch.dtype) -> None:
        self.name, self.in_int8 = source.name, dtype == torch.int8
        processor = AutoProcessor.from_pretrained(source.folder, trust_remote_code=False)
        self.tokenizer, self.spectrogram = processor.tokenizer, processor.feature_extractor
        model = load_weights(WhisperForConditionalGeneration, source, dtype)
        self.config, self.device, self.dtype = model.config, model.device, model.dtype
        encoder, decoder = model.model.encoder, model.model.decoder
        join = partial(_linear, in_int8=self.in_int8)
        self.encoder_layers = [_EncoderLayer(layer, join) for layer in encoder.layers]
        self.decoder_layers = [_DecoderLayer(layer, join, index) for index, layer in enumerate(decoder.layers)]
        del encoder.layers, decoder.layers
        # Any weight that is not copied would keep the whole file in memory.
        self.encoder, self.decoder = deepcopy(encoder), deepcopy(decoder)
        self.head = join(model.proj_out)
        depth = len(self.encoder_layers)
        self.merges = {round(share * depth): kept for share, kept in MERGES.items()} if self.in_int8 else {}
        self.end = self.tokenizer.eos_token_id
        # Brackets, with which Whisper would describe noises, and every special token but the end.
        self.suppressed = torch.arange(self.config.vocab_size, device=self.device) > self.end
        self.suppressed[model.generation_config.suppress_tokens or []] = True
        # A model that does not name the heads that follow the sound has them in its later layers.
        layers, heads = range(self.config.decoder_layers), range(self.config.decoder_attention_heads)
        later = [(layer, head) for layer in layers[len(layers) // 2 :] for head in heads]
        self.alignment_heads = getattr(model.generation_config, "alignment_heads", None) or later

    @torch.inference_mode()
    def encode(self, samples: Samples) -> Encoding:
        features = self.spectrogram(as_floats(samples), sampling_rate=RATE, return_tensors="pt").input_features
        states = gelu(self.encoder.conv2(gelu(self.encoder.conv1(features.to(self.device, self.dtype)))))
        states = (states.mT + self.encoder.embed_positions.weight).contiguous()
        frames = states.shape[1]
        merged_index = torch.arange(frames, device=self.device)
        for depth, layer in enumerate(self.encoder_layers):
            if depth in self.merges:
                means, merged_index = _merged(states[0], merged_index, round(self.merges[depth] * frames))
                states = means[None]
            states = layer(states)
        states = self.encoder.layer_norm(states)
        keys, values = zip(*(layer.keys_and_values(states) for layer in self.decoder_layers), strict=True)
        return Encoding(keys, values, merged_index[: -(-len(samples) // SAMPLES_PER_FRAME)])

    def _token(self, name: str) -> int:
        token: int = self.tokenizer.convert_tokens_to_ids(f"<|{name}|>")
        return token

    def _languages(self) -> dict[str, int]:
        return {code: token for code in LANGUAGES if (token := self._token(code)) > self.end}

    def _room(self, windows: int, tokens: int) -> Tensor:
        """For the decoder's past: (layers, keys and values, windows, heads, tokens, head size)."""
        heads = self.config.decoder_attention_heads
        shape = (self.config.decoder_layers, 2, windows, heads, tokens, self.config.d_model // heads)
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def _step(self, tokens: Tensor, past: Tensor, windows: Sequence[Encoding]) -> tuple[Tensor, Tensor]:
        """The logits of each window's next token, and the queries of its alignment heads."""
        positions = self.decoder.embed_positions.weight[past.shape[-2] - tokens.shape[1] : past.shape[-2]]
        states, queries = self.decoder.embed_tokens(tokens) + positions, []
        for layer, layer_past in zip(self.decoder_layers, past, strict=True):
            states, layer_queries = layer(states, layer_past, windows)
            queries.append(layer_queries)
        aligning = torch.stack([queries[layer][:, head] for layer, head in self.alignment_heads], 1)
        return self.head(self.decoder.layer_norm(states[:, -1])).float(), aligning

    @torch.inference_mode()
    def language_of(self, windows: Sequence[Encoding]) -> str:
        """The longer windows count for more, since a lone "yes" could be any language."""
        if self.config.vocab_size <= _ENGLISH_ONLY_VOCABULARY:
            return "en"
        start = torch.full((len(windows), 1), self._token("startoftranscript"), device=self.device)
        logits, _ = self._step(start, self._room(len(windows), 1), windows)
        languages, lengths = self._languages(), logits.new_tensor([len(window.merged_index) for window in windows])
        return list(languages)[int((lengths @ logits[:, list(languages.values())].softmax(1)).argmax())]

    def _prompt(self, language: str) -> list[int]:
        is_multilingual = self.config.vocab_size > _ENGLISH_ONLY_VOCABULARY
        if language not in (self._languages() if is_multilingual else ["en"]):
            raise DsgError(f"{self.name} does not know the language {language!r}. Give a code such as en or zh.")
        task = [language, "transcribe"] if is_multilingual else []
        return list(map(self._token, ["startoftranscript", *task, "notimestamps"]))

    @torch.inference_mode()
    def decode(self, windows: Sequence[Encoding], language: str) -> list[Hypothesis]:
        """Take the likeliest token at each step, for all the windows together. A finished one leaves the batch."""
        prompt, hypotheses = self._prompt(language), [Hypothesis() for _ in windows]
        longest = self.config.max_target_positions - len(prompt) - 1
        seconds = [len(window.merged_index) * SAMPLES_PER_FRAME / RATE for window in windows]
        budgets = [min(longest, round(MOST_TOKENS_PER_SECOND * (length + 1))) for length in seconds]
        past, length = self._room(len(windows), len(prompt) + max(budgets) + 1), 0
        active, tokens = list(range(len(windows))), torch.tensor([prompt] * len(windows), device=self.device)
        while active:
            length += tokens.shape[1]
            logits, queries = self._step(tokens, past[:, :, : len(active), :, :length], [windows[i] for i in active])
            scores, best = logits.masked_fill_(self.suppressed, -torch.inf).log_softmax(1).max(1)
            rows = [
                row
                for row, index in enumerate(active)
                if self._extend(hypotheses[index], int(best[row]), float(scores[row]), queries[row], budgets[index])
            ]
            if len(rows) < len(active):
                past[:, :, : len(rows), :, :length] = past[:, :, rows, :, :length]
            active, tokens = [active[row] for row in rows], best[rows, None]
        return hypotheses

    def _extend(self, hypothesis: Hypothesis, token: int, score: float, queries: Tensor, budget: int) -> bool:
        """Whether the window goes on."""
        hypothesis.queries.append(queries)
        if token == self.end or len(hypothesis.tokens) == budget:
            return False
        hypothesis.tokens.append(token)
        hypothesis.log_probabilities.append(score)
        if repeated := _looping(hypothesis.tokens):
            kept = len(hypothesis.tokens) - repeated
            del hypothesis.tokens[kept:], hypothesis.log_probabilities[kept:], hypothesis.queries[kept + 1 :]
        return not repeated

    @torch.inference_mode()
    def attention(self, window: Encoding, hypothesis: Hypothesis) -> NDArray[np.float32]:
        """(tokens + 1, frames): how much more than the others each token, and then the end, drew on each frame."""
        keys = torch.stack([window.keys[layer][head] for layer, head in self.alignment_heads]).float()
        scores = torch.stack(hypothesis.queries, 1).float() @ keys
        weights = scores[..., window.merged_index].softmax(-1)
        spread, mean = torch.std_mean(weights, 1, correction=0, keepdim=True)
        return ((weights - mean) / (spread + 1e-9)).mean(0).cpu().numpy()
