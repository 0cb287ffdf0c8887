"""The interview record, and the dataset row that it becomes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from datasets import Array2D, Dataset, DatasetDict, Features, List, Value
from numpy.typing import NDArray

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError

from . import likeness, limits
from .attribution import Attribution
from .finding import Findings, Place
from .summary import Summaries

SPLITS = ("train", "validation", "test")
FRAME_MODALITIES = ("audio", "video")
SIMULATED_NOTICE = "SIMULATED DATA: these people do not exist, and nothing measured on them shows accuracy."
# Starts the id of every simulated person.
SIMULATED_PREFIX = "simulated-"
_LABEL_COLUMNS = ("id", "person", "visit", "visit_number", "score", "item_scores", "gender", "test_folds")
_PLAIN_COLUMNS = (*_LABEL_COLUMNS, "scale", "simulated")


@dataclass(frozen=True)
class Turn:
    """The participant's words, with what the interviewer said just before. Times are seconds, or NaN."""

    text: str
    question: str = ""
    start: float = math.nan
    end: float = math.nan


@dataclass(frozen=True)
class Aside:
    """Words that may be the participant's, but reach no score and no server. They are checked for self-harm."""

    text: str
    # Why they were set aside: a note or heading, a column that is not read, a speaker who is in doubt, or a copy of
    # what only the sound of a voice gave to the interviewer.
    reason: Literal["note", "column", "speaker", "interviewer"]
    # Where they stood, such as "line 12", "column comments" or "03:15".
    where: str = ""
    question: str = ""
    # In seconds, for words of a recording.
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Steps:
    """Pooled frames: (steps, features), with a name per feature. A missing modality has no steps."""

    names: Sequence[str] = ()
    values: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32))


@dataclass
class Interview:
    turns: list[Turn]
    audio: Steps = field(default_factory=Steps)
    video: Steps = field(default_factory=Steps)
    repairs: list[str] = field(default_factory=list)
    set_aside: list[Aside] = field(default_factory=list, kw_only=True)
    id: str = ""
    person: str = ""
    # Names one of a person's several interviews; empty where the source has no visits.
    visit: str = ""
    # Its place among that person's visits, from 1; 0 where the source has no visits.
    visit_number: int = 0
    score: float | None = None
    item_scores: list[int] = field(default_factory=list)
    gender: str | None = None
    split: str = ""
    test_folds: list[int] = field(default_factory=list)
    scale: str = "phq9"
    simulated: bool = False
    # What a reader of the report must know about the source.
    caveat: str = ""
    # None until `screen` and `summarize` have run.
    findings: Findings | None = None
    summaries: Summaries | None = None
    # Only where the interview was just read from its files: no row holds these.
    attribution: Attribution | None = field(default=None, compare=False, repr=False)
    # The recording whose clock the turns follow.
    recording: Path | None = field(default=None, compare=False, repr=False)

    @property
    def texts(self) -> list[str]:
        return [turn.text for turn in self.turns]

    @property
    def dialogue(self) -> list[str]:
        """Each turn's question, and then its answer."""
        return [text for turn in self.turns for text in (turn.question, turn.text)]

    @property
    def fingerprint(self) -> str:
        """A digest of the dialogue, which is the same in any file, dataset or report. The cache is filed by it."""
        return likeness.fingerprint(self.dialogue)

    def words_at(self, place: Place) -> str:
        return self.turns[place.turn - 1].text[place.start : place.end]

    def row(self) -> dict[str, Any]:
        """As a dataset holds it, and as `DsgProcessor` takes it."""
        row = {name: getattr(self, name) for name in _PLAIN_COLUMNS} | self.columns()
        for step in (self.findings, self.summaries):
            row |= step.columns() if step else {}
        return row

    @classmethod
    def from_row(cls, row: Mapping[str, Any], split: str = "", caveat: str = "") -> "Interview":
        times = ([math.nan if time is None else float(time) for time in row[name]] for name in ("start", "end"))
        audio, video = (Steps(list(row[f"{m}_names"]), np.asarray(row[m], np.float32)) for m in FRAME_MODALITIES)
        return cls(
            list(map(Turn, row["text"], row["questions"], *times)),
            audio,
            video,
            list(row["repairs"]),
            set_aside=[Aside(**fields) for fields in row.get("set_aside") or ()],
            split=split,
            caveat=caveat,
            findings=Findings.from_row(row),
            summaries=Summaries.from_row(row),
            **{name: row[name] for name in _PLAIN_COLUMNS if name in row},
        )

    def columns(self) -> dict[str, Any]:
        return {
            "text": [turn.text for turn in self.turns],
            "questions": [turn.question for turn in self.turns],
            "start": [None if math.isnan(turn.start) else turn.start for turn in self.turns],
            "end": [None if math.isnan(turn.end) else turn.end for turn in self.turns],
            "audio": self.audio.values,
            "audio_names": list(self.audio.names),
            "video": self.video.values,
            "video_names": list(self.video.names),
            "repairs": self.repairs,
            "set_aside": list(map(asdict, self.set_aside)),
        }


@dataclass
class Label:
    """What is known about an interview apart from its content. `place` is the file and row that said so."""

    id: str
    place: str
    person: str = ""
    visit: str = ""
    visit_number: int = 0
    score: float | None = None
    item_scores: list[int] = field(default_factory=list)
    gender: str = ""
    split: str = ""
    test_folds: list[int] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    # The words in columns of its row that are not read.
    set_aside: list[Aside] = field(default_factory=list)

    def columns(self) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in _LABEL_COLUMNS}
        return columns | {"person": self.person or self.id, "gender": self.gender or None}


def checked_turns(turns: list[Turn], place: str) -> list[Turn]:
    if not turns:
        raise DsgError(f"{place}: the transcript is empty, or holds none of the participant's words.")
    characters = sum(len(turn.text) + len(turn.question) for turn in turns)
    if len(turns) > limits.TURNS or characters > limits.CHARACTERS:
        raise DsgError(
            f"{place}: {len(turns):,} turns and {characters:,} characters are past the limit of {limits.TURNS:,} "
            f"turns and {limits.CHARACTERS:,} characters an interview. Check that this is one interview."
        )
    return turns


def _reading_features(audio_width: int, video_width: int) -> Features:
    return Features(
        id=Value("string"),
        person=Value("string"),
        visit=Value("string"),
        visit_number=Value("int32"),
        score=Value("float64"),
        item_scores=List(Value("int32")),
        gender=Value("string"),
        test_folds=List(Value("int8")),
        text=List(Value("string")),
        questions=List(Value("string")),
        start=List(Value("float64")),
        end=List(Value("float64")),
        # Arrow cannot slice arrays of width 0, so a modality that nobody has gets width 1 and no steps.
        audio=Array2D((None, audio_width or 1), "float32"),
        audio_names=List(Value("string")),
        video=Array2D((None, video_width or 1), "float32"),
        video_names=List(Value("string")),
        repairs=List(Value("string")),
        set_aside=List(
            {name: Value("string") for name in ("text", "reason", "where", "question")}
            | {name: Value("float64") for name in ("start", "end")}
        ),
        scale=Value("string"),
        simulated=Value("bool"),
    )


_TEXT, _INDICES = Value("string"), List(Value("int32"))
_PLACE = {name: Value("int32") for name in ("turn", "start", "end")}
_FINDING = _PLACE | dict.fromkeys(("item", "status", "time", "level"), _TEXT) | {"probability": Value("float64")}
FINDING_FEATURES = Features(
    findings=List(_FINDING),
    unchecked=List(_PLACE),
    item_chances=List(Value("float64")),
    found_by=_TEXT,
    aside_flags=List(_FINDING),
    foreign_language=_TEXT,
)
SUMMARY_FEATURES = Features(
    dict.fromkeys(SUMMARY_COLUMNS, _TEXT),
    item_probabilities=List(List(Value("float64"))),
    item_status=List(_TEXT),
    item_turns=List(_INDICES),
    zero_shot_score=Value("float64"),
    impression=List(Value("float32")),
    summary_parts=Value("int32"),
    summary_problem=_TEXT,
    summarized_by=_TEXT,
    summary_sentences=List(dict.fromkeys(("summary", "text", "verdict", "kind"), _TEXT) | {"turns": _INDICES}),
    summaries_by_code=Value("bool"),
)


def features_of(interviews: Sequence[Interview]) -> Features:
    """A step's columns are there once any interview has been through it, and are null for the others."""
    features = _reading_features(len(interviews[0].audio.names), len(interviews[0].video.names))
    if any(interview.findings for interview in interviews):
        features.update(FINDING_FEATURES)
    if any(interview.summaries for interview in interviews):
        features.update(SUMMARY_FEATURES)
    return features


def splits_of(interviews: Sequence[Interview]) -> DatasetDict:
    """In memory, so that no cache gets a copy. All the interviews must have the same feature names."""
    features, splits = features_of(interviews), DatasetDict()
    for split in SPLITS:
        if rows := [dict.fromkeys(features) | one.row() for one in interviews if one.split == split]:
            splits[split] = Dataset.from_list(rows, features)
    return splits


def interviews_of(splits: Mapping[str, Dataset], caveat: str = "") -> list[Interview]:
    interviews = []
    for split, rows in splits.items():
        arrays = rows.select_columns(list(FRAME_MODALITIES)).with_format("numpy")
        plain = rows.remove_columns(list(FRAME_MODALITIES)).to_list()
        interviews += [
            Interview.from_row(row | frames, str(split), caveat) for row, frames in zip(plain, arrays, strict=True)
        ]
    return interviews
