"""The small finder: it runs on this machine, for everyone and under every preset. CARD.md says how it was trained."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from modeling_dsg.devices import best_dtype
from modeling_dsg.pretrained import find_pretrained, load_weights
from modeling_dsg.scales import ITEMS
from modeling_dsg.store import Store, digest

from .network import ENCODER, ENCODER_REVISION, NOTHING, VERDICTS, Head, Layout, encode
from .statements import Statement, without_lead_in

WEIGHTS = Path(__file__).with_name("small.safetensors")
# (statements, items, verdicts)
Chances = NDArray[np.float32]


def load_encoder(dtype: torch.dtype) -> tuple[Any, Any]:
    """The pretrained encoder, not yet adapted, and its tokenizer."""
    source = find_pretrained(ENCODER, ENCODER_REVISION)
    encoder = load_weights(AutoModel, source, dtype).requires_grad_(False)
    encoder.pooler = None
    return encoder, AutoTokenizer.from_pretrained(source.folder, trust_remote_code=False)


def adapt(encoder: Any, tensors: Mapping[str, Tensor]) -> None:
    """Add each low-rank change to its layer's weights."""
    for name in (name.removesuffix(".up") for name in tensors if name.endswith(".up")):
        weight = encoder.get_submodule(name).weight
        weight.copy_(weight.float().cpu() + tensors[f"{name}.up"].float() @ tensors[f"{name}.down"].float())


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
    def _models(self) -> tuple[Any, Any, Head]:
        tensors, head = load_file(self.weights), Head().eval()
        encoder, tokenizer = load_encoder(best_dtype(half_on_cpu=True))
        adapt(encoder, tensors)
        head.load_state_dict({name: tensors[f"head.{name}"] for name in head.state_dict()})
        return encoder, tokenizer, head

    def free(self) -> None:
        vars(self).pop("_models", None)

    def key(self, said: Sequence[Statement]) -> str:
        return digest(self.revision, [(own.place.turn, own.question, own.text) for own in said])

    def chances(self, said: Sequence[Statement]) -> Chances:
        """One interview's. It is encoded alone, so that the result does not depend on who else is in the study."""
        cache, key = Store("findings"), self.key(said)
        if (stored := cache.get(key)) is None:
            stored = self._read(said).numpy().tobytes() if said else b""
            cache.put({key: stored})
        return np.frombuffer(stored, np.float32).reshape(len(said), len(ITEMS), len(VERDICTS))

    @torch.no_grad()
    def _read(self, said: Sequence[Statement]) -> Tensor:
        encoder, tokenizer, head = self._models
        layout = Layout.of([said, [replace(own, question=without_lead_in(own.question)) for own in said]])
        whole, brief = head(encode(encoder, tokenizer, layout.texts), layout).exp().chunk(2)
        # A lead-in blurs what a bare no denies, but may also be all that names the topic.
        return torch.where(brief[..., [NOTHING]] < 0.5, brief, whole)


@cache
def shared_small_finder() -> SmallFinder:
    """Every step of a command uses one copy of the encoder."""
    return SmallFinder()
