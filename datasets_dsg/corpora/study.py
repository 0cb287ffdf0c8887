"""The study format: a labels table, and a folder or a file for each interview."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import load_scale

from .. import limits
from ..options import ReadOptions
from ..read.files import File, children
from ..read.labels import LabelTable, is_label_column, loosely, read_labels
from ..read.tables import read_table
from ..record import Label
from .base import Contents, Entry, InterviewBuilder
from .places import Name, Place, find_places, match_places
from .table import without_empty_visits

# REDCap names its exports PROJECT_DATA_2026-01-31_1200.csv.
_LABELS = re.compile(r"labels|.+_DATA(_LABELS)?_\d{4}-\d\d-\d\d_\d{4}", re.IGNORECASE)


def labels_file(folder: Path) -> Path | None:
    found = [path for path in children(folder) if path.is_file() and _LABELS.fullmatch(path.stem)]
    found = [path for path in found if path.stem.casefold() == "labels"] or found
    if len(found) > 1:
        raise DsgError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them.")
    return found[0] if found else None


@dataclass
class Study:
    """A study's labels, with the place of each interview, also of those that the labels lack."""

    places: dict[str, Place]
    labels: Path | None = None
    table: LabelTable | None = None
    # By id, the participant's name in the transcript.
    participants: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Path, options: ReadOptions) -> "Study":
        path = labels_file(source)
        places = find_places(source, path)
        # A folder goes before a file of its name.
        by_name = {place.name: place for place in reversed(places)}
        if path is None:
            return cls(by_name)
        file = File.read(path, limits.TABLE_BYTES)
        cells = read_table(file, lambda name: is_label_column(name, options), "an id (see --id-column)", options.sheet)
        table = read_labels(cells, options)
        folders, participants = (
            {name: row[column] for name, rows in table.rows.items() for row in rows if row[column]}
            for column in (cells.find("folder"), cells.find("participant_speaker"))
        )
        matched = match_places(table, places, folders)
        taken = {*table.labels, *(place.name for place in matched.values())}
        return cls(
            matched | {name: own for name, own in by_name.items() if name not in taken}, path, table, participants
        )


class StudyBuilder(InterviewBuilder):
    corpus = "study"
    licensed = False

    def list_contents(self) -> Contents:
        study = Study.read(self.source, self.options)
        if study.table and study.labels:
            contents = Contents(
                study.table.columns.scores.scale, _listed(study, study.table), [study.labels], study.table.notes
            )
        elif self.options.needs_labels and not self.options.scale:
            raise DsgError(
                f"{self.source} has no labels table, nor a corpus's label files. Name the folder that holds both the "
                "labels and the interviews; add labels.csv, with id and phq8 or phq9; or pass --scale to go without."
            )
        else:
            contents = Contents(load_scale(self.options.scale or "phq9"), [], [])
        _add_unlisted(study, contents)
        return contents


def _entry(label: Label, place: Place, is_expected: bool) -> Entry:
    try:
        if (files := place.files(is_expected)) is None:
            return Entry(label)
        return Entry(label, files.read, files.paths, simulated=files.is_simulated, transcribes=not files.transcript)
    except DsgError as error:
        return Entry(label, fault=str(error))
    except OSError as error:
        return Entry(label, fault=f"{place.path} cannot be opened ({error.strerror}).")


def _listed(study: Study, table: LabelTable) -> list[Entry]:
    entries = []
    for name, label in table.labels.items():
        place = study.places.get(name)
        entry = _entry(label, place, is_expected=True) if place else Entry(label)
        entry.fault, entry.participant = table.faults.get(name, entry.fault), study.participants.get(name, "")
        # A spreadsheet has made 7 of the folder's 007.
        if place and not label.visit and loosely(place.name) == loosely(name):
            label.id, label.person = place.name, place.name if label.person == name else label.person
        entries.append(entry)
    return without_empty_visits(entries, table.notes)


def _add_unlisted(study: Study, contents: Contents) -> None:
    labels, records = (study.table.labels, study.table.records) if study.table else ({}, {})
    people = {loosely(own): label.person for name, label in labels.items() for own in (label.person, records[name])}
    skipped = []
    for name in sorted(study.places.keys() - labels.keys()):
        place = study.places[name]
        label = Label(name, str(place.path), *_person_and_visit(name, people))
        if study.table:
            label.repairs.append("not in the labels table, so kept as unlabelled")
        entry = _entry(label, place, is_expected=study.table is None)
        if entry.read or entry.fault:
            contents.entries.append(entry)
        elif not place.loose_files:
            skipped.append(name)
    if skipped:
        contents.notes.append(f"No interview was found in {', '.join(skipped[:20])}")


def _person_and_visit(name: str, people: Mapping[Name, str]) -> tuple[str, str]:
    """007_month_12 is a visit of 007's, though the labels have no row for it yet."""
    for mark in reversed(list(re.finditer("_", name))):
        if person := people.get(loosely(name[: mark.start()])):
            return person, name[mark.end() :]
    return "", ""
