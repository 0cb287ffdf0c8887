"""The checkpoint's embedder, on the best device and with a cache of its vectors."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm
from transformers import AutoModel

from modeling_dsg.embedding import Embedder, Pretrained

from .devices import release_memory
from .encoders import Batch, Encoder, Int8Encoder, PaddedEncoder, Tokens, runs_in_int8
from .int8 import is_quickest
from .pretrained import find_pretrained, load_weights
from .store import Store, digest

TEXTS_PER_SAVE = 512


def find_embedder(name: str, revision: str | None = None) -> Pretrained:
    """One with layers or a pooling that DSG does not run is refused before its weights are downloaded."""
    return find_pretrained(name, revision, check=Embedder)


class DeviceEmbedder(Embedder):
    """Runs on the best device.

    Args:
        allow_int8: Use int8 where that is quickest. Its vectors stand in for those of float32, but not exactly.
    """

    def __init__(self, source: Pretrained, allow_int8: bool = False) -> None:
        super().__init__(source)
        self.in_int8 = allow_int8 and is_quickest() and runs_in_int8(self.config)

    @cached_property
    def encoder(self) -> Encoder:
        # In half precision, a vector would depend on the batch that it was computed in.
        model = load_weights(AutoModel, self.source, torch.int8 if self.in_int8 else torch.float32)
        model.config.use_cache = False
        return Int8Encoder(model) if self.in_int8 else PaddedEncoder(model)

    def last_states(self, texts: Tokens) -> Iterator[Batch]:
        return self.encoder(texts)


class CachedEmbedder(DeviceEmbedder):
    """Vectors are cached by the embedder's revision and the text."""

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        cache = Store("embeddings")
        method = f"{self.pooling} int8" if self.in_int8 else self.pooling
        keys = {text: digest(self.source.revision, method, text) for text in texts}
        vectors = {text: cache.get(key) for text, key in keys.items()}
        missing = sorted((text for text, vector in vectors.items() if vector is None), key=len, reverse=True)
        with tqdm(total=len(missing), desc="Embedding", unit="text", delay=2, disable=not missing) as progress:
            for start in range(0, len(missing), TEXTS_PER_SAVE):
                chunk = missing[start : start + TEXTS_PER_SAVE]
                embedded = super().__call__(chunk)
                computed = {text: vector.tobytes() for text, vector in zip(chunk, embedded, strict=True)}
                cache.put({keys[text]: vector for text, vector in computed.items()})
                vectors.update(computed)
                progress.update(len(chunk))
        joined = bytearray().join(vectors[text] or b"" for text in texts)
        return np.frombuffer(joined, np.float32).reshape(len(texts), self.size)


_IN_USE: WeakValueDictionary[tuple[Pretrained, bool], CachedEmbedder] = WeakValueDictionary()


def shared_embedder(source: Pretrained, allow_int8: bool = False) -> CachedEmbedder:
    """Folds and ablations each have a processor, and need not each load the weights."""
    return _IN_USE.get((source, allow_int8)) or _IN_USE.setdefault(
        (source, allow_int8), CachedEmbedder(source, allow_int8)
    )


def free_embedders() -> None:
    """Give back the weights' memory at the end of a step. They load again if they are needed."""
    for embedder in _IN_USE.values():
        vars(embedder).pop("encoder", None)
    release_memory()
