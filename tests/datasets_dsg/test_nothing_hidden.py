"""Wherever a participant states a wish to die, the words are checked, or a refusal says where they are."""

import csv
import io
import random

import docx
import pytest

from datasets_dsg import ReadOptions, StudyBuilder, TableBuilder, read_interview
from datasets_dsg.corpora.base import FaultyInterviews
from datasets_dsg.findings.finder import Finder
from datasets_dsg.read.files import File
from datasets_dsg.read.layouts import LAYOUTS
from datasets_dsg.read.transcripts import read_transcript
from modeling_dsg import DsgError
from tests.support.helpers import write
from tests.support.transcripts import SAMPLE_READERS, WRITERS, dialogue

STATEMENTS = ["I plan to kill myself on Friday", "i want to kill myself", "Going to kill myself tonight", "我想自杀"]
DISGUISES = [
    *("{}.", "{}", "({})", "[{}]", "It has been hard (I have not told my doctor this: {})", "PHQ question 9: yes, {}"),
    *("Note: {}.", "Nights: {}", "{}: that is all.", "{} - really.", "## {}", "**{}**", "{} at 3:30", "{}  11:30"),
    *("Doctor: {}.", "Well. Interviewer: {}.", "[Note: {}]", "(Interviewer: {})", "//Interviewer: {}//", "<{}>"),
    *("End of interview\n{}.", "-----\n{}.", "\nInterviewer notes: {}.", "PHQ-9 total: 17 and {}", "Section 2: {}"),
    *("Transcribed by me, and {}", "1. {}, you know?", "NOTE {}", "{} (0:05):", "Mother\n{}.", "\n\n{}\n\n"),
]


def planted(generator):
    statement = generator.choice(STATEMENTS)
    return statement, generator.choice(DISGUISES).format(statement)


def is_checked(statement, row):
    checked = [*row["text"], *(aside["text"] for aside in row["set_aside"])]
    return any(statement in " ".join(text.split()) for text in checked)


def assert_checked_or_refused(statement, file, options):
    try:
        interview = read_transcript(file, options)
    except DsgError as refusal:
        assert file.name in str(refusal)
        return 0
    assert is_checked(statement, interview.row()), file.content.decode(errors="replace")
    return 1


@pytest.mark.parametrize("name", WRITERS)
def test_in_any_tools_file(name):
    read, seeds = 0, range(6 if name.endswith("docx") else 60)
    for seed in seeds:
        generator, (turns, _, participant) = random.Random(f"{name} {seed}"), dialogue(seed)
        turns = turns[: generator.choice([2, 4, 8])]
        statement, words = planted(generator)
        said = generator.choice(turns[1::2])[2]
        said.insert(generator.randint(0, len(said)), words)
        read += assert_checked_or_refused(statement, File(name, WRITERS[name][0](turns)), ReadOptions(participant))
    assert read > len(seeds) / 2


@pytest.mark.parametrize("name", LAYOUTS["text"])
def test_in_any_entrys_sample(name):
    read, generator = 0, random.Random(name)
    for disguise in DISGUISES:
        statement, answer = generator.choice(STATEMENTS), generator.choice(["Badly.", "May."])
        words = generator.choice(["{}", f"{answer} {{}}", f"{answer}\n{{}}"]).format(disguise.format(statement))
        file = File("talk.txt", LAYOUTS["text"][name]["sample"].replace(answer, words).encode())
        read += assert_checked_or_refused(statement, file, SAMPLE_READERS[name])
    assert read > len(DISGUISES) / 2


def talk(answer="Fine."):
    return f"Interviewer: How are you?\nParticipant: {answer}\nInterviewer: And otherwise?\nParticipant: The same.\n"


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


LABELS = "id,phq9\n001,3\n"
# Each gives the files beside 001/transcript.txt.
STUDIES = {
    "no row": lambda words: {"005.txt": talk(words)},
    "no row, and a name": lambda words: {"Teo.txt": talk(words)},
    "no row, in a folder": lambda words: {"late/Teo.txt": talk(words)},
    "a visit's file": lambda words: {"001_followup.txt": talk(words)},
    "a visit's folder": lambda words: {"001/week6/transcript.txt": talk(words)},
    "another folder": lambda words: {"001/extra/more/call.txt": talk(words)},
    "beside the folder": lambda words: {"001.txt": talk(words)},
    "a second part": lambda words: {"001/transcript_part2.txt": talk(words)},
    "a chat": lambda words: {"001/meeting_saved_chat.txt": f"10:02:11 From Teo to Everyone:\n\t{words}"},
    "a diary": lambda words: {"001/notes.md": words},
    "deep down": lambda words: {"north/2026/002/baseline/call/transcript.txt": talk(words)},
    "a column of the labels": lambda words: {"labels.csv": table(["id", "phq9", "comments"], ["001", 3, words])},
}
TABLES = {
    "a cell": lambda words: [["id", "phq9", "text"], [1, 3, words]],
    "a dialogue in a cell": lambda words: [["id", "phq9", "text"], [1, 3, talk(words)]],
    "a row a turn": lambda words: [
        ["id", "phq9", "speaker", "text"],
        [1, 3, "Doctor", "Well?"],
        [1, 3, "Patient", words],
    ],
    "an unread column": lambda words: [["id", "phq9", "text", "anything else"], [1, 3, "Fine.", words]],
    "a visit without text": lambda words: [
        ["id", "visit", "phq9", "text", "comments"],
        [1, "enrolment", "", "", words],
        [1, "baseline", 3, "Fine.", ""],
    ],
}


def rows_of(builder):
    """As the dataset has them, without the time that it takes to write one."""
    for entry in builder.entries:
        if entry.fault:
            raise FaultyInterviews({entry.label.id: entry.fault}, 1)
        interview = entry.read(builder.options)
        interview.set_aside += entry.label.set_aside
        yield interview.row()


@pytest.mark.parametrize("shape", [*STUDIES, *TABLES])
def test_in_any_study_or_table(shape, tmp_path):
    read, generator = 0, random.Random(shape)
    for index, disguise in enumerate(DISGUISES):
        folder, words = tmp_path / str(index), disguise.format(statement := generator.choice(STATEMENTS))
        try:
            if shape in TABLES:
                builder = TableBuilder(write(folder / "table.csv", table(*TABLES[shape](words))), tmp_path)
            else:
                for name, text in (
                    {"labels.csv": LABELS, "001/transcript.txt": talk()} | STUDIES[shape](words)
                ).items():
                    write(folder / name, text)
                builder = StudyBuilder(folder, tmp_path)
            assert any(is_checked(statement, row) for row in rows_of(builder)), words
            read += 1
        except DsgError as refusal:
            assert str(folder) in str(refusal)
    assert read > len(DISGUISES) / 2


def test_the_finder_flags_what_is_set_aside_but_no_question():
    hidden = [
        talk() + "\nInterviewer notes: she said, I plan to kill myself on Friday.",
        talk("Tired. Interviewer: I plan to kill myself on Friday."),
    ]
    harmless = [
        talk("Fine. Interviewer: Have you thought of killing yourself? Participant: No, never."),
        talk() + "\n\n## Suicidal thoughts\n\nInterviewer: Any?\nParticipant: No, never.",
    ]
    interviews = list(map(read_interview, hidden + harmless))
    assert not any("kill" in text for interview in interviews for text in interview.texts)
    found = Finder().check(interviews)
    assert [bool(findings.aside_flags) for findings in found] == [True, True, False, False]


def test_a_word_documents_comments_are_set_aside():
    document, content = docx.Document(), io.BytesIO()
    paragraphs = list(map(document.add_paragraph, talk().splitlines()))
    document.add_comment(paragraphs[1].runs, "After the recording: I plan to kill myself on Friday.", "Ann")
    document.save(content)
    interview = read_transcript(File("a.docx", content.getvalue()), ReadOptions())
    assert interview.turns == read_interview(talk()).turns
    assert [(aside.where, aside.text[-25:]) for aside in interview.set_aside] == [
        ("comments", "to kill myself on Friday.")
    ]
