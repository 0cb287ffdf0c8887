"""Knows the reports in a folder. Each is read once, for as long as it and its corrections stay the same."""

import logging
from pathlib import Path

from pydantic import TypeAdapter

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.released_files import is_report_page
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


class Catalogue:
    def __init__(self, files: OutputFolder) -> None:
        self.files, self.corrections = files, CorrectionStore(files.path)
        self.by_id: dict[str, Entry] = {}
        # By the files' name.
        self.unreadable: dict[str, DsgError] = {}
        try:
            self._known = _SAVED_FORM.validate_json((files.path / SAVED).read_bytes())
        except (OSError, ValueError):
            self._known = {}

    def paths(self) -> list[Path]:
        pages = {path: path.with_suffix(".html") for path in sorted(self.files.path.glob("*.json"))}
        return [path for path, page in pages.items() if page.name in self.files or is_report_page(page)]

    def scan(self) -> None:
        known, by_id, unreadable = {}, {}, {}
        for path in self.paths():
            stamp, entry = self._known.get(path.stem, ((), None))
            try:
                if entry is None or stamp != self._stamp(path, entry.id):
                    stamp, entry = self._entry(path, Assessment.read(path))
            except DsgError as error:
                unreadable[path.stem] = error
                continue
            known[path.stem] = stamp, entry
            # A copy that somebody made of a report does not take its place.
            if entry.id not in by_id or self.files.written(path.name):
                by_id[entry.id] = entry
        self._known, self.by_id, self.unreadable = known, by_id, unreadable

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entry in self._known.values()]

    def note(self, path: Path, report: Assessment) -> None:
        self._known[path.stem] = self._entry(path, report)
        self.by_id[report.id] = self._known[path.stem][1]

    def review_of(self, report: Assessment) -> Review:
        try:
            return Review(report, self.corrections.read(report.id))
        except DsgError as error:
            logger.warning("%s Until then, its report shows no corrections.", error)
            return Review(report)

    def save(self) -> None:
        if not self.files.is_intact(SAVED):
            (self.files.path / SAVED).unlink(missing_ok=True)
        self.files.write(SAVED, _SAVED_FORM.dump_json(dict(sorted(self._known.items()))))

    def _entry(self, path: Path, report: Assessment) -> tuple[_Stamp, Entry]:
        return self._stamp(path, report.id), Entry.of(path.stem, self.review_of(report))

    def _stamp(self, path: Path, interview_id: str) -> _Stamp:
        statuses = [own.stat() for own in (path, self.corrections.path(interview_id)) if own.exists()]
        return (VERSION, *(number for status in statuses for number in (status.st_mtime_ns, status.st_size)))
