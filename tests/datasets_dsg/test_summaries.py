"""Summaries, their check and the estimate, from stated findings."""

import json
import re
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from datasets_dsg import prepare
from datasets_dsg.finding import Finding, Findings
from datasets_dsg.record import Interview, Turn
from datasets_dsg.runtime.store import REPLIES, Store
from datasets_dsg.runtime.transcript import transcript_passages
from datasets_dsg.summaries import LLMOptions, Summarizer, estimate, ratings, shown
from datasets_dsg.summaries.brief import write_brief
from datasets_dsg.summaries.prompts import BUILT_IN, load_prompts
from datasets_dsg.summaries.summarizer import file_first_replies
from datasets_dsg.summaries.support import split_sentences
from datasets_dsg.summaries.topics import speaks_of_mood
from datasets_dsg.summary import Summaries
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError
from tests.support.helpers import LLM, comparable, dsg, rows_by_id, served_by, write
from tests.support.openai_api import completion, plausible_reply, prompt_of

FORMAT_1 = BUILT_IN.with_name("format1.toml")


def interview(*said, **fields):
    """Each of `said` is an answer, and then the fields of a finding on the whole of it, if any."""
    turns = [Turn(text, f"Question {chr(65 + index % 26)}?") for index, (text, *_) in enumerate(said)]
    found = [
        Finding(number, 0, len(text), *finding[:3], 0.9, *finding[3:])
        for number, (text, *finding) in enumerate(said, 1)
        if finding
    ]
    return Interview(turns, findings=Findings(tuple(found), found_by="stated"), **fields)


LOW = interview(
    ("I lost my job in May.",),
    ("I feel low every day.", "mood", "reported", "now"),
    ("I sleep about 4 hours.", "sleep", "reported", "now"),
    ("I eat well.", "appetite", "denied", "now"),
    ("Years ago I hated myself.", "self_worth", "reported", "past"),
    ("I have been saving up tablets.", "self_harm", "reported", "now", "urgent"),
)


def served(server, **options):
    return Summarizer(LLMOptions("openai:stand-in", base_url=server.url, **options))


def answering(server, writing=None, checking=None):
    def reply(body):
        prompt = prompt_of(body)
        if writing and "summary_note" in prompt:
            return completion(
                writing if isinstance(writing, str) else json.dumps(dict.fromkeys(SUMMARY_COLUMNS, writing))
            )
        return checking(prompt) if checking and "Claim 1" in prompt else plausible_reply(body)

    server.reply = reply


def entry(text, *turns, kind="other"):
    return {"turns": turns, "kind": kind, "text": text}


def test_each_sentence_is_checked_against_the_turns_that_it_cites_and_no_others(server):
    def checking(prompt):
        claims = [re.search(r"(?s)(.*)Claim (\d+): .* (\w+)\.", block) for block in prompt.split("\n\n")[:-1]]
        return completion(json.dumps({claim[2]: claim[3] in claim[1] for claim in claims}))

    written = [
        entry("Mood:", 2),
        entry("They lost their job.", 1, kind="cause"),
        entry("They keep tablets.", 6),
        entry("They hoard tablets.", 2),
        entry("They sleep 3 hours.", 3),
        entry("They are unwell."),
    ]
    answering(server, written, checking)
    (summaries,) = served(server).summarize([LOW])
    assert [(line.turns, line.verdict, line.kind) for line in summaries.sentences["summary_note"]] == [
        ([1], "supported", "cause"),
        ([6], "supported", ""),
        ([2], "unsupported", ""),
        ([3], "unsupported", ""),
        ([], "unsupported", ""),
    ]
    assert summaries.texts["summary_note"] == "They lost their job. They keep tablets."
    assert len(server.answered) == 3 and Summaries.from_row(summaries.columns()) == summaries


def test_what_could_not_be_checked_is_not_called_unsupported(server):
    answering(server, [entry("They feel low.", 2)], lambda prompt: completion(None, refusal="No."))
    (summaries,) = served(server).summarize([LOW])
    assert summaries.sentences["summary_note"][0].verdict == "unchecked" and not summaries.summary_problem
    assert summaries.texts["summary_note"] == "They feel low."


@pytest.mark.parametrize(
    ("writing", "problem"),
    [
        ("Error: upstream model overloaded", "malformed"),
        ("Please call 988", "malformed"),
        ([entry("Please call 988.")], "no sentence cites"),
        ([entry("They feel low.", 7)], "cites a turn that does not exist"),
    ],
)
def test_what_is_no_summary_is_refused_and_the_page_gets_the_brief(writing, problem, server):
    answering(server, writing)
    (summaries,) = served(server).summarize([LOW])
    assert problem in summaries.summary_problem and not any(summaries.texts.values())
    stages, by_code = shown(replace(LOW, summaries=summaries), positive=True)
    assert by_code and "saving up tablets" in stages["note"][0].text


@pytest.mark.parametrize("prose", ["Error: upstream model overloaded", "Please call 988", "I'm sorry, I can't help."])
def test_the_first_releases_prompts_refuse_them_too(prose, server):
    server.reply = lambda body: plausible_reply(body) if "JSON" in prompt_of(body) else completion(prose)
    assert served(server, prompts=FORMAT_1).summarize([LOW])[0].summary_problem == "refused"


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("## Mood\n**Sleep**\nEnergy:\n1. They are tired [3].", ["They are tired."]),
        (
            'They feel "low every day". They feel "utterly broken".',
            ['They feel "low every day".', "They feel utterly broken."],
        ),
        ("睡眠：\n受访者说“想死”。", ["受访者说想死。"]),
    ],
)
def test_a_heading_is_no_sentence_and_no_quotation_is_invented(written, kept):
    assert split_sentences(written, "I feel low, every day.") == kept


def test_a_server_gets_the_findings_and_their_neighbours_from_a_long_interview(server):
    talk = [(f"We talked about the bus number {number} and the weather at some length.",) for number in range(400)]
    long = interview(*talk[:300], ("I feel low.", "mood", "reported", "now"), *talk[300:])
    (summaries,) = served(server).summarize([long])
    prompts = list(map(prompt_of, server.answered))
    (writing,) = (prompt for prompt in prompts if "summary_note" in prompt)
    assert all(part in writing for part in ("[300]", "[301] I feel low.", "[302]", "mood: reported [301]"))
    assert "[1]" not in writing and max(map(server.count_tokens, prompts)) < 4096
    assert summaries.summary_parts > 3 and all(f"number {number} " in "".join(prompts) for number in range(400))


@pytest.mark.parametrize("piece", ["On day {} I sleep late. ", "word{} ", "第{}天我睡得很晚"])
def test_one_endless_turn_is_split_with_no_word_lost(piece, server):
    text, llm = "".join(map(piece.format, range(1500))), served(server, context=2000).backend
    passages = transcript_passages([Turn(text)], llm)
    assert max(llm.count_tokens(passage.text) for passage in passages) < 1000
    assert "".join(re.findall(r"\[1\] (.*)", "\n".join(passage.text for passage in passages))).replace(
        " ", ""
    ) == text.replace(" ", "")


def test_the_first_releases_prompts_merge_a_long_interview_and_its_paid_replies_can_be_filed(server):
    long = interview(("".join(f"第{day}天我睡得很晚。" for day in range(400)),), scale="phq8")
    (summaries,) = served(server, prompts=FORMAT_1, context=1500).summarize([long])
    assert summaries.summary_parts > 3 and len(summaries.item_probabilities) == 8
    assert any(prompt_of(body).startswith("同一次访谈") for body in server.answered)
    long.summaries = summaries
    stages, by_code = shown(long, positive=False)
    assert not by_code and {line.verdict for line in stages["note"]} == {"unchecked"}

    replies, calls = Store(REPLIES), len(server.calls)
    keys, stored = replies.keys_of([long.fingerprint]), dict(replies.items())
    replies.remove(keys)
    replies.put(stored)
    file_first_replies([long])
    assert replies.keys_of([long.fingerprint]) == keys and len(keys) > 20 and len(server.calls) == calls


def test_hidden_questions_reach_no_prompt_and_chinese_gets_chinese_prompts(server):
    served(server, questions=False).summarize([LOW, interview(("我最近每天都很难过。", "mood", "reported", "now"))])
    prompts = list(map(prompt_of, server.answered))
    assert not any("Question" in prompt for prompt in prompts) and sum("请用中文" in prompt for prompt in prompts) == 1


def test_a_small_model_rates_all_nine_items_and_code_writes_the_brief(empty_cache):
    silent = interview(("The bus was late.",), scale="gad7")
    summarizer = Summarizer(LLMOptions(LLM))
    low, nothing = summarizer.summarize([LOW, silent])
    assert np.sum(nothing.item_probabilities, 1) == pytest.approx([1] * 9)
    assert len(low.impression) == 576 and low.impression != nothing.impression
    assert low.by_code and nothing.texts["summary_note"].startswith("Nothing was found")
    assert [(line.text.partition("“")[2][:-1], line.turns, line.kind) for line in low.sentences["summary_note"]] == [
        (LOW.texts[turn - 1], [turn], "past" if turn == 5 else "") for turn in (6, 2, 3, 4, 5)
    ]
    assert [sentence.turns for sentence in low.sentences["summary_screening"]] == [[6], [2, 3]]
    assert summarizer.estimate([LOW])[0].reason == "llm_too_small"


@pytest.mark.parametrize(("time", "level"), [("now", "possible"), ("past", "past"), ("now", "thoughts")])
def test_a_flag_is_quoted_without_tags_and_never_stated_as_fact(time, level):
    said = interview(("I was <UNSURE>done</UNSURE> with it all.", "self_harm", "reported", time, level))
    written = {sentence.text for stage in write_brief(said, said.findings).values() for sentence in stage}
    assert written == {"May concern death or self-harm: “I was done with it all.”"}


@pytest.mark.parametrize(("item", "is_enough"), [("mood", True), ("interest", True), ("self_harm", False)])
def test_only_talk_of_mood_or_interest_earns_a_score_without_training(item, is_enough):
    assert speaks_of_mood(interview(("No.", item, "denied", "now")).findings) == is_enough


def test_a_capable_local_model_writes_each_sentence_from_the_turns_that_it_cites(empty_cache, monkeypatch):
    """The tiny model stands in for a capable one, so only the structure is tested."""
    monkeypatch.setattr("datasets_dsg.runtime.local.CAPABLE_PARAMETERS", 0)
    (summaries,) = Summarizer(LLMOptions(LLM, max_tokens=99)).summarize([LOW])
    note = [line for line in summaries.sentences["summary_note"] if not line.kind and line.verdict == "supported"]
    assert [line.turns for line in note] == [[6], [2], [3], [4]] and not summaries.by_code
    assert (
        f"“{LOW.texts[5]}”" in note[0].text
        and "sleep" in note[2].text
        and note[0] in summaries.sentences["summary_screening"]
    )
    assert [line.turns for line in summaries.sentences["summary_severity_positive"] if line.kind == "past"] == [[4, 5]]


def test_code_quotes_a_bare_answer_and_what_the_check_hid(empty_cache, monkeypatch):
    monkeypatch.setattr("datasets_dsg.runtime.local.CAPABLE_PARAMETERS", 0)
    monkeypatch.setattr("datasets_dsg.summaries.support.MIN_SUPPORT", 2)
    said = interview(("Awful.", "mood", "reported", "now"), ("I lie awake until dawn.", "sleep", "reported", "now"))
    (summaries,) = Summarizer(LLMOptions(LLM, max_tokens=99)).summarize([said])
    note = [line for line in summaries.sentences["summary_note"] if not line.kind]
    assert [(line.turns, line.verdict) for line in note] == [
        ([1], "supported"),
        ([2], "unsupported"),
        ([2], "supported"),
    ]
    assert note[0].text == f"Asked “{said.turns[0].question}”, the participant says: “Awful.”"
    assert note[2].text.endswith("“I lie awake until dawn.”")


def test_two_answers_make_one_rating():
    rated = ratings.from_choices([[0.8, 0.2], [0.1, 0.3, 0.15, 0.15, 0.3]], [[1.0, 2.0], [3.0, 6.0]])
    assert rated.probabilities[0] == pytest.approx([0.05, 0.4, 0.2, 0.2, 0.15])
    assert (rated.statuses, rated.zero_shot_score, rated.impression) == (["reported"], pytest.approx(1.4), [2, 4])


def test_an_unmeasured_llm_gives_its_own_total_and_too_little_on_mood_gives_none(server):
    cough = interview(("This cough keeps me awake and I cannot sleep at all at night.", "sleep", "reported", "now"))
    summarizer = served(server)
    low, *others = summarizer.estimate([LOW, cough, replace(LOW, scale="gad7")])
    assert low == estimate.Estimate("openai:stand-in", 3 * prompt_of(server.answered[0]).count("day"))
    assert [(other.score, other.reason) for other in others] == [(None, "too_little_on_mood"), (None, "other_scale")]
    summarizer.summarize([LOW])
    assert len(server.answered) == 3


def test_a_calibration_maps_the_items_that_are_not_denied():
    calibration = estimate.Calibration("", "", "answers", 50, 4.0, [0, 27], [0, 54], [-5, 49], [4, 58])
    ones = ratings.Ratings(np.eye(5)[[1] * 9], [], 9.0)
    on_phq9, on_phq8 = (
        estimate.estimate_from(ones, LOW.findings, scale, "llm", calibration) for scale in ("phq9", "phq8")
    )
    assert on_phq9 == estimate.Estimate("llm", 16, "", 11, 20, "answers", 50, 4.0) and on_phq8.score == 15


def test_the_shipped_calibration_holds_only_for_the_weights_and_prompts_that_were_measured():
    name, prompts = "HuggingFaceTB/SmolLM3-3B", load_prompts()
    revision = tomllib.loads(estimate.CALIBRATIONS.read_text("utf-8"))[name]["revision"]
    measured, other = (SimpleNamespace(settings={"name": name, "revision": text}) for text in (revision, "other"))
    assert estimate.calibration_for(measured, prompts).population == "written_answers"
    assert estimate.calibration_for(other, prompts) is None
    prompts["ratings"]["labels"]["mood"] = "Sadness"
    assert estimate.calibration_for(measured, prompts) is None


def test_the_prompts_file_is_checked(tmp_path):
    edited = write(tmp_path / "mine.toml", BUILT_IN.read_text("utf-8").replace("$outcome", "$score"))
    with pytest.raises(DsgError, match=r"en\.life can fill in only \$outcome"):
        load_prompts(edited)
    with pytest.raises(DsgError, match="Upgrade DSG"):
        load_prompts({"format": 3})


def dataset(folder, score=3):
    texts = ["I feel very low and depressed, and I sleep badly.", "I am sad and hopeless, and I hardly sleep."]
    table = "id,phq8,text\n" + "".join(f'MDD{number},{score},"{text}"\n' for number, text in enumerate(texts))
    prepare(write(folder / "secret-name.csv", table), folder / "data")
    return folder / "data"


def test_no_prompt_depends_on_a_label_an_id_or_a_file_name(tmp_path, server, monkeypatch):
    prompts = []
    for score in (0, 24):
        monkeypatch.setenv("DSG_CACHE", str(tmp_path / f"cache{score}"))
        server.answered.clear()
        dsg("summarize", dataset(tmp_path / str(score), score), *served_by(server))
        prompts.append(sorted(map(prompt_of, server.answered)))
    assert prompts[0] == prompts[1] and not re.search("MDD|secret", str(prompts))


def test_the_command_says_where_text_goes_and_going_back_costs_nothing(tmp_path, server):
    data = dataset(tmp_path)
    assert "Nothing was sent" in dsg("summarize", data, *served_by(server), "--dry-run") and not server.calls
    printed = dsg("summarize", data, *served_by(server))
    assert f"for openai:stand-in at {server.address[7:]}" in printed and "sleep" not in printed
    first, sent = comparable(data), len(server.answered)
    assert "127.0.0.1" not in str(first) and all(len(row["item_status"]) == 9 for row in first.values())
    mine = write(tmp_path / "mine.toml", BUILT_IN.read_text("utf-8").replace("Rate the", "Score the"))
    dsg("summarize", data, *served_by(server), "--prompts", mine)
    assert "now holds" in dsg("summarize", data, *served_by(server, "openai-batch"))
    assert len(server.answered) == sent + 2 and comparable(data) == first
    assert "already holds" in dsg("summarize", data, *served_by(server))


def test_a_failed_interview_is_named_and_kept_only_on_request(tmp_path, server):
    def reply(body):
        is_refused = "hopeless, and" in prompt_of(body) and "Rate the participant" in prompt_of(body)
        return completion(None, refusal="No.") if is_refused else plausible_reply(body)

    server.reply, data = reply, dataset(tmp_path)
    printed = dsg("summarize", data, *served_by(server), fails=True)
    assert "MDD1: refused, so the LLM failed" in printed and "MDD0" not in printed
    assert "summary_note" not in rows_by_id(data)["MDD0"]
    assert "MDD1: kept" in dsg("summarize", data, *served_by(server), "--keep-failed")
    assert [len(rows_by_id(data)[name]["item_status"]) for name in ("MDD0", "MDD1")] == [9, 0]


def test_a_key_in_the_environment_is_no_consent(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "at this process" in dsg("summarize", dataset(tmp_path), "--preset", "tiny")
    assert not server.calls
