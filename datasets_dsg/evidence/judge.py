"""Two small models: an embedder says what a statement is about, and an NLI model what follows from it."""

import json
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from modeling_dsg.embedding import shared_embedder
from modeling_dsg.pretrained import find_pretrained, load_weights
from modeling_dsg.store import Store, digest

# The embedder and the NLI model, for English and for every other language.
ENGLISH_MODELS = ("sentence-transformers/all-mpnet-base-v2", "cross-encoder/nli-deberta-v3-small")
MULTILINGUAL_MODELS = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
)
PAIRS_PER_BATCH = 16


class Judge:
    def __init__(self, embedder: str, nli: str) -> None:
        self.embedder = shared_embedder(find_pretrained(embedder))
        self.source = find_pretrained(nli)

    @cached_property
    def tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(self.source.folder, trust_remote_code=False)

    @cached_property
    def model(self) -> Any:
        return load_weights(AutoModelForSequenceClassification, self.source, torch.float32)

    def similarities(self, texts: Sequence[str], others: Sequence[str]) -> NDArray[np.float32]:
        """(texts, others) cosines."""
        vectors = self.embedder([*texts, *others])
        return vectors[: len(texts)] @ vectors[len(texts) :].T

    def inferences(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """For each (premise, claim), the chances that the claim follows and that it is contradicted."""
        store = Store("inferences")
        keys = {pair: digest(self.source.revision, pair) for pair in pairs}
        missing = sorted(
            (pair for pair, key in keys.items() if not store.get(key)), key=lambda pair: len("".join(pair))
        )
        for start in range(0, len(missing), PAIRS_PER_BATCH):
            batch = missing[start : start + PAIRS_PER_BATCH]
            store.put({keys[pair]: json.dumps(p).encode() for pair, p in zip(batch, self._run(batch), strict=True)})
        return [json.loads(store.get(keys[pair]) or "") for pair in pairs]

    @torch.inference_mode()
    def _run(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        premises, claims = map(list, zip(*pairs, strict=True))
        inputs = self.tokenizer(premises, claims, padding=True, truncation=True, max_length=512, return_tensors="pt")
        chances = self.model(**inputs.to(self.model.device)).logits.softmax(1)
        return chances[:, [self.model.config.label2id[label] for label in ("entailment", "contradiction")]].tolist()


@cache
def _judge(models: tuple[str, str]) -> Judge:
    return Judge(*models)


def judge_models(language: str) -> tuple[str, str]:
    return ENGLISH_MODELS if language == "en" else MULTILINGUAL_MODELS


def judge_for(language: str) -> Judge:
    return _judge(judge_models(language))
