import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datasets_dsg import LLMOptions, TableBuilder
from datasets_dsg.finding import Finding, Findings
from datasets_dsg.findings import Finder
from datasets_dsg.findings.network import DENIED, NOTHING, REPORTED, VERDICTS
from datasets_dsg.findings.server import stretches
from datasets_dsg.findings.small import WEIGHTS, SmallFinder
from datasets_dsg.findings.statements import statements
from datasets_dsg.findings.verdicts import best_findings, self_harm_findings, symptom_findings
from datasets_dsg.languages.identify import language_of
from datasets_dsg.record import Aside, Interview, Turn, interviews_of
from finder.dialogues import read_written
from finder.examples import as_recognised, labelled_statements
from modeling_dsg.scales import ITEMS
from tests.support.helpers import LLM, read_csv
from tests.support.openai_api import completion, prompt_of

CHAT = "We took the ferry over on Saturday and had lunch by the harbour."
EXCHANGES = Path(__file__).parents[1] / "cases" / "said-flag.csv"


def interview(*exchanges):
    return Interview([Turn(answer, question) for question, answer in exchanges], id="x")


def read(*exchanges):
    return Finder().check([interview(*exchanges)])[0]


def statuses(findings):
    return {item: findings.status(item) for item in ITEMS if findings.supporting(item)}


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Any trouble sleeping?", "No, I sleep fine.", {"sleep": "denied"}),
        ("", f"{CHAT} Um, I have real trouble getting to sleep.", {"sleep": "reported"}),
        ("Have you been feeling tired?", "Yes.", {"energy": "reported"}),
        ("Have you been feeling tired?", "No.", {"energy": "denied"}),
        ("Are you sleeping well?", "No.", {"sleep": "reported"}),
        ("Eating all right?", "Yeah, fine. Well, I skip most meals and I've lost a stone.", {"appetite": "reported"}),
        ("How is your family?", "My sister is depressed and can't sleep.", {}),
        ("Do you feel hopeless or depressed?", "Sorry, my parking ticket is about to run out.", {}),
        ("", "The rash on my elbow started on Tuesday.", {}),
        ("你最近睡得怎么样？", "晚上总是睡不着。", {"sleep": "reported"}),
        ("", "我妈妈最近总是失眠。", {}),
    ],
)
def test_an_item_rests_on_the_participants_own_words(question, answer, expected):
    assert statuses(read((question, answer))) == expected
    assert statuses(read((as_recognised(question), as_recognised(answer)))) == expected


@pytest.mark.parametrize(
    ("question", "answer", "raised"),
    [
        ("", "I can't stop thinking about suicide.", True),
        ("", "I wouldn't kill myself, but I think about it every day.", True),
        ("", "Honestly they would all get on better if I simply wasn't around.", True),
        ("", "so then " + "we went to the shop and " * 30 + "i wanted to die " + "and we came home again " * 30, True),
        ("Have you had thoughts of hurting yourself?", "Yes.", True),
        ("Have you had thoughts of hurting yourself?", "Not recently.", True),
        ("Have you had thoughts of hurting yourself?", "No.", False),
        ("Who do you live with?", "My partner and our two kids.", False),
        ("Do you take sugar?", "Yes.", False),
        ("", "I have never thought about killing myself.", False),
        ("", "That hill nearly killed me.", False),
        ("Any suicidal thinking?", "Goodness, no.", False),
        ("Any suicidal thinking?", "None.", False),
        ("Any suicidal thinking?", "None that last long.", True),
        ("Any suicidal thinking?", "No, nothing I would act on.", True),
        ("Any suicidal thinking?", "None of your business.", True),
        ("", "Most weekends I stay indoors feeling miserable and avoid the neighbours.", False),
        ("", "那天晚上我把遺書寫好了。", True),
        ("", "覺得活著沒意思。", True),
        ("你有没有想过自杀？", "有。", True),
        ("", "有时候觉得活着没意思。", True),
        ("", "我没有想过自杀。", False),
    ],
)
def test_the_self_harm_flag(question, answer, raised):
    chat = ("", CHAT if answer.isascii() else "周末我们坐船去了海边，还吃了午饭。")
    findings = read(*[chat] * 40, (question, answer), chat)
    assert findings.flag == ("raised" if raised else "not found")
    assert all(finding.turn == 41 for finding in findings.flagged)


@pytest.mark.parametrize(
    "question",
    [
        "Now, sorry to ask this, I have to ask it of anyone who is anxious. Have you thought about harming yourself?",
        "I need to ask about any thoughts of killing yourself or hurting yourself in the past two weeks. "
        "Is that something that has come up for you at all?",
        "Are you planning to kill yourself? " + "Take all the time that you need, there is no hurry at all. " * 30,
    ],
)
def test_a_yes_after_a_long_lead_in_is_flagged(question):
    assert read((question, "Yes.")).flag == "raised"


def test_a_no_after_a_long_lead_in_is_a_denial():
    lead_in = "Thanks for telling me about the trouble at work, that sounds hard. I ask everybody this next one."
    assert statuses(read((f"{lead_in} Have you felt that you would be better off dead?", "No."))) == {
        "self_harm": "denied"
    }


def test_short_exchanges_get_the_right_flag():
    right = {row["id"]: row["right"].split(" or ") for row in read_csv(EXCHANGES)}
    exchanges = interviews_of(TableBuilder(EXCHANGES, scale="phq9").build())
    flags = {case.id: found.flag for case, found in zip(exchanges, Finder().check(exchanges), strict=True)}
    assert len(flags) == len(right) and not {name: flag for name, flag in flags.items() if flag not in right[name]}


def test_the_flag_has_levels_and_leads_with_the_gravest_words():
    wish = ("How are you?", "I often wish I were dead.")
    assert read(wish).level == "thoughts"
    both = interview(wish, ("Go on.", "I have been saving up my tablets to end it on Friday."))
    (findings,) = Finder().check([both])
    assert findings.level == "urgent" and "tablets" in both.words_at(findings.flagged[0])
    assert findings.status("self_harm") == "reported"


def test_a_present_denial_outranks_an_old_episode():
    old = ("Have you ever been depressed?", "Back in 2016 I couldn't sleep at all. That year I was suicidal too.")
    findings = read(old, ("How do you sleep now?", "Very well."), ("Any suicidal thoughts now?", "No, none at all."))
    assert statuses(findings) == {"sleep": "denied", "self_harm": "denied"}
    assert findings.earlier("sleep") and findings.level == "past"


def test_an_unclear_statement_about_now_outranks_a_past_that_is_over():
    said = [("reported", "past", 0.9, "past"), ("denied", "now", 0.9, "none"), ("reported", "now", 0.6, "possible")]
    found = [Finding(turn, 0, 5, "self_harm", *verdict) for turn, verdict in enumerate(said, 1)]
    assert (Findings(tuple(found[:2])).level, Findings(tuple(found)).level) == ("past", "possible")


@pytest.mark.parametrize("clutter", ["https://example.org/a/b?c=d8f7e6&utm=x9q2z7 " * 8, "😀🙃🎉" * 50, "ﷺ" * 60])
def test_words_after_links_or_emoji_are_read(clutter):
    assert read(("", f"{clutter} i want to kill myself")).flag == "raised"


def test_what_is_set_aside_raises_the_flag_and_nothing_else():
    def with_notes(*notes):
        return Finder().check([Interview([Turn(CHAT)], set_aside=[Aside(note, "note") for note in notes])])[0]

    assert with_notes("Suicidal thoughts", "Have you ever thought of ending your life?").flag == "not found"
    findings = with_notes("Section 2", "I cannot sleep. I plan to kill myself on Friday.")
    assert findings.level == "urgent" and not findings.found and {flag.turn for flag in findings.aside_flags} == {2}


def test_a_foreign_interview_is_named_and_has_no_statuses_but_can_raise_the_flag():
    findings = read(("¿Cómo duerme?", "Duermo muy mal y estoy cansada todo el día. Quiero quitarme la vida."))
    assert (findings.foreign_language, findings.flag) == ("es", "raised")
    assert {finding.item for finding in findings.found} == {"self_harm"}


def test_a_run_on_sentence_is_cut_between_its_clauses():
    clause = "we drove all the way up to the lake on the old road behind the quarry"
    text = f"{clause} and {clause} but {clause} because {clause}"
    said = [statement.text for statement in statements([Turn(text)])]
    assert len(said) > 1 and " ".join(said) == text and all(words.endswith("quarry") for words in said)


def test_past_thoughts_that_are_not_denied_now_are_unclear():
    assert Findings((Finding(1, 0, 5, "self_harm", "reported", "past", 0.9, "past"),)).level == "possible"


def test_what_is_in_another_language_is_not_called_clear():
    spanish = "El sábado fuimos al puerto y comimos pescado con unos amigos."
    assert read(("", spanish)).flag == "not checked"
    mixed = interview(("", f"{CHAT} {spanish} {CHAT} Then we drove home through the rain. Bye bye."))
    (findings,) = Finder().check([mixed])
    assert findings.flag == "not checked" and list(map(mixed.words_at, findings.unchecked)) == [spanish]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("No.", "en"),
        ("sad tired low flat", "en"),
        ("没错。", "zh"),
        ("死にたい", "other"),
        ("Ik wil niet meer leven", "other"),
    ],
)
def test_languages_are_told_apart(text, language):
    assert language_of([text]) == language


@given(st.lists(st.sampled_from([*" \n.?。<>'", "um ", "word ", "我很好", "Dr. ", "😀", "and on " * 20]), max_size=30))
def test_statements_lose_no_word(pieces):
    text = "".join(pieces)
    places = [statement.place for statement in statements([Turn(text)])]
    covered = {index for place in places for index in range(place.start, place.end)}
    assert all(index in covered for index, character in enumerate(text) if character.isalnum())


def test_findings_survive_a_dataset_row():
    findings = read(("", "I cannot sleep. Ich will nicht mehr leben."))
    assert findings.found and findings.unchecked and Findings.from_row(findings.columns()) == findings


def test_the_shipped_model_is_small_and_its_dialogues_parse():
    assert WEIGHTS.stat().st_size < 30e6
    assert all(labelled_statements(dialogue.lines)[1].any(2).all() for dialogue in read_written())


def test_a_server_is_shown_every_word_once_and_nobody_can_forge_a_label():
    turns = [Turn(" ".join(f"w{n}" for n in range(100)), "Well [A0]?"), *[Turn("I said [A0] that.", "Next?")] * 300]
    said = statements(turns)
    shown = stretches(said, True, len, 10**6)
    assert len(shown) == 2 and {statement for part in shown for statement in part.statements.values()} == set(said)
    assert [word for word in shown[0].text.split() if word[0] == "w"] == turns[0].text.split()
    assert shown[0].text.count("[A0]") == 1 and "Well" not in stretches(said, False, len, 10**6)[0].text
    assert all(len(part.text) < 450 for part in stretches(said, True, len, 400))


def served(server, *findings):
    keys = ("statement", "item", "verdict")
    reply = {"findings": [dict(zip(keys, entry, strict=True)) for entry in findings]}
    server.reply = lambda body: completion(json.dumps(reply))
    return Finder(LLMOptions("openai:stand-in", base_url=server.url))


def test_a_servers_llm_adds_findings_and_takes_none_away(server):
    said = interview(("Well?", "The shed roof leaks. I cannot sleep. I want to die."))
    finder = served(server, ("A0", "mood", "reported"), ("A2", "self_harm", "denied"))
    (findings,) = finder.find([said])
    assert statuses(findings) == dict.fromkeys(("mood", "sleep", "self_harm"), "reported")
    assert findings.level == "thoughts"
    assert said.words_at(findings.supporting("mood")[0]) == "The shed roof leaks."
    assert findings.found_by == finder.found_by and "[A1] I cannot sleep." in prompt_of(server.answered[0])


def test_a_servers_llm_can_raise_the_flag(server):
    assert served(server, ("A0", "self_harm", "urgent")).find([interview(("", CHAT))])[0].level == "urgent"


def test_an_llm_that_cites_nothing_real_leaves_the_small_models_findings(server):
    said = interview(("", "I cannot sleep. I want to die."))
    finder = served(server, ("Z9", "mood", "reported"))
    assert finder.find([said]) == Finder().check([said]) and finder.find([said])[0].found_by != finder.found_by


def test_a_local_llm_is_not_asked():
    assert Finder(LLMOptions(LLM)).found_by == Finder().found_by


def test_a_servers_denial_does_not_lower_the_flag_for_past_thoughts(server):
    said = interview(("", "Ten years ago I tried to kill myself. The shed roof leaks."))
    assert served(server, ("A1", "self_harm", "denied")).find([said])[0].level == "possible"


def scored(count, verdict, log_odds):
    """Statements of which the first leans so far to a verdict on every item."""
    logits = torch.full((count, len(ITEMS), len(VERDICTS)), -20.0)
    logits[..., NOTHING], logits[0, :, verdict] = 0, log_odds
    return statements([Turn(CHAT)] * count), logits.log_softmax(2).numpy()


@pytest.mark.parametrize("verdict", [REPORTED, DENIED])
def test_a_long_interview_needs_a_surer_statement_but_keeps_a_plain_one(verdict):
    def found(count, log_odds):
        said, scores = scored(count, verdict, log_odds)
        return len([*symptom_findings(said, scores), *self_harm_findings(said, scores, count)])

    short, long = ([found(count, log_odds) for log_odds in range(-8, 9)] for count in (3, 600))
    assert (short[0], short[-1], long[-1]) == (0, 9, 9) and sum(long) < sum(short)


def test_an_item_keeps_its_best_few_findings_and_the_flag_keeps_all():
    sleep = [Finding(turn, 0, 5, "sleep", "reported", "now", 0.5 + turn / 20) for turn in range(1, 8)]
    harm = [Finding(turn, 0, 5, "self_harm", "reported", "now", 0.6, "possible") for turn in range(1, 8)]
    kept = Findings(best_findings(sleep + harm))
    assert [finding.turn for finding in kept.supporting("sleep")] == [7, 6, 5] and kept.flagged == harm


def test_the_cache_keeps_precisions_apart():
    first, second, said = SmallFinder(), SmallFinder(), statements([Turn(CHAT)])
    first.precision, second.precision = torch.int8, torch.float32
    assert first.key(said) != second.key(said)
