"""The server back ends, against a stand-in on the loopback interface."""

import contextlib
import json
import multiprocessing
import os
import signal
import threading
import time
import urllib.request
from collections import Counter

import pytest

from datasets_dsg.runtime import batch, connection, direct
from datasets_dsg.runtime.cache import ReplyCache, open_job_keys
from datasets_dsg.runtime.options import LLMOptions
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.request import Request
from datasets_dsg.runtime.rounds import preview, run_conversations
from datasets_dsg.runtime.shared import shared_backend
from datasets_dsg.runtime.store import REPLIES, Store, digest
from modeling_dsg.errors import DsgError
from tests.support.helpers import LLM, free_port, start
from tests.support.openai_api import OpenAIStandIn, completion, prompt_of

PEOPLE, REQUESTS = 6, 12
BOTH = pytest.mark.parametrize("prefix", ["openai", "openai-batch"])
SCHEMA = {"type": "object"}


def echo(body):
    material, _, task = prompt_of(body).partition("\n\n")
    return completion(json.dumps({"said": material}) if task == "JSON" else material)


@pytest.fixture(autouse=True)
def echoing(server, monkeypatch):
    monkeypatch.setattr(batch, "FIRST_WAIT", 0.001)
    server.reply = echo


def conversation(material):
    as_json = Request("json", material, "JSON", schema=SCHEMA, check=lambda reply: reply["said"])
    return (yield [Request("text", material, "Repeat"), as_json])


MATERIALS = [f"I sleep {hours} hours." for hours in range(PEOPLE)]


def ask(server, prefix="openai", materials=MATERIALS, owners=(), **options):
    llm = shared_backend(LLMOptions(f"{prefix}:stand-in", base_url=server.url, **options))
    return run_conversations(map(conversation, materials), llm, "Asking", owners)


def assert_all_answered(outcomes):
    assert [(outcome.value, outcome.problems) for outcome in outcomes] == [
        ([material] * 2, ()) for material in MATERIALS
    ]


def asked(server):
    return Counter(map(prompt_of, server.answered))


def error(status, message, **details):
    return status, {"error": {"message": message, **details}}


@pytest.fixture
def forked():
    """Runs a function in a process apart, which need not import the libraries again."""
    processes = []

    def fork(function, *arguments, **options):
        processes.append(multiprocessing.get_context("fork").Process(None, function, None, arguments, options))
        processes[-1].start()
        return processes[-1]

    yield fork
    for process in processes:
        process.kill()
        process.join()


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@BOTH
def test_what_is_sent_and_what_is_kept(prefix, server, empty_cache):
    llm = shared_backend(LLMOptions(f"{prefix}:stand-in", base_url=server.url))
    assert preview(map(conversation, MATERIALS), llm).startswith("12 requests") and not server.calls
    assert_all_answered(ask(server, prefix))
    assert len(server.answered) == REQUESTS and len(server.batches) == (prefix == "openai-batch") and not server.files
    for body in server.answered:
        assert body.keys() - {"response_format"} == {"model", "messages", "store", "temperature"}
        assert (body["store"], body["temperature"]) == (False, 0)
    assert sum("response_format" in body for body in server.answered) == PEOPLE
    assert "127.0.0.1" not in str(llm.settings)
    assert all(path.stat().st_mode & 0o077 == 0 for path in (empty_cache, *empty_cache.glob("*.sqlite")))

    server.calls.clear()
    assert_all_answered(ask(server, "openai-batch" if prefix == "openai" else "openai", owners=MATERIALS))
    assert not server.calls
    first, second = (Store(REPLIES).keys_of([owner]) for owner in MATERIALS[:2])
    assert ReplyCache(digest(llm.identity)).key(Request("text", MATERIALS[0], "Repeat")) in first - second


def test_a_server_that_swaps_its_model_is_noticed(server):
    ask(server)
    server.served_model = "another"
    with pytest.raises(DsgError, match="now answers"):
        ask(server, materials=["New words."])


BAD_REPLIES = {
    "refusal field": (completion(None, refusal="No."), "refused"),
    "filtered": (error(400, "I sleep 2 hours", code="content_filter"), "refused"),
    "empty": (completion(" "), "empty"),
    "only a thought": (completion("<think>Let me see"), "empty"),
    "cut off": (completion("They said", "length"), "cut-off"),
    "no choices": ({"choices": []}, "malformed"),
    "content that is no text": (completion([1]), "malformed"),
    "wrong json": (completion('{"sleep": 9}'), "malformed"),
    "deep json": (completion("[" * 5000 + "1"), "malformed"),
    "half a character": (completion('{"said": "\ud83d"}'), "malformed"),
    "half a character, escaped": (completion('{"said": "\\ud83d"}'), "malformed"),
}


@BOTH
@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_is_retried_named_and_never_kept(fault, prefix, server):
    reply, reason = BAD_REPLIES[fault]
    server.reply = lambda body: reply if prompt_of(body) == f"{MATERIALS[2]}\n\nJSON" else echo(body)
    outcomes = ask(server, prefix)
    assert [bool(outcome.problems) for outcome in outcomes] == [person == 2 for person in range(PEOPLE)]
    assert outcomes[2].value == [MATERIALS[2], None] and reason in outcomes[2].problems[0]
    assert "I sleep" not in outcomes[2].problems[0] and Counter(asked(server).values()) == {1: 11, 3: 1}
    assert "temperature" not in server.answered[-1]
    server.reply = echo
    assert_all_answered(ask(server, prefix))
    assert Counter(asked(server).values()) == {1: 11, 4: 1} and not server.files


def test_half_a_character_that_is_already_cached_is_asked_for_again(server):
    cache = ReplyCache(digest(shared_backend(LLMOptions("openai:stand-in", base_url=server.url)).identity))
    cache.save({cache.key(Request("text", MATERIALS[0], "Repeat")): "Tired \ud83d"})
    assert_all_answered(ask(server))


@pytest.mark.parametrize("usage", ["many", {"prompt_tokens": "many"}, {"prompt_tokens": [1]}])
def test_usage_that_is_not_numbers_is_ignored(usage, server):
    server.reply = lambda body: echo(body) | {"usage": usage}
    assert_all_answered(ask(server))


@pytest.mark.parametrize("thought", ["<think>Hmm.</think>\n", "Hmm.\n</think>\n\n"])
def test_thoughts_are_no_part_of_a_reply(thought, server):
    server.reply = lambda body: completion(thought + echo(body)["choices"][0]["message"]["content"])
    assert_all_answered(ask(server))


@BOTH
@pytest.mark.parametrize("fields", [["response_format"], ["store"], ["store", "temperature", "response_format"]])
def test_fields_that_the_user_did_not_ask_for_are_dropped_if_rejected_and_cost_no_attempt(fields, prefix, server):
    def reply(body):
        rejected = [field for field in fields if field in body]
        return error(422, f"{rejected[0]} is not supported") if rejected else echo(body)

    server.reply = reply
    assert_all_answered(ask(server, prefix))
    assert ("temperature" in server.answered[-1]) == ("temperature" not in fields)


def test_a_complaint_about_a_field_that_is_no_longer_sent_ends(server):
    server.reply = lambda body: error(400, "store is not supported")
    (outcome,) = ask(server, materials=MATERIALS[:1])
    assert outcome.value == [None, None] and len(server.calls) == 4


@BOTH
@pytest.mark.parametrize(
    ("variables", "key"),
    [({}, "none"), ({"DSG_API_KEY": "for-this-server"}, "for-this-server"), ({"OPENAI_BASE_URL": "{}"}, "secret-key")],
)
def test_a_key_goes_only_to_the_service_that_it_is_for(variables, key, prefix, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "AZURE_OPENAI_API_KEY"):
        monkeypatch.setenv(name, "secret-key")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-key\nAuthorization: Bearer secret-key")
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(server.url))
    assert_all_answered(ask(server, prefix))
    assert {headers["Authorization"] for headers in server.received_headers} == {f"Bearer {key}"}
    assert all(("secret" in str(headers)) == (key == "secret-key") for headers in server.received_headers)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(401, "no"), "DSG_API_KEY"),
        (error(402, "Insufficient balance"), "credit"),
        (error(429, "no", code="insufficient_quota"), "credit"),
        (error(429, "no", code="credit_balance_exhausted"), "credit"),
        (error(429, "no", code="organization_spend_limit_exceeded"), "spending limit"),
        (error(429, "no", code="not_yet_invented", type="insufficient_quota"), "credit"),
        (error(400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."), "--context"),
        (error(400, '"stand-in" does not support thinking'), "--reasoning-effort"),
        (error(429, "Request too large for stand-in on tokens per min (TPM)"), "--context"),
    ],
)
def test_a_fault_that_all_requests_share_stops_at_once(reply, advice, server):
    server.reply = lambda body: reply
    with pytest.raises(DsgError, match=advice):
        ask(server, concurrency=2, reasoning_effort="low")
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("reply", "advice"), [(completion("", "length"), "raise --max-tokens"), (error(400, "Unheard of"), "server's log")]
)
def test_a_failure_that_would_only_repeat_is_not_paid_for_again(reply, advice, server):
    server.reply = lambda body: reply
    with pytest.raises(DsgError, match=advice):
        ask(server, materials=[f"Person {number}" for number in range(20)], concurrency=1)
    assert len(server.calls) == direct.MAX_FINAL_IN_A_ROW
    server.answered.clear()
    assert all(advice in outcome.problems[0] for outcome in ask(server, "openai-batch"))
    assert len(server.answered) == REQUESTS


def test_direct_calls_are_bounded_and_outlast_rate_limits(server):
    under_way, most, statuses = [], [], [429, 500] * 2

    def before(method, path):
        under_way.append(path)
        most.append(len(under_way))
        time.sleep(0.1)
        under_way.pop()
        return statuses.pop() if statuses else None

    server.before = before
    assert_all_answered(ask(server, concurrency=3))
    assert 1 < max(most) <= 3 and len(server.answered) == REQUESTS


def hang_from(server, call):
    release = threading.Event()
    server.before = lambda method, path: 500 if len(server.calls) >= call and release.wait(100) else None
    return release


def test_a_server_that_hangs_times_out_once(server):
    release = hang_from(server, 1)
    (outcome,) = ask(server, materials=MATERIALS[:1], timeout=1)
    release.set()
    assert outcome.value == [None, None] and "--timeout" in outcome.problems[0] and len(server.calls) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_can_be_stopped_while_its_server_hangs_and_repeats_no_finished_request(ending, server, forked):
    def interruptible():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ask(server, concurrency=1)

    release, process = hang_from(server, 8), forked(interruptible)
    wait_until(lambda: len(server.calls) == 8)
    os.kill(process.pid, ending)
    process.join(30)
    assert process.exitcode and len(server.answered) == 7
    server.before = lambda method, path: None
    release.set()
    assert_all_answered(ask(server))
    assert len(server.answered) == REQUESTS


def test_a_rough_batch_service_still_answers_each_request_once(server, monkeypatch):
    monkeypatch.setattr(batch, "MAX_REQUESTS", 4)
    server.expire_next = 2
    server.before = lambda method, path: {0: 429, 3: 500}.get(len(server.calls) % 7)
    # These calls take effect, and the client is told that they failed.
    lost = Counter({"/v1/batches": 2, "/v1/files": 1})

    def after(method, path):
        lost[path] -= method == "POST"
        return 500 if method == "POST" and lost[path] >= 0 else None

    server.after = after
    assert_all_answered(ask(server, "openai-batch"))
    assert len(server.answered) == REQUESTS and not server.files
    assert max(len(job["lines"]) for job in server.batches) == 4
    assert sum(len(job["lines"]) for job in server.batches) == REQUESTS + 4


def test_batches_respect_the_size_limit_and_the_queue(server, monkeypatch):
    monkeypatch.setattr(batch, "MAX_BYTES", 900)
    assert_all_answered(ask(server, "openai-batch", queue_tokens=400))
    assert len(server.batches) > 3 and all(job["bytes"] <= 900 and job["queued"] <= 400 for job in server.batches)


def test_a_smaller_queue_than_expected_is_found(server):
    server.queue_limit = 50
    assert_all_answered(ask(server, "openai-batch"))
    assert server.batches[0]["status"] == "failed" and len(server.answered) == REQUESTS and not server.files


def test_an_abandoned_jobs_files_expire_within_a_week(server):
    ask(server, "openai-batch")
    assert server.lifetimes == [2 * batch.DAY]
    assert server.batches[0]["output_expires_after"] == {"anchor": "created_at", "seconds": 7 * batch.DAY}


@pytest.mark.parametrize("moment", [("POST", "/v1/files"), ("POST", "/v1/batches"), ("DELETE", "/v1/files")])
def test_a_killed_batch_run_submits_nothing_twice(moment, server, forked):
    """The process dies after the service has acted, and before it hears so."""
    reached, release = threading.Event(), threading.Event()

    def after(method, path):
        if (method, path[: len(moment[1])]) == moment and not reached.is_set():
            reached.set()
            release.wait(100)

    server.after = after
    process = forked(ask, server, "openai-batch")
    assert reached.wait(100)
    process.kill()
    process.join()
    release.set()
    assert len(open_job_keys()) == REQUESTS
    with pytest.raises(DsgError, match="batch job is still open"):
        ask(server)
    # A command that wants only some of the job's replies keeps the others too.
    ask(server, "openai-batch", MATERIALS if moment == ("POST", "/v1/files") else MATERIALS[:1])
    assert_all_answered(ask(server, "openai-batch"))
    assert len(server.batches) == 1 and len(server.answered) == REQUESTS and not server.files and not open_job_keys()


def test_a_second_copy_of_the_command_submits_nothing(server, forked, monkeypatch):
    server.hold_jobs = True
    first = forked(ask, server, "openai-batch")
    wait_until(lambda: server.batches)
    monkeypatch.setattr("datasets_dsg.runtime.rounds.logger.warning", lambda _: setattr(server, "hold_jobs", False))
    assert_all_answered(ask(server, "openai-batch"))
    first.join(100)
    assert first.exitcode == 0 and len(server.batches) == 1


@pytest.mark.parametrize("words", [3000, 1500])
def test_a_server_that_truncates_is_noticed(words, server):
    server.count_tokens = lambda prompt: min(2050, len(prompt) // 3)
    with pytest.raises(DsgError, match=r"truncated.*--context 2050.*Ollama.*--context 4096"):
        ask(server, materials=["word " * words])


def test_a_rejected_probe_for_truncation_costs_no_reply(server):
    server.count_tokens = lambda prompt: 1024
    server.reply = lambda body: error(400, "Use max_completion_tokens") if "max_tokens" in body else echo(body)
    assert_all_answered(ask(server))


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://eu.api.openai.com/v1", "OPENAI_API_KEY"),
        ("https://clinic.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY"),
    ],
)
def test_openais_regional_hosts_and_azure_are_known(url, variable):
    """Only the request's body is built. Nothing is sent."""
    llm = shared_backend(LLMOptions("openai:gpt-5.5", base_url=url, max_tokens=99))
    body = llm.body(Request("text", "Words.", "Repeat"))
    assert (llm.context, llm.endpoint.key_variable) == (128_000, variable)
    assert body.keys() == {"model", "messages", "store", "max_completion_tokens"}


@pytest.mark.parametrize("url", ["https://api.openai.com.invalid/v1", "https://api.openai.com@other.invalid/v1"])
def test_a_host_that_only_looks_like_openais_is_another_server(url):
    assert connection.Endpoint(url).key_variable == "DSG_API_KEY"


@pytest.mark.parametrize("url", ["localhost:8000/v1", "http://[::1/v1", "http://localhost:port/v1"])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(DsgError, match="--base-url"):
        connection.Endpoint(url)


def test_breakpoints_begin_with_gpt_5_6():
    assert [shared_backend(LLMOptions(f"openai:gpt-{v}")).has_breakpoints for v in ("5.5", "5.6-sol", "6-luna")] == [
        False, True, True,
    ]  # fmt: skip


def test_shared_material_gets_a_breakpoint_and_is_written_before_it_is_read(server):
    def alone():
        yield [Request("text", "Alone.", "Repeat")]

    llm = shared_backend(LLMOptions("openai:stand-in", base_url=server.url))
    llm.has_breakpoints = True
    assert_all_answered(run_conversations([*map(conversation, MATERIALS), alone()], llm, "Asking")[:-1])
    contents = [body["messages"][0]["content"] for body in server.answered]
    assert all(body["prompt_cache_options"] == {"mode": "explicit"} for body in server.answered)
    assert "Alone.\n\nRepeat" in contents
    assert sorted(parts[0]["text"] for parts in contents[:PEOPLE] if parts[0]["prompt_cache_breakpoint"]) == MATERIALS


def test_chinese_is_counted_at_under_a_token_a_character(server):
    assert shared_backend(LLMOptions("openai:stand-in", base_url=server.url)).count_tokens("睡不着觉" * 100) == 300


def test_neither_a_proxy_nor_a_redirect_carries_text_elsewhere(server, monkeypatch):
    with OpenAIStandIn() as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, elsewhere.address)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        server.headers, server.before = {"Location": f"{elsewhere.url}/chat/completions"}, lambda method, path: 307
        with pytest.raises(DsgError, match="307"):
            ask(server)
        assert server.calls and not elsewhere.calls


def test_a_real_server():
    port, model = free_port(), str(find_pretrained(LLM).folder)
    arguments = ["serve", model, "--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--log-level", "error"]
    process = start("-m", "transformers.cli.transformers", *arguments, HF_HUB_OFFLINE="1")

    def is_up():
        assert process.poll() is None
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    def quiz():
        return (yield [Request("text", "A quiz.", "What is the capital of France?")])

    llm = shared_backend(LLMOptions(f"openai:{model}", base_url=f"http://127.0.0.1:{port}/v1", max_tokens=200))
    try:
        wait_until(is_up)
        (outcome,) = run_conversations([quiz()], llm, "Asking")
    finally:
        process.kill()
        process.communicate()
    assert "Paris" in outcome.value[0] and model not in str(llm.settings)
