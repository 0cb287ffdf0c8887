"""The study format: a labels table, and a folder per interview."""

from pathlib import Path

from modeling_dsg.errors import DsgError

from .. import limits
from ..interview import FRAME_MODALITIES, Interview, Label
from ..options import ReadOptions
from ..readers.files import File, children, tidy
from ..readers.frames import read_frames
from ..readers.labels import LabelColumns, label_keys, merge_labels
from ..readers.pooling import pool
from ..readers.tables import read_table
from ..readers.transcripts import read_transcript
from ..recordings.files import is_recording, recordings_in, require_audio_extra
from .base import Entry, InterviewBuilder, Survey

# The simulator leaves this file in each interview's folder.
SIMULATED_MARK = "SIMULATED.txt"


def named_file(folder: Path, stem: str, suffixes: tuple[str, ...] | None = None) -> Path | None:
    """The folder's `stem.*`, in any letter case."""
    found = [
        path
        for path in children(folder)
        if path.is_file() and path.stem.casefold() == stem and (suffixes is None or path.suffix.lower() in suffixes)
    ]
    if len(found) > 1:
        raise DsgError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them.")
    return found[0] if found else None


def interview_files(folder: Path) -> list[Path]:
    """The transcript, feature files and recordings to read; nothing if the folder is no interview."""
    features = {name: path for name in FRAME_MODALITIES if (path := named_file(folder, name, (".csv", ".tsv")))}
    transcript = named_file(folder, "transcript")
    recordings = [] if transcript and "audio" in features else recordings_in(folder)
    if features and not transcript and not recordings:
        raise DsgError(f"{folder} holds features but no words. Add a file named transcript.*, or a recording.")
    return [*filter(None, [transcript]), *recordings, *features.values()]


def _loosely(name: str) -> str:
    """Spreadsheets drop leading zeros, and some file systems ignore case."""
    return name.casefold().lstrip("0")


class StudyBuilder(InterviewBuilder):
    corpus = "study"
    licensed = False

    def survey(self) -> Survey:
        path = named_file(self.source, "labels")
        if path is None:
            raise DsgError(f"{self.source} has no labels table. Add labels.csv, with id and phq8 or phq9.")
        file = File.read(path, limits.TABLE_BYTES)
        table = read_table(file, label_keys(self.options).__contains__, "an id (see --id-column)")
        columns = LabelColumns.find(table, self.options)
        folders = {tidy(folder.name): folder for folder in children(self.source) if folder.is_dir()}
        alike: dict[str, list[str]] = {}
        for name in folders:
            alike.setdefault(_loosely(name), []).append(name)

        labels = []
        for row in table.rows:
            name = row[columns.id]
            if name and name not in folders and len(matches := alike.get(_loosely(name), [])) == 1:
                name = row.cells[columns.id] = matches[0]
            labels.append(Label(name, row.place) if name in self.options.exclude else columns.label(row))
        merged = merge_labels(labels)
        files = {
            name: [folder] if name in self.options.exclude else interview_files(folder)
            for name, folder in folders.items()
        }
        for name, folder in folders.items():
            if files[name] and name not in merged:
                merged[name] = Label(name, str(folder), repairs=["not in the labels table, so kept as unlabelled"])
        entries = [Entry(label, files.get(name, [])) for name, label in merged.items()]
        simulated = any((folder / SIMULATED_MARK).exists() for folder in folders.values())
        return Survey(columns.scale, entries, [path], simulated)

    @classmethod
    def read(cls, files: list[Path], options: ReadOptions) -> Interview:
        repairs: list[str] = []
        wanted = {name for name, chosen in cls.choose_features(options).items() if chosen != "none"}
        recordings = list(filter(is_recording, files))
        features = {path.stem.casefold(): path for path in files[1:] if path not in recordings}
        turns, steps = None, {}
        if not is_recording(files[0]):
            turns = read_transcript(File.read(files[0], limits.TRANSCRIPT_BYTES), options, repairs)
        if turns is None or (recordings and "audio" in wanted):
            require_audio_extra(recordings[0])
            from ..recordings.interview import read_recording

            turns, steps["audio"] = read_recording(recordings, turns, options, repairs)
        for modality in sorted(wanted & features.keys()):
            frames = read_frames(File.read(features[modality], limits.FEATURE_BYTES))
            steps[modality] = pool([frames], turns, modality, repairs)
        return Interview(turns, **steps, repairs=repairs)
