"""`dsg screen`, and the start of `dsg run`: findings and the flag for everyone in a dataset."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm.auto import tqdm

from datasets_dsg.findings import Finder
from datasets_dsg.options import ReadOptions
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.reading import find_recording
from datasets_dsg.record import Interview
from datasets_dsg.released_files import DATASET
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from datasets_dsg.summaries.summarizer import VERSION as SUMMARIES_VERSION

from .assessment import build
from .assessment.build import build_assessment, gravity_of
from .assessment.record import GRAVITIES, Assessment
from .dataset import DatasetFolder
from .report import ReportFolder, page
from .report.folder import REPORTS
from .report.listing import describe_flags

DATA = "data"
logger = logging.getLogger(__name__)


class Screening:
    """A dataset, with a report and a row of screen.csv in `out` for each of its interviews.

    Making one checks everybody for self-harm on this machine and names the flagged, before anything that can fail.

    Args:
        source: What the dataset was prepared from, in which recordings are looked for.
    """

    def __init__(self, out: OutputFolder, dataset: DatasetFolder, source: Path, reading: ReadOptions) -> None:
        self.out, self.dataset, self.source, self.reading = out, dataset, source, reading
        self.reports = ReportFolder(out.path / REPORTS, out)
        self.redacted = bool(self.dataset.manifest.redacted)
        self._named = ""
        interviews = self.dataset.interviews
        checked = zip(interviews, Finder().check(interviews), strict=True)
        self._raise_flags([replace(own, findings=findings, summaries=None) for own, findings in checked])

    @property
    def ids(self) -> list[str]:
        return [interview.id for interview in self.dataset.interviews]

    def add_findings(self, finder: Finder) -> None:
        has_changed = self.dataset.add_findings(finder)
        finder.free()
        if has_changed:
            self._raise_flags([replace(interview, summaries=None) for interview in self.dataset.interviews])

    def key(self, *inputs: object) -> str:
        """Of reports that are made from the dataset as it now is, and from `inputs`."""
        return digest(build.VERSION, page.VERSION, self.dataset.manifest.splits, self.dataset.manifest.caveat, inputs)

    def write_reports(self, assessments: Iterable[Assessment], key: str) -> None:
        with self.reports:
            self._add(assessments, len(self.dataset.interviews))
            self.reports.finish(key)

    def repair_pages(self) -> None:
        with self.reports:
            self.reports.refresh(self.reports.stale_pages())

    def _raise_flags(self, interviews: Sequence[Interview]) -> None:
        """Name the flagged, and let their words be read at once. A finished report stays unless it says too little."""
        gravities = {interview.id: gravity_of(interview.findings) for interview in interviews}
        if (named := describe_flags(gravities, so_far=True)) not in ("", self._named):
            self._named = named
            logger.warning("%s", named)
        with self.reports:
            shown = {entry.id: entry for entry in self.reports.entries() if self.reports.is_of_dataset(entry)}
            if departed := shown.keys() - gravities.keys():
                self.reports.remove(departed, keep_changed=True)
            needed = [
                own
                for own in interviews
                if own.id not in shown
                or GRAVITIES.index(gravities[own.id]) < GRAVITIES.index(shown[own.id].gravity)
                or shown[own.id].redacted != self.redacted
            ]
            unfinished = (build_assessment(own, withheld=["unfinished"], redacted=self.redacted) for own in needed)
            self._add(unfinished, len(needed))

    def _add(self, assessments: Iterable[Assessment], count: int) -> None:
        try:
            for assessment in tqdm(assessments, "Writing reports", count, unit="report", delay=2):
                recording = find_recording(self.source, assessment.id, self.reading) if self.source.is_dir() else None
                self.reports.add(assessment, DATASET, recording)
        finally:
            self.reports.refresh()


def screen(screening: Screening, summarizer: Summarizer) -> list[str]:
    """Write everyone's report, with an estimate if the LLM is capable. Returns the ids that it failed to rate."""
    screening.add_findings(Finder(summarizer.options))
    key = screening.key(SUMMARIES_VERSION, summarizer.record, summarizer.backend.identity)
    if screening.reports.files.is_current(key):
        screening.repair_pages()
        return []
    interviews = screening.dataset.interviews
    rated = list(zip(interviews, summarizer.estimate(interviews), strict=True))
    failed = [interview.id for interview, estimate in rated if estimate.reason == "llm_failed"]
    assessments = (build_assessment(own, score=estimate, redacted=screening.redacted) for own, estimate in rated)
    screening.write_reports(assessments, "" if failed else key)
    return failed
