"""Invented interviews in the layouts of real tools. `exports/cases.json` has each one's right reading."""

import argparse
import json
import shutil
from pathlib import Path

import pytest

from datasets_dsg import ReadOptions, TableBuilder, read_interview
from dsg.cli import prepare
from dsg.cli.common import Parser
from modeling_dsg import DsgError
from tests.support.helpers import write

EXPORTS = Path(__file__).with_name("exports")
CASES = json.loads((EXPORTS / "cases.json").read_bytes())
# Those in which DSG asks. Every other file must be read.
REFUSED = {
    *("zoom_captions_clock", "whisperx_missing_speaker.json", "psychologist_client.txt", "interview.cha"),
    *("smile_arff.csv", "nhanes_codes.csv", "smile_python_two_files.csv", "total_999.csv", "openface_two_faces.csv"),
    *("unknown_speaker_line.txt", "form_without_id.csv"),
}


def reading_of(case, folder):
    parser = Parser(argument_default=argparse.SUPPRESS)
    prepare.add_source_options(parser)
    options = vars(parser.parse_args([str(EXPORTS / case["file"]), *case["options"]]))
    path = options.pop("source")
    if case["kind"] == "table":
        rows = [row for split in TableBuilder(path, folder, **options).build().values() for row in split]
        return {
            "scale": rows[0]["scale"],
            "scores": {row["id"]: row["score"] for row in rows},
            "turns_by_id": {row["id"]: row["text"] for row in rows},
            "interviews": len(rows),
            "people": len({row["person"] for row in rows}),
        }
    if case["kind"] == "features":
        shutil.copy(path, folder / "audio.csv")
        path = write(folder / "transcript.txt", "Interviewer: How are you?\nParticipant: Well enough.").parent
    interview = read_interview(path, ReadOptions(**options))
    questions = " ".join(turn.question for turn in interview.turns)
    return {
        "turns": interview.texts,
        "questions": [turn.question for turn in interview.turns],
        "starts": [turn.start for turn in interview.turns],
        "ends": [turn.end for turn in interview.turns],
        "audio_means": [step[0] for step in interview.audio.values],
        "features": [name.removesuffix(" mean") for name in interview.audio.names if name.endswith(" mean")],
        "not_in_questions": [word for word in case["right"].get("not_in_questions", []) if word not in questions],
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_an_export_is_read_right_or_refused_by_its_cause(case, tmp_path):
    right = dict(case["right"])
    cause = right.pop("refuse", None) or right.pop("or_refuse", None)
    if case["file"] in REFUSED:
        with pytest.raises(DsgError) as refusal:
            reading_of(case, tmp_path)
        message = str(refusal.value).replace(str(EXPORTS / case["file"]), "").replace(str(tmp_path), "")
        assert all(words.casefold() in message.casefold() for words in cause)
    else:
        reading = reading_of(case, tmp_path)
        assert {name: reading[name] for name in right} == right
