import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_dsg import LLMOptions, TableBuilder
from datasets_dsg.finding import Finding, Findings
from datasets_dsg.findings import Finder
from datasets_dsg.findings.local import ask_local
from datasets_dsg.findings.network import DENIED, NOTHING, REPORTED, VERDICTS
from datasets_dsg.findings.passages import passages
from datasets_dsg.findings.small import WEIGHTS
from datasets_dsg.findings.statements import statements
from datasets_dsg.findings.training.dialogues import as_recognised, read_dialogues
from datasets_dsg.findings.verdicts import without_stray_items
from datasets_dsg.folder import interviews_of
from datasets_dsg.languages.identify import language_of
from datasets_dsg.record import Interview, Turn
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
    assert all(own.turn == 41 for own in findings.flagged)


@pytest.mark.parametrize(
    "question",
    [
        "Now, sorry to ask this, I have to ask it of anyone who is anxious. Have you thought about harming yourself?",
        "I need to ask about any thoughts of killing yourself or hurting yourself in the past two weeks. "
        "Is that something that has come up for you at all?",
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
    flags = {own.id: found.flag for own, found in zip(exchanges, Finder().check(exchanges), strict=True)}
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
    covered = {index for own in statements([Turn(text)]) for index in range(own.place.start, own.place.end)}
    assert all(index in covered for index, character in enumerate(text) if character.isalnum())


def test_findings_survive_a_dataset_row():
    findings = read(("", "I cannot sleep. Ich will nicht mehr leben."))
    assert findings.found and findings.unchecked and Findings.from_row(findings.columns()) == findings


def test_the_shipped_model_is_small_and_its_dialogues_parse():
    assert WEIGHTS.stat().st_size < 30e6
    assert all(own.allowed.any(2).all() and len(own.allowed) == len(own.statements) for own in read_dialogues())


def test_passages_show_every_word_once_and_nobody_can_forge_a_label():
    turns = [Turn(" ".join(f"w{n}" for n in range(100)), "Well?"), *[Turn("I said [A0] that.", "Next?")] * 300]
    said = statements(turns)
    shown = passages(turns, said, True, len, 10**6)
    assert len(shown) == 2 and {index for own in shown for index in own.statements.values()} == set(range(len(said)))
    assert [word for word in shown[0].text.split() if word[0] == "w"] == turns[0].text.split()
    assert shown[0].text.count("[A0]") == 1 and "Well?" not in passages(turns, said, False, len, 10**6)[0].text
    assert all(len(own.text) < 450 for own in passages(turns, said, True, len, 400))


def served(server, *findings):
    keys = ("statement", "item", "verdict")
    reply = {"findings": [dict(zip(keys, own, strict=True)) for own in findings]}
    server.reply = lambda body: completion(json.dumps(reply))
    return Finder(LLMOptions("openai:stand-in", base_url=server.url))


def test_a_servers_llm_does_the_finding_but_cannot_lower_the_flag(server):
    said = interview(("Well?", "The shed roof leaks. I cannot sleep. I want to die."))
    finder = served(server, ("A0", "mood", "reported"), ("A2", "self_harm", "denied"))
    (findings,) = finder.find([said])
    assert statuses(findings) == {"mood": "reported", "self_harm": "reported"} and findings.level == "thoughts"
    assert said.words_at(findings.supporting("mood")[0]) == "The shed roof leaks."
    assert findings.found_by == finder.found_by and "[A1] I cannot sleep." in prompt_of(server.answered[0])


def test_a_servers_llm_can_raise_the_flag(server):
    assert served(server, ("A0", "self_harm", "urgent")).find([interview(("", CHAT))])[0].level == "urgent"


def test_an_llm_that_cites_nothing_real_leaves_the_small_models_findings(server):
    said = interview(("", "I cannot sleep. I want to die."))
    finder = served(server, ("Z9", "mood", "reported"))
    assert finder.find([said]) == Finder().check([said]) and finder.find([said])[0].found_by != finder.found_by


def test_a_small_llm_is_not_asked():
    assert Finder(LLMOptions(LLM)).found_by == Finder().found_by


def nothing_in(count):
    chances = np.zeros((count, len(ITEMS), len(VERDICTS)), np.float32)
    chances[..., NOTHING] = 1
    return chances


@pytest.mark.parametrize(
    ("count", "signs", "is_kept"),
    [(8, [0.6], True), (150, [0.85], False), (150, [0.6, 0.6], False), (150, [0.9, 0.9], True), (5000, [0.98], True)],
)
def test_a_long_interview_needs_surer_signs_of_an_item_but_not_of_self_harm(count, signs, is_kept):
    chances = nothing_in(count)
    chances[: len(signs), :, REPORTED] = np.array(signs)[:, None]
    kept = without_stray_items(chances)[..., REPORTED].any(0)
    assert kept.tolist() == [is_kept] * 8 + [True]


def asked_locally(small, on_sleep):
    """The chances, where the LLM finds all but sleep normal, and points at the eighteenth statement."""
    turns = [Turn(f"Statement number {n} is here.") for n in range(len(small))]

    def answer(request):
        if "unknown" in request.options:
            return on_sleep if "sleep" in request.opening else [0.001, 0.9, 0.099]
        return [float(option in ("B", "B7")) + 1e-6 for option in request.options]

    conversation, replies = ask_local(passages(turns, statements(turns), True, len, 10**6), small), None
    with pytest.raises(StopIteration) as finished:
        while True:
            replies = list(map(answer, conversation.send(replies)))
    return finished.value.value


@pytest.mark.parametrize(("impaired", "verdict"), [(0.55, DENIED), (0.99, REPORTED)])
def test_a_plain_denial_outranks_only_an_llms_doubtful_report(impaired, verdict):
    small, sleep = nothing_in(25), ITEMS.index("sleep")
    small[17, sleep, [NOTHING, DENIED]] = 0.05, 0.95
    small[18, sleep, [NOTHING, REPORTED]] = 0.6, 0.4
    assert asked_locally(small, [impaired, 1 - impaired, 0])[17, sleep].argmax() == verdict


def test_a_local_llm_decides_the_items_and_points_at_their_places():
    small = nothing_in(25)
    small[3, ITEMS.index("mood"), [NOTHING, REPORTED]] = 0.3, 0.7
    chances = asked_locally(small, [0.999, 0.0005, 0.0005])
    assert np.argwhere(chances[..., REPORTED] > 0.5).tolist() == [[17, ITEMS.index("sleep")]]
    # Its "no" to what nobody spoke of is no denial.
    assert np.argwhere(chances[..., DENIED] > 0.5)[:, 1].tolist() in ([], [ITEMS.index("mood")])
