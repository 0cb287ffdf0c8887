"""Where a study keeps each interview, and which row of its labels that is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..outputs import LOCK, RECORD
from ..read.files import children, tidy, walk
from ..read.labels import LabelTable, loosely
from ..read.transcripts import SUBTITLE_SUFFIXES
from ..recordings.files import ZOOM_TRACKS, is_recording
from .documents import holds_dialogue
from .interview_files import InterviewFiles, among
from .visits import ARM, names_a_visit

# Zoom names a meeting's folder by its start, its topic and its number.
_ZOOM_FOLDER = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d (.*?)(?: \d{9,11})?")
# Links can make folders endless.
DEEPEST = 6

Name = tuple[str, ...]


@dataclass(eq=False)
class Place:
    """A folder, or the files of one name at the study's top."""

    path: Path
    # The names of the folders from the study down.
    parts: list[str]
    files: list[Path]
    # Files of the same interview that lie above or below it.
    nearby: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "_".join(self.parts)

    @property
    def is_loose(self) -> bool:
        return self.path in self.files

    def interview(self, is_expected: bool) -> InterviewFiles | None:
        """Unless an interview `is_expected` here, a stray document is one only if it holds a dialogue."""
        is_expected = is_expected or any(map(holds_dialogue, self.files))
        if not self.is_loose:
            return among(self.files, self.path, self.path.name, is_expected, self.nearby)
        is_plain = any(path.suffix.lower() in SUBTITLE_SUFFIXES or is_recording(path) for path in self.files)
        return among(self.files, self.path.parent, self.name, is_expected) if is_expected or is_plain else None


def find_places(source: Path, labels: Path | None = None) -> list[Place]:
    """A file that is named as a folder, such as 003.txt beside 003/, belongs to that folder's interview."""
    places = [place for folder in _subfolders(source) for place in _folder_places(folder, [tidy(folder.name)])]
    by_name = {place.name: place for place in places}
    for path in children(source):
        if path.is_file() and path != labels:
            if (name := tidy(path.stem)) not in by_name:
                places.append(by_name.setdefault(name, Place(path, [name], [])))
            by_name[name].files.append(path)
    return places


def is_output(folder: Path) -> bool:
    """DSG's output may lie inside the study."""
    return any((folder / mark).exists() for mark in (RECORD, LOCK, ".run.json"))


def _subfolders(folder: Path) -> list[Path]:
    inner = (path for path in children(folder) if path.is_dir() and path.name.casefold() != ZOOM_TRACKS)
    return [path for path in inner if not is_output(path) and not folder.resolve().is_relative_to(path.resolve())]


def _folder_places(folder: Path, parts: list[str]) -> Iterator[Place]:
    place, inner = Place(folder, parts, []), []
    try:
        place.files, inner = [path for path in children(folder) if path.is_file()], _subfolders(folder)
        is_place = not inner or len(parts) == DEEPEST or place.interview(is_expected=False) is not None
    except (DsgError, OSError):
        # Reading it will name the fault.
        is_place = True
    if is_place:
        # Below an interview, only a folder that is named as a visit holds another.
        visits = [path for path in inner if names_a_visit(path.name) and len(parts) < DEEPEST]
        place.nearby, inner = [file for path in inner if path not in visits for file in walk(path)], visits
        yield place
    elif len(inner) == 1 and _ZOOM_FOLDER.fullmatch(inner[0].name):
        for meeting in _folder_places(inner.pop(), parts):
            yield replace(meeting, nearby=meeting.nearby + place.files)
    for path in inner:
        yield from _folder_places(path, [*parts, tidy(path.name)])


def match_places(table: LabelTable, places: list[Place], folders: Mapping[str, str]) -> dict[str, Place]:
    """By id. `folders` are those that the labels name."""
    by_name: dict[Name, set[Place]] = defaultdict(set)
    by_topic: dict[Name, set[Place]] = defaultdict(set)
    by_person: dict[Name, set[Place]] = defaultdict(set)
    for place in places:
        by_name[(place.name,)].add(place)
        by_name[loosely(place.name)].add(place)
        if len(place.parts) == 2:
            by_person[loosely(place.parts[0])].add(place)
        topic = loosely(found[1]) if (found := _ZOOM_FOLDER.fullmatch(place.name)) else ()
        for start, end in combinations(range(len(topic) + 1), 2):
            by_topic[topic[start:end]].add(place)
    # Where only one visit has scores, its folders need not name it.
    scored = {label.visit for label in table.labels.values() if label.score is not None}
    plain = {name: table.records[name] for name, label in table.labels.items() if scored == {label.visit}}
    exact = {name: folders.get(name, name) for name in table.labels}
    # An id names its visit only once somebody has had two.
    full = {name: folders.get(name, f"{table.records[name]}_{label.visit}") for name, label in table.labels.items()}
    spellings = [exact, full, {name: ARM.sub("", spelt) for name, spelt in full.items()}, plain]

    matched: dict[str, Place] = {}
    _match(matched, {name: by_name[(spelt,)] for name, spelt in exact.items()})
    for index in (by_name, by_topic):
        for spelling in spellings:
            _match(matched, {name: index[loosely(spelt)] for name, spelt in spelling.items()})
    # Labels without visits go with a person's only one.
    _match(matched, {name: by_person[loosely(name)] for name, label in table.labels.items() if not label.visit})
    return matched


def _match(matched: dict[str, Place], offers: Mapping[str, set[Place]]) -> None:
    """A place goes to an interview only where neither could go with another. A folder goes before a stray file."""
    taken = set(matched.values())
    free = {name: offered - taken for name, offered in offers.items() if name not in matched}
    free = {name: {place for place in offered if not place.is_loose} or offered for name, offered in free.items()}
    wanted = Counter(place for offered in free.values() for place in offered)
    matched |= {name: one for name, offered in free.items() for one in offered if len(offered) == wanted[one] == 1}
