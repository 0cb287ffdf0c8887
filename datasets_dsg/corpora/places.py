"""Where a study keeps each interview, and which row of its labels that is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..outputs import LOCK, RECORD
from ..read.files import children, tidy
from ..read.labels import LabelTable, loosely
from ..read.transcripts import SUBTITLE_SUFFIXES
from ..recordings.files import ZOOM_TRACKS, is_recording
from .interview_files import InterviewFiles, among, of_folder

# Zoom names a meeting's folder by its start, its topic and its number.
_ZOOM_FOLDER = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d (.*?)(?: \d{9,11})?")
# REDCap ends an event's name with its arm, and people leave that out.
_ARM = re.compile(r"[_ (]+arm[_ ]\d+(:.*\))?", re.IGNORECASE)
# A person's folder, a visit's, and Zoom's.
DEEPEST = 3

Name = tuple[str, ...]


@dataclass(eq=False)
class Place:
    """A folder, or the files of one name at the study's top."""

    path: Path
    # The names of the folders from the study down, joined by underscores.
    name: str
    loose_files: list[Path] = field(default_factory=list)

    def files(self, is_expected: bool) -> InterviewFiles | None:
        """Unless an interview `is_expected` here, a stray document is none."""
        if not self.loose_files:
            return of_folder(self.path, is_expected)
        is_plain = any(own.suffix.lower() in SUBTITLE_SUFFIXES or is_recording(own) for own in self.loose_files)
        return among(self.loose_files, self.path.parent, self.name, is_expected) if is_expected or is_plain else None


def find_places(source: Path, labels: Path | None = None) -> list[Place]:
    loose: dict[str, list[Path]] = defaultdict(list)
    for path in children(source):
        if path.is_file() and path != labels:
            loose[tidy(path.stem)].append(path)
    return [*_folder_places(source, []), *(Place(paths[0], stem, paths) for stem, paths in loose.items())]


def _folder_places(folder: Path, parts: list[str]) -> Iterator[Place]:
    try:
        inner = [own for own in children(folder) if own.is_dir() and own.name.casefold() != ZOOM_TRACKS]
        # DSG's own output may lie inside the study.
        inner = [own for own in inner if not any((own / mark).exists() for mark in (RECORD, LOCK, ".run.json"))]
        is_place = bool(parts) and (not inner or len(parts) == DEEPEST or bool(of_folder(folder, is_expected=False)))
    except (DsgError, OSError):
        # Reading it will name the fault.
        inner, is_place = [], bool(parts)
    if is_place:
        yield Place(folder, "_".join(parts))
    elif parts and len(inner) == 1 and _ZOOM_FOLDER.fullmatch(inner[0].name):
        yield Place(inner[0], "_".join(parts))
    else:
        for own in inner:
            yield from _folder_places(own, [*parts, tidy(own.name)])


def match_places(table: LabelTable, places: list[Place], folders: Mapping[str, str]) -> dict[str, Place]:
    """By id. `folders` are those that the labels name."""
    by_name: dict[Name, set[Place]] = defaultdict(set)
    by_topic: dict[Name, set[Place]] = defaultdict(set)
    for place in places:
        by_name[(place.name,)].add(place)
        by_name[loosely(place.name)].add(place)
        topic = loosely(found[1]) if (found := _ZOOM_FOLDER.fullmatch(place.name)) else ()
        for start, end in combinations(range(len(topic) + 1), 2):
            by_topic[topic[start:end]].add(place)
    # Where only one visit has scores, its folders need not name it.
    scored = {label.visit for label in table.labels.values() if label.score is not None}
    plain = {name: table.records[name] for name, label in table.labels.items() if scored == {label.visit}}
    stems = [{name: folders.get(name, _ARM.sub("", name)) for name in table.labels}, plain]
    exact = {name: folders.get(name, name) for name in table.labels}

    matched: dict[str, Place] = {}
    _match(matched, {name: by_name[(own,)] for name, own in exact.items()})
    for index in (by_name, by_topic):
        for spelt in (exact, *stems):
            _match(matched, {name: index[loosely(own)] for name, own in spelt.items()})
    return matched


def _match(matched: dict[str, Place], offers: Mapping[str, set[Place]]) -> None:
    """A place goes to an interview only where neither could go with another. A folder goes before a stray file."""
    taken = set(matched.values())
    free = {name: offered - taken for name, offered in offers.items() if name not in matched}
    free = {name: {own for own in offered if not own.loose_files} or offered for name, offered in free.items()}
    wanted = Counter(place for offered in free.values() for place in offered)
    matched |= {name: own for name, offered in free.items() for own in offered if len(offered) == wanted[own] == 1}
