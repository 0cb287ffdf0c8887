"""Each layout gives back every word with its speaker, and a user can add one."""

from collections import Counter

import pytest

from datasets_dsg import ReadOptions, StudyBuilder, read_interview
from datasets_dsg.attribution import UnclearSpeakers
from datasets_dsg.read.cues import word_count
from datasets_dsg.read.files import File
from datasets_dsg.read.layouts import LAYOUTS
from datasets_dsg.read.lines import find_cast, split_lines
from datasets_dsg.read.transcripts import read_transcript
from modeling_dsg import DsgError
from tests.support.helpers import write
from tests.support.transcripts import SAMPLE_READERS, WRITERS, dialogue

UNKNOWN_LAYOUT = "Ann>> How do you sleep?\nBo>> Badly.\nAnn>> Since when?\nBo>> Since May."


@pytest.mark.parametrize("name", WRITERS)
def test_every_word_comes_back_with_its_speaker(name):
    write, is_timed = WRITERS[name]
    for seed in range(5 if name.endswith("docx") else 25):
        turns, interviewer, participant = dialogue(seed)
        interview = read_transcript(File(name, write(turns)), ReadOptions(participant=participant))
        heard = ["".join(text.split()) for turn in interview.turns for text in (turn.question, turn.text)]
        assert heard == ["".join("".join(said).split()) for _, _, said in turns], seed
        if is_timed:
            assert [turn.start for turn in interview.turns] == [at for at, _, _ in turns[1::2]], seed
        words = Counter()
        for _, who, said in turns:
            words[who] += word_count(" ".join(said))
        assert [(one.name, one.words, one.is_participant) for one in interview.attribution.speakers] == [
            (interviewer, words[interviewer], False),
            (participant, words[participant], True),
        ], seed


@pytest.mark.parametrize("name", LAYOUTS["text"])
def test_each_entry_reads_its_sample(name):
    sample, options = LAYOUTS["text"][name]["sample"], SAMPLE_READERS[name]
    assert find_cast(split_lines(sample), options).layout.name == name
    turns = read_interview(sample, options).turns
    if name == "timed-lines":
        turns = turns[1::2]
    else:
        assert [turn.question for turn in turns] == ["How do you sleep?", "Since when?"]
    assert [turn.text for turn in turns] == ["Badly.", "Since May."]
    if "0:05" in sample:
        assert [turn.start for turn in turns] == [5, 15]


def test_a_file_that_fits_no_layout_is_shown_and_the_remedy_works(tmp_path):
    path = write(tmp_path / "study/a.txt", UNKNOWN_LAYOUT)
    with pytest.raises(UnclearSpeakers, match=r"(?s)a\.txt.*--layout FILE.*Ann>> How do you sleep") as asked:
        read_interview(path)
    assert "--participant-only" not in str(asked.value)
    for entry, last in (("", "Since May."), ("stamps = ['Since ']", "May.")):
        layout = write(tmp_path / "mine.toml", f"turn = ['{{speaker}}>>']\n{entry}")
        splits = StudyBuilder(path.parent, tmp_path, layout=str(layout), participant="Bo", scale="phq9").build()
        assert [row["text"] for rows in splits.values() for row in rows] == [["Badly.", last]]


@pytest.mark.parametrize(
    "text", ["How do you sleep?\nBadly.", "Ann | Sleep.\nBo | Bad.\nAnn | Food.\nBo | None.", "你睡得好吗？\n不好。"]
)
def test_participant_only_is_not_advised_for_a_dialogue(text):
    with pytest.raises(UnclearSpeakers, match="seems to be a dialogue") as asked:
        read_interview(text)
    assert "--participant-only" not in str(asked.value)
    # Only a file's first lines are shown.
    assert text.split()[-1] not in str(asked.value)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("turn = ['(']", "unterminated"),
        ("trun = ['x']", "trun"),
        ("turn = 3", "turn"),
        ("turn =", "Invalid value"),
        ("interjections = ['<(.*)>']", "speaker"),
    ],
)
def test_a_faulty_entry_is_named(entry, cause, tmp_path):
    with pytest.raises(DsgError, match=rf"mine\.toml is no layout.*{cause}"):
        read_interview(UNKNOWN_LAYOUT, ReadOptions(layout=str(write(tmp_path / "mine.toml", entry))))
