"""A folder of reports. Its index and screen.csv are always made from the reports that are there."""

import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from datasets_dsg import upgrade
from datasets_dsg.likeness import resembles
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.roster import DATASET, ROSTER, Member, Roster
from datasets_dsg.runtime.store import digest
from modeling_dsg.errors import DsgError

from ..assessment.record import Assessment
from ..spreadsheet import csv_for_excel
from .catalogue import Catalogue, member_in
from .listing import Entry, describe_flags, gravest_first
from .page import render_index, render_report
from .person import page_name, person_page
from .reviewed import Review

REPORTS, INDEX, TABLE, UPLOADS = "reports", "index.html", "screen.csv", "uploads"
# The review page holds the lock for a moment after each correction.
SECONDS_TO_WAIT = 20
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
_LONGEST_NAME_BYTES = 200
logger = logging.getLogger(__name__)


class ReportFolder:
    """Change it only inside `with`. Each file is recorded under its interview's key, whatever its id becomes.

    Args:
        run: The folder above, if the caller holds its lock. screen.csv is written there.
    """

    def __init__(self, path: str | Path, run: OutputFolder | None = None) -> None:
        self.files, self._run = OutputFolder(path, SECONDS_TO_WAIT), run
        self.path = self.files.path
        self._catalogue = Catalogue(self.files)
        self.corrections = self._catalogue.corrections
        self._taken: set[str] = set()
        # The people whose page of visits is out of date.
        self._changed_people: set[str] = set()

    @staticmethod
    def paths_within(folder: Path) -> list[Path]:
        """A run's reports, and any that lie in the folder itself. New ones go into the first."""
        inner = [folder / REPORTS] if (folder / REPORTS).is_dir() else []
        return [*inner, folder] if not inner or holds_reports(folder) else inner

    def __enter__(self) -> Self:
        self.files.__enter__()
        try:
            self._taken = {Path(INDEX).stem, *(entry.name.casefold() for entry in self.entries())}
            self.roster.save()
        except BaseException:
            self.files.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.roster.save()
        finally:
            self.files.__exit__(*error)

    @property
    def roster(self) -> Roster:
        """As of the last look at the folder, such as by `entries`."""
        return self._catalogue.roster

    def entries(self) -> list[Entry]:
        """Of the reports that can be read, gravest first."""
        self._catalogue.scan()
        return gravest_first(self._catalogue.by_id.values())

    @property
    def unreadable(self) -> dict[str, DsgError]:
        """The reports that `entries` last left out, by their files' name."""
        return self._catalogue.unreadable

    def path_of(self, interview_id: str) -> Path | None:
        """Its JSON file, as of the last look at the folder."""
        entry = self._catalogue.by_id.get(interview_id)
        return self.path / f"{entry.name}.json" if entry else None

    def assessment_of(self, interview_id: str) -> Assessment | None:
        return Assessment.read(path) if (path := self.path_of(interview_id)) else None

    def reviews_by_source(self) -> dict[str, Review]:
        """Of the added interviews that have corrections, by where they were read from."""
        entries = self.entries() if self.corrections.folder.is_dir() else []
        members = ((entry, self.roster.present[entry.id]) for entry in entries)
        return {
            member.source: self._catalogue.review_of(self._read(entry))
            for entry, member in members
            if member.source != DATASET and self.corrections.path(member.key).exists()
        }

    def recording_of(self, interview_id: str) -> Path | None:
        """Its note has two paths, of which one holds after this folder was moved with the study or without it."""
        if (path := self.path_of(interview_id)) is None:
            return None
        note = self.path / _file_names(path.stem)[2]
        noted = note.read_text("utf-8", "surrogateescape").split("\n") if note.is_file() else []
        kept = self.upload_folder(self.roster.present[interview_id].key).glob("*")
        return next(filter(Path.is_file, [*kept, *(self.path / line for line in noted)]), None)

    def upload_folder(self, key: str) -> Path:
        """Where a dropped recording stays, so that it can be played."""
        return self.path / UPLOADS / digest(key)

    def is_of_dataset(self, interview_id: str) -> bool:
        """Whether `run` or `screen` wrote it."""
        return self.roster.present[interview_id].source == DATASET

    def enrol_study(self, arrivals: Sequence[Member]) -> None:
        """These are now the dataset's interviews. A report follows its interview to a new id, or leaves with it."""
        keys = self.roster.recognise(arrivals)
        successors = {keys[member.id]: member for member in arrivals if member.id in keys}
        self._make_way({member.id for member in arrivals}, successors.keys())
        moving, left = [], []
        for entry in list(self._catalogue.by_id.values()):
            before = self.roster.present[entry.id]
            after = successors.get(before.key)
            if after and after.names != before.names:
                moving.append((self._read(entry).model_copy(update=after.names), self.recording_of(entry.id)))
                self._take_down(entry)
            elif not after and before.source == DATASET:
                left.append(f"{entry.id} (self-harm flag: {entry.flag_level})" if entry.is_flagged else entry.id)
                self._take_down(entry)
        self.roster.enrol_study(arrivals)
        self.roster.save()
        for report, recording in moving:
            self._write(report, recording)
        if left:
            logger.warning("No longer in the study, so their reports are removed: %s", ", ".join(left))

    def admit(self, report: Assessment, source: str = "", replaces: bool = False) -> Member:
        """Its line for the roster. A report that would replace another interview's, or a user's file, is refused.

        Args:
            source: `DATASET`, or a digest of where the interview was read from.
            replaces: It is known to be a new reading of the interview that has its id.
        """
        page, *_ = names = _file_names(self._name_for(report.id))
        self.files.check(names)
        arrival, known = member_in(report, source), self.roster.present.get(report.id)
        if known is None or not (known.source == source == DATASET or self.path_of(report.id)):
            earlier = (member for member in self.roster.members.values() if member.id == report.id)
            same = (one for one in earlier if one.fingerprint == arrival.fingerprint or one.source == source)
            return replace(arrival, key=next((member.key for member in same), ""))
        if not (known.source == source == DATASET or replaces or self._is_same(report, known.source in ("", source))):
            raise DsgError(
                f"{self.path / page} is the report on another interview named {report.id}. Rename this one, or "
                "choose another --out."
            )
        if source != DATASET:
            arrival = replace(arrival, person=known.person, visit=known.visit)
        return replace(arrival, key=known.key, source=DATASET if known.source == DATASET else source)

    def add(self, report: Assessment, source: str = "", recording: Path | None = None, replaces: bool = False) -> None:
        member = self.admit(report, source, replaces)
        self.roster.enrol(member, member.key or None)
        if source != DATASET and (earlier := self._catalogue.by_id.get(report.id)):
            # A single file does not say whose visit it is.
            whose = {"person": earlier.person, "visit": earlier.visit, "visit_number": earlier.visit_number}
            report = report.model_copy(update=whose)
        self._write(report, recording)

    def rename(self, interview_id: str, name: str, person: str) -> None:
        """Its corrections and its signature stay with it."""
        entry, member = self._catalogue.by_id[interview_id], self.roster.present[interview_id]
        report, recording = self._read(entry), self.recording_of(interview_id)
        self.files.check(_file_names(self._name_for(name)))
        self.roster.enrol(replace(member, id=name, person=person), member.key)
        self._write(report.model_copy(update={"id": name, "person": person}), recording)
        self.roster.save()
        self._take_down(entry)

    def files_of(self, members: Iterable[Member]) -> list[Path]:
        """All that this folder holds of these interviews, also under earlier ids, but for their lines in lists."""
        names, paths = [], []
        for member in members:
            names += [*self.files.recorded(_source(member.key)), *self.files.copies_from(_source(member.key))]
            names.append(page_name(member.person))
            if member.is_present and (path := self.path_of(member.id)):
                names += _file_names(path.stem)
            paths += [self.corrections.path(member.key), self.upload_folder(member.key)]
            paths += self.files.changed_copies(page_name(member.person))
            paths += upgrade.unrecorded_copies(self.path, member.key, self.files)
        return sorted({*(self.path / name for name in names if name in self.files), *filter(Path.exists, paths)})

    def erase(self, members: Collection[Member]) -> None:
        """Delete `files_of` these, with their corrections, which nothing else does. They stay on the roster."""
        paths = self.files_of(members)
        self.files.remove([path.relative_to(self.path).as_posix() for path in paths], keep_changed=False)
        for path in [*paths, *self.corrections.folder.glob(".*.partial")]:
            delete(path)
        people = {member.person for member in members}
        self.refresh([entry.id for entry in self.entries() if entry.person in people])

    def finish(self, key: str) -> None:
        """Mark the dataset's reports as made with this key. Pages change with corrections, so only the data has it."""
        entries = filter(lambda entry: self.is_of_dataset(entry.id), self._catalogue.by_id.values())
        self.files.finish([f"{entry.name}.json" for entry in entries], key)

    def stale_pages(self) -> list[str]:
        """The ids whose page is missing or altered, or may lack a correction."""
        entries = self.entries()
        visits = Counter(entry.person for entry in entries)
        return [
            entry.id
            for entry in entries
            if self.corrections.path(self.roster.present[entry.id].key).exists()
            or not self.files.is_intact(f"{entry.name}.html")
            or (visits[entry.person] > 1 and not self.files.is_intact(page_name(entry.person)))
        ]

    def refresh(self, ids: Collection[str] = ()) -> None:
        """Write these interviews' pages again, with their people's, the index and screen.csv."""
        entries, ids = self.entries(), set(ids)
        self._changed_people |= {entry.person for entry in entries if entry.id in ids}
        ids |= self._write_people(entries)
        for entry in entries:
            if entry.id in ids and self.files.written(f"{entry.name}.json"):
                self._put(f"{entry.name}.html", self._render(self._read(entry)), entry.id)
        if len(entries) + len(self.unreadable) > 1 or self.files.written(INDEX):
            self.files.write(INDEX, render_index(entries, list(self.unreadable), self._person_page))
            self._catalogue.save()
        self._write_table(entries)

    def describe(self, ids: Collection[str]) -> str:
        """For the terminal: ids and paths, and none of anybody's words."""
        entries, ids = self.entries(), set(ids)
        chosen = [entry for entry in entries if entry.id in ids]
        lines = list(map(str, self.unreadable.values()))
        lines.append(describe_flags({entry.id: entry.flag_level for entry in chosen}))
        if others := sum(entry.is_flagged for entry in entries if entry.id not in ids):
            lines.append(f"{others} more of this folder's reports have the flag raised.")
        if unscored := sum(entry.prediction is None for entry in chosen):
            lines.append(f"No score for {unscored} of {len(chosen)}. Each report says why.")
        if len(entries) > 1:
            lines.append(f"{len(entries)} reports are listed in {self.path / INDEX}")
        scored_first = sorted(chosen, key=lambda entry: entry.prediction is None)
        lines += [f"Report: {self.path / entry.name}.html" for entry in scored_first[:1]]
        return "\n".join(filter(None, lines))

    def _make_way(self, ids: Set[str], recognised: Set[str]) -> None:
        """Rename each added interview that has one of the study's ids, unless it is that interview of the study's."""
        for member in [self.roster.present[name] for name in ids & self._catalogue.by_id.keys()]:
            if member.source != DATASET and member.key not in recognised:
                names = (
                    f"{member.id} (added {number})" if number > 1 else f"{member.id} (added)" for number in count(1)
                )
                name = next(name for name in names if name not in ids and name not in self.roster.present)
                self.rename(member.id, name, member.person)
                logger.warning("The study now has an id %s, so the added interview is renamed %s.", member.id, name)

    def _is_same(self, report: Assessment, is_same_place: bool) -> bool:
        """The same words; or from the same place, mostly the same words."""
        earlier = self._read(self._catalogue.by_id[report.id]).transcript
        answers, earlier_answers = ([turn.text for turn in turns] for turns in (report.transcript, earlier))
        if " ".join(answers) == " ".join(earlier_answers):
            return True
        return is_same_place and resembles(answers, earlier_answers, [turn.question for turn in earlier])

    def _write(self, report: Assessment, recording: Path | None) -> None:
        name, rendered = self._name_for(report.id), self._render(report)
        page, data, note = _file_names(name)
        self._changed_people |= {report.person, (self._catalogue.by_id.get(report.id) or report).person}
        self._put(page, rendered, report.id)
        self._put(data, report.to_json(), report.id)
        if recording:
            paths = [str(recording := recording.resolve())]
            if recording.anchor == self.path.resolve().anchor:
                paths.insert(0, os.path.relpath(recording, self.path.resolve()))
            self._put(note, "\n".join(paths).encode("utf-8", "surrogateescape"), report.id)
        else:
            self.files.remove([note])
        self._catalogue.note(self.path / data, report)
        self._taken.add(name.casefold())

    def _put(self, name: str, content: str | bytes, interview_id: str) -> None:
        source = _source(self.roster.present[interview_id].key)
        self.files.hand_over([name], source)
        self.files.write(name, content, source)

    def _take_down(self, entry: Entry) -> None:
        """Remove a report from under its id. A file that was edited is kept as a copy, and corrections stay."""
        if member := self.roster.present.get(entry.id):
            self.files.hand_over(_file_names(entry.name), _source(member.key))
        self.files.remove(_file_names(entry.name))
        self._changed_people.add(entry.person)
        self._taken.discard(entry.name.casefold())
        del self._catalogue.by_id[entry.id]

    def _render(self, report: Assessment) -> str:
        return render_report(report, self._catalogue.review_of(report), self._person_page(report.person))

    def _read(self, entry: Entry) -> Assessment:
        return Assessment.read(self.path / f"{entry.name}.json")

    def _person_page(self, person: str) -> str | None:
        return page_name(person) if self.files.written(page_name(person)) else None

    def _write_people(self, entries: Iterable[Entry]) -> set[str]:
        """A page for each person with several reports. Returns the ids whose link to it has come or gone."""
        by_person: dict[str, list[Entry]] = {person: [] for person in self._changed_people}
        for entry in entries:
            by_person.get(entry.person, []).append(entry)
        relinked = set()
        for person, visits in by_person.items():
            if (len(visits) > 1) != bool(self._person_page(person)):
                relinked |= {entry.id for entry in visits}
            if len(visits) > 1:
                reviews = [self._catalogue.review_of(self._read(entry)) for entry in visits]
                links = {entry.id: f"{entry.name}.html" for entry in visits}
                self.files.write(page_name(person), person_page(reviews, links))
            else:
                self.files.remove([page_name(person)])
        self._changed_people.clear()
        return relinked

    def _write_table(self, entries: Iterable[Entry]) -> None:
        rows = [entry.columns for entry in entries if self.is_of_dataset(entry.id)]
        path = Path(os.path.abspath(self.path))
        run = self._run or OutputFolder(path.parent)
        if self._run or (path.name == REPORTS and run.written(TABLE)):
            table = csv_for_excel(rows).encode()
            # Only a change needs the lock, which a run may hold for hours.
            if not run.is_intact(TABLE) or (run.path / TABLE).read_bytes() != table:
                with nullcontext() if self._run else run:
                    run.write(TABLE, table)

    def _name_for(self, interview_id: str) -> str:
        """A file name that is safe and distinct on every system, also where letter case is ignored."""
        if entry := self._catalogue.by_id.get(interview_id):
            return entry.name
        is_plain = 0 < len(interview_id.encode()) <= _LONGEST_NAME_BYTES and not _UNSAFE.search(interview_id)
        if is_plain and interview_id.casefold() not in self._taken:
            return interview_id
        return f"{_UNSAFE.sub('_', interview_id[:40])}-{digest(interview_id)[:8]}"


def holds_reports(folder: Path) -> bool:
    """Or held them, or was given a file to make one of."""
    is_marked = (folder / ROSTER).exists() or any(folder.glob(f"{UPLOADS}/.incoming-*"))
    return is_marked or any(name.endswith(".html") for name in OutputFolder(folder).names())


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _source(key: str) -> str:
    return digest("interview", key)


def _file_names(name: str) -> tuple[str, str, str]:
    """The page, the data, and the note of where the recording lies, which a shared report should not carry."""
    return f"{name}.html", f"{name}.json", f"recordings/{name}.txt"
