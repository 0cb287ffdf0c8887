"""E-DAIC (AVEC 2019)."""

from pathlib import Path

import numpy as np

from ..options import ReadOptions
from ..read.files import File
from ..read.frames import Frames, numbered, read_frames, read_headless_frames
from ..read.items import find_item_columns, set_item_scores
from ..read.transcripts import read_cues
from ..read.turns import to_interview
from ..record import Interview, Label
from .arrays import read_array
from .daic import PHQ8, DaicBuilder, read_label_table

VIDEO_RATE = 30


class EdaicBuilder(DaicBuilder):
    corpus = "edaic"
    title = "E-DAIC"
    shared_ids = {"daic-woz": range(493)}
    caveat = "E-DAIC's transcripts name no speakers, so its turns may hold some of the interviewer's words."
    label_files = {"train_split": "train", "dev_split": "validation", "test_split": "test"}
    names_speakers = False
    feature_sets = {
        "audio": ("mfcc", "egemaps", "boaw-mfcc", "boaw-egemaps", "densenet201", "vgg16"),
        "video": ("openface", "bovw", "resnet", "vgg"),
    }
    feature_files = {
        "mfcc": ("OpenSMILE2.3.0_mfcc.csv",),
        "egemaps": ("OpenSMILE2.3.0_egemaps.csv",),
        "boaw-mfcc": ("BoAW_openSMILE_2.3.0_MFCC.csv",),
        "boaw-egemaps": ("BoAW_openSMILE_2.3.0_eGeMAPS.csv",),
        "densenet201": ("densenet201.csv",),
        "vgg16": ("vgg16.csv",),
        "openface": ("OpenFace2.1.0_Pose_gaze_AUs.csv",),
        "bovw": ("BoVW_openFace_2.1.0_Pose_Gaze_AUs.csv",),
        "resnet": ("CNN_ResNet.mat",),
        "vgg": ("CNN_VGG.mat",),
    }

    def add_item_scores(self, labels: dict[str, Label], paths: list[Path]) -> list[Path]:
        # The corpus spells it so. Detailed_PHQ8_Labels.csv has two rows swapped, and is never read.
        found = [path for path in paths if path.stem.casefold() in ("detailed_lables", "detailed_labels")][:1]
        for table, rows in map(read_label_table, found):
            columns = find_item_columns(table, PHQ8)
            for name, row in rows:
                if name in labels:
                    set_item_scores(labels[name], row, columns, PHQ8)
        return found

    @classmethod
    def read_words(cls, file: File, participant: str) -> Interview:
        options = ReadOptions(participant_only=True)
        transcript = read_cues(file, options)
        if empty := sum(not cue.text for cue in transcript.cues):
            transcript.repairs.append(f"{empty} transcript rows without text are left out")
        return to_interview(transcript, options)

    @classmethod
    def read_stream(cls, file: File, feature_set: str, options: ReadOptions) -> Frames:
        if file.suffix == ".mat":
            values = read_array(file)
            return Frames(numbered(feature_set, values.shape[1]), np.arange(len(values)) / VIDEO_RATE, values)
        if feature_set.startswith(("boaw", "bovw")):
            return read_headless_frames(file, feature_set)
        return read_frames(file, unvoiced=options.unvoiced)
