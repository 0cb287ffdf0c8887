"""Knows the reports in a folder. Each is read once, for as long as it and its corrections stay the same."""

import logging
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from datasets_dsg import upgrade
from datasets_dsg.likeness import fingerprint, is_telling
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.roster import Member, Roster
from modeling_dsg.errors import DsgError

from ..assessment.record import Assessment
from .corrections import CorrectionStore
from .listing import Entry
from .page import VERSION
from .reviewed import Review

# Spares the next command reading every report. It holds ids and figures, and no words.
SAVED = ".dsg-listing"
_Stamp = tuple[int, ...]
_SAVED_FORM = TypeAdapter(dict[str, tuple[_Stamp, Entry]])
logger = logging.getLogger(__name__)


def member_in(report: Assessment, source: str = "") -> Member:
    dialogue = [text for turn in report.transcript for text in (turn.question, turn.text)]
    fingerprints = (fingerprint(dialogue),) if dialogue else ()
    return Member(report.id, report.person, report.visit, fingerprints, is_telling(dialogue[1::2]), source)


class Catalogue:
    def __init__(self, files: OutputFolder) -> None:
        self.files, self.corrections = files, CorrectionStore(files.path)
        self.by_id: dict[str, Entry] = {}
        # Why a report cannot be read, by its files' name.
        self.unreadable: dict[str, DsgError] = {}
        try:
            self._known = _SAVED_FORM.validate_json((files.path / SAVED).read_bytes())
        except (OSError, ValueError):
            self._known = {}

    @cached_property
    def roster(self) -> Roster:
        """Read on first use, so that a damaged one stops a command only after it has named the flagged."""
        return Roster(self.files.path)

    def scan(self) -> None:
        """A report that the roster lacks, because an earlier release wrote it or it was copied in, joins the roster."""
        if self.roster.is_stale:
            del self.roster
        known, by_id, unreadable = {}, {}, {}
        for path in self._paths():
            stamp, entry = self._known.get(path.stem, ((), None))
            try:
                if entry is None or entry.id not in self.roster.present or stamp != self._stamp(path, entry.id):
                    stamp, entry = self._entry(path, Assessment.read(path))
            except DsgError as error:
                unreadable[path.stem] = error
                continue
            # A copy that somebody made of a report neither takes its place nor counts again.
            if entry.id not in by_id:
                known[path.stem], by_id[entry.id] = (stamp, entry), entry
        self._known, self.by_id, self.unreadable = known, by_id, unreadable

    def note(self, path: Path, report: Assessment) -> None:
        self._known[path.stem] = self._entry(path, report)
        self.by_id[report.id] = self._known[path.stem][1]

    def review_of(self, report: Assessment) -> Review:
        try:
            return Review(report, self.corrections.read(self.roster.present[report.id].key))
        except DsgError as error:
            logger.warning("%s Until then, its report says so.", error)
            return Review(report, damaged=True)

    def save(self) -> None:
        self.files.accept_changes(SAVED)
        self.files.write(SAVED, _SAVED_FORM.dump_json(dict(sorted(self._known.items()))))

    def _paths(self) -> list[Path]:
        """The reports' JSON files. Those that DSG wrote here come before any copy."""
        pages = {path: path.with_suffix(".html") for path in self.files.path.glob("*.json")}
        reports = (path for path, page in pages.items() if page.name in self.files or upgrade.is_report_page(page))
        return sorted(reports, key=lambda path: (path.name not in self.files, len(path.name), path.name))

    def _entry(self, path: Path, report: Assessment) -> tuple[_Stamp, Entry]:
        if report.id not in self.roster.present:
            written = self.files.written(path.name)
            key = upgrade.first_id(self.files.path, report.id, report.person, report.visit_number)
            self.roster.enrol(
                member_in(report, written.source if written else ""), None if key in self.roster.members else key
            )
        return self._stamp(path, report.id), Entry.of(path.stem, self.review_of(report))

    def _stamp(self, path: Path, interview_id: str) -> _Stamp:
        corrections = self.corrections.path(self.roster.present[interview_id].key)
        statuses = [file.stat() for file in (path, corrections) if file.exists()]
        return (VERSION, *(number for status in statuses for number in (status.st_mtime_ns, status.st_size)))
