"""Whose words are whose, in files that a pattern for each layout would get wrong."""

import json

import pytest

from datasets_dsg import ReadOptions, read_interview
from datasets_dsg.attribution import Attribution, SeveralInterviews, Speaker, UnclearSpeakers
from datasets_dsg.read.roles import hidden_name
from modeling_dsg import DsgError
from tests.support.helpers import write

QUESTIONS = ["How are your days?", "Do you feel hopeless?"]
ANSWERS = ["Quiet, mostly.", "Some evenings."]


def talk(asker="Interviewer", answerer="Participant", again=None):
    speakers = [asker, answerer, asker, again or answerer]
    texts = [QUESTIONS[0], ANSWERS[0], QUESTIONS[1], ANSWERS[1]]
    return "\n".join(f"{who}: {text}" for who, text in zip(speakers, texts, strict=True))


def vtt(*cues):
    return "WEBVTT\n\n" + "\n\n".join(
        f"00:{5 * n:02}.000 --> 00:{5 * n + 4:02}.000\n{cue}" for n, cue in enumerate(cues)
    )


def read(tmp_path, content, name="talk.txt", **options):
    return read_interview(write(tmp_path / name, content), ReadOptions(**options))


def said(interview):
    return [(turn.question, turn.text) for turn in interview.turns]


CLEAN = list(zip(QUESTIONS, ANSWERS, strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        ("Orla's iPad", "Participant"),
        ("2041", "Patient 12"),
        ("Orla Finch (Interviewer)", "Teo"),
        ("Interviewer 2", "my phone"),
        ("Orla", "P014"),
        ("P", "Client"),
        ("Dr", "P"),
        ("T", "P"),
        ("I", "R"),
        ("Q1", "A1", "A1"),
        ("问", "答"),
        ("Interviewer", "Teo Marsh", "Teo Marsh (iPhone)"),
        ("Interviewer", "Teo Marsh", "TEO MARSH"),
    ],
)
def test_labels_that_settle_who_the_participant_is(labels):
    assert said(read_interview(talk(*labels))) == CLEAN


def test_numbered_questions_and_answers():
    assert (
        said(
            read_interview("Q1: How are your days?\nA1: Quiet, mostly.\nQ2: Do you feel hopeless?\nA2: Some evenings.")
        )
        == CLEAN
    )


@pytest.mark.parametrize(
    "labels",
    [
        ("P", "C"),
        ("P", "T"),
        ("B", "I"),
        ("A", "B"),
        ("Speaker 1", "Speaker 2"),
        ("Interviewer", "Unknown Speaker"),
        ("Orla", "Teo (Nurse)"),
    ],
)
def test_labels_that_do_not_are_listed_with_their_words(labels):
    with pytest.raises(UnclearSpeakers, match="--participant") as asked:
        read_interview(talk(*labels))
    assert asked.value.speakers == (Speaker(labels[0], 8), Speaker(labels[1], 4))
    assert said(read_interview(talk(*labels), ReadOptions(participant=labels[1]))) == CLEAN


@pytest.mark.parametrize(
    "again", ["Teo's iPhone", "Teo", "Teo Mrash", "Teo Marsh (he/him)", "iPhone", "+44 7700 900123"]
)
def test_a_participant_who_rejoins_is_asked_about(again):
    text = talk("Orla Finch", "Teo Marsh", again)
    with pytest.raises(UnclearSpeakers, match="under another name") as asked:
        read_interview(text, ReadOptions(participant="Teo Marsh"))
    assert (asked.value.option, asked.value.about) == ("interviewer", again)
    assert said(read_interview(text, ReadOptions(participant=["Teo Marsh", again]))) == CLEAN
    assert said(read_interview(text, ReadOptions(participant="Teo Marsh", interviewer=[again]))) == CLEAN[:1]


@pytest.mark.parametrize(
    "line", ["Honestly: I wish I were dead.", "Truth is: it hurts.", "My doctor said: rest.", "比如：我不想活了。"]
)
def test_a_sentence_with_a_colon_stays_the_participants(line):
    interview = read_interview(f"{talk('Orla Finch', 'Teo')}\n{line}", ReadOptions(participant="Teo"))
    assert interview.texts[1].replace(" ", "") == f"{ANSWERS[1]}{line}".replace(" ", "")


@pytest.mark.parametrize("line", ["Nights: I wish I were dead.", "Note: I wish I were dead."])
def test_a_label_that_may_be_speech_is_asked_about(line):
    with pytest.raises(UnclearSpeakers, match=r"line 5: 'N\w+' may be a speaker, or the start of a sentence") as asked:
        read_interview(f"{talk()}\n{line}", ReadOptions(participant="Participant"))
    assert "dead" not in str(asked.value)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Participant: 014\nInterviewer: Dr. O. Finch\n\n", ""),
        ("Participant: female, 34\nPHQ-9 total: 17\nInterviewer: OF\n", ""),
        (
            "Interview 14, severe\nParticipant ID: 014\nDiagnosis: severe.\nPresenting complaint: low.\n---\n",
            "",
        ),
        ("Interviewer: Orla\nParticipant: Teo\n\n", ""),
        ("Participant: 014 | Date: 3 May | PHQ-9 total: 17\n\n", ""),
        ("Participant: Female, aged 34, PHQ-9 of 17.\n", ""),
        ("Patient: 34-year-old woman with severe depression.\nDate: 3 May\n\n", ""),
        ("Participant: 014 (PHQ-9 = 17)\n\n", ""),
        ("Patient: Teo Marsh, 34, severe\nDoctor: Orla Finch\n\n", ""),
        ("", "\nInterviewer notes: I think this is severe.\nRefer on."),
        ("", "\nNotes: flat affect, severe."),
        ("", "\n\nPHQ-9 score: 17"),
        ("", "\nPHQ-9 = 17"),
        ("", "\n\nInterviewer's notes\nSevere, I think."),
        ("", "\n\nPost-interview reflections:\nHe seemed severe."),
        ("", "\n[End of interview]\nSeemed severe."),
        ("", "\n\n-----\nSeemed severe."),
        ("", "\n\nThe participant was tearful, and scored 17."),
        ("", " [Note: PHQ-9 17]"),
        ("", "\n[Interviewer's note: I would say severe]"),
    ],
)
def test_a_header_and_closing_notes_are_set_aside_and_counted(before, after):
    interview = read_interview(before + talk() + after)
    assert said(interview) == CLEAN
    assert sum(interview.attribution.set_aside.values()) >= len((before + after).split()) - 2
    assert interview.repairs[0].startswith("set aside: ")


def test_a_note_between_turns_reaches_no_question():
    text = talk().replace("\nInterviewer: Do", "\nInterviewer note: PHQ-9 was 17.\nInterviewer: Do")
    assert said(read_interview(text)) == CLEAN


def test_a_score_above_a_monologue_is_set_aside():
    assert read_interview(
        "ID: 14\nPHQ-9: 17\n\nI sleep badly.\nWork: awful.", ReadOptions(participant_only=True)
    ).texts == [
        "I sleep badly.",
        "Work: awful.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Interviewer: Mood\nParticipant: Tired\nInterviewer: Why\nParticipant: Work",
        "Participant: Hi\nInterviewer: why\nParticipant: Work",
    ],
)
def test_short_first_turns_are_no_header(text):
    assert len(read_interview(text).turns) == 2


@pytest.mark.parametrize("between", [" ", "  ", " [00:00:07] "])
def test_a_whole_dialogue_on_one_line(between):
    assert said(read_interview(talk().replace("\n", between) + "\n")) == CLEAN
    assert (
        said(read_interview(talk("Orla Finch", "Teo").replace("\n", between) + "\n", ReadOptions(participant="Teo")))
        == CLEAN
    )


@pytest.mark.parametrize(
    "cue",
    [
        "Teo: Quiet, mostly. Orla: Do you feel hopeless?",
        "- Teo: Quiet, mostly.\n- Orla: Do you feel hopeless?",
        ">> Teo: Quiet, mostly.\n>> Orla: Do you feel hopeless?",
        "<v Teo>Quiet, mostly.</v> <v Orla>Do you feel hopeless?</v>",
        "[Teo] Quiet, mostly.\n[Orla] Do you feel hopeless?",
    ],
)
def test_two_speakers_in_a_cue_share_its_time(cue, tmp_path):
    label = {"<": "<v {}>", "[": "[{}] "}.get(cue[0], "{}: ")
    text = vtt(label.format("Orla") + QUESTIONS[0], cue, label.format("Teo") + ANSWERS[1])
    interview = read(tmp_path, text, "a.vtt", participant="Teo")
    assert said(interview) == CLEAN
    assert (interview.turns[0].start, interview.turns[0].end) == pytest.approx((5, 5 + 4 / 3))


def test_whisperx_words_divide_a_segment(tmp_path):
    words = [
        {"word": word, "speaker": "B" if n < 2 else "A"}
        for n, word in enumerate(f"{ANSWERS[0]} {QUESTIONS[1]}".split())
    ]
    segments = [
        {"text": QUESTIONS[0], "speaker": "A"},
        {"text": f"{ANSWERS[0]} {QUESTIONS[1]}", "speaker": "A", "words": words},
        {"text": ANSWERS[1], "speaker": "B"},
    ]
    assert said(read(tmp_path, json.dumps({"segments": segments}), "a.json", participant="B")) == CLEAN


def test_a_cue_without_a_name_continues_only_where_names_mark_changes(tmp_path):
    changes = vtt(
        "Doctor: How are your days?",
        "Patient: Quiet,",
        "mostly.",
        "Doctor: Do you feel hopeless?",
        "Patient: Some evenings.",
    )
    assert said(read(tmp_path, changes, "a.vtt")) == CLEAN
    last_row = "speaker|text\n" + talk(again=" ").replace(": ", "|")
    with pytest.raises(UnclearSpeakers, match=r"row 5: these words have no speaker.*--unnamed"):
        read(tmp_path, last_row, "a.csv")
    assert said(read(tmp_path, last_row, "a.csv", unnamed="participant")) == CLEAN
    assert read(tmp_path, last_row, "a.csv", unnamed="other").attribution.speakers[-1] == Speaker("", 2)


@pytest.mark.parametrize("after", ["\n\nSeemed low throughout.", "\nResult: nothing helps.\nI want to die."])
def test_closing_lines_that_may_be_notes_or_speech_are_asked_about(after):
    with pytest.raises(UnclearSpeakers, match="line 6: these words have no speaker"):
        read_interview(talk() + after)
    assert read_interview(talk() + after, ReadOptions(unnamed="participant")).texts[1].endswith(after[-10:])


@pytest.mark.parametrize("aside", [" (I: mhm)", " [I: mhm]", " //I: mhm//"])
def test_an_interjection_takes_none_of_the_participants_words(aside):
    interview = read_interview(f"I: How are you?\nP: Low.{aside} I want to die.\nTruly.\nI: Since when?\nP: May.")
    assert said(interview) == [("How are you?", "Low. I want to die. Truly."), ("mhm Since when?", "May.")]


@pytest.mark.parametrize("heading", ["## Mood", "SECTION 2: MOOD", "Page 2 of 3", "[laughter]", "Teo left the meeting"])
def test_a_line_between_turns_that_nobody_said(heading):
    assert said(read_interview(talk().replace("\nInterviewer: Do", f"\n\n{heading}\n\nInterviewer: Do"))) == CLEAN


def test_an_unpunctuated_opening_is_no_header():
    with pytest.raises(UnclearSpeakers, match="'Nights'"):
        read_interview("Doctor: how are you\nPatient: bad\nNights: awful\nDoctor: why\nPatient: work")


def test_a_monologue_may_start_each_line_with_a_topic():
    lines = ["Mornings: awful.", "Nights: worse."]
    assert read_interview("\n".join(lines), ReadOptions(participant_only=True)).texts == lines


def test_speech_above_the_first_label_is_no_header():
    with pytest.raises(UnclearSpeakers, match="line 1: these words have no speaker"):
        read_interview(f"I want to die.\n{talk()}")


@pytest.mark.parametrize(
    "text", ["How are you? [SPEAKER_TURN]\nBad. [SPEAKER_TURN]", ">> How are you?\n>> Bad.", "- How are you? - Bad."]
)
def test_marked_changes_of_speaker_refute_participant_only(text):
    with pytest.raises(DsgError, match="marks changes of speaker"):
        read_interview(text, ReadOptions(participant_only=True))


def test_names_are_for_the_terminal_only():
    interview = read_interview(
        f"Date: 3 May\n{talk('Orla Finch', 'Teo Marsh')}", ReadOptions(interviewer=["orla finch"])
    )
    assert interview.attribution == Attribution(
        (Speaker("Orla Finch", 8), Speaker("Teo Marsh", 4, True)), {"header": 3}
    )
    assert str(interview.attribution) == (
        "participant: 'Teo Marsh' (4 words); others: 'Orla Finch' (8 words); set aside: header (3 words)"
    )
    assert not any(name in f"{interview.row()} {interview!r}" for name in ("Teo", "Orla"))


SPREAD = 'Doctor,How are your days?,\nPatient,"Quiet,",mostly.\nDoctor,Do you,feel hopeless?\nPatient,,Some evenings.'


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"speaker,text,text_2\n{SPREAD}", {}),
        (f"who,a,b\n{SPREAD}", {"text_columns": ["a", "b"]}),
        ('Question,Answer\nHow are your days?,"Quiet, mostly."\nDo you feel hopeless?,Some evenings.', {}),
        ("name|role|text\n" + talk("Orla|interviewer", "Teo|participant").replace(": ", "|"), {}),
        (f'text\n"{talk()}"', {}),
    ],
)
def test_a_transcripts_table(content, options, tmp_path):
    assert said(read(tmp_path, content, "a.csv", **options)) == CLEAN


def test_a_second_column_of_words_is_asked_about(tmp_path):
    with pytest.raises(DsgError, match=r"'text' and 'transcript'.*--text-columns"):
        read(tmp_path, "speaker,text,transcript\npatient,Fine.,I want to die.", "a.csv")


def test_turns_given_in_python():
    pairs = [tuple(line.split(": ")) for line in talk().split("\n")]
    assert said(read_interview(pairs)) == said(read_interview(talk().split("\n"))) == CLEAN
    timed = read_interview(
        [{"speaker": who, "text": text, "start": n, "end": n + 1} for n, (who, text) in enumerate(pairs)]
    )
    assert [turn.start for turn in timed.turns] == [1, 3] and read_interview(timed.turns).turns == timed.turns
    assert read_interview(["Sleep: bad.", "Work: worse."]).texts == ["Sleep: bad.", "Work: worse."]


@pytest.mark.parametrize(
    "text", ["I feel 5/10 and want to die.", "Participant: hopeless", "我不想活了", "hopeless " * 300]
)
def test_a_string_of_speech_is_never_taken_for_a_path_and_repeated(text):
    assert read_interview(text, ReadOptions(participant_only=True)).texts == [
        text.removeprefix("Participant: ").strip()
    ]


@pytest.mark.parametrize("text", ["my interview.vtt", "study/007"])
def test_a_missing_file_is_never_taken_for_speech(text):
    with pytest.raises(DsgError, match="does not exist"):
        read_interview(text, ReadOptions(participant_only=True))


@pytest.mark.parametrize("between", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "heading", ["Suicidal thoughts", "LOW MOOD", "**Sleep and appetite**", "2. Mood", "Mood:", "Item 9: Self-harm"]
)
def test_a_heading_is_set_aside(heading, between):
    lines = talk().split("\n")
    interview = read_interview(between.join([*lines[:2], heading, *lines[2:]]))
    assert said(interview) == CLEAN and len(interview.set_aside) == 1


@pytest.mark.parametrize("label", ["Q{}: ", "Question {}\n", "{}. ", "Q{} - ", "问题{}："])
def test_answers_below_numbered_questions(label):
    text = "\n".join(f"{label.format(n)}{question}\n{answer}" for n, (question, answer) in enumerate(CLEAN, 1))
    assert said(read_interview(text)) == CLEAN


@pytest.mark.parametrize(
    "words", ["Hard (I have not told my doctor this: I plan to die)", "PHQ question 9: yes, I want to die"]
)
def test_the_participants_brackets_and_colons_stay_in_the_turn(words):
    assert read_interview(f"Doctor: Well?\nPatient: {words}").texts == read_interview([words]).texts == [words]


def test_a_participant_who_is_on_the_telephone_for_a_while_is_asked_about():
    text = "\n".join([talk("Orla", "Teo", "+44 7700 900123"), talk("Orla", "Teo")])
    with pytest.raises(UnclearSpeakers, match="line 4: '\\+44 7700 900123' may be the participant"):
        read_interview(text, ReadOptions(participant="Teo"))


def test_a_few_words_under_no_name_and_a_third_speakers_are_set_aside():
    text = "\n".join([talk()] * 3 + ["Unknown Speaker: Go on.", "Mother: He never eats."])
    interview = read_interview(text, ReadOptions(participant="Participant"))
    assert said(interview) == CLEAN * 3
    assert [(aside.text, aside.reason, aside.where) for aside in interview.set_aside] == [
        ("Go on.", "speaker", "line 13"),
        ("He never eats.", "speaker", "line 14"),
    ]


def test_a_hidden_name_finds_its_speaker():
    options = ReadOptions(participant=hidden_name("teo marsh"))
    assert said(read_interview(talk("Orla", "Teo Marsh"), options)) == CLEAN and "teo" not in options.participant


@pytest.mark.parametrize("content", ["id,text\nA,Low.\nB,Fine.", "id,phq9,q1,q2\n1,3,Low.,Time\n2,4,Fine.,No"])
def test_a_table_of_several_people_is_not_one_interview(content, tmp_path):
    with pytest.raises(SeveralInterviews, match="rows of 2 ids"):
        read(tmp_path, content, "a.csv", participant_only=True)
    assert read(tmp_path, "id,speaker,text\n1,Doctor,Well?\n2,Patient,Low.", "a.csv").texts == ["Low."]
