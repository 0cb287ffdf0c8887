"""A folder of reports. Its index and screen.csv are always made from the reports that are there."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Self

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.released_files import DATASET
from datasets_dsg.runtime.store import digest
from modeling_dsg.errors import DsgError

from ..assessment.record import Assessment
from ..spreadsheet import csv_text
from .catalogue import Catalogue
from .listing import Entry, describe_flags, gravest_first
from .page import render_index, render_report
from .person import page_name, person_page

REPORTS, INDEX, TABLE = "reports", "index.html", "screen.csv"
# The review page holds the lock for a moment after each correction.
SECONDS_TO_WAIT = 20
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
_LONGEST_NAME_BYTES = 200
_SHINGLE = 16


class ReportFolder:
    """Change it only inside `with`.

    Args:
        run: The folder above, if the caller holds its lock. screen.csv is written there.
    """

    def __init__(self, path: str | Path, run: OutputFolder | None = None) -> None:
        self.files, self._run = OutputFolder(path, SECONDS_TO_WAIT), run
        self.path = self.files.path
        self._catalogue = Catalogue(self.files)
        self._taken: set[str] = set()
        # The people whose page of visits is out of date.
        self._changed_people: set[str] = set()

    @classmethod
    def within(cls, folder: str | Path) -> Self:
        """The reports of a run or a screening, or else the folder itself."""
        return cls(Path(folder, REPORTS) if Path(folder, REPORTS).is_dir() else folder)

    def __enter__(self) -> Self:
        self.files.__enter__()
        self._taken = {Path(INDEX).stem, *(entry.name.casefold() for entry in self.entries())}
        return self

    def __exit__(self, *error: object) -> None:
        self.files.__exit__(*error)

    def paths(self) -> list[Path]:
        """Every report's JSON file."""
        return self._catalogue.paths()

    def entries(self) -> list[Entry]:
        """Of the reports that can be read, gravest first."""
        self._catalogue.scan()
        return gravest_first(self._catalogue.entries)

    @property
    def unreadable(self) -> dict[str, DsgError]:
        """The reports that `entries` last left out, by their files' name."""
        return self._catalogue.unreadable

    def path_of(self, interview_id: str) -> Path | None:
        if interview_id not in self._catalogue.by_id:
            self._catalogue.scan()
        entry = self._catalogue.by_id.get(interview_id)
        return self.path / f"{entry.name}.json" if entry else None

    def assessment_of(self, interview_id: str) -> Assessment | None:
        return Assessment.read(path) if (path := self.path_of(interview_id)) else None

    def recording_of(self, interview_id: str) -> Path | None:
        path = self.path_of(interview_id)
        note = path and self.path / _file_names(path.stem)[2]
        return Path(note.read_text("utf-8", "surrogateescape")) if note and note.is_file() else None

    def files_of(self, interview_id: str) -> list[Path]:
        """All that `remove` deletes when it keeps nothing."""
        if (path := self.path_of(interview_id)) is None:
            return []
        names = [*_file_names(path.stem), page_name(self._catalogue.by_id[interview_id].person)]
        paths = [own for name in names for own in (self.path / name, *self.files.changed_copies(name))]
        return list(filter(Path.is_file, paths))

    def is_of_dataset(self, entry: Entry) -> bool:
        """Whether `run` or `screen` wrote it."""
        written = self.files.written(f"{entry.name}.json")
        return written is not None and written.source == DATASET

    def check(self, report: Assessment, source: str = "") -> None:
        """Refuse a report that would replace somebody's own file, or another interview's report."""
        page, data, _ = names = _file_names(self._name_for(report.id))
        self.files.check(names)
        if (written := self.files.written(data)) is None or written.source == source == DATASET:
            return
        try:
            earlier = Assessment.read(self.path / data)
        except DsgError:
            is_same = written.source == source or not self.files.is_intact(data)
        else:
            is_same = _is_same_interview(report, earlier, written.source in ("", source))
        if not is_same:
            raise DsgError(
                f"{self.path / page} is the report on another interview named {report.id}. Rename this one, or "
                "choose another --out."
            )

    def add(self, report: Assessment, source: str = "", recording: Path | None = None) -> None:
        """`source` is `DATASET`, or a digest of where the interview was read from."""
        self.check(report, source)
        name = self._name_for(report.id)
        page, data, note = _file_names(name)
        if (written := self.files.written(data)) and written.source == DATASET:
            source = DATASET
        rendered = self._render(report)
        earlier = self._catalogue.by_id.get(report.id)
        self._changed_people |= {report.person, (earlier or report).person}
        self.files.write(page, rendered)
        self.files.hand_over([data], source)
        self.files.write(data, report.to_json(), source)
        if recording:
            self.files.write(note, str(recording.resolve()).encode("utf-8", "surrogateescape"))
        else:
            self.files.remove([note])
        self._catalogue.note(self.path / data, report)
        self._taken.add(name.casefold())

    def remove(self, ids: Iterable[str], keep_changed: bool = False) -> None:
        """Delete these reports and whatever lists them. Corrections stay."""
        for interview_id in ids:
            if (path := self.path_of(interview_id)) is None:
                continue
            person = self._catalogue.by_id[interview_id].person
            self._changed_people.add(person)
            if not keep_changed:
                for name in (*_file_names(path.stem), page_name(person)):
                    self.files.accept_changes(name)
                    for copy in self.files.changed_copies(name):
                        copy.unlink()
            self.files.remove(_file_names(path.stem))
        self.refresh()

    def finish(self, key: str) -> None:
        """Mark the dataset's reports as made with this key. Pages change with corrections, so only the data has it."""
        self.files.finish(self.files.names(DATASET), key)

    def stale_pages(self) -> list[str]:
        """The ids whose page is missing or altered, or may lack a correction."""
        entries, corrections = self.entries(), self._catalogue.corrections
        visits = Counter(entry.person for entry in entries)
        return [
            entry.id
            for entry in entries
            if corrections.path(entry.id).exists()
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
                self.files.write(f"{entry.name}.html", self._render(self._read(entry)))
        if len(entries) + len(self.unreadable) > 1 or self.files.written(INDEX):
            self.files.write(INDEX, render_index(entries, list(self.unreadable), self._person_page))
            self._catalogue.save()
        self._write_table(entries)

    def describe(self, ids: Collection[str]) -> str:
        """For the terminal: ids and paths, and none of anybody's words."""
        entries, ids = self.entries(), set(ids)
        own = [entry for entry in entries if entry.id in ids]
        lines = list(map(str, self.unreadable.values()))
        lines.append(describe_flags({entry.id: entry.gravity for entry in own}))
        if others := sum(entry.is_flagged for entry in entries if entry.id not in ids):
            lines.append(f"{others} more of this folder's reports have the flag raised.")
        if unscored := sum(entry.prediction is None for entry in own):
            lines.append(f"No score for {unscored} of {len(own)}. Each report says why.")
        if len(entries) > 1:
            lines.append(f"{len(entries)} reports are listed in {self.path / INDEX}")
        scored_first = sorted(own, key=lambda entry: entry.prediction is None)
        lines += [f"Report: {self.path / entry.name}.html" for entry in scored_first[:1]]
        return "\n".join(filter(None, lines))

    def _render(self, report: Assessment) -> str:
        return render_report(report, self._catalogue.review_of(report), self._person_page(report.person))

    def _read(self, entry: Entry) -> Assessment:
        return Assessment.read(self.path / f"{entry.name}.json")

    def _person_page(self, person: str) -> str | None:
        return page_name(person) if self.files.written(page_name(person)) else None

    def _write_people(self, entries: list[Entry]) -> set[str]:
        """A page for each person with several reports. Returns the ids whose link to it has come or gone."""
        visits: dict[str, list[Entry]] = {person: [] for person in self._changed_people}
        for entry in entries:
            visits.get(entry.person, []).append(entry)
        relinked = set()
        for person, own in visits.items():
            if (len(own) > 1) != bool(self._person_page(person)):
                relinked |= {entry.id for entry in own}
            if len(own) > 1:
                reviews = [self._catalogue.review_of(self._read(entry)) for entry in own]
                links = {entry.id: f"{entry.name}.html" for entry in own}
                self.files.write(page_name(person), person_page(reviews, links))
            else:
                self.files.remove([page_name(person)])
        self._changed_people.clear()
        return relinked

    def _write_table(self, entries: list[Entry]) -> None:
        rows = [entry.columns for entry in entries if self.is_of_dataset(entry)]
        run = self._run or OutputFolder(self.path.resolve().parent)
        if self._run or (self.path.resolve().name == REPORTS and run.written(TABLE)):
            table = csv_text(rows).encode()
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


def _file_names(name: str) -> tuple[str, str, str]:
    """The page, the data, and the note of where the recording lies, which a shared report should not carry."""
    return f"{name}.html", f"{name}.json", f"recordings/{name}.txt"


def _is_same_interview(report: Assessment, earlier: Assessment, same_place: bool) -> bool:
    """The same words; or from the same place, mostly the same words, as after a correction or another --participant."""
    words, earlier_words = (" ".join(turn.text for turn in own.transcript) for own in (report, earlier))
    if words == earlier_words or not same_place:
        return words == earlier_words
    own, known = _shingles(words), _shingles(" ".join([earlier_words, *(t.question for t in earlier.transcript)]))
    return 2 * len(own & known) > min(len(own), len(_shingles(earlier_words)))


def _shingles(text: str) -> set[str]:
    return {text[start : start + _SHINGLE] for start in range(max(1, len(text) - _SHINGLE + 1))}
