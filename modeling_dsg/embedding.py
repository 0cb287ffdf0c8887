"""One unit vector per text, from a model in the sentence-transformers layout."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer

from .errors import DsgError
from .inputs import masked_mean

MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]
FOLDER_REVISION = "folder-"
MAX_WINDOW = 2048
TEXTS_PER_BATCH = 16
POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls", "pooling_mode_lasttoken": "lasttoken"}


@dataclass(frozen=True)
class Pretrained:
    """A model on disk. `name` and `revision` identify it without revealing a path."""

    name: str
    revision: str
    folder: Path
    # False for a cached snapshot that may lack files, while the Hub cannot be asked.
    is_whole: bool = True


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def folder_revision(folder: Path, digest_of: Callable[[Path], bytes] = file_digest) -> str:
    """A model in a local folder has no commit, and is known by its files' contents."""
    digests = {path.name: digest_of(path).hex() for pattern in MODEL_FILES for path in folder.glob(pattern)}
    return FOLDER_REVISION + hashlib.sha256(json.dumps([digests], sort_keys=True).encode()).hexdigest()[:32]


class Embedder:
    """Embeds text without an instruction. Text longer than the window is embedded in parts and averaged."""

    def __init__(self, source: Pretrained) -> None:
        self.source = source
        self.config = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        self.size: int = self.config.hidden_size
        self.pooling = self._read_pooling()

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
    def model(self) -> Any:
        # In half precision, a vector would depend on the batch that it was computed in.
        return AutoModel.from_pretrained(self.source.folder, dtype=torch.float32, trust_remote_code=False)

    @cached_property
    def window(self) -> int:
        stated = self._settings("sentence_bert_config.json", {}).get("max_seq_length") or MAX_WINDOW
        return min(stated, MAX_WINDOW, self.tokenizer.model_max_length, self.config.max_position_embeddings)

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(texts, size)."""
        parts = self._parts(list(texts))
        sums = torch.zeros(len(texts), self.size)
        for batch, states, mask in self.last_states([tokens for _, tokens in parts]):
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

    def last_states(self, texts: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """For each batch: which texts it holds, their (texts, tokens, size) states, and which tokens are real."""
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for start in range(0, len(order), TEXTS_PER_BATCH):
            batch = order[start : start + TEXTS_PER_BATCH]
            tokens = [{"input_ids": texts[index]} for index in batch]
            padded = self.tokenizer.pad(tokens, padding_side="right", return_tensors="pt").to(self.model.device)
            yield batch, self.model(**padded).last_hidden_state, padded.attention_mask.bool()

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
