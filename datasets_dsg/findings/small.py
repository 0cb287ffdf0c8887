"""The small finder: it runs on this machine, for everyone and under every preset. CARD.md says how it was trained."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from tqdm.auto import tqdm
from transformers import XLMRobertaModel

from modeling_dsg.scales import ITEMS

from ..runtime import int8
from ..runtime.batching import runs
from ..runtime.encoders import Encoder, Int8Encoder, PaddedEncoder
from ..runtime.pretrained import find_pretrained, load_weights
from ..runtime.store import Store, digest
from .network import ENCODER, ENCODER_LAYERS, ENCODER_REVISION, VERDICTS, Head, windows
from .statements import Statement

WEIGHTS = Path(__file__).with_name("small.safetensors")
# Raise this when the same weights would give other scores for the same statements.
VERSION = 1
CACHE = "findings"
STATEMENTS_PER_SAVE = 128
# (statements, items, verdicts) log probabilities.
Scores = NDArray[np.float32]

logger = logging.getLogger(__name__)


class _ShortenedEncoder(XLMRobertaModel):
    # The later layers and the pretrained head stay in the file, which is no fault to report.
    _keys_to_ignore_on_load_unexpected = {"layer", "lm_head", "pooler"}


def load_encoder(dtype: torch.dtype) -> Any:
    """The pretrained encoder, not yet adapted."""
    source = find_pretrained(ENCODER, ENCODER_REVISION)
    encoder = load_weights(_ShortenedEncoder, source, dtype, num_hidden_layers=ENCODER_LAYERS, add_pooling_layer=False)
    return encoder.requires_grad_(False)


def load_tokenizer() -> Tokenizer:
    # `AutoTokenizer` takes three times as long over this large vocabulary.
    tokenizer = Tokenizer.from_file(str(find_pretrained(ENCODER, ENCODER_REVISION).folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return tokenizer


def adapt(encoder: Any, tensors: Mapping[str, Tensor]) -> None:
    """Add each low-rank change to its layer's weights."""
    for name in (name.removesuffix(".up") for name in tensors if name.endswith(".up")):
        weight = encoder.get_submodule(name).weight
        weight.addmm_(tensors[f"{name}.up"].to(weight), tensors[f"{name}.down"].to(weight))


class SmallFinder:
    """Its models load only once a dialogue is missing from the cache."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self.weights = weights
        self.revision = hashlib.sha256(weights.read_bytes()).hexdigest()[:12]
        # In half precision, a person's findings would depend on who else is in the study.
        self.precision = torch.int8 if int8.is_quickest() else torch.float32

    @cached_property
    def _models(self) -> tuple[Encoder, Tokenizer, Head]:
        tensors = load_file(self.weights)
        model = load_encoder(self.precision)
        adapt(model, tensors)
        head = Head().to(model.device)
        head.load_state_dict({name: tensors[f"head.{name}"] for name in head.state_dict()})
        return Int8Encoder(model) if self.precision == torch.int8 else PaddedEncoder(model), load_tokenizer(), head

    def free(self) -> None:
        vars(self).pop("_models", None)

    def key(self, said: Sequence[Statement]) -> str:
        return digest(VERSION, self.revision, str(self.precision), [(part.question, part.text) for part in said])

    def scores(self, dialogues: Sequence[Sequence[Statement]]) -> list[Scores]:
        """Each dialogue's, in order. Short ones are encoded together."""
        cache, keys = Store(CACHE), list(map(self.key, dialogues))
        stored = {key: cache.get(key) if said else b"" for key, said in zip(keys, dialogues, strict=True)}
        unread = list({key: said for key, said in zip(keys, dialogues, strict=True) if stored[key] is None}.items())
        sizes, is_quiet = [len(said) for _, said in unread], not logger.isEnabledFor(logging.INFO)
        with tqdm(desc="Screening", total=sum(sizes), unit=" sentences", delay=2, disable=is_quiet) as progress:
            for run in runs(sizes, STATEMENTS_PER_SAVE) if unread else ():
                cache.put(read := self._read(dict(unread[run]), progress))
                stored.update(read)
        return [np.frombuffer(stored[key] or b"", np.float32).reshape(-1, len(ITEMS), len(VERDICTS)) for key in keys]

    @torch.no_grad()
    def _read(self, dialogues: Mapping[str, Sequence[Statement]], progress: tqdm) -> dict[str, bytes]:
        encoder, tokenizer, head = self._models
        read, judged = [window for said in dialogues.values() for window in windows(said, tokenizer)], {}
        for batch, states, _ in encoder([window.tokens for window in read]):
            for index, row in zip(batch, states, strict=True):
                judged[index] = head(row[None], [read[index]])
                progress.update(len(judged[index]))
        scores = torch.cat([judged[index] for index in range(len(read))]).cpu()
        parts = scores.split(list(map(len, dialogues.values())))
        return {key: part.numpy().tobytes() for key, part in zip(dialogues, parts, strict=True)}


@cache
def shared_small_finder() -> SmallFinder:
    """Every step of a command uses one copy of the encoder."""
    return SmallFinder()
