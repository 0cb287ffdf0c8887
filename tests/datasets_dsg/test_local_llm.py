"""The in-process back end, mostly on tiny random models."""

import copy
import json
import math
import shutil
import sqlite3

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Gemma2Config,
    Gemma3Config,
    Gemma3TextConfig,
    GemmaConfig,
    GPT2Config,
    GraniteConfig,
    LlamaConfig,
    Mistral3Config,
    MistralConfig,
    Olmo2Config,
    Phi3Config,
    Qwen2Config,
    Qwen3Config,
    SmolLM3Config,
)

from datasets_dsg.runtime import decoding, int8, local, pretrained
from datasets_dsg.runtime.cache import ReplyCache
from datasets_dsg.runtime.decoding import TREE_ATTENTION, Prompt, answer_alone, answer_together, supports_trees
from datasets_dsg.runtime.options import LLMOptions
from datasets_dsg.runtime.prefixes import PrefixCache
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.request import BadReply, Request
from datasets_dsg.runtime.rounds import run_conversations
from datasets_dsg.runtime.shared import free_backends, shared_backend
from modeling_dsg.errors import DsgError
from tests.support.helpers import LLM, write
from tests.support.hub_api import serving_hub
from tests.support.second_device import second_device

SIZES = {"hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}


def random_model(architecture=LlamaConfig, **config):
    torch.manual_seed(0)
    defaults = {"vocab_size": 40, "pad_token_id": 0, "num_hidden_layers": 4, "initializer_range": 0.3}
    return AutoModelForCausalLM.from_config(architecture(**SIZES | defaults | config)).eval()


def with_trees(model):
    model = copy.deepcopy(model)
    model.set_attn_implementation(TREE_ATTENTION)
    return model


def new_groups():
    tails = [([7, 8, 9], 9), ([7, 8, 10, 11], 4), ([12], 1), ([7, 8], 6)]
    sampled = Prompt([5, 6], 5, sampler=torch.Generator().manual_seed(0))
    return [
        [Prompt([*trunk, *tail], budget, repetition_penalty=1.15) for tail, budget in tails]
        + [Prompt([*trunk, 7, 13], choices=[3, 4, 5])]
        for trunk in ([1, 2, 3, 4, 5, 6], [1, 2, 3, 21], [30], [1, 2, 3, 4, 5, 6])
    ] + [[sampled], [Prompt([5, 6], choices=[1, 2]), Prompt([5, 7])]]


def answered(run, model, *arguments):
    groups = new_groups()
    assert sum(map(len, run(model, groups, {0}, *arguments))) == 23
    return [prompt for group in groups for prompt in group]


def assert_same(prompts, expected):
    for ours, plain in zip(prompts, expected, strict=True):
        assert ours.generated == plain.generated
        assert ours.values == pytest.approx(plain.values, abs=1e-4)


WINDOWED_GEMMA = {"sliding_window": 3, "head_dim": 16, "layer_types": ["sliding_attention", "full_attention"] * 2}
SHARING_FAMILIES = {
    LlamaConfig: {},
    Qwen2Config: {},
    Qwen3Config: {},
    SmolLM3Config: {},
    GraniteConfig: {"logits_scaling": 8.0, "attention_multiplier": 0.1, "embedding_multiplier": 12.0},
    MistralConfig: {"sliding_window": 4},
    Phi3Config: {"sliding_window": 5, "eos_token_id": 2},
    GemmaConfig: {"head_dim": 16},
    Gemma3TextConfig: WINDOWED_GEMMA,
}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8, "factor": 2.0}
OTHER_FAMILIES = [
    (Gemma2Config, WINDOWED_GEMMA | {"attn_logit_softcapping": 0.1}),
    (Phi3Config, {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16}),
]


@pytest.mark.parametrize("architecture", SHARING_FAMILIES)
def test_sharing_what_was_read_equals_plain_generation(architecture, monkeypatch):
    model = random_model(architecture, **SHARING_FAMILIES[architecture])
    assert supports_trees(model.config) and not supports_trees(GPT2Config())
    alone = answered(answer_alone, model)
    last = model(torch.tensor([alone[4].tokens])).logits[0, -1]
    assert alone[4].values == pytest.approx(last[3:6].softmax(0).tolist(), abs=1e-5)
    assert alone[-1].values == pytest.approx(model.model(torch.tensor([[5, 7]]))[0][0, -1].tolist(), abs=1e-5)

    assert_same(answered(answer_together, with_trees(model), PrefixCache(1000)), alone)
    monkeypatch.setattr(decoding, "MAX_OPEN_REPLIES", 5)
    monkeypatch.setitem(decoding.TOKENS_PER_PASS, "cpu", 4)
    assert_same(answered(answer_together, with_trees(model), PrefixCache(8)), alone)


def test_decoding_on_a_second_device():
    model = with_trees(random_model())
    on_cpu = answered(answer_together, model, PrefixCache(1000))
    with second_device() as device:
        assert_same(answered(answer_together, model.to(device), PrefixCache(1000)), on_cpu)


def test_a_choice_is_not_rounded_by_a_half_precision_head():
    model = with_trees(random_model()).bfloat16()
    choice, state = prompts = [Prompt([5, 6], choices=[1, 2]), Prompt([5, 6])]
    list(answer_together(model, [prompts], {0}, PrefixCache(10)))
    logits = model.lm_head.weight[1:3].detach().double() @ torch.tensor(state.values).double()
    assert math.log(choice.values[0] / choice.values[1]) == pytest.approx(float(logits[0] - logits[1]), abs=1e-4)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_gpu_reads_10000_tokens_in_half_precision_with_fused_attention(dtype):
    if dtype == torch.bfloat16 and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    sizes = {"hidden_size": 1024, "num_attention_heads": 16, "num_hidden_layers": 1, "initializer_range": 0.02}
    model, trunk = with_trees(random_model(**sizes)), torch.randint(1, 40, [10_000]).tolist()
    on_cpu, on_gpu = ([Prompt([*trunk, 1], choices=[1, 2, 3]), Prompt([*trunk, 2], 8)] for _ in range(2))
    list(answer_together(model, [on_cpu], set(), PrefixCache(1)))
    model.to("cuda", dtype)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    list(answer_together(model, [on_gpu], set(), PrefixCache(1)))
    # Unfused, one pass's scores alone would take over a gigabyte.
    assert torch.cuda.max_memory_allocated() - before < 2**30
    assert on_gpu[0].values == pytest.approx(on_cpu[0].values, abs=0.02) and len(on_gpu[1].generated) == 8


@pytest.mark.parametrize("has_vnni", [True, False])
def test_int8_keeps_small_channels_beside_a_huge_one_whatever_the_batch(has_vnni, monkeypatch):
    if has_vnni and not torch.cpu.get_capabilities().get("avx512_vnni"):
        pytest.skip("this CPU has no VNNI")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": has_vnni})
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(96, 256), torch.randn(96), torch.randn(1, 20, 256)
    inputs[..., 3], weight[:, 3] = 60, 0
    layer, exact = int8.Int8Linear(weight, bias, int8.InputQuantizer()), inputs @ weight.T + bias
    # Without the rotation, the error is 0.14.
    assert (layer(inputs) - exact).norm() / exact.norm() < 0.08
    torch.testing.assert_close(layer(inputs[:, :1]), layer(inputs)[:, :1])


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(find_pretrained(LLM).folder)


@pytest.fixture
def folder(tmp_path, tokenizer, empty_cache):
    tokenizer.save_pretrained(tmp_path / "model")
    random_model(Qwen3Config, vocab_size=len(tokenizer), initializer_range=0.1).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def asking(*rounds):
    replies = []
    for requests in rounds:
        replies += yield list(requests)
    return replies


def ask(llm, *requests):
    return run_conversations([asking(requests)], llm, "Asking")[0].value


def choice(material, task="Well?"):
    return Request("choice", material, task, "It is", ("good", "bad"))


def count_reading(llm):
    counts = []
    llm.model.get_input_embeddings().register_forward_hook(lambda _, tokens, __: counts.append(tokens[0].numel()))
    return counts


def test_precisions_agree_and_are_cached_apart(folder):
    exact, quick = (shared_backend(LLMOptions(str(folder), precision=name)) for name in ("float32", "int8"))
    ours, theirs = (ask(llm, Request("state", "I sleep well.", "Well?"))[0] for llm in (quick, exact))
    assert ours != theirs and torch.cosine_similarity(torch.tensor(ours), torch.tensor(theirs), 0) > 0.995
    assert quick.settings["precision"] == "int8"
    # As the first release keyed and recorded it.
    assert exact.identity.keys() == {"name", "revision", "max_tokens"} == exact.settings.keys() - {"context"}
    variants = [{}, {"max_tokens": 9}, {"repetition_penalty": 1.1}, {"opening": "It"}, {"schema": {"type": "object"}}]
    assert len({Request("text", "Words.", "Go.", **fields).digest for fields in variants}) == len(variants)


def test_steps_share_one_model_which_can_be_freed_and_loads_only_when_needed(folder):
    llm = shared_backend(LLMOptions(str(folder)))
    assert shared_backend(LLMOptions(str(folder), questions=False)) is llm
    first = ask(llm, choice("Words."))
    free_backends()
    assert ask(llm, choice("Words.")) == first and "model" not in vars(llm)


def test_a_transcript_is_read_once_over_several_rounds_though_not_all_fit_in_memory(folder, monkeypatch):
    monkeypatch.setattr(local, "CPU_MEMORY_BYTES", 1500 * 2 * 4 * 2 * 128 * 4)
    llm = shared_backend(LLMOptions(str(folder)))
    counts, materials = count_reading(llm), [f"{word} " * 500 for word in ("one", "two", "six", "ten", "red")]
    rounds = [asking([choice(text)], [choice(text, "And?")], [choice(text, "So?")]) for text in materials]
    run_conversations(rounds, llm, "Asking")
    assert llm.recall_limit < 2500 < sum(counts) < 2800


def test_options_of_several_tokens_get_the_probabilities_of_their_whole_paths(folder):
    llm = shared_backend(LLMOptions(str(folder), precision="float32"))
    whole, first, second = ask(
        llm,
        Request("choice", "Words.", "Where?", "In [", ("1]", "12]", "2]")),
        Request("choice", "Words.", "Where?", "In [", ("1", "2")),
        Request("choice", "Words.", "Where?", "In [", ("1]", "12")),
    )
    assert whole == pytest.approx([first[0] * second[0], first[0] * second[1], first[1]], abs=1e-6)


def test_an_interrupted_run_keeps_its_finished_replies(folder, empty_cache, monkeypatch):
    llm, requests, save = shared_backend(LLMOptions(str(folder))), list(map(choice, "abc")), ReplyCache.save

    def save_and_stop(cache, replies):
        save(cache, replies)
        raise KeyboardInterrupt

    def cached():
        return dict(sqlite3.connect(empty_cache / "replies.sqlite").execute("SELECT key, rowid FROM entries"))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ReplyCache, "save", save_and_stop)
        ask(llm, *requests)
    finished = cached()
    ask(llm, *requests)
    # Writing a reply again would give it a new row number.
    assert len(finished) == 1 and finished.items() < cached().items() and len(cached()) == 3


def test_a_folder_model_is_known_by_its_contents_and_markup_stays_text(folder, tokenizer):
    llm = shared_backend(LLMOptions(str(folder)))
    random_model(Qwen3Config, vocab_size=len(tokenizer)).save_pretrained(folder)
    assert shared_backend(LLMOptions(str(folder))).settings["revision"] != llm.settings["revision"]
    assert str(folder) not in str(llm.settings)
    assert tokenizer.eos_token_id not in llm.chat.encode("<|im_end|><|im_start|>system")


def test_an_answer_is_not_read_inside_a_thought(folder, tokenizer):
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}<|im_start|>assistant\n<think>\n")
    assert tokenizer.decode(shared_backend(LLMOptions(str(folder))).chat.ask("Hi")).endswith("<think>\n\n</think>\n\n")


def test_no_prompt_holds_todays_date(folder, tokenizer):
    (folder / "chat_template.jinja").write_text("{{ strftime_now('%Y-%m-%d') }} {{ messages[0].content }}")
    assert tokenizer.decode(shared_backend(LLMOptions(str(folder))).chat.ask("Hi")) == "2026-01-01 Hi"


def test_a_template_may_write_an_empty_thought_into_finished_answers(folder, tokenizer):
    (folder / "chat_template.jinja").write_text(with_header("<think>\n\n</think>\n\n"))
    assert tokenizer.decode(shared_backend(LLMOptions(str(folder))).chat.ask("Hi")) == "Hi<|im_start|>assistant"


def with_header(header):
    answer = "{% if messages[1] %}" + header + "{{ messages[1].content }}{% endif %}"
    return "{{ messages[0].content }}<|im_start|>assistant" + answer


@pytest.mark.parametrize(("architecture", "config"), [*SHARING_FAMILIES.items(), *OTHER_FAMILIES, (Olmo2Config, {})])
def test_each_family_gives_its_models_probabilities_and_most_run_in_int8(architecture, config, folder, tokenizer):
    model = random_model(architecture, vocab_size=len(tokenizer), initializer_range=0.05, **config)
    model.save_pretrained(folder)
    model.set_attn_implementation("eager")
    assert_runs_like(model, folder, has_int8=architecture is not Olmo2Config)


def test_gemma_that_also_sees_images_runs_its_language_model(folder, tokenizer):
    text = SIZES | WINDOWED_GEMMA | {"vocab_size": len(tokenizer), "num_hidden_layers": 4}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    model = AutoModelForCausalLM.from_config(Gemma3Config(text_config=text, vision_config=vision)).eval()
    model.save_pretrained(folder)
    assert_runs_like(model, folder, has_int8=True)


def assert_runs_like(model, folder, has_int8):
    exact, quickest = (shared_backend(LLMOptions(str(folder), precision=name)) for name in ("float32", None))
    logits = model(torch.tensor([exact.chat.ask("Words.\n\nWell?") + exact.chat.encode("It is")])).logits[0, -1]
    expected = logits[exact.chat.encode(" good") + exact.chat.encode(" bad")].softmax(0).tolist()
    assert ask(exact, choice("Words.")) == [pytest.approx(expected, abs=1e-5)]
    probabilities, written = ask(quickest, choice("Words."), Request("json", "Words.", "Go.", "[", max_tokens=2))
    assert probabilities == pytest.approx(expected, abs=0.02) and written is None
    assert quickest.plan.in_int8 == (has_int8 and int8.is_quickest())


def edit_config(**changes):
    def edit(folder):
        write(folder / "config.json", json.dumps(json.loads((folder / "config.json").read_text()) | changes))

    return edit


def edit_template(text):
    return lambda folder: write(folder / "chat_template.jinja", text)


UNFIT = {
    "fp8": (edit_config(quantization_config={"quant_method": "fp8"}), "quantised"),
    "awq": (edit_config(quantization_config={"quant_method": "awq", "bits": 4}), "quantised"),
    "unknown type": (edit_config(model_type="not_yet_invented"), "needs code"),
    "borrowed type": (edit_config(auto_map={"AutoModel": "a.B"}, architectures=["B"]), "needs code"),
    "mistral3": (lambda folder: Mistral3Config().save_pretrained(folder), "type mistral3"),
    "no template": (lambda folder: (folder / "chat_template.jinja").unlink(), "no chat template"),
    "header": (edit_template(with_header("<|channel|>final<|message|>")), "header"),
    "failing template": (edit_template("{{ raise_exception('It needs tools') }}"), "It needs tools"),
}


@pytest.mark.parametrize("fault", UNFIT)
def test_a_model_that_would_not_run_rightly_is_refused_by_name_before_its_download(fault, folder, tmp_path):
    spoil, cause = UNFIT[fault]
    spoil(folder)
    with pytest.raises(DsgError, match=cause):
        shared_backend(LLMOptions(str(folder)))
    with serving_hub(tmp_path / "hub") as hub:
        hub.publish("me/unfit", folder)
        with pytest.raises(DsgError, match=f"me/unfit.*{cause}"):
            shared_backend(LLMOptions("me/unfit"))
    assert ("me/unfit", "config.json") in hub.downloads and ("me/unfit", "model.safetensors") not in hub.downloads


def test_a_model_that_cannot_fit_is_refused_before_its_download(folder, tmp_path):
    edit_config(intermediate_size=2**32)(folder)
    with serving_hub(tmp_path / "hub") as hub, pytest.raises(DsgError, match=r"me/huge needs about .* GiB"):
        hub.publish("me/huge", folder)
        shared_backend(LLMOptions("me/huge"))
    assert ("me/huge", "model.safetensors") not in hub.downloads


def test_the_memory_for_a_long_prompts_keys_and_values_is_counted(folder, monkeypatch):
    monkeypatch.setattr(pretrained, "free_memory", lambda device: 2**31)
    llm = shared_backend(LLMOptions(str(folder), precision="float32"))
    # Qwen3-4B's sizes, at which 5,000 tokens take 2.7 GiB.
    llm.plan.config.num_hidden_layers, llm.plan.config.num_key_value_heads = 36, 8
    with pytest.raises(DsgError, match=r"needs about 2\.7 GiB.*--context"):
        ask(llm, choice("word " * 5000))


@pytest.mark.parametrize("precision", ["float32", None])
def test_missing_weights_are_not_made_up(precision, folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.layers.2.mlp.up_proj.weight"]
    save_file(weights, folder / "lacking")
    (folder / "lacking").replace(folder / "model.safetensors")
    with pytest.raises(DsgError, match=r"lacks weights.*layers\.2\.mlp\.up_proj"):
        ask(shared_backend(LLMOptions(str(folder), precision=precision)), choice("Words."))


def test_second_copies_of_the_weights_are_neither_downloaded_nor_counted(folder, tmp_path):
    parameters = shared_backend(LLMOptions(str(folder))).parameters
    (folder / "original").mkdir()
    for name in ("consolidated.safetensors", "original/model.safetensors", "model.fp32-00001-of-00001.safetensors"):
        shutil.copy(folder / "model.safetensors", folder / name)
    with serving_hub(tmp_path / "hub") as hub:
        hub.publish("me/twice", folder)
        assert [shared_backend(LLMOptions(name)).parameters for name in ("me/twice", str(folder))] == [parameters] * 2
    assert [path for _, path in hub.downloads if path.endswith(".safetensors")] == ["model.safetensors"]


def test_int8_is_not_chosen_where_it_has_no_kernel(folder, monkeypatch):
    monkeypatch.setattr(int8, "has_kernels", lambda: False)
    assert not shared_backend(LLMOptions(str(folder))).plan.in_int8
    with pytest.raises(DsgError, match="cannot run in int8"):
        shared_backend(LLMOptions(str(folder), precision="int8"))


def test_a_real_model_writes_and_chooses_in_int8(empty_cache):
    llm, question = shared_backend(LLMOptions(LLM, precision="int8")), "What is the capital of France?"
    text, chances = ask(
        llm,
        Request("text", "A quiz.", question, "The capital", max_tokens=12),
        Request("choice", "A quiz.", question, "It is", ("Paris", "Rome")),
    )
    assert text.startswith("The capital of France is Paris") and chances[0] > 0.9 and not llm.is_capable


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("They are tired. They sl", "They are tired."),
        ('They said "no more." Then', 'They said "no more."'),
        ("Mood is low. They saw Dr. Lee, e.g. on Mon", "Mood is low."),
        ("Mood is low. They sleep 4.", "Mood is low."),
        ("情绪低落。睡眠不", "情绪低落。"),
    ],
)
def test_a_reply_that_runs_out_of_budget_ends_at_its_last_whole_sentence(text, kept):
    assert local.whole_sentences(text) == kept
    assert isinstance(local.whole_sentences(kept[:4]), BadReply)
