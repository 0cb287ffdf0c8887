"""One unit vector per text, from a model in the sentence-transformers layout."""

import json
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm
from transformers import AutoConfig, AutoModel, AutoTokenizer

from .devices import release_memory
from .encoders import Encoder, Int8Encoder, PaddedEncoder, runs_in_int8
from .errors import DsgError
from .int8 import is_quickest
from .layers import masked_mean
from .pretrained import Pretrained, load_weights
from .store import Store, digest

MAX_WINDOW = 2048
TEXTS_PER_SAVE = 512
POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls", "pooling_mode_lasttoken": "lasttoken"}


class Embedder:
    """Embeds text without an instruction. Text longer than the window is embedded in parts and averaged.

    Args:
        allow_int8: Use int8 where that is quickest. Its vectors stand in for those of float32, but not exactly.
    """

    def __init__(self, source: Pretrained, allow_int8: bool = False) -> None:
        self.source = source
        self.config = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        self.size: int = self.config.hidden_size
        self.pooling = self._read_pooling()
        self.in_int8 = allow_int8 and is_quickest() and runs_in_int8(self.config)

    def _settings(self, name: str, default: Any) -> Any:
        path = self.source.folder / name
        return json.loads(path.read_bytes()) if path.is_file() else default

    def _read_pooling(self) -> str:
        modules = {module["type"].rpartition(".")[2] for module in self._settings("modules.json", [])}
        settings = self._settings("1_Pooling/config.json", None)
        if settings is None and ("Pooling" in modules or not self.source.is_whole):
            raise DsgError(
                f"This copy of {self.source.name} lacks 1_Pooling/config.json, so its pooling is not known. "
                "Run this once where the Hub can be reached, or name a whole copy with --embedder."
            )
        settings = settings or {"pooling_mode": "mean"}
        flagged = [POOLINGS.get(key, key) for key, on in settings.items() if key.startswith("pooling_mode_") and on]
        pooling = settings.get("pooling_mode") or "+".join(flagged)
        if modules - {"Transformer", "Pooling", "Normalize"} or pooling not in POOLINGS.values():
            raise DsgError(
                f"{self.source.name} has layers or a pooling that DSG does not run. "
                "Choose an --embedder that is a Transformer with mean, first-token or last-token pooling."
            )
        return pooling

    @cached_property
    def tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(self.source.folder, trust_remote_code=False)

    @cached_property
    def encoder(self) -> Encoder:
        # In half precision, a vector would depend on the batch that it was computed in.
        model = load_weights(AutoModel, self.source, torch.int8 if self.in_int8 else torch.float32)
        model.config.use_cache = False
        return Int8Encoder(model) if self.in_int8 else PaddedEncoder(model)

    @cached_property
    def window(self) -> int:
        stated = self._settings("sentence_bert_config.json", {}).get("max_seq_length") or MAX_WINDOW
        return min(stated, MAX_WINDOW, self.tokenizer.model_max_length, self.config.max_position_embeddings)

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(texts, size). Vectors are cached by the embedder's revision and the text."""
        cache = Store("embeddings")
        method = f"{self.pooling} int8" if self.in_int8 else self.pooling
        keys = {text: digest(self.source.revision, method, text) for text in texts}
        vectors = {text: cache.get(key) for text, key in keys.items()}
        missing = sorted((text for text, vector in vectors.items() if vector is None), key=len, reverse=True)
        with tqdm(total=len(missing), desc="Embedding", unit="text", delay=2, disable=not missing) as progress:
            for start in range(0, len(missing), TEXTS_PER_SAVE):
                chunk = missing[start : start + TEXTS_PER_SAVE]
                computed = {text: vector.tobytes() for text, vector in zip(chunk, self._embed(chunk), strict=True)}
                cache.put({keys[text]: vector for text, vector in computed.items()})
                vectors.update(computed)
                progress.update(len(chunk))
        joined = bytearray().join(vectors[text] or b"" for text in texts)
        return np.frombuffer(joined, np.float32).reshape(len(texts), self.size)

    def _parts(self, texts: list[str]) -> list[tuple[int, list[int]]]:
        """Each text's tokens in equal parts that fit the window, as (index of the text, tokens)."""
        marked = self.tokenizer("a", return_special_tokens_mask=True)
        words = [index for index, special in enumerate(marked.special_tokens_mask) if not special]
        before, after = marked.input_ids[: words[0]], marked.input_ids[words[-1] + 1 :]
        room = self.window - len(before) - len(after)
        encoded = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return [
            (index, before + part.tolist() + after)
            for index, tokens in enumerate(encoded.input_ids)
            for part in np.array_split(np.array(tokens, int), max(1, math.ceil(len(tokens) / room)))
        ]

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        parts = self._parts(texts)
        sums = torch.zeros(len(texts), self.size)
        for batch, states, mask in self.encoder([tokens for _, tokens in parts]):
            lengths = mask.sum(1)
            if self.pooling == "mean":
                pooled = masked_mean(states, mask)
            else:
                pooled = states[range(len(batch)), lengths - 1 if self.pooling == "lasttoken" else 0]
            weighted = torch.nn.functional.normalize(pooled) * lengths[:, None]
            sums.index_add_(0, torch.tensor([parts[part][0] for part in batch]), weighted.cpu())
        if not sums.isfinite().all():
            raise DsgError(f"{self.source.name} returned values that are not numbers. Choose another --embedder.")
        return torch.nn.functional.normalize(sums).numpy()


@lru_cache(maxsize=3)
def shared_embedder(source: Pretrained, allow_int8: bool = False) -> Embedder:
    """Folds and ablations each have a processor, and need not each load the weights."""
    return Embedder(source, allow_int8)


def free_embedders() -> None:
    """Give back the weights' memory at the end of a step. They load again if they are needed."""
    shared_embedder.cache_clear()
    release_memory()
