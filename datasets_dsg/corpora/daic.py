"""What E-DAIC and DAIC-WOZ share: numbered participants, an archive each, and a label file per split."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import SCALES

from .. import limits
from ..options import ReadOptions
from ..read.cells import key, number
from ..read.files import File, walk
from ..read.frames import Frames
from ..read.items import set_item_scores
from ..read.labels import merge_labels, parse_gender
from ..read.pooling import pool
from ..read.scores import parse_score
from ..read.tables import Row, Table, read_table
from ..record import FRAME_MODALITIES, Interview, Label, Steps
from .archives import archive_members, is_archive
from .base import Contents, Entry, InterviewBuilder

PHQ8 = SCALES["phq8"]
TRANSCRIPT = "transcript.csv"
_MEMBER = re.compile(r"(\d{3})_(.+)")
_ARCHIVE = re.compile(r"(\d{3})_p\.(tar\.gz|tgz|tar|zip)")


def read_label_table(path: Path) -> tuple[Table, list[tuple[str, Row]]]:
    """The table, and its rows by participant. Ids may have been saved as 300.0."""
    table = read_table(
        File.read(path, limits.TABLE_BYTES), lambda name: key(name).startswith("participant"), "a participant"
    )
    for row in table.rows:
        row.check()
    column = table.require("Participant_ID", "Participant")
    return table, [(f"{number(row[column], row.place, 'the id') or 0:.0f}", row) for row in table.rows]


def content_of(name: str) -> str:
    """A file's name without the participant's number, which says what it holds."""
    match = _MEMBER.fullmatch(Path(name).name.casefold())
    return match[2] if match else ""


class DaicBuilder(InterviewBuilder):
    # Each label file's split, by its name without the suffix.
    label_files: ClassVar[dict[str, str]]
    # The files of each feature set, without the participant's number.
    feature_files: ClassVar[dict[str, tuple[str, ...]]]
    genders: ClassVar[dict[str, str]] = {}
    # Whether its transcripts have a speaker column.
    names_speakers: ClassVar[bool]

    @classmethod
    def recognises(cls, files: Sequence[Path]) -> bool:
        return any(path.stem.casefold() in cls.label_files for path in files)

    @classmethod
    def find_interview(cls, path: Path, files: Sequence[Path], options: ReadOptions) -> Entry | None:
        if is_archive(path) and path.is_file():
            # Stopping at the transcript spares the rest of a large archive.
            transcript = next(archive_members(path, lambda name: content_of(name) == TRANSCRIPT), None)
            sources = [path]
        else:
            found = [file for file in files if content_of(file.name) == TRANSCRIPT and path.is_dir()]
            if len(found) > 1:
                raise DsgError(f"{path} holds {len(found)} interviews. Name each interview's folder.")
            transcript = File.read(found[0], limits.TRANSCRIPT_BYTES) if found else None
            sources = cls.files_by_participant(files, options)[found[0].name[:3]] if found else []
        header = key(transcript.text().partition("\n")[0]) if transcript else ""
        if "starttime" not in header or ("speaker" in header) != cls.names_speakers:
            return None
        return Entry(Label("", str(path)), partial(cls.read, sources), sources)

    @classmethod
    def read_words(cls, file: File, participant: str) -> Interview:
        raise NotImplementedError

    @classmethod
    def read_stream(cls, file: File, feature_set: str, options: ReadOptions) -> Frames:
        raise NotImplementedError

    @classmethod
    def _contents(cls, options: ReadOptions) -> dict[str, tuple[str, str]]:
        """The feature files to read, each with its modality and feature set."""
        return {
            name.casefold(): (modality, chosen)
            for modality, chosen in cls.choose_features(options).items()
            for name in cls.feature_files.get(chosen, ())
        }

    @classmethod
    def files_by_participant(cls, paths: Sequence[Path], options: ReadOptions) -> dict[str, list[Path]]:
        """Unpacked files if they are complete or all there is; else the archive."""
        contents = {TRANSCRIPT, *cls._contents(options)}
        found: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in paths:
            content = "archive" if _ARCHIVE.fullmatch(path.name.casefold()) else content_of(path.name)
            if content == "archive" or content in contents:
                first = found[path.name[:3]].setdefault(content, path)
                if first != path and not filecmp.cmp(first, path, shallow=False):
                    raise DsgError(f"{first} and {path} are different copies of one file. Remove one.")
        files = {}
        for participant, by_content in found.items():
            archive = by_content.pop("archive", None)
            files[participant] = [archive] if archive and set(by_content) != contents else sorted(by_content.values())
        return files

    def list_contents(self) -> Contents:
        paths = walk(self.source)
        tables = [path for path in paths if path.stem.casefold() in self.label_files]
        if not any(self.label_files[path.stem.casefold()] == "train" for path in tables):
            raise DsgError(
                f"{self.source} has no {next(iter(self.label_files))}.csv. Name the folder that holds both "
                "the label files and the interviews."
            )
        labels = merge_labels(label for path in tables for label in self._labels(path))
        tables += self.add_item_scores(labels, paths)
        files = self.files_by_participant(paths, self.options)
        for name in files.keys() - labels.keys():
            labels[name] = Label(name, str(files[name][0]), repairs=["in no split file, so kept as unlabelled"])
        entries = [
            Entry(labels[name], partial(self.read, files[name]), files[name]) if name in files else Entry(labels[name])
            for name in sorted(labels)
        ]
        return Contents(PHQ8, entries, tables)

    def add_item_scores(self, labels: dict[str, Label], paths: list[Path]) -> list[Path]:
        """For a corpus that keeps them apart. Returns the files that it read."""
        return []

    def _labels(self, path: Path) -> Iterator[Label]:
        table, rows = read_label_table(path)
        total, binary = table.find("PHQ_Score", "PHQ8_Score"), table.find("PHQ_Binary", "PHQ8_Binary")
        gender = table.find("Gender")
        items = [column for column, name in enumerate(table.header) if key(name).startswith("phq8")]
        items = [column for column in items if column not in (total, binary)]
        for name, row in rows:
            label = Label(name, row.place, split=self.label_files[path.stem.casefold()])
            label.score = parse_score(row[total], PHQ8, row.place)
            label.gender = self.genders.get(row[gender].removesuffix(".0")) or parse_gender(row[gender])
            stated = number(row[binary], row.place, "the binary label")
            if None not in (stated, label.score) and stated != PHQ8.is_positive(label.score or 0):
                label.repairs.append("the binary label contradicts the score, and the score is used")
            if len(items) == len(PHQ8.items):
                set_item_scores(label, row, items, PHQ8)
            yield label

    @classmethod
    def read(cls, files: list[Path], options: ReadOptions) -> Interview:
        contents = cls._contents(options)
        members = (
            archive_members(files[0], lambda name: content_of(name) == TRANSCRIPT or content_of(name) in contents)
            if is_archive(files[0])
            else (File.read(path, limits.FEATURE_BYTES) for path in files)
        )
        interview, streams = None, {}
        for member in members:
            if (content := content_of(member.name)) == TRANSCRIPT:
                limits.check_size(member.name, len(member.content), limits.TRANSCRIPT_BYTES)
                interview = cls.read_words(member, Path(member.name).name[:3])
            elif not member.is_blank:
                streams[content] = cls.read_stream(member, contents[content][1], options)
        if interview is None:
            raise DsgError(f"{files[0]}: this participant has no transcript.")
        steps, turns, repairs = {}, interview.turns, interview.repairs
        for modality in FRAME_MODALITIES:
            needed = [content for content in contents if contents[content][0] == modality]
            if missing := [content for content in needed if content not in streams]:
                repairs.append(f"{missing[0]} is missing, so there is no {modality}")
            elif needed:
                steps[modality] = pool([streams[content] for content in needed], turns, modality, repairs)
        return replace(interview, audio=steps.get("audio", Steps()), video=steps.get("video", Steps()))
