import re
import time

import numpy as np
import pytest

from datasets_dsg.attribution import Attribution, Speaker
from datasets_dsg.record import Aside, Interview, Turn
from datasets_dsg.redaction import shared_redactor
from datasets_dsg.redaction.identifiers import find_identifiers
from datasets_dsg.redaction.words import words_of
from modeling_dsg.errors import DsgError


def redacted(answer, question=""):
    return shared_redactor().redact(Interview([Turn(answer, question)])).texts[0]


def as_recognised(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


IDENTIFYING = [
    ("", "My name is Priya Raman and I sleep badly.", "Priya Raman"),
    ("What is your name?", "Um, it's Oyelaran, Femi Oyelaran.", "Femi Oyelaran"),
    ("", "My sister Helena moved to Aberdeen and I miss her.", "Helena Aberdeen"),
    ("", "I work at Sainsbury's and I used to work for Deloitte.", "Sainsbury Deloitte"),
    ("", "I saw Dr. Okonkwo about it.", "Okonkwo"),
    ("And your date of birth?", "The twenty third of, uh, May, nineteen seventy one.", "twenty third May seventy"),
    ("And your date of birth?", "Oh four, eleven, ninety four.", "four eleven ninety"),
    ("", "I was born on March 3rd, 1988.", "March 3rd 1988"),
    ("", "I have lived at 14 Alder Grove for years.", "14 Alder Grove"),
    ("", "It is the one at twenty seven Birch Avenue.", "twenty seven Birch Avenue"),
    ("What is your address?", "Flat two, Marlowe House, Leeds, LS six, two QT.", "two Marlowe Leeds LS six QT"),
    (
        "",
        "If it is late, ring me on oh seven seven double oh, nine zero zero, four six one.",
        "seven nine zero four six",
    ),
    ("", "You can ring 07700 900123 day or night.", "07700 900123"),
    ("", "Ring 020 7946 0123, 9:30 is best.", "7946 0123"),
    ("", "It is oh seven seven double oh nine zero zero one two three days or nights.", "seven nine zero three"),
    ("", "My number is 555-010-4477 if you need it.", "555 010 4477"),
    ("", "Write to me, it is kit dot marsh at example dot org.", "kit marsh example"),
]


@pytest.mark.parametrize("form", [str, as_recognised])
@pytest.mark.parametrize(("question", "answer", "identifiers"), IDENTIFYING)
def test_identifiers_go_whether_written_or_recognised(question, answer, identifiers, form):
    left = as_recognised(redacted(form(answer), form(question))).split()
    assert not set(identifiers.lower().split()) & set(left)


def test_written_forms_get_their_kind():
    said = "It is kit.m@example.org, or +44 7700 900461, record AB123456, since 03/04/1988 at LS6 2QT."
    assert redacted(said) == "It is [EMAIL_1], or +[NUMBER_1], record [NUMBER_2], since [DATE_1] at [ADDRESS_1]."


@pytest.mark.parametrize("form", [str, as_recognised])
@pytest.mark.parametrize(
    "said",
    [
        "I take Sertraline, 100 mg, and last March I took thirty pills of Paracetamol.",
        "I wake at 3:30 or four, five nights out of seven, and it began in 2019.",
        "I wish I had never been born. I have twenty five tablets and I may take them on the fifth of June.",
        "I am forty two years old and it is a ten minute drive down the road.",
        "I live on my own, and I took 50 Co-codamol.",
        "I live at home, with 50 Co-codamol in a drawer.",
        "I owe 250000 pounds and I walk 12000 steps.",
        "I feel hopeless, tired and worthless, and I want to die.",
    ],
)
def test_what_a_clinician_needs_stays(said, form):
    assert redacted(form(said)) == form(said)


def test_a_name_that_is_also_a_word_stays_where_it_is_the_word():
    turns = [Turn("my name is will"), Turn("i have no will to live and i will end it")]
    attribution = Attribution((Speaker("Will Hope", 20, True),))
    turns.append(Turn("there is no hope for me"))
    result = shared_redactor().redact(Interview(turns, attribution=attribution))
    assert result.texts == ["my name is [NAME_1]", turns[1].text, turns[2].text]


def test_a_placeholder_follows_its_person_through_questions_and_answers():
    turns = [
        Turn("I am Anna Lindqvist, and my brother is Tomas Lindqvist.", "Hello Anna.", 1.0, 4.0),
        Turn("Tomas's flat is in Glasgow.", "Does Tomas live in Glasgow?"),
    ]
    result = shared_redactor().redact(Interview(turns, id="7", score=3))
    assert result.turns[0] == Turn("I am [NAME_1], and my brother is [NAME_2].", "Hello [NAME_1].", 1.0, 4.0)
    assert result.texts[1] == "[NAME_2]'s flat is in [PLACE_1]."
    assert result.turns[1].question == "Does [NAME_2] live in [PLACE_1]?"
    assert (result.id, result.score) == ("7", 3)


def test_what_was_set_aside_is_redacted_like_the_turns():
    aside = Aside("Anna Lindqvist rang from 07700 900123.", "note", "line 3", "Did Anna ring?")
    result = shared_redactor().redact(Interview([Turn("I am Anna Lindqvist and I sleep badly.")], set_aside=[aside]))
    assert result.set_aside == [Aside("[NAME_1] rang from [NUMBER_1].", "note", "line 3", "Did [NAME_1] ring?")]


def test_a_name_is_found_past_the_model_s_window():
    assert "Helena" not in redacted("I did not sleep at all and so " * 40 + "I rang my sister Helena.")


def test_another_language_is_refused_and_not_passed_through():
    with pytest.raises(DsgError, match="P9 is not in English"):
        shared_redactor().redact(Interview([Turn("我叫王小明，住在北京，最近睡得不好。")], id="P9"))


@pytest.mark.parametrize("unit", ["one ", "road ", "Anna ", "a.", "dot ", "x at ", "a"])
def test_the_rules_take_time_in_proportion_to_the_text(unit):
    texts, started = ["Your name, address and date of birth?", unit * 20_000], time.process_time()
    find_identifiers(texts, [words_of(text, np.zeros((0, 4), np.float32)) for text in texts], {"anna"})
    assert time.process_time() - started < 3
