"""CMDC, the Chinese Multimodal Depression Corpus."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES

from .. import limits
from ..attribution import Attribution, Speaker
from ..options import ReadOptions
from ..read.cells import key
from ..read.cues import word_count
from ..read.files import File, children, walk
from ..read.frames import numbered, read_frames
from ..read.items import find_item_columns, set_item_scores
from ..read.labels import merge_labels, parse_gender
from ..read.pooling import statistics, to_steps
from ..read.scores import parse_score
from ..read.tables import read_table
from ..record import Interview, Label, Steps, Turn, checked_turns
from .arrays import read_array
from .base import Contents, Entry, InterviewBuilder

PHQ9 = SCALES["phq9"]
# Of its files that are not Unicode.
ENCODING = "gb18030"
# The first and last number that each official fold tests.
TEST_FOLDS = {
    "MDD": ((21, 26), (1, 6), (7, 12), (13, 18), (19, 24)),
    "HC": ((41, 52), (1, 12), (13, 24), (25, 36), (37, 48)),
}
ENDINGS = {"text": "txt", "vggish": "pkl", "egemaps": "wav.csv", "timesformer": "npy", "openface": "csv"}
# These have one vector a question, and so no spread.
SINGLE_VECTORS = ("egemaps", "timesformer")
SUBJECT = re.compile(r"(HC|MDD)[ _-]?(\d{1,2})", re.IGNORECASE)
QUESTION_FILE = re.compile(r"q(\d{1,2})\.(.+)", re.IGNORECASE)


def _subject_id(name: str) -> str | None:
    match = SUBJECT.fullmatch(name)
    return f"{match[1].upper()}{int(match[2]):02}" if match else None


def _test_folds(subject: str) -> list[int]:
    spans = TEST_FOLDS[subject[:-2]]
    return [fold for fold, (first, last) in enumerate(spans, 1) if first <= int(subject[-2:]) <= last]


def _by_question(files: Sequence[Path], content: str) -> list[Path]:
    """The files of one kind, with Q2 before Q10."""
    matches = ((QUESTION_FILE.fullmatch(path.name), path) for path in files)
    found = [(int(match[1]), path) for match, path in matches if match and match[2].lower() == ENDINGS.get(content)]
    return [path for _, path in sorted(found)]


class CmdcBuilder(InterviewBuilder):
    corpus = "cmdc"
    title = "CMDC"
    feature_sets = {"audio": ("vggish", "egemaps"), "video": ("timesformer", "openface")}

    @classmethod
    def recognises(cls, files: Sequence[Path]) -> bool:
        names = (path.name.casefold() for path in files)
        answers = _by_question(files, "text")
        return any(re.fullmatch(r"subjectinfo\.\w+|part\d+\.zip", name) for name in names) or any(
            _subject_id(path.parent.name) for path in answers
        )

    @classmethod
    def find_interview(cls, path: Path, files: Sequence[Path], options: ReadOptions) -> Entry | None:
        folders = {answer.parent for answer in _by_question(files, "text") if path.is_dir()}
        if len(folders) > 1:
            raise DsgError(f"{path} holds {len(folders)} interviews. Name each interview's folder.")
        return cls._entry(Label("", str(path)), files, options) if folders else None

    @classmethod
    def _entry(cls, label: Label, files: Sequence[Path], options: ReadOptions) -> Entry:
        contents = ("text", *cls.choose_features(options).values())
        wanted = [path for content in contents for path in _by_question(files, content)]
        return Entry(label, partial(cls.read, wanted) if wanted else None, wanted)

    def list_contents(self) -> Contents:
        paths = walk(self.source)
        files: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            if subject := _subject_id(path.parent.name):
                if files[subject] and files[subject][0].parent != path.parent:
                    raise DsgError(f"{files[subject][0].parent} and {path.parent} are one person. Remove one.")
                files[subject].append(path)
        workbook = self._workbook(paths, is_unpacked=bool(files))
        labels = self._labels(workbook)
        if labels.keys() - files.keys() - set(self.options.exclude):
            self._check_unpacked(paths)
        for name in files.keys() - labels.keys():
            labels[name] = Label(name, str(files[name][0].parent), repairs=["not in SubjectInfo, so unlabelled"])
        for label in labels.values():
            label.split, label.test_folds = "train", _test_folds(label.id)
        entries = [self._entry(labels[name], files[name], self.options) for name in sorted(labels)]
        return Contents(PHQ9, entries, [workbook])

    def _check_unpacked(self, paths: list[Path]) -> None:
        for path in paths:
            if re.fullmatch(r"part.*\.zip", path.name, re.IGNORECASE):
                raise DsgError(
                    f"{path}: CMDC's archives are encrypted. Unpack them all into {self.source} with 7-Zip and the "
                    "password that came with the licence. If they are unpacked, move the archives away."
                )

    def _workbook(self, paths: list[Path], is_unpacked: bool) -> Path:
        if not is_unpacked:
            self._check_unpacked(paths)
        for place in (paths, children(self.source.resolve().parent)):
            # The workbook wins over a copy saved as CSV.
            if found := [path for path in place if path.stem.casefold() == "subjectinfo"]:
                return min(found, key=lambda path: path.suffix.lower() != ".xlsx")
        raise DsgError(f"{self.source} has no SubjectInfo.xlsx. Put it beside the HC and MDD folders.")

    def _labels(self, workbook: Path) -> dict[str, Label]:
        table = read_table(
            File.read(workbook, limits.TABLE_BYTES, self.options.encoding or ENCODING),
            lambda name: key(name) in ("id", "phqtotal"),
            "ID and PHQtotal",
        )
        name, total, gender = table.require("ID"), table.require("PHQtotal"), table.find("gender")
        items = find_item_columns(table, PHQ9)
        labels = []
        for row in table.rows:
            row.check()
            if (subject := _subject_id(row[name])) is None:
                raise DsgError(f"{row.place}: the ID is not of the form HC01 or MDD01. Correct it.")
            score = parse_score(row[total], PHQ9, row.place)
            labels.append(Label(subject, row.place, score=score, gender=parse_gender(row[gender])))
            if items:
                set_item_scores(labels[-1], row, items, PHQ9)
        twice = [label for label in labels if label.id == "MDD20"]
        if len(twice) == 2 and all(label.id != "MDD21" for label in labels):
            twice[1].id = "MDD21"
            twice[1].repairs.append("labelled from the second MDD20 row; the corpus's authors have not confirmed this")
        return merge_labels(labels)

    @classmethod
    def read(cls, files: list[Path], options: ReadOptions) -> Interview:
        answers = {
            path.stem.upper(): " ".join(
                File.read(path, limits.TRANSCRIPT_BYTES, options.encoding or ENCODING).text().split()
            )
            for path in _by_question(files, "text")
        }
        turns = checked_turns([Turn(text) for text in answers.values() if text], str(files[0].parent))
        silent = [f"Q{question}" for question in range(1, 13) if not answers.get(f"Q{question}")]
        repairs = [f"no text for {', '.join(silent)}"] if silent else []
        steps = {
            modality: _pool_questions(_by_question(files, feature_set), feature_set, modality, repairs)
            for modality, feature_set in cls.choose_features(options).items()
        }
        speaker = Speaker("", sum(word_count(turn.text) for turn in turns), is_participant=True)
        return Interview(turns, steps["audio"], steps["video"], repairs, attribution=Attribution((speaker,)))


def _question_frames(path: Path, feature_set: str) -> tuple[list[str], NDArray[np.float32]]:
    file = File.read(path, limits.FEATURE_BYTES)
    if feature_set == "openface":
        frames = read_frames(file)
        return frames.names, frames.values
    values = read_array(file)
    return numbered(feature_set, values.shape[1]), values


def _pool_questions(paths: list[Path], feature_set: str, modality: str, repairs: list[str]) -> Steps:
    if not paths:
        return Steps()
    if len(paths) < 12:
        repairs.append(f"{12 - len(paths)} of 12 questions have no {modality} file")
    names, pooled = None, []
    for path in paths:
        found, values = _question_frames(path, feature_set)
        if found != (names := names or found):
            raise DsgError(f"{path} has other features than {paths[0].name} ({len(found)} against {len(names)}).")
        if feature_set != "openface" and not np.isfinite(values).all():
            repairs.append(f"{path.name} holds values that are not numbers, which are left out")
        pooled.append(statistics(values)[: 1 if feature_set in SINGLE_VECTORS else 2])
    return to_steps(np.stack(pooled), names or [], modality, repairs)
