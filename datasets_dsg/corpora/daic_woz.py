"""DAIC-WOZ (AVEC 2017)."""

import re
from dataclasses import replace

import numpy as np

from ..options import ReadOptions
from ..read.files import File
from ..read.frames import Frames, read_frames, read_headless_frames
from ..read.transcripts import read_cues
from ..read.turns import to_interview
from ..record import Interview
from .daic import DaicBuilder

COVAREP_RATE = 100
# COVAREP's pitch and glottal features mean nothing where its second column says that the frame is unvoiced.
VOICING, OF_THE_VOICE_SOURCE = 1, (0, 2, 3, 4, 5, 6, 7, 8)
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
    names_speakers = True
    genders = {"0": "female", "1": "male"}
    feature_sets = {"audio": ("covarep", "formant"), "video": ("clnf", "clnf-aus")}
    feature_files = {
        "covarep": ("COVAREP.csv",),
        "formant": ("FORMANT.csv",),
        "clnf": ("CLNF_AUs.txt", "CLNF_pose.txt", "CLNF_gaze.txt"),
        "clnf-aus": ("CLNF_AUs.txt",),
    }

    @classmethod
    def read_words(cls, file: File, participant: str) -> Interview:
        transcript, offset = read_cues(file, ReadOptions()), OFFSETS.get(participant, 0.0)
        if offset:
            transcript.repairs.append(f"the transcript was out of step with the recording, and is moved by {offset} s")
        transcript.cues = [
            replace(cue, text=_spoken(cue.text, cue.speaker), start=cue.start + offset, end=cue.end + offset)
            for cue in transcript.cues
        ]
        if all(cue.speaker.casefold() != "ellie" for cue in transcript.cues):
            transcript.repairs.append("the interviewer's rows are missing, so pauses divide the turns")
        return to_interview(transcript, ReadOptions(unnamed="previous"))

    @classmethod
    def read_stream(cls, file: File, feature_set: str, options: ReadOptions) -> Frames:
        if feature_set.startswith("clnf"):
            return read_frames(file, all_face_columns=True)
        frames = read_headless_frames(file, feature_set, COVAREP_RATE)
        scrubbed = ~np.nan_to_num(frames.values).any(1)
        frames.values[scrubbed] = np.nan
        if feature_set == "covarep" and options.unvoiced == "omitted" and len(frames.names) > max(OF_THE_VOICE_SOURCE):
            frames.values[np.ix_(frames.values[:, VOICING] == 0, OF_THE_VOICE_SOURCE)] = np.nan
        return frames
