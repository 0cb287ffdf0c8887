"""DAIC-WOZ (AVEC 2017)."""

import re
from dataclasses import replace

import numpy as np

from ..interview import Turn, checked_turns
from ..options import ReadOptions
from ..readers.files import File
from ..readers.frames import Frames, read_frames, read_headless_frames
from ..readers.speakers import to_turns
from ..readers.times import repair_times
from ..readers.transcripts import table_cues
from .daic import DaicBuilder

COVAREP_RATE = 100
# Seconds by which these transcripts run ahead of their recordings, as measured by adbailey1/daic_woz_process.
OFFSETS = {"318": 34.32, "321": 3.84, "341": 6.19, "362": 16.86}
_MARKER = re.compile(r"<[^>]*>|\[[^\]]*\]|\bscrubbed_entry\b|\bx{3,}\b")
_TAGGED_QUESTION = re.compile(r"\w+ \((.*)\)")


def _spoken(text: str, speaker: str) -> str:
    if speaker.casefold() == "ellie" and (tagged := _TAGGED_QUESTION.fullmatch(text)):
        text = tagged[1]
    return " ".join(_MARKER.sub(" ", text).split())


class DaicWozBuilder(DaicBuilder):
    corpus = "daic-woz"
    title = "DAIC-WOZ"
    shared_ids = {"edaic": range(493)}
    label_files = {
        "train_split_depression_avec2017": "train",
        "dev_split_depression_avec2017": "validation",
        "test_split_depression_avec2017": "test",
        "full_test_split": "test",
    }
    genders = {"0": "female", "1": "male"}
    feature_sets = {"audio": ("covarep", "formant"), "video": ("clnf", "clnf-aus")}
    feature_files = {
        "covarep": ("COVAREP.csv",),
        "formant": ("FORMANT.csv",),
        "clnf": ("CLNF_AUs.txt", "CLNF_pose.txt", "CLNF_gaze.txt"),
        "clnf-aus": ("CLNF_AUs.txt",),
    }

    @classmethod
    def read_turns(cls, file: File, participant: str, repairs: list[str]) -> list[Turn]:
        offset = OFFSETS.get(participant, 0.0)
        if offset:
            repairs.append(f"the transcript was out of step with the recording, and is moved by {offset} s")
        cues = [
            replace(cue, text=_spoken(cue.text, cue.speaker), start=cue.start + offset, end=cue.end + offset)
            for cue in table_cues(file, ReadOptions())
        ]
        if all(cue.speaker.casefold() != "ellie" for cue in cues):
            repairs.append("the interviewer's rows are missing, so pauses divide the turns")
        turns = to_turns(repair_times(cues, repairs), ReadOptions(interviewer=["Ellie"]), file.name)
        return checked_turns(turns, file.name)

    @classmethod
    def read_stream(cls, file: File, feature_set: str) -> Frames:
        if feature_set.startswith("clnf"):
            return read_frames(file, all_face_columns=True)
        frames = read_headless_frames(file, feature_set, COVAREP_RATE)
        scrubbed = ~np.nan_to_num(frames.values).any(1)
        frames.values[scrubbed] = np.nan
        return frames
