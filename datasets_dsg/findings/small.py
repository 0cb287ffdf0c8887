"""The small finder: it runs on this machine, for everyone and under every preset. CARD.md says how it was trained."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModel

from modeling_dsg.scales import ITEMS

from ..runtime import int8
from ..runtime.batching import runs
from ..runtime.encoders import Encoder, Int8Encoder, PaddedEncoder
from ..runtime.pretrained import find_pretrained, load_weights
from ..runtime.store import Store, digest
from .network import ENCODER, ENCODER_REVISION, LONGEST_SEGMENT, NOTHING, VERDICTS, Head, Layout, encode
from .statements import Statement, without_lead_in

WEIGHTS = Path(__file__).with_name("small.safetensors")
STATEMENTS_PER_SAVE = 512
# (statements, items, verdicts)
Chances = NDArray[np.float32]


def load_encoder(dtype: torch.dtype) -> tuple[Any, Tokenizer]:
    """The pretrained encoder, not yet adapted, and its tokenizer."""
    source = find_pretrained(ENCODER, ENCODER_REVISION)
    encoder = load_weights(AutoModel, source, dtype).requires_grad_(False)
    encoder.pooler = None
    # `AutoTokenizer` takes three times as long over this large vocabulary.
    tokenizer = Tokenizer.from_file(str(source.folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST_SEGMENT)
    tokenizer.encode_special_tokens = True
    return encoder, tokenizer


def adapt(encoder: Any, tensors: Mapping[str, Tensor]) -> None:
    """Add each low-rank change to its layer's weights."""
    for name in (name.removesuffix(".up") for name in tensors if name.endswith(".up")):
        weight = encoder.get_submodule(name).weight
        weight.addmm_(tensors[f"{name}.up"].to(weight), tensors[f"{name}.down"].to(weight))


class SmallFinder:
    """Its models load only once an interview is missing from the cache."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self.weights = weights
        self.revision = hashlib.sha256(weights.read_bytes()).hexdigest()[:12]

    @cached_property
    def flag_thresholds(self) -> dict[str, float]:
        """By language, the chance from which a statement raises the flag."""
        with safe_open(self.weights, "np") as file:
            return dict(json.loads(file.metadata()["flag_thresholds"]))

    @cached_property
    def _models(self) -> tuple[Encoder, Tokenizer, Head]:
        tensors, head = load_file(self.weights), Head().eval()
        # In half precision, a person's findings would depend on who else is in the study.
        model, tokenizer = load_encoder(torch.int8 if int8.is_quickest() else torch.float32)
        adapt(model, tensors)
        encoder = Int8Encoder(model) if int8.is_quickest() else PaddedEncoder(model)
        head.load_state_dict({name: tensors[f"head.{name}"] for name in head.state_dict()})
        return encoder, tokenizer, head

    def free(self) -> None:
        vars(self).pop("_models", None)

    def key(self, said: Sequence[Statement]) -> str:
        return digest(self.revision, [(own.place.turn, own.question, own.text) for own in said])

    def chances(self, interviews: Sequence[Sequence[Statement]]) -> Iterator[Chances]:
        """Each interview's, in order. Short ones are encoded together."""
        cache = Store("findings")
        for run in runs(list(map(len, interviews)), STATEMENTS_PER_SAVE):
            group = interviews[run]
            keys = list(map(self.key, group))
            stored = {key: cache.get(key) if said else b"" for key, said in zip(keys, group, strict=True)}
            if unread := {key: said for key, said in zip(keys, group, strict=True) if stored[key] is None}:
                cache.put(read := dict(zip(unread, self._read(list(unread.values())), strict=True)))
                stored.update(read)
            for key in keys:
                yield np.frombuffer(stored[key] or b"", np.float32).reshape(-1, len(ITEMS), len(VERDICTS))

    @torch.no_grad()
    def _read(self, interviews: Sequence[Sequence[Statement]]) -> list[bytes]:
        encoder, tokenizer, head = self._models
        shortened = [[replace(own, question=without_lead_in(own.question)) for own in said] for said in interviews]
        layout = Layout.of([*interviews, *shortened])
        whole, brief = head(encode(encoder, tokenizer, layout.texts), layout).exp().chunk(2)
        # A lead-in blurs what a bare no denies, but may also be all that names the topic.
        chances = torch.where(brief[..., [NOTHING]] < 0.5, brief, whole)
        return [own.numpy().tobytes() for own in chances.split(list(map(len, interviews)))]


@cache
def shared_small_finder() -> SmallFinder:
    """Every step of a command uses one copy of the encoder."""
    return SmallFinder()
