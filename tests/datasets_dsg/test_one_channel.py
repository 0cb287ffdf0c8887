"""Recordings in which everybody shares one channel."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_dsg import ReadOptions
from datasets_dsg.attribution import UnclearSpeakers
from datasets_dsg.findings import Finder
from datasets_dsg.read.cues import Cue
from datasets_dsg.read.files import File
from datasets_dsg.read.rttm import read_rttm
from datasets_dsg.reading import read_interview
from datasets_dsg.recordings import files
from datasets_dsg.recordings.corrections import reassign, swap_speakers
from datasets_dsg.recordings.dialogue import after_swapping, find_participant, to_interview
from datasets_dsg.recordings.diarization import CERTAIN, Phrase, phrases_by_rttm
from datasets_dsg.recordings.sound import RATE, decode, mono
from datasets_dsg.recordings.transcription import Word
from modeling_dsg import DsgError
from tests.support.helpers import SHARED, dsg
from tests.support.sound import ASR, encode, needs_real_speech, needs_synthesiser, read, save, voiced

SELF_HARM = "Have you had thoughts of killing yourself?"
LINES = [
    "Good morning. How have you been sleeping?",
    "I have trouble sleeping every night.",
    "How is your mood these days?",
    "I feel sad and hopeless every day.",
    "Do you enjoy your work?",
    "I do not enjoy anything any more.",
    SELF_HARM,
    "Yes.",
]
PHONE = SHARED / "voices/conversations/phone.flac"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    interviewer, participant, times = voiced(folder, LINES)
    return encode(folder / "interview.m4a", (interviewer + participant) / 2), times


@needs_synthesiser
def test_one_command_makes_a_report_of_the_answers_alone(recording, tmp_path):
    path, times = recording
    printed = dsg("assess", path, "--out", tmp_path, "--preset", "tiny")
    report = json.loads((tmp_path / "interview.json").read_text())
    assert [turn["start"] for turn in report["transcript"]] == pytest.approx(times, abs=0.3)
    assert "?" not in str([turn["text"] for turn in report["transcript"]])
    assert report["transcript"][-1]["text"] == "Yes." and "yourself?" in report["transcript"][-1]["question"]
    assert report["self_harm"] == "raised"
    assert re.search(r"participant: 'Speaker 2'(?s:.*)Speaker 1 at 00:00: .Good", printed)


@needs_synthesiser
def test_a_speaker_is_picked_by_name_and_a_wrong_name_shows_their_sentences(recording):
    assert read(recording[0], participant="Speaker 1", audio="none").texts[0].startswith("Good morning")
    with pytest.raises(UnclearSpeakers, match=r'(?s)no speaker .Ann.*Speaker 2 at 00:0\d: "I have trouble'):
        read(recording[0], participant="Ann")


@needs_synthesiser
def test_participant_only_is_refused_for_two_voices(recording):
    with pytest.raises(UnclearSpeakers, match=r"two voices.*Leave --participant-only out") as caught:
        read(recording[0], participant_only=True)
    assert caught.value.option == "speakers" and all(speaker.samples for speaker in caught.value.speakers)
    assert "mood" in str(read(recording[0], participant_only=True, speakers=1, audio="none").texts)


@needs_synthesiser
def test_a_reviewer_moves_a_turn_and_the_voice_follows(recording):
    options = ReadOptions(asr=ASR)
    before = read_interview(recording[0], options)
    moved = read_interview(
        recording[0], reassign(options, before.turns[0].start, before.turns[0].end, to_participant=False)
    )
    assert moved.texts == before.texts[1:] and before.texts[0] in moved.turns[0].question
    assert np.array_equal(moved.audio.values, before.audio.values[1:])


@needs_synthesiser
def test_a_participant_who_hardly_speaks_keeps_every_answer(tmp_path):
    questions = [
        "Thank you for coming in this morning. Do you sleep well at night?",
        "Do you enjoy your work?",
        SELF_HARM,
    ]
    lines = [line for pair in zip(questions, ["No.", "No.", "Yes."], strict=True) for line in pair]
    interviewer, participant, times = voiced(tmp_path, lines)
    interview = read(save(tmp_path / "a.wav", (interviewer + participant) / 2), audio="none")
    assert [turn.start for turn in interview.turns] == pytest.approx(times, abs=0.3) and interview.texts[-1] == "Yes."


@needs_synthesiser
def test_without_the_speakers_extra_the_message_gives_the_commands(recording, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: name != "resemblyzer")
    with pytest.raises(DsgError, match=r'pip install "\.\[speakers\]".*--no-deps resemblyzer'):
        read(recording[0])


@needs_real_speech
def test_a_real_call_asks_who_the_participant_is_and_then_keeps_to_them():
    with pytest.raises(UnclearSpeakers, match="not clear who the participant is"):
        read(PHONE)
    with pytest.raises(UnclearSpeakers, match="two voices"):
        read(PHONE, participant_only=True)
    turns = read(PHONE, participant="Speaker 2", audio="none").turns
    theirs = [
        cue for cue in read_rttm(File.read(PHONE.with_suffix(".reference.txt"), 10**6)) if cue.speaker.endswith("1")
    ]
    right = sum(max(0, min(turn.end, cue.end) - max(turn.start, cue.start)) for turn in turns for cue in theirs)
    assert right > 8 and right > 0.75 * sum(turn.end - turn.start for turn in turns)


def reader(name, start, end):
    return mono(decode(SHARED / f"voices/readers/{name}.opus", []))[start * RATE : end * RATE]


@needs_real_speech
def test_one_voice_alone_is_the_participants_only_if_the_user_says_so(tmp_path):
    path = save(tmp_path / "a.wav", reader("1998-F", 0, 28))
    with pytest.raises(UnclearSpeakers, match=r"one voice alone.*--participant-only") as caught:
        read(path)
    assert caught.value.option == "participant_only"
    interview = read(path, participant_only=True, audio="none")
    assert interview.turns[-1].end > 26 and not interview.set_aside and not interview.turns[0].question


@needs_real_speech
def test_a_third_person_is_kept_from_the_score(tmp_path):
    parts = [reader("1998-F", 0, 10), reader("1688-M", 0, 11), reader("3080-F", 0, 7)]
    path = save(tmp_path / "a.wav", np.concatenate([np.pad(part, (0, RATE)) for part in parts]))
    with pytest.raises(UnclearSpeakers, match=r"third voice is heard at 00:2.*--speakers 3"):
        read(path)
    interview = read(path, participant="Speaker 1", audio="none")
    assert interview.turns[-1].end < 11
    assert {(aside.reason, aside.start > 22) for aside in interview.set_aside} == {
        ("interviewer", False),
        ("speaker", True),
    }
    assert read(path, participant="Speaker 3", speakers=3, audio="none").turns[0].start > 22


def phrases(*said):
    """Each is a speaker's number (0 for a voice without a name), the words, and perhaps a certainty."""
    return [
        Phrase(text, f"Speaker {number}" if number else "", 3 * index, 3 * index + 2, *certainty)
        for index, (number, text, *certainty) in enumerate(said)
    ]


def interview_of(*said, options=None):
    options, spoken = options or ReadOptions(), phrases(*said)
    return to_interview(spoken, after_swapping(spoken, {"Speaker 2"}, options), options, Path("a.wav"))


OPENING = [(1, "How have you been?"), (2, "Not too bad, all in all.")]


@pytest.mark.parametrize("certainty", [0.1, 9])
def test_a_yes_in_the_interviewers_voice_is_set_aside_with_its_question(certainty):
    interview = interview_of(*OPENING, (1, SELF_HARM), (1, "Yes.", certainty), (1, "Do you sleep well?"), (2, "No."))
    (aside,) = interview.set_aside
    assert (aside.text, aside.reason, aside.where, aside.question) == ("Yes.", "speaker", "00:09", SELF_HARM)
    assert (interview.turns[-1].question, interview.turns[-1].text) == ("Do you sleep well?", "No.")


def test_an_answer_that_leans_to_the_participant_is_theirs():
    interview = interview_of(*OPENING, (1, SELF_HARM, 0.1), (2, "Yes.", 0.1))
    assert (interview.turns[-1].question, interview.turns[-1].text) == (SELF_HARM, "Yes.") and not interview.set_aside


def test_the_answer_to_a_doubtful_question_stays_with_it():
    interview = interview_of(*OPENING, (1, "Do you sleep well?"), (2, SELF_HARM, 0.1), (2, "Yes."))
    assert len(interview.turns) == 1 and interview.set_aside[-1].question == SELF_HARM


def test_no_quotation_runs_across_doubtful_words():
    interview = interview_of(*OPENING, (2, "I wish I were dead.", 0.2), (2, "That is all."))
    assert interview.texts == [OPENING[1][1], "That is all."] and interview.set_aside[0].text == "I wish I were dead."


def test_a_statement_that_is_wrongly_heard_as_the_interviewers_still_raises_the_flag():
    def heard(words, certainty):
        return interview_of(*OPENING, (1, SELF_HARM, 9), (2, "No, never.", 9), (1, words, certainty))

    wrongly, rightly = heard("I plan to kill myself on Friday.", 9), heard("We ask everybody about suicide.", 9)
    assert [(aside.reason, aside.where) for aside in wrongly.set_aside] == [("interviewer", "00:12")]
    assert [bool(found.aside_flags) for found in Finder().check([wrongly, rightly])] == [True, False]
    assert not heard("I have my own microphone.", CERTAIN).set_aside


def test_corrections_settle_a_doubt_and_outlast_a_swap():
    said = [*OPENING, (1, SELF_HARM), (1, "Yes.", 9), (1, "Goodbye.")]
    (aside,) = interview_of(*said).set_aside
    options = reassign(ReadOptions(), aside.start, aside.end, to_participant=True)
    assert interview_of(*said, options=options).texts == [OPENING[1][1], "Yes."]
    assert interview_of(*said, options=swap_speakers(options)).texts == [OPENING[0][1], SELF_HARM, "Goodbye."]


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["{} or not?", "{} so."]), st.sampled_from([0, 0.3, 1, 5])))
)
def test_no_word_is_lost_that_may_be_the_participants_and_no_other_is_scored(said):
    said = [(2, "<>."), *((who, text.format(f"<{n}>"), sure) for n, (who, text, sure) in enumerate(said))]
    interview = interview_of(*said)
    for who, text, *certainty in said:
        scored, aside = text in str(interview.texts), text in [aside.text for aside in interview.set_aside]
        assert scored + aside == 1 if who != 1 or certainty == [0] else not scored
        assert scored or "?" in text or text in str(interview.set_aside)


ASKING = [(1, "How do you sleep?"), (2, "Badly.")]


@pytest.mark.parametrize(
    ("said", "participant"),
    [
        (ASKING * 3, "Speaker 2"),
        ([(1, "Hello."), *[(3 - who, text) for who, text in ASKING * 3]], "Speaker 1"),
        ([(1, "How do you sleep?"), (2, "Badly, and always. You know?")] * 2, None),
        (ASKING * 3 + [(3, "Do you eat well?"), (2, "No.")] * 3, "Speaker 2"),
        ([*ASKING * 3, (3, "She hardly eats.")], None),
        (ASKING * 3 + [(1, "I see."), (2, "And what about you?")] * 3, None),
        (ASKING * 3 + [(1, "I see."), (2, "We chat on.")] * 20, None),
        ([*ASKING * 3, (0, "She hardly eats.")], None),
    ],
)
def test_the_participant_is_who_answers_where_that_is_plain(said, participant):
    if participant:
        assert find_participant(phrases(*said), ReadOptions(), Path("a.wav")) == {participant}
    else:
        with pytest.raises(UnclearSpeakers, match=r'--participant "Speaker 2"(?s:.*)Speaker 1 at 00:00: "How do'):
            find_participant(phrases(*said), ReadOptions(), Path("a.wav"))


def test_naming_a_second_speaker_where_one_voice_is_heard_gives_the_remedy():
    with pytest.raises(UnclearSpeakers, match=r"one voice alone.*--speakers 2"):
        find_participant(phrases(OPENING[0]), ReadOptions(participant="Speaker 2"), Path("a.wav"))


def test_with_redaction_the_question_gives_times_and_no_words():
    with pytest.raises(UnclearSpeakers, match="Speaker 2 at 00:03") as caught:
        find_participant(phrases(*OPENING), ReadOptions(redact=True), Path("a.wav"))
    assert "too bad" not in str(caught.value) + repr(caught.value.speakers)


def test_words_that_an_rttm_file_gives_to_both_or_neither_follow_their_sentence_or_stay_in_doubt():
    words = [
        Word(f" {text}", n / 2, n / 2 + 0.4) for n, text in enumerate(["I", "sleep", "so", "badly.", "Really?", "Yes."])
    ]
    said = phrases_by_rttm(words, [Cue("", "A", 0, 2), Cue("", "B", 0.5, 1), Cue("", "B", 2, 2.5)])
    assert [(p.text, p.speaker) for p in said[:2]] == [("I sleep so badly.", "A"), ("Really?", "B")]
    assert said[2].certainty == 0
