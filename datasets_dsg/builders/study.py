"""The study format: a labels table, and a folder or a file for each interview."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import load_scale

from .. import limits
from ..interview import Label
from ..options import ReadOptions
from ..outputs import RECORD
from ..readers.files import File, children, tidy
from ..readers.labels import LabelTable, is_label_column, loosely, read_labels
from ..readers.tables import read_table
from ..readers.transcripts import SUBTITLE_SUFFIXES
from ..recordings.files import ZOOM_TRACKS, is_recording
from .base import Contents, Entry, InterviewBuilder
from .interview_files import SIMULATED_MARK as SIMULATED_MARK
from .interview_files import InterviewFiles, among, of_folder
from .table import without_empty_visits

# REDCap names its exports PROJECT_DATA_2026-01-31_1200.csv.
_LABELS = re.compile(r"labels|.+_DATA(_LABELS)?_\d{4}-\d\d-\d\d_\d{4}", re.IGNORECASE)
# Zoom names a meeting's folder by its start, its topic and its number.
_ZOOM_FOLDER = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d (.*?)(?: \d{9,11})?")
# A person's folder, a visit's, and Zoom's.
DEEPEST = 3

Name = tuple[str, ...]


def labels_file(folder: Path) -> Path | None:
    found = [path for path in children(folder) if path.is_file() and _LABELS.fullmatch(path.stem)]
    found = [path for path in found if path.stem.casefold() == "labels"] or found
    if len(found) > 1:
        raise DsgError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them.")
    return found[0] if found else None


@dataclass
class Place:
    """Where an interview may lie: a folder, or the files of one name at the study's top."""

    path: Path
    # The folders' names from the study down.
    parts: list[str]
    loose_files: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "_".join(self.parts)

    def files(self, is_expected: bool) -> InterviewFiles | None:
        if not self.loose_files:
            return of_folder(self.path, is_expected)
        is_sure = is_expected or any(
            own.suffix.lower() in SUBTITLE_SUFFIXES or is_recording(own) for own in self.loose_files
        )
        return among(self.loose_files, self.path.parent, self.name, is_expected) if is_sure else None


def _holds_interview(folder: Path) -> bool:
    try:
        return of_folder(folder, is_expected=False) is not None
    except (DsgError, OSError):
        return True


def _folder_places(folder: Path, parts: list[str]) -> Iterator[Place]:
    try:
        inner = [own for own in children(folder) if own.is_dir() and own.name.casefold() != ZOOM_TRACKS]
    except OSError:
        inner = []
    # DSG's own output may lie inside the study.
    inner = [own for own in inner if not any((own / mark).exists() for mark in (RECORD, ".dsg-lock", ".run.json"))]
    if parts and (not inner or len(parts) == DEEPEST or _holds_interview(folder)):
        yield Place(folder, parts)
        return
    for own in inner:
        is_wrapper = parts and len(inner) == 1 and _ZOOM_FOLDER.fullmatch(own.name)
        yield from [Place(own, parts)] if is_wrapper else _folder_places(own, [*parts, tidy(own.name)])


def find_places(source: Path, labels: Path | None) -> list[Place]:
    loose: dict[str, list[Path]] = defaultdict(list)
    for path in children(source):
        if path.is_file() and path != labels:
            loose[tidy(path.stem)].append(path)
    return [*_folder_places(source, []), *(Place(paths[0], [stem], paths) for stem, paths in loose.items())]


def _spellings(label: Label, record: str, is_only_visit: bool) -> list[Name]:
    """The names that an interview's folder may have, the surest first."""
    names = [(label.id,), loosely(label.id), loosely(re.sub(r"(?i)[_ (]+arm[_ ]\d+(:.*\))?", "", label.id))]
    return names + ([(record,), loosely(record)] if is_only_visit else [])


def _within(name: Name, topic: Name) -> bool:
    return any(topic[start : start + len(name)] == name for start in range(len(topic)))


def match_places(table: LabelTable, places: list[Place], folders: Mapping[str, str]) -> dict[str, Place]:
    """By id. A place goes to an interview only where neither could go with another."""
    index: dict[Name, list[Place]] = defaultdict(list)
    for place in places:
        for name in {(place.name,), loosely(place.name)}:
            index[name].append(place)
    scored = {label.visit for label in table.labels.values() if label.score is not None}
    spellings = {
        name: [loosely(folders[name])]
        if name in folders
        else _spellings(label, table.records[name], scored == {label.visit})
        for name, label in table.labels.items()
    }
    topics = [(loosely(found[1]), place) for place in places if (found := _ZOOM_FOLDER.fullmatch(place.parts[-1]))]
    rounds = [
        {name: index.get(own[rank], []) for name, own in spellings.items() if rank < len(own)} for rank in range(5)
    ]
    rounds.append(
        {
            name: [place for topic, place in topics if any(_within(one, topic) for one in own)]
            for name, own in spellings.items()
        }
    )
    matched: dict[str, Place] = {}
    for offers in rounds:
        taken = set(map(id, matched.values()))
        free = {
            name: [own for own in offered if id(own) not in taken]
            for name, offered in offers.items()
            if name not in matched
        }
        # A folder goes before a stray file of its name.
        free = {name: [own for own in offered if not own.loose_files] or offered for name, offered in free.items()}
        wanted = Counter(id(own) for offered in free.values() for own in offered)
        matched |= {name: offered[0] for name, offered in free.items() if len(offered) == 1 == wanted[id(offered[0])]}
    return matched


def _entry(label: Label, place: Place, is_expected: bool) -> Entry:
    try:
        if (files := place.files(is_expected)) is None:
            return Entry(label)
        return Entry(label, files.read, files.paths, simulated=files.is_simulated, transcribes=not files.transcript)
    except DsgError as error:
        return Entry(label, fault=str(error))
    except OSError as error:
        return Entry(label, fault=f"{place.path} cannot be opened ({error.strerror}).")


@dataclass
class Study:
    """A study's labels, with the place of each interview, also of those that the labels lack."""

    labels: Path | None
    table: LabelTable | None
    places: dict[str, Place]
    # By id, the participant's name in the transcript.
    participants: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Path, options: ReadOptions) -> "Study":
        path = labels_file(source)
        places = find_places(source, path)
        if path is None:
            return cls(None, None, {place.name: place for place in reversed(places)})
        file = File.read(path, limits.TABLE_BYTES)
        cells = read_table(file, lambda name: is_label_column(name, options), "an id (see --id-column)", options.sheet)
        table = read_labels(cells, options)
        folders, participants = (
            {name: row[column] for name, rows in table.rows.items() for row in rows if row[column]}
            for column in (cells.find("folder"), cells.find("participant_speaker"))
        )
        matched = match_places(table, places, folders)
        taken = set(map(id, matched.values()))
        unlisted = {
            place.name: place for place in reversed(places) if id(place) not in taken and place.name not in table.labels
        }
        return cls(path, table, matched | dict(sorted(unlisted.items())), participants)


class StudyBuilder(InterviewBuilder):
    corpus = "study"
    licensed = False

    def list_contents(self) -> Contents:
        study = Study.read(self.source, self.options)
        if study.table is None and self.options.needs_labels and not self.options.scale:
            raise DsgError(
                f"{self.source} has no labels table. Add labels.csv, with id and phq8 or phq9, or pass --scale if "
                "there are no labels."
            )
        entries, notes = self._listed(study, study.table) if study.table else ([], [])
        people = {loosely(entry.label.person): entry.label.person for entry in entries}
        people |= (
            {loosely(study.table.records[name]): own.person for name, own in study.table.labels.items()}
            if study.table
            else {}
        )
        skipped = []
        for name, place in sorted(study.places.items()):
            if study.table and name in study.table.labels:
                continue
            label = Label(
                name, str(place.path), repairs=["not in the labels table, so kept as unlabelled"] * bool(study.table)
            )
            if (
                len(place.parts) > 1
                and not _ZOOM_FOLDER.fullmatch(place.parts[-1])
                and loosely(place.parts[0]) in people
            ):
                label.person, label.visit = people[loosely(place.parts[0])], "_".join(place.parts[1:])
            entry = _entry(label, place, is_expected=study.table is None)
            if entry.read or entry.fault:
                entries.append(entry)
            elif not place.loose_files:
                skipped.append(name)
        notes += [f"No interview was found in {', '.join(skipped[:20])}"] if skipped else []
        scale = study.table.columns.scores.scale if study.table else load_scale(self.options.scale or "phq9")
        return Contents(scale, entries, [study.labels] if study.labels else [], notes)

    def _listed(self, study: Study, table: LabelTable) -> tuple[list[Entry], list[str]]:
        entries = []
        for name, label in table.labels.items():
            entry = _entry(label, study.places[name], is_expected=True) if name in study.places else Entry(label)
            entry.fault, entry.participant = table.faults.get(name, entry.fault), study.participants.get(name, "")
            # A spreadsheet has made 7 of the folder's 007.
            if name in study.places and not label.visit and loosely(own := study.places[name].name) == loosely(name):
                label.id, label.person = own, own if label.person == name else label.person
            entries.append(entry)
        return without_empty_visits(entries, table.notes), table.notes
