"""The study format: a labels table, and a folder or a file for each interview."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import load_scale

from ..options import ReadOptions
from ..read.files import children, tidy, walk
from ..read.labels import LabelTable, loosely, read_label_table, read_labels
from ..read.layouts import layout_file
from ..record import Label
from .base import Contents, Entry, InterviewBuilder
from .documents import why_unread
from .interview_files import SIMULATED_MARK, InterviewFiles
from .places import Name, Place, find_places, is_output, match_places
from .table import set_unread_columns_aside, without_empty_visits
from .visits import check_no_visits_are_hidden, names_a_visit, person_and_visit

# REDCap names its exports PROJECT_DATA_2026-01-31_1200.csv.
_LABELS = re.compile(r"labels|.+_DATA(_LABELS)?_\d{4}-\d\d-\d\d_\d{4}", re.IGNORECASE)


def labels_file(folder: Path) -> Path | None:
    found = [path for path in children(folder) if path.is_file() and _LABELS.fullmatch(path.stem)]
    found = [path for path in found if path.stem.casefold() == "labels"] or found
    if len(found) > 1:
        raise DsgError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them.")
    return found[0] if found else None


class StudyBuilder(InterviewBuilder):
    corpus = "study"
    licensed = False

    def list_contents(self) -> Contents:
        path, options = labels_file(self.source), self.options
        places = find_places(self.source, path)
        if path is None and options.needs_labels and not options.scale:
            raise DsgError(
                f"{self.source} has no labels table, nor a corpus's label files. Name the folder that holds both the "
                "labels and the interviews; add labels.csv, with id and phq8 or phq9; or pass --scale to go without."
            )
        listing = _Listing(options, Contents(load_scale(options.scale or "phq9"), [], []))
        if path:
            listing.add_labelled(path, places)
        listing.add_unlabelled(places)
        listing.contents.unread = listing.unread(self.source)
        return listing.contents


@dataclass
class _Listing:
    options: ReadOptions
    contents: Contents
    table: LabelTable | None = None
    # The places that are listed, with their files. A faulty one has none.
    taken: dict[Place, InterviewFiles | None] = field(default_factory=dict)

    def add_labelled(self, path: Path, places: list[Place]) -> None:
        cells = read_label_table(path, self.options)
        self.table = table = read_labels(cells, self.options)
        check_no_visits_are_hidden(table, cells)
        columns = cells.find("folder"), cells.find("participant_speaker")
        set_unread_columns_aside(cells, table, columns)
        folders, participants = (
            {name: row[column] for name, rows in table.rows.items() for row in rows if row[column]}
            for column in columns
        )
        matched, entries = match_places(table, places, folders), []
        for name, label in table.labels.items():
            place = matched.get(name)
            entry = self._entry(label, place, is_expected=True) if place else Entry(label)
            entry.fault, entry.participant = table.faults.get(name, entry.fault), participants.get(name, "")
            entries.append(entry)
            # A spreadsheet has made 7 of the folder's 007.
            if place and not label.visit and loosely(place.name) == loosely(name):
                label.id, label.person = place.name, place.name if label.person == name else label.person
            elif place and not label.visit and len(place.parts) > 1 and names_a_visit(place.parts[-1]):
                label.visit = place.parts[-1]
        self.contents = Contents(
            table.columns.scores.scale, without_empty_visits(entries, table.notes), [path], table.notes
        )

    def add_unlabelled(self, places: list[Place]) -> None:
        labels, records = (self.table.labels, self.table.records) if self.table else ({}, {})
        people = {loosely(one): label.person for name, label in labels.items() for one in (label.person, records[name])}
        shapes, ids = (
            {_shape(name) for name in records.values() if _shape(name) != name},
            {label.id for label in labels.values()},
        )
        for place in sorted(set(places) - self.taken.keys(), key=lambda place: (place.name, place.is_loose)):
            label = Label(place.name, str(place.path), *_person_and_visit(place.name, people))
            if self.table:
                label.repairs.append("not in the labels table, so kept as unlabelled")
            is_expected = not self.table or names_a_visit(label.visit) or _shape(place.name) in shapes
            entry = self._entry(label, place, is_expected)
            if (entry.read or entry.fault) and label.id in ids:
                raise DsgError(f"{place.path} and another interview would both have the id {label.id}. Rename one.")
            if entry.read or entry.fault:
                self.contents.entries.append(entry)
                ids.add(label.id)

    def _entry(self, label: Label, place: Place, is_expected: bool) -> Entry:
        try:
            if (files := place.interview(is_expected)) is None:
                return Entry(label)
            self.taken[place], paths = files, files.paths + layout_file(self.options.layout)
            entry = Entry(label, files.read, paths, simulated=files.is_simulated, transcribes=not files.transcript)
            return replace(entry, recording=files.playable)
        except DsgError as error:
            fault = str(error)
        except OSError as error:
            fault = f"{place.path} cannot be opened ({error.strerror})."
        self.taken[place] = None
        return Entry(label, fault=fault)

    def unread(self, source: Path) -> dict[str, str]:
        """All the files that are neither the labels nor scored, with the reason."""
        found = [files for files in self.taken.values() if files]
        scored = {path for files in found for path in files.paths if path not in files.documents}
        faulty = {path for place, files in self.taken.items() if not files for path in place.files}
        checked, left = {path for files in found for path in files.documents}, set(walk(source, is_output))
        left -= {*scored, *faulty, *self.contents.label_files, *layout_file(self.options.layout)}
        return {
            tidy(str(path.relative_to(source))): why_unread(path, path in checked)
            for path in sorted(left)
            if path.name != SIMULATED_MARK
        }


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _person_and_visit(name: str, people: Mapping[Name, str]) -> tuple[str, str]:
    """007_month_12 is a visit of 007's, though the labels have no row for it yet."""
    splits = [(name[: mark.start()], mark[0], name[mark.end() :]) for mark in re.finditer("[-_ ]", name)]
    for person, mark, visit in reversed(splits):
        if loosely(person) in people and (mark == "_" or names_a_visit(visit)):
            return people[loosely(person)], visit
    # "interview_week1" may be anybody's, so a person whom the labels lack must have a code.
    person, visit = person_and_visit(name)
    return (person, visit) if re.search(r"\d", person) else ("", "")
