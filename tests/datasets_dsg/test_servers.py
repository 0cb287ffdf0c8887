import json
import re
import threading
import time
import urllib.request
from collections import Counter

import pytest
from datasets import load_dataset

from datasets_dsg import prepare
from datasets_dsg.llm import batch
from datasets_dsg.summaries.prompts import BUILT_IN
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.pretrained import find_pretrained
from tests.support.helpers import (
    LLM,
    comparable,
    dsg,
    finish,
    free_port,
    kill_when,
    rows_by_id,
    served_by,
    start,
    wait_until,
    write,
)
from tests.support.openai_api import OpenAIStandIn, completion, plausible_reply, prompt_of

PEOPLE, REQUESTS = 6, 30
BOTH = pytest.mark.parametrize("prefix", ["openai", "openai-batch"])


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_WAIT", 0.001)


def dataset(folder, texts, score=3):
    table = "id,phq8,text\n" + "".join(f'MDD{n:02},{score},"{text}"\n' for n, text in enumerate(texts))
    prepare(write(folder / "secret-name.csv", table), folder / "data")
    return folder / "data"


@pytest.fixture
def data(tmp_path):
    return dataset(tmp_path, [f"I sleep {hours} hours." for hours in range(PEOPLE)])


def asked(server):
    return Counter(map(prompt_of, server.answered))


def assert_joined_correctly(data):
    for name, row in rows_by_id(data).items():
        assert all(f"sleep {int(name[3:])} hours" in row[column] for column in SUMMARY_COLUMNS)
        assert "positive" in row["summary_severity_positive"] and "positive" not in row["summary_severity_negative"]
        assert (row["item_status"][1:3], row["item_turns"][2]) == (["not discussed", "reported"], [1])
        assert row["item_probabilities"][2] == [0, 0, 1, 0, 0]


@BOTH
def test_what_is_sent_and_what_is_kept(prefix, data, server, empty_cache):
    assert "30 requests" in dsg("summarize", data, *served_by(server, prefix), "--dry-run") and not server.calls
    printed = dsg("summarize", data, *served_by(server, prefix))
    assert f"prompt tokens, for openai:stand-in at {server.address[7:]}" in printed and "I sleep" not in printed
    assert_joined_correctly(data)
    assert len(server.answered) == REQUESTS and len(server.batches) == (prefix == "openai-batch") and not server.files
    for body in server.answered:
        assert body["store"] is False and body.keys() <= {"model", "messages", "store", "response_format", "temperature"}
        assert prompt_of(body).startswith("Interview transcript:\n[1] Participant: I sleep")
        assert "MDD" not in str(body) and "secret-name" not in str(body)
    assert sum("response_format" in body for body in server.answered) == PEOPLE
    assert "127.0.0.1" not in str(comparable(data)) + (data / "README.md").read_text()
    assert "summary_note" in load_dataset(str(data))["train"].column_names
    assert all(
        path.stat().st_mode & 0o077 == 0
        for path in (data, *data.rglob("*"), empty_cache, *empty_cache.glob("*.sqlite"))
    )


def test_changing_every_label_changes_no_prompt(tmp_path, server, monkeypatch):
    prompts = []
    for score in (0, 24):
        monkeypatch.setenv("DSG_CACHE", str(tmp_path / f"cache{score}"))
        server.answered.clear()
        dsg("summarize", dataset(tmp_path, ["I sleep badly.", "Fine."], score), *served_by(server))
        prompts.append(asked(server))
    assert prompts[0] == prompts[1] and len(prompts[0]) == 10


def test_going_back_to_an_earlier_llm_or_prompt_costs_nothing(data, server, tmp_path):
    mine = write(
        tmp_path / "mine.toml", BUILT_IN.read_text().replace("Briefly summarize", "Sum up").replace('"1"\n', '"2"\n')
    )
    dsg("summarize", data, *served_by(server))
    first = comparable(data)
    dsg("summarize", data, *served_by(server), "--prompts", mine)
    assert len(server.answered) == REQUESTS + PEOPLE and "prompts version 2" in (data / "README.md").read_text()
    dsg("summarize", data, "--llm", "openai:other", "--base-url", server.url)
    assert {json.loads(row["summarized_by"])["llm"]["name"] for row in rows_by_id(data).values()} == {"openai:other"}
    server.calls.clear()
    dsg("summarize", data, *served_by(server, "openai-batch"))
    assert comparable(data) == first and not server.calls
    write(mine, BUILT_IN.read_text().replace("$outcome", "$score"))
    assert "en.severity can fill in only" in dsg("summarize", data, *served_by(server), "--prompts", mine, fails=True)


def test_a_server_that_swaps_its_model_is_noticed(data, server, tmp_path):
    dsg("summarize", data, *served_by(server))
    server.served_model = "another"
    assert "now answers" in dsg("summarize", dataset(tmp_path, ["New words."]), *served_by(server), fails=True)


BAD_REPLIES = {
    "refusal field": (completion(None, refusal="No."), "refused"),
    "refusal in prose": (completion("I'm sorry, but I can't help with that."), "refused"),
    "filtered": ((400, {"error": {"code": "content_filter", "message": "I sleep 2 hours"}}), "refused"),
    "empty": (completion(" "), "empty"),
    "cut off": (completion("They said", "length"), "cut-off"),
    "no choices": ({"choices": []}, "malformed"),
    "wrong json": (completion('{"sleep": 9}'), "malformed"),
}


@BOTH
@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_is_retried_listed_and_never_kept(fault, prefix, data, server):
    reply, reason = BAD_REPLIES[fault]
    server.reply = lambda body: reply if "sleep 2 hours" in prompt_of(body) else plausible_reply(body)
    printed = dsg("summarize", data, *served_by(server, prefix), fails=True)
    assert "1 of 6" in printed and reason in printed.partition("MDD02: ")[2] and "I sleep" not in printed
    assert Counter(asked(server).values()) == {1: 25, 3: 5}
    server.reply = plausible_reply
    dsg("summarize", data, *served_by(server, prefix))
    assert Counter(asked(server).values()) == {1: 25, 4: 5} and not server.files
    assert_joined_correctly(data)


def test_a_rating_that_cites_a_turn_that_does_not_exist_is_malformed(data, server):
    server.reply = lambda body: json.loads(json.dumps(plausible_reply(body)).replace("[1]", "[2]"))
    assert "cites a turn" in dsg("summarize", data, *served_by(server), fails=True)


def test_a_server_without_structured_output_is_asked_without(data, server):
    rejection = (400, {"error": {"message": "response_format is not supported"}})
    server.reply = lambda body: rejection if "response_format" in body else plausible_reply(body)
    dsg("summarize", data, *served_by(server))
    assert_joined_correctly(data)


def test_direct_calls_are_bounded_and_outlast_rate_limits(data, server):
    under_way, most, statuses = [], [], [429, 500] * 2

    def before(method, path):
        under_way.append(path)
        most.append(len(under_way))
        time.sleep(0.02)
        under_way.pop()
        return statuses.pop() if statuses else None

    server.before = before
    dsg("summarize", data, *served_by(server), "--concurrency", 3)
    assert 1 < max(most) <= 3 and len(server.answered) == REQUESTS


def test_a_wrong_key_stops_at_once(data, server):
    server.before = lambda method, path: 401
    assert "OPENAI_API_KEY" in dsg("summarize", data, *served_by(server), "--concurrency", 2, fails=True)
    assert len(server.calls) == 2


def test_a_rough_batch_service_still_answers_each_request_once(data, server, monkeypatch):
    monkeypatch.setattr(batch, "MAX_REQUESTS", 12)
    server.expire_next = 2
    server.before = lambda method, path: {0: 429, 3: 500}.get(len(server.calls) % 7)
    # These calls take effect, and the client is told that they failed.
    lost = Counter({"/v1/batches": 2, "/v1/files": 1})

    def after(method, path):
        lost[path] -= method == "POST"
        return 500 if method == "POST" and lost[path] >= 0 else None

    server.after = after
    dsg("summarize", data, *served_by(server, "openai-batch"))
    assert_joined_correctly(data)
    assert len(server.answered) == REQUESTS and not server.files
    assert max(len(job["lines"]) for job in server.batches) == 12
    assert sum(len(job["lines"]) for job in server.batches) == REQUESTS + 12


def test_batches_respect_the_size_limit_and_the_queue(data, server, monkeypatch):
    monkeypatch.setattr(batch, "MAX_BYTES", 6000)
    dsg("summarize", data, *served_by(server, "openai-batch"), "--queue-tokens", 3000)
    assert all(job["bytes"] <= 6000 and job["queued"] <= 3000 for job in server.batches)
    assert len(server.answered) == REQUESTS


def test_a_smaller_queue_than_expected_is_found(data, server):
    server.queue_limit = 2000
    dsg("summarize", data, *served_by(server, "openai-batch"))
    assert server.batches[0]["status"] == "failed" and len(server.answered) == REQUESTS and not server.files


def test_a_killed_direct_run_repeats_no_finished_request(data, server):
    release = threading.Event()
    server.before = lambda method, path: 500 if len(server.calls) == 12 and release.wait(200) else None
    kill_when(lambda: len(server.calls) == 12, start("summarize.py", data, *served_by(server), "--concurrency", 1))
    release.set()
    assert len(server.answered) == 11
    dsg("summarize", data, *served_by(server))
    assert len(server.answered) == REQUESTS
    assert_joined_correctly(data)


@pytest.mark.parametrize("moment", [("POST", "/v1/files"), ("POST", "/v1/batches"), ("DELETE", "/v1/files")])
def test_a_killed_batch_run_submits_nothing_twice(moment, data, server):
    """The process dies after the service has acted, and before it hears so."""
    reached, release = threading.Event(), threading.Event()

    def after(method, path):
        if (method, path[: len(moment[1])]) == moment and not reached.is_set():
            reached.set()
            release.wait(200)

    server.after = after
    kill_when(reached.is_set, start("summarize.py", data, *served_by(server, "openai-batch")))
    release.set()
    assert "batch job is still open" in dsg("summarize", data, *served_by(server), fails=True)
    dsg("summarize", data, *served_by(server, "openai-batch"))
    assert len(server.batches) == 1 and len(server.answered) == REQUESTS and not server.files
    assert_joined_correctly(data)


def test_a_second_copy_of_the_command_submits_nothing(data, server):
    server.hold_jobs = True
    first = start("summarize.py", data, *served_by(server, "openai-batch"))
    wait_until(lambda: server.batches, first)
    second = start("summarize.py", data, *served_by(server, "openai-batch"))
    assert "Waiting" in second.stdout.readline()
    server.hold_jobs = False
    finish(first), finish(second)
    assert len(server.batches) == 1
    assert_joined_correctly(data)


@pytest.mark.parametrize("sentence", ["On day {} I sleep late. ", "word{} ", "第{}天我睡得很晚"])
def test_a_long_interview_is_read_in_parts_and_merged(sentence, tmp_path, server):
    pieces = [sentence.format(number) for number in range(1500)]
    data = dataset(tmp_path, ["".join(pieces)])
    dsg("summarize", data, *served_by(server), "--context", 1500)
    (row,) = rows_by_id(data).values()
    prompts = list(asked(server))
    assert row["summary_parts"] > 3 and row["summary_note"] and max(map(server.count_tokens, prompts)) < 1500
    read = [line.partition(": ")[2] for p in prompts if "JSON" in p for line in p.split("\n") if line.startswith("[1]")]
    assert sorted("".join(read).replace(" ", "")) == sorted("".join(pieces).replace(" ", ""))
    assert any(prompt.startswith(("Notes on", "同一次访谈")) for prompt in prompts)
    assert any("请用中文" in prompt for prompt in prompts) == ("睡" in sentence)


@pytest.mark.parametrize(("words", "context"), [(3000, 2048), (1500, 2048)])
def test_a_server_that_truncates_is_noticed(words, context, tmp_path, server):
    server.count_tokens = lambda prompt: min(context, len(prompt) // 3)
    printed = dsg(
        "summarize", dataset(tmp_path, ["word " * words]), *served_by(server), "--context", 50_000, fails=True
    )
    assert "truncated" in printed and "--context 2048" in printed


def test_neither_a_proxy_nor_a_redirect_carries_text_elsewhere(data, server, monkeypatch):
    with OpenAIStandIn() as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, elsewhere.address)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        server.headers, server.before = {"Location": f"{elsewhere.url}/chat/completions"}, lambda method, path: 307
        assert "307" in dsg("summarize", data, *served_by(server), fails=True)
        assert server.calls and not elsewhere.calls


def test_a_key_in_the_environment_is_no_consent(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "at this process" in dsg("summarize", dataset(tmp_path, ["I sleep well."]), "--preset", "tiny")
    assert not server.calls


def test_a_real_server(tmp_path, empty_cache):
    """This server ignores the schema, and a model this small cannot write the ratings' JSON unaided."""
    port, model = free_port(), str(find_pretrained(LLM).folder)
    arguments = ["serve", model, "--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--log-level", "error"]
    process = start("-m", "transformers.cli.transformers", *arguments, HF_HUB_OFFLINE="1")

    def is_up():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    try:
        wait_until(is_up, process)
        data = dataset(tmp_path, ["I feel fine."])
        options = ["--base-url", f"http://127.0.0.1:{port}/v1", "--max-tokens", 16, "--temperature", 0, "--keep-failed"]
        brief = re.sub(
            r"(?m)^(rules|screening|severity|note) = .*",
            r'\1 = "Is the participant fine? Say yes or no."',
            BUILT_IN.read_text(),
        )
        options += ["--prompts", write(tmp_path / "brief.toml", brief), "--concurrency", 1]
        dsg("summarize", data, "--llm", f"openai:{model}", *options)
    finally:
        process.kill()
        process.communicate()
    (row,) = rows_by_id(data).values()
    assert any(row[column] for column in SUMMARY_COLUMNS) and model not in row["summarized_by"]
