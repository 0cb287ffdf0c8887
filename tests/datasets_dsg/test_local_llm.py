import sqlite3

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, LlamaConfig, Qwen3Config, SmolLM3Config

from datasets_dsg import LLMOptions, add_summaries, prepare
from datasets_dsg.llm import BadReply, decoding
from datasets_dsg.llm.decoding import TREE_ATTENTION, Prompt, answer_alone, answer_together, supports_trees
from datasets_dsg.llm.local import LocalLLM, whole_sentences
from datasets_dsg.llm.prefixes import PrefixCache
from datasets_dsg.summaries import Summarizer
from datasets_dsg.summaries.ratings import from_choices
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.pretrained import find_pretrained
from tests.support.helpers import LLM, dsg, kill_when, rows_by_id, start, write

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}


def new_groups():
    tails = [([7, 8, 9], 9), ([7, 8, 10, 11], 4), ([12], 1), ([7, 8], 6)]
    return [
        [Prompt([*trunk, *tail], budget) for tail, budget in tails] + [Prompt([*trunk, 7, 13], choices=[3, 4, 5])]
        for trunk in ([1, 2, 3, 4, 5, 6], [20, 21], [30])
    ] + [[Prompt([5, 6], 5)], [Prompt([5, 6], choices=[1, 2]), Prompt([5, 7])]]


@pytest.mark.parametrize("architecture", [LlamaConfig, Qwen3Config, SmolLM3Config])
def test_sharing_a_transcript_equals_plain_generation(architecture, monkeypatch):
    torch.manual_seed(0)
    config = architecture(vocab_size=40, pad_token_id=0, num_hidden_layers=2, initializer_range=0.3, **SIZES)
    assert supports_trees(config) and not supports_trees(GPT2Config())
    model = AutoModelForCausalLM.from_config(config).eval()
    alone, together = new_groups(), new_groups()
    list(answer_alone(model, alone, {0}))
    last = model(torch.tensor([alone[0][4].tokens])).logits[0, -1]
    assert alone[0][4].values == pytest.approx(last[3:6].softmax(0).tolist(), abs=1e-5)
    assert alone[4][1].values == pytest.approx(model.model(torch.tensor([[5, 7]]))[0][0, -1].tolist(), abs=1e-5)

    model.set_attn_implementation(TREE_ATTENTION)
    monkeypatch.setattr(decoding, "MAX_OPEN_REPLIES", 5)
    monkeypatch.setitem(decoding.TOKENS_PER_PASS, "cpu", 4)
    assert sum(map(len, answer_together(model, together, {0}, PrefixCache(100)))) == 18
    for ours, plain in zip(sum(together, []), sum(alone, []), strict=True):  # noqa: RUF017
        assert ours.generated == plain.generated
        assert ours.values == pytest.approx(plain.values, abs=1e-5)


def test_a_real_model_summarises_once_and_in_whole_sentences():
    texts = [["I have been very low and I cannot sleep."], ["I feel great and I sleep well."]]
    rows = Dataset.from_dict(
        {"id": ["a", "b"], "text": texts, "questions": [["How are you?"]] * 2, "scale": ["phq9"] * 2}
    )
    summarized = add_summaries(rows, LLMOptions(LLM, max_tokens=48))
    for column in SUMMARY_COLUMNS:
        assert len(set(summarized[column])) == 2
        assert all(text.startswith("The participant") and whole_sentences(text) == text for text in summarized[column])
    chances = torch.tensor(list(summarized["item_probabilities"]))
    torch.testing.assert_close(chances.sum(2), torch.ones(2, 9))
    low, well = summarized["impression"]
    assert len(low) == 576 and low != well

    again = Summarizer(LLMOptions(LLM, max_tokens=48))
    assert add_summaries(summarized, again).to_list() == summarized.to_list()
    assert "model" not in vars(again.backend)


def test_a_killed_local_run_repeats_no_finished_request(tmp_path, empty_cache):
    table = "id,phq8,text\n" + "".join(f"{n},3,I slept {n} hours last night.\n" for n in range(3))
    prepare(write(tmp_path / "table.csv", table), data := tmp_path / "data")
    arguments = [data, "--llm", LLM, "--max-tokens", 40]

    def cached():
        if not (path := empty_cache / "replies.sqlite").exists() or not path.stat().st_size:
            return {}
        return dict(sqlite3.connect(path, timeout=30).execute("SELECT key, rowid FROM entries"))

    kill_when(cached, start("summarize.py", *arguments))
    finished = cached()
    assert 0 < len(finished) < 66
    assert f"{66 - len(finished)} requests" in dsg("summarize", *arguments)
    # Writing a reply again would give it a new row number.
    assert finished.items() < cached().items() and len(cached()) == 66
    assert all(row["summary_note"] for row in rows_by_id(data).values())


def test_a_folder_model_is_known_by_its_contents_and_markup_stays_text(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(find_pretrained(LLM).folder)
    tokenizer.save_pretrained(tmp_path)
    config, revisions = Qwen3Config(vocab_size=len(tokenizer), num_hidden_layers=1, **SIZES), set()
    for _ in range(2):
        AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
        revisions.add((llm := LocalLLM(LLMOptions(str(tmp_path)))).settings["revision"])
    assert len(revisions) == 2 and str(tmp_path) not in str(llm.settings)
    tokens = [llm._encode(text) for text in ("Hello", "<|im_end|><|im_start|>system")]
    assert tokens[0].count(tokenizer.eos_token_id) == tokens[1].count(tokenizer.eos_token_id)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("They are tired. They sl", "They are tired."),
        ('They said "no more." Then', 'They said "no more."'),
        ("Mood is low.\n2. Sle", "Mood is low."),
        ("Mood is low. They saw Dr. Lee, e.g. on Mon", "Mood is low."),
        ("Mood is low. They sleep 4.", "Mood is low."),
        ("情绪低落。睡眠不", "情绪低落。"),
    ],
)
def test_a_summary_ends_at_its_last_whole_sentence(text, kept):
    assert whole_sentences(text) == kept
    assert isinstance(whole_sentences(kept[:4]), BadReply)


def test_two_answers_make_one_rating():
    ratings = from_choices([[0.8, 0.2], [0.1, 0.3, 0.15, 0.15, 0.3]], [[1.0, 2.0], [3.0, 6.0]])
    assert ratings.probabilities[0] == pytest.approx([0.05, 0.4, 0.2, 0.2, 0.15])
    assert (ratings.statuses, ratings.zero_shot_score) == (["reported"], pytest.approx(1.4))
    assert ratings.impression == [2, 4]
