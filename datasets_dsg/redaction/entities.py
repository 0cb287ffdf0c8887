"""The probability that each word is part of the name of a person, a place or an organisation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForTokenClassification, AutoTokenizer

from ..runtime.batching import batches_by_length
from ..runtime.pretrained import find_pretrained, load_weights
from ..runtime.store import Store, digest

# It ignores case, since speech recognisers and people who type often give none.
MODEL, REVISION = "dslim/bert-base-NER-uncased", "301540b48433e31000058882c971ddd7bc726547"
LABELS = {"NAME": "PER", "PLACE": "LOC", "ORGANISATION": "ORG"}
WINDOW, OVERLAP = 192, 32


class EntityTagger:
    def __init__(self) -> None:
        self.source = find_pretrained(MODEL, REVISION)

    @cached_property
    def tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(self.source.folder, trust_remote_code=False)

    @cached_property
    def model(self) -> Any:
        return load_weights(AutoModelForTokenClassification, self.source, torch.float32)

    def __call__(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """For each text, a row a token: its first character's offset, and the probabilities of `LABELS`."""
        store = Store("entities")
        keys = {text: digest(self.source.revision, WINDOW, OVERLAP, text) for text in texts}
        known = {text: store.get(key) for text, key in keys.items()}
        if missing := [text for text, value in known.items() if value is None]:
            computed = dict(zip(missing, self._tag(missing), strict=True))
            store.put({keys[text]: value for text, value in computed.items()})
            known |= computed
        return [np.frombuffer(known[text] or b"", np.float32).reshape(-1, 1 + len(LABELS)) for text in texts]

    @torch.inference_mode()
    def _tag(self, texts: list[str]) -> list[bytes]:
        windows = self.tokenizer(
            texts,
            truncation=True,
            max_length=WINDOW,
            stride=OVERLAP,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            split_special_tokens=True,
        )
        labels = self.model.config.id2label
        belongs = torch.tensor([[labels[n].endswith(tag) for tag in LABELS.values()] for n in range(len(labels))])
        rows: list[list[NDArray[np.float32]]] = [[] for _ in texts]
        for batch in batches_by_length(list(map(len, windows.input_ids)), self.model.device):
            inputs = self.tokenizer.pad({"input_ids": [windows.input_ids[n] for n in batch]}, return_tensors="pt")
            logits = self.model(**inputs.to(self.model.device)).logits
            probabilities = logits.softmax(-1).cpu() @ belongs.float()
            for window, tokens in zip(batch, probabilities.numpy(), strict=True):
                starts = [start for start, _ in windows.offset_mapping[window][1:-1]]
                rows[windows.overflow_to_sample_mapping[window]].append(
                    np.column_stack([starts, tokens[1 : 1 + len(starts)]]).astype(np.float32)
                )
        return [np.concatenate(parts).tobytes() for parts in rows]
