"""`dsg assess`: a report on each interview. One interview's failure costs no other's report, and hides no flag."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tqdm.auto import tqdm

from datasets_dsg.reading import find_recording, interview_name
from datasets_dsg.record import Interview
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError

from .assessment.assessor import Assessor, Case, Progress
from .assessment.build import gravity_of
from .assessment.failures import as_problem
from .report import ReportFolder
from .report.listing import describe_flags

logger = logging.getLogger(__name__)


@dataclass
class Reported:
    ids: list[str] = field(default_factory=list)
    # Each message, with the interviews that it is about.
    problems: dict[str, list[str]] = field(default_factory=dict)

    def fail(self, path: Path, error: Exception) -> None:
        self.problems.setdefault(str(as_problem(error)), []).append(str(path))

    def describe_problems(self) -> str:
        return "\n".join(
            message if all(path in message for path in paths) else f"{', '.join(paths)}: {message}"
            for message, paths in self.problems.items()
        )


def check_names(paths: Sequence[str | Path]) -> None:
    """Two reports under one name could not be told apart."""
    owners: dict[str, str | Path] = {}
    for path in paths:
        name = interview_name(Path(path))
        if (other := owners.get(name.casefold())) is not None:
            raise DsgError(f"{path} and {other} would both be written to {name}.html. Rename one.")
        owners[name.casefold()] = path


def write_reports(
    assessor: Assessor,
    sources: Sequence[str | Path | tuple[Path, Interview]],
    reports: ReportFolder,
    progress: Progress = lambda step: None,
) -> Reported:
    """A source is a path, or a path with the interview that was read from it. This takes the folder's lock itself."""
    reported, interviews = Reported(), {}
    for source in sources:
        path, given = source if isinstance(source, tuple) else (Path(source), Path(source))
        try:
            interviews[path] = interview = assessor.read(given)
        except Exception as error:
            reported.fail(path, error)
        else:
            if interview.attribution:
                logger.info("%s: %s", interview.id, interview.attribution)
    cases = dict(zip(interviews, assessor.check(list(interviews.values())), strict=True))
    gravities = {case.interview.id: gravity_of(case.interview.findings) for case in cases.values()}
    if flags := describe_flags(gravities, so_far=True):
        logger.warning("%s", flags)

    with reports:
        for path, case in list(cases.items()):
            try:
                reports.check(assessor.assessment_of(case), _place(path))
            except Exception as error:
                reported.fail(path, error)
                del cases[path]
    assessor.complete(list(cases.values()), progress)
    if cases:
        _write(assessor, cases, reports, reported)
    return reported


def _write(assessor: Assessor, cases: dict[Path, Case], reports: ReportFolder, reported: Reported) -> None:
    with reports:
        try:
            for path, case in tqdm(cases.items(), "Writing reports", unit="report", delay=2):
                for problem in case.problems:
                    reported.fail(path, problem)
                try:
                    recording = find_recording(path, options=assessor.reading)
                    reports.add(assessor.assessment_of(case), _place(path), recording)
                    reported.ids.append(case.interview.id)
                except Exception as error:
                    reported.fail(path, error)
        finally:
            try:
                reports.refresh()
            except DsgError as error:
                reported.fail(reports.path, error)


def _place(path: Path) -> str:
    return digest(os.path.abspath(path))
