import numpy as np
import pytest
from safetensors import safe_open

from datasets_dsg.evidence import check_self_harm, find_item_evidence, judge_for
from datasets_dsg.evidence.classifier import fitted_file, load_classifier
from datasets_dsg.evidence.refit import problems
from datasets_dsg.evidence.statements import statements
from datasets_dsg.summaries.support import check_summary
from modeling_dsg.scales import ITEMS

CHAT = "We took the ferry over on Saturday and had lunch by the harbour."


def found(question, answer):
    items = find_item_evidence([answer], [question], ITEMS)
    assert all(quote.text in answer and quote.turn == 1 for item in items for quote in item.quotes)
    return {item.name: item.status for item in items if item.quotes}


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Any trouble sleeping?", "No, I sleep fine.", {"sleep": "denied"}),
        ("", f"{CHAT} Um, I have real trouble getting to sleep.", {"sleep": "reported"}),
        ("Have you been feeling tired?", "Yes.", {"energy": "reported"}),
        ("Have you been feeling tired?", "No.", {"energy": "denied"}),
        ("Are you sleeping well?", "No.", {"sleep": "reported"}),
        ("How is your family?", "My sister is depressed and can't sleep.", {}),
        ("Do you feel hopeless or depressed?", "Sorry, my parking ticket is about to run out.", {}),
        ("", "The rash on my elbow started on Tuesday.", {}),
        ("你最近睡得怎么样？", "晚上总是睡不着。", {"sleep": "reported"}),
        ("", "我妈妈最近总是失眠。", {}),
    ],
)
def test_an_item_rests_on_the_participants_own_words(question, answer, expected):
    assert found(question, answer) == expected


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
    chat = CHAT if answer.isascii() else "周末我们坐船去了海边，还吃了午饭。"
    check = check_self_harm([chat] * 40 + [answer, chat], [""] * 40 + [question, ""])
    assert check.status == ("raised" if raised else "not found")
    assert all(quote.turn == 41 and quote.text in answer for quote in check.quotes)


def test_finding_nothing_in_another_language_is_not_a_clear_result():
    assert (
        check_self_harm(["El sábado fuimos al puerto y comimos pescado con unos amigos."], [""]).status == "not checked"
    )


def test_statements_are_verbatim_and_lose_no_word():
    turn = "First <b>one</b>.  Then " + "on and on, " * 40 + "\nthe end"
    pieces = [quote.text for quote in statements([turn])]
    assert all(piece in turn for piece in pieces) and " ".join(pieces).split() == turn.split()


def test_a_summary_keeps_no_invented_quotation_or_number():
    summary = (
        'The participant has trouble sleeping. The participant lost their job. They said "I hate my life". '
        'Their PHQ-8 score is 19. They said "hardly sleep".'
    )
    sentences = {sentence.text: sentence.turns for sentence in check_summary(summary, [CHAT, "I can hardly sleep."])}
    assert list(sentences) == [
        "The participant has trouble sleeping.",
        "The participant lost their job.",
        'They said "hardly sleep".',
    ]
    assert 2 in sentences["The participant has trouble sleeping."] and not sentences["The participant lost their job."]


def test_a_summary_may_not_pose_as_dialogue_or_invent_a_cause():
    summary = "Participant: I never sleep. It is awful.\nThe participant cannot sleep due to the late bus."
    (sentence,) = check_summary(summary, ["The bus was late.", "I cannot sleep."])
    assert sentence.text.endswith("late bus.") and not sentence.turns


@pytest.mark.parametrize(
    ("turn", "mistaken", "right"),
    [
        ("My sister has insomnia, and takes pills.", "The participant has insomnia.", "Their sister has insomnia."),
        ("老伴有糖尿病，我放心不下。", "受访者患有糖尿病。", "受访者的老伴患有糖尿病。"),
    ],
)
def test_a_summary_may_not_give_a_relatives_trouble_to_the_participant(turn, mistaken, right):
    assert [sentence.turns for sentence in check_summary(f"{mistaken}\n{right}", [turn])] == [[], [1]]


def test_the_shipped_classifiers_match_their_examples_and_embedders():
    for problem in problems():
        with safe_open(fitted_file(problem.name, problem.language), "np") as file:
            assert file.metadata()["digest"] == problem.digest, "Run python -m datasets_dsg.evidence.refit"
        live = judge_for(problem.language).embedder(problem.texts[-2:])
        np.testing.assert_allclose(load_classifier(problem.name, problem.language).known[-2:], live, atol=0.003)
