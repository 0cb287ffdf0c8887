import json
import shutil
import sqlite3
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoModel, BertConfig, BertModel, PreTrainedTokenizerFast, Qwen3Config, Qwen3Model

from datasets_dsg.runtime import int8, pretrained
from datasets_dsg.runtime.embedding import CachedEmbedder, free_embedders, shared_embedder
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.store import Store, cache_folder
from dsg.presets import PRESETS
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.embedding import Embedder
from tests.support.helpers import EMBEDDER, write
from tests.support.hub_api import serving_hub


def test_vectors_equal_those_of_sentence_transformers(empty_cache):
    source, texts = find_pretrained(EMBEDDER), ["Fine.", "I have hardly slept since the move, to be honest.", "Fine."]
    np.testing.assert_allclose(
        CachedEmbedder(source)(texts), SentenceTransformer(str(source.folder)).encode(texts), atol=1e-5
    )


@pytest.mark.skipif(not int8.is_quickest(), reason="int8 is for x86 processors")
@pytest.mark.parametrize("name", [EMBEDDER, PRESETS["small"].embedder])
def test_int8_is_close_to_float32_and_does_not_depend_on_the_other_texts(name, empty_cache):
    texts = ["Fine.", "Tired.", "I have hardly slept since the move, to be honest.", "We drove along the coast. " * 30]
    source = find_pretrained(name)
    quick, exact = CachedEmbedder(source, allow_int8=True), CachedEmbedder(source)(texts)
    together = quick(texts)
    assert not np.array_equal(together, exact) and (together * exact).sum(1).min() > 0.99
    np.testing.assert_allclose(
        np.concatenate([Embedder.__call__(quick, [text]) for text in texts]), together, atol=1e-6
    )


def test_a_processor_alone_embeds_the_same_and_writes_nothing(empty_cache, tmp_path):
    source, texts = find_pretrained(EMBEDDER), ["Fine.", "We drove along the coast. " * 60]
    processor = DsgProcessor({"name": source.name, "revision": source.revision}, {}, {})
    vectors = processor.load_embedder()(texts)
    assert not list(cache_folder().iterdir())
    np.testing.assert_allclose(vectors, CachedEmbedder(source)(texts), atol=1e-5)
    processor.save_pretrained(tmp_path / "saved")
    assert DsgProcessor.from_pretrained(tmp_path / "saved").embedder == processor.embedder


def test_the_last_sentence_of_a_very_long_turn_counts():
    start = "We drove along the coast and stopped for lunch. " * 120
    first, second = CachedEmbedder(find_pretrained(EMBEDDER))([start + "It was lovely.", start + "I felt hopeless."])
    assert np.abs(first - second).max() > 1e-3


def test_a_cached_vector_needs_no_weights():
    vectors = CachedEmbedder(find_pretrained(EMBEDDER))(["Once only."])
    again = CachedEmbedder(find_pretrained(EMBEDDER))
    assert np.array_equal(again(["Once only."]), vectors) and "encoder" not in vars(again)


def test_qwen_takes_the_last_token_which_is_also_its_padding(tmp_path):
    words = Tokenizer(models.WordLevel({"<end>": 0, "a": 1, "b": 2, "c": 3}, unk_token="c"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing(single="$A <end>", special_tokens=[("<end>", 0)])
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<end>", padding_side="left").save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    (model := Qwen3Model(Qwen3Config(vocab_size=4, num_hidden_layers=2, **sizes)).eval()).save_pretrained(tmp_path)
    write(
        tmp_path / "1_Pooling/config.json",
        json.dumps({"pooling_mode_lasttoken": True, "pooling_mode_cls_token": False}),
    )
    with torch.no_grad():
        states = torch.stack([model(torch.tensor([ids])).last_hidden_state[0, -1] for ids in ([2, 0], [1, 2, 3, 1, 0])])
    expected = torch.nn.functional.normalize(states)
    np.testing.assert_allclose(CachedEmbedder(find_pretrained(str(tmp_path)))(["b", "a b c a"]), expected, atol=1e-5)


def test_a_model_that_cannot_be_had_or_cannot_fit_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DsgError, match="nobody/nothing is not on this machine and could not be downloaded"):
        find_pretrained("nobody/nothing")
    monkeypatch.setattr(pretrained, "free_memory", lambda device: 2**20)
    with pytest.raises(DsgError, match=r"MiniLM-L6-v2 needs about 0\.1 GiB"):
        _ = CachedEmbedder(find_pretrained(EMBEDDER)).encoder


def test_an_embedder_that_automodel_half_cached_gets_its_own_pooling(tmp_path, monkeypatch):
    BertModel(BertConfig(vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)).save_pretrained(
        tmp_path / "model"
    )
    write(tmp_path / "model/1_Pooling/config.json", json.dumps({"pooling_mode_lasttoken": True}))
    with serving_hub(tmp_path / "hub") as hub:
        hub.publish("me/embedder", tmp_path / "model")
        AutoModel.from_pretrained("me/embedder")
        with monkeypatch.context() as offline, pytest.raises(DsgError, match="me/embedder"):
            offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
            CachedEmbedder(find_pretrained("me/embedder"))
        assert CachedEmbedder(find_pretrained("me/embedder")).pooling == "lasttoken"


def test_a_copy_without_its_pooling_is_refused(tmp_path):
    source = find_pretrained(EMBEDDER)
    copy = shutil.copytree(
        source.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("1_Pooling", "*.safetensors")
    )
    with pytest.raises(DsgError, match="lacks 1_Pooling"):
        CachedEmbedder(replace(source, folder=copy))
    recorded = {"name": source.name, "revision": source.revision, "pooling": "lasttoken"}
    with pytest.raises(DsgError, match="trained with lasttoken pooling"):
        DsgProcessor(recorded, {}, {}).load_embedder()


def test_an_embedders_weights_are_freed():
    embedder = shared_embedder(find_pretrained(EMBEDDER))
    weights = weakref.ref(embedder.encoder)
    free_embedders()
    assert weights() is None


def test_a_cache_of_a_later_format_is_refused(empty_cache):
    sqlite3.connect(Store("replies").path).execute("PRAGMA user_version = 2")
    with pytest.raises(DsgError, match="format version 2"):
        Store("replies")
