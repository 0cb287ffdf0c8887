"""The folder under review. A correction is saved at once; the static pages and screen.csv follow it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from datasets_dsg.languages.wording import wording
from datasets_dsg.runtime.store import REPLIES, digest, personal_stores
from modeling_dsg.errors import DsgError

from ..assessment.failures import as_problem
from ..assessment.record import Assessment
from ..report.corrections import CORRECTIONS_FOLDER, CorrectionStore
from ..report.folder import INDEX, UPLOADS, ReportFolder, holds_reports
from ..report.listing import Entry, gravest_first, natural_key
from ..report.reviewed import Review
from .decisions import Decision, Refused, corrections_for

if TYPE_CHECKING:
    from datasets_dsg.record import Interview

    from ..assessor import Assessor

SECONDS_BETWEEN_WRITES = 2
logger = logging.getLogger(__name__)


class Fault(NamedTuple):
    """A file whose contents the queue cannot show. `kind` is a key of the wording's `faults`."""

    kind: Literal["report", "corrections", "namesake"]
    path: Path
    flag_level: str = "not checked"

    def describe(self, language: str) -> str:
        level = wording(language)["levels"][self.flag_level]
        return str(wording(language, "review")["faults"][self.kind].format(path=self.path, level=level))


class Workspace:
    """Safe to use from several threads, and beside other DSG commands."""

    def __init__(self, folder: str | Path) -> None:
        self._root, remedy = Path(folder).expanduser(), "Name a run, a folder of reports, or an empty folder."
        if not self._root.is_dir():
            raise DsgError(f"{self._root} is not a folder. {remedy}")
        # Where dropped files go.
        self.path = ReportFolder.paths_within(self._root)[0]
        # These are only read. A change is made through a folder opened for it.
        self._folders: dict[Path, ReportFolder] = {}
        self._reading, self._unpublished, self._problem = threading.Lock(), set[str](), ""
        strangers = (path for path in self.path.glob("[!.]*") if path.name not in (UPLOADS, CORRECTIONS_FOLDER, INDEX))
        if not (self.entries() or self.faults() or holds_reports(self.path)) and any(strangers):
            raise DsgError(f"{self.path} holds no DSG reports. {remedy}")

    def entries(self) -> list[Entry]:
        with self._reading:
            for path in ReportFolder.paths_within(self._root):
                self._folders[path] = self._folders.get(path) or ReportFolder(path)
            listed, self._homes, self._hidden = [], dict[str, ReportFolder](), []
            for folder in self._folders.values():
                # A link could lead out of the folder.
                for entry in (one for one in folder.entries() if not os.path.islink(f"{folder.path}/{one.name}.json")):
                    if self._homes.setdefault(entry.id, folder) is folder:
                        listed.append(entry)
                    else:
                        self._hidden.append(Fault("namesake", folder.path / f"{entry.name}.html", entry.flag_level))
            self._listed = gravest_first(listed)
        return self._listed

    @property
    def languages(self) -> set[str]:
        return {entry.language for entry in self._listed}

    def visits_of(self, person: str) -> list[Entry]:
        """As last listed, so that a decision does not cost a look at every report."""
        visits = (entry for entry in self._listed if entry.person == person)
        return sorted(visits, key=lambda entry: (entry.visit_number, natural_key(entry.id)))

    def faults(self) -> list[Fault]:
        """As last listed."""
        damaged = [self._corrections_file(entry.id) for entry in self._listed if entry.progress == "damaged"]
        with self._reading:
            reports = [folder.path / f"{name}.json" for folder in self._folders.values() for name in folder.unreadable]
        faults = [Fault("report", path) for path in reports] + [Fault("corrections", path) for path in damaged]
        return faults + self._hidden

    def report_path(self, interview_id: str) -> Path:
        with self._home_of(interview_id) as folder:
            path = folder.path_of(interview_id)
        if path is None or not path.is_file():
            raise Refused("not_found", 404)
        return path

    def corrections_of(self, interview_id: str) -> tuple[CorrectionStore, str]:
        """Where its corrections are, and the key that they are under."""
        with self._home_of(interview_id) as folder:
            return folder.corrections, folder.roster.present[interview_id].key

    def review(self, interview_id: str) -> Review:
        store, key = self.corrections_of(interview_id)
        report = Assessment.read(self.report_path(interview_id))
        try:
            return Review(report, store.read(key))
        except DsgError:
            return Review(report, damaged=True)

    def reviews(self) -> Iterator[Review]:
        """Of the interviews that somebody has begun. Damaged corrections are an error, since labels would be lost."""
        for interview_id in sorted((entry.id for entry in self.entries()), key=natural_key):
            store, key = self.corrections_of(interview_id)
            if corrections := store.read(key):
                yield Review(Assessment.read(self.report_path(interview_id)), corrections)

    def recording(self, interview_id: str) -> Path | None:
        with self._home_of(interview_id) as folder:
            return folder.recording_of(interview_id)

    def decide(self, interview_id: str, decision: Decision) -> None:
        (store, key), report = self.corrections_of(interview_id), Assessment.read(self.report_path(interview_id))
        with store.appending(key, report.person) as corrections:
            corrections += corrections_for(decision, Review(report, corrections))
        with self._reading:
            self._unpublished.add(report.id)

    def is_added(self, interview_id: str) -> bool:
        """Whether it was dropped or assessed, and so is not from the study's source."""
        with self._home_of(interview_id) as folder:
            return not folder.is_of_dataset(interview_id)

    def can_correct_speakers(self, report: Assessment) -> bool:
        """A study's interviews are read from its source, where its labels say who the participant is."""
        return bool(report.voices and self.is_added(report.id) and self.recording(report.id))

    def add(
        self,
        assessor: "Assessor",
        interview: "Interview",
        file: Path,
        progress: Callable[[str], object] = lambda step: None,
        replaces: bool = False,
    ) -> str:
        """Assess a dropped file as a study of one. Returns what went wrong after its flag was reported, if anything.

        Args:
            file: A newly dropped recording is moved to where it is kept.
            replaces: It is a new reading of the added interview that has its id, whose corrections stay.
        """
        from datasets_dsg.recordings.files import is_recording

        from ..study import Case

        reports = self._open_added(interview.id) if replaces else ReportFolder(self.path)
        interview = replace(assessor.read(interview), recording=file if replaces else None)
        study = assessor.study_of([Case(interview, digest(os.path.abspath(file)), replaces)], reports)
        study.check()
        if not (study.cases and reports.path_of(name := study.interviews[0].id)):
            raise DsgError(study.describe_problems())
        # Only now, so that no recording is ever left here without its report.
        if is_recording(file) and not replaces:
            kept = reports.upload_folder(reports.roster.present[name].key)
            kept.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.replace(kept / file.name)
        try:
            assessor.complete(study, progress)
        except Exception as error:
            return str(as_problem(error))
        return "\n".join(study.problems)

    def rename(self, interview_id: str, name: str) -> None:
        """An added interview. Its corrections and its signature stay with it."""
        reports = self._open_added(interview_id)
        if name.casefold() in {entry.id.casefold() for entry in self.entries() if entry.id != interview_id}:
            raise Refused("name_taken", name=name)
        if name != interview_id:
            with reports:
                reports.rename(interview_id, name, person=name)
                reports.refresh()
            self.entries()

    def remove(self, interview_id: str) -> None:
        """An added interview, with its corrections, its recording, and what the cache has of it alone."""
        reports = self._open_added(interview_id)
        if self.review(interview_id).flag.state == "open":
            raise Refused("flag_open_remove")
        with reports:
            member = reports.roster.present[interview_id]
            others = {one.fingerprint for one in reports.roster.members.values() if one != member}
            for store in personal_stores():
                unfiled = set() if store.name == REPLIES else store.unfiled_keys()
                store.remove(store.keys_of(set(member.fingerprints) - others) | unfiled)
            reports.erase([member])
            reports.roster.strike_out([member.key])
        self.entries()

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Keep the static files up to date in the background, and once more at the end."""
        stopped, open_folder = threading.Event(), cache(ReportFolder)

        def keep_up() -> None:
            # Not while the first page is being drawn.
            stopped.wait(SECONDS_BETWEEN_WRITES)
            self._catch_up()
            pause = 0.0
            while not stopped.wait(pause):
                began = time.thread_time()
                self._publish(open_folder)
                # A large study's index takes a while, and the reviewer comes first.
                pause = max(SECONDS_BETWEEN_WRITES, 10 * (time.thread_time() - began))

        thread = threading.Thread(target=keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            self._publish(open_folder)

    @contextmanager
    def _home_of(self, interview_id: str) -> Iterator[ReportFolder]:
        """Another command may have given the id to another interview since the last look."""
        if interview_id not in self._homes or self._homes[interview_id].roster.is_stale:
            self.entries()
        with self._reading:
            if interview_id not in self._homes:
                raise Refused("not_found", 404)
            yield self._homes[interview_id]

    def _open_added(self, interview_id: str) -> ReportFolder:
        if not self.is_added(interview_id):
            raise Refused("not_added")
        return ReportFolder(self.report_path(interview_id).parent)

    def _corrections_file(self, interview_id: str) -> Path:
        store, key = self.corrections_of(interview_id)
        return store.path(key)

    def _catch_up(self) -> None:
        """With corrections that a crash kept from their pages."""
        for entry in self._listed:
            with suppress(FileNotFoundError, Refused):
                corrected = self._corrections_file(entry.id).stat().st_mtime_ns
                if corrected >= self.report_path(entry.id).with_suffix(".html").stat().st_mtime_ns:
                    with self._reading:
                        self._unpublished.add(entry.id)

    def _publish(self, open_folder: Callable[[Path], ReportFolder]) -> None:
        with self._reading:
            ids, self._unpublished = self._unpublished, set()
            paths = {self._homes[name].path for name in ids if name in self._homes}
        try:
            for path in paths:
                with open_folder(path) as reports:
                    reports.refresh(ids)
        except (DsgError, OSError) as error:
            with self._reading:
                self._unpublished |= ids
            if str(error) != self._problem:
                logger.warning("Corrections are saved, but the static reports do not show them yet: %s", error)
            self._problem = str(error)
