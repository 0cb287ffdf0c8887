"""The folder under review. A correction is saved at once; the static pages and screen.csv follow it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..assessment.record import Assessment
from ..report import ReportFolder
from ..report.corrections import CORRECTIONS_FOLDER, CorrectionStore
from ..report.folder import INDEX
from ..report.listing import Entry
from ..report.reviewed import Review
from .decisions import Decision, Refused, corrections_for

SECONDS_BETWEEN_WRITES = 2
UPLOADS_FOLDER = "uploads"
_OWN_NAMES = (UPLOADS_FOLDER, CORRECTIONS_FOLDER, INDEX)
logger = logging.getLogger(__name__)


class Workspace:
    """Safe to use from several threads, and beside other DSG commands."""

    def __init__(self, folder: str | Path) -> None:
        folder, remedy = Path(folder).expanduser(), "Name a run, a folder of reports, or an empty folder."
        if not folder.is_dir():
            raise DsgError(f"{folder} is not a folder. {remedy}")
        self._reports, self._reading = ReportFolder.within(folder), threading.Lock()
        self.path = self._reports.path
        self.store = CorrectionStore(self.path)
        self._unpublished: set[str] = set()
        self._problem = ""
        strangers = (path for path in self.path.glob("[!.]*") if path.name not in _OWN_NAMES)
        if not (self.entries() or self.unreadable()) and any(strangers):
            raise DsgError(f"{self.path} holds no DSG reports. {remedy}")

    def entries(self) -> list[Entry]:
        with self._reading:
            self._listed = [entry for entry in self._reports.entries() if self._is_own(entry.name)]
        return self._listed

    @property
    def languages(self) -> set[str]:
        return {entry.language for entry in self._listed}

    def visits_of(self, person: str) -> list[Entry]:
        """As last listed, so that a decision does not cost a look at every report."""
        visits = (entry for entry in self._listed if entry.person == person)
        return sorted(visits, key=lambda entry: (entry.visit_number, entry.id))

    def unreadable(self) -> list[str]:
        """Why each report that `entries` left out cannot be read."""
        with self._reading:
            return list(map(str, self._reports.unreadable.values()))

    def report_path(self, interview_id: str) -> Path:
        with self._reading:
            path = self._reports.path_of(interview_id)
        if path is None or not path.is_file() or not self._is_own(path.stem):
            raise Refused("not_found", 404)
        return path

    def review(self, interview_id: str) -> Review:
        return Review(Assessment.read(self.report_path(interview_id)), self.store.read(interview_id))

    def reviews(self) -> Iterator[Review]:
        """Of the interviews that somebody has begun."""
        begun = sorted(entry.id for entry in self.entries() if self.store.path(entry.id).exists())
        return map(self.review, begun)

    def recording(self, interview_id: str) -> Path | None:
        with self._reading:
            path = self._reports.recording_of(interview_id)
        return path if path and path.is_file() else None

    def decide(self, interview_id: str, decision: Decision) -> None:
        report = Assessment.read(self.report_path(interview_id))
        with self.store.appending(report.id, report.person) as corrections:
            corrections += corrections_for(decision, Review(report, corrections))
        with self._reading:
            self._unpublished.add(report.id)

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Keep the static files up to date in the background, and once more at the end."""
        stopped, reports = threading.Event(), cache(partial(ReportFolder, self.path))

        def keep_up() -> None:
            # Not while the first page is being drawn.
            stopped.wait(SECONDS_BETWEEN_WRITES)
            self._catch_up()
            pause = 0.0
            while not stopped.wait(pause):
                began = time.thread_time()
                self._publish(reports)
                # A large study's index takes a while, and the reviewer comes first.
                pause = max(SECONDS_BETWEEN_WRITES, 10 * (time.thread_time() - began))

        thread = threading.Thread(target=keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            self._publish(reports)

    def _is_own(self, name: str) -> bool:
        """A link could lead out of the folder."""
        return not os.path.islink(f"{self.path}/{name}.json")

    def _catch_up(self) -> None:
        """With corrections that a crash kept from their pages."""
        for entry in self._listed:
            with suppress(FileNotFoundError):
                corrected = self.store.path(entry.id).stat().st_mtime_ns
                if corrected >= (self.path / f"{entry.name}.html").stat().st_mtime_ns:
                    with self._reading:
                        self._unpublished.add(entry.id)

    def _publish(self, open_reports: Callable[[], ReportFolder]) -> None:
        with self._reading:
            ids, self._unpublished = self._unpublished, set()
        if not ids:
            return
        try:
            with open_reports() as reports:
                reports.refresh(ids)
        except (DsgError, OSError) as error:
            with self._reading:
                self._unpublished |= ids
            if str(error) != self._problem:
                logger.warning("Corrections are saved, but the static reports do not show them yet: %s", error)
            self._problem = str(error)
