"""The one driver. One interview, a dropped file and a whole dataset all go through these steps, in this order:

    check -> find -> summarize -> predict or estimate -> write_reports

A step runs again when its inputs, its options or its method have changed. Its failure on one interview costs no
other its report, and costs no interview its flag.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tqdm.auto import tqdm

from datasets_dsg.finding import LEVELS, Finding, Findings
from datasets_dsg.findings import Finder
from datasets_dsg.folder import StoredDataset, listed_ids, read_manifest, write_dataset
from datasets_dsg.likeness import phrases
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview, Turn
from datasets_dsg.roster import DATASET, Member
from datasets_dsg.runtime.store import digest
from datasets_dsg.sources import Prepared
from datasets_dsg.summaries import Estimate, Summarizer
from datasets_dsg.summaries.summarizer import VERSION as SUMMARIES_VERSION
from modeling_dsg import DsgError

from .assessment import build
from .assessment.build import build_assessment, flag_level_of
from .assessment.failures import as_problem, each_apart
from .assessment.record import FLAG_ORDER, Assessment
from .checkpoint import Checkpoint, Prediction
from .report import ReportFolder, page
from .report.catalogue import member_in
from .report.listing import describe_flags

logger = logging.getLogger(__name__)


@dataclass
class Case:
    """An interview on its way to a report."""

    interview: Interview
    # As `ReportFolder.admit` takes them.
    source: str = DATASET
    replaces: bool = False
    score: Prediction | Estimate | None = None
    checkpoint: Checkpoint | None = None
    # The reasons for showing no score. With any, it takes no further step.
    withheld: list[str] = field(default_factory=list)
    # What an earlier reading flagged. These stand until a reading succeeds.
    earlier_flags: list[Finding] = field(default_factory=list)
    # Whether its report from an earlier command is on the same words, and as grave. A failure then leaves that be.
    keeps_report: bool = False


class Study:
    """Interviews, with the folders in which their reports and their rows are kept, if any."""

    def __init__(
        self,
        cases: Iterable[Case],
        reports: ReportFolder | None = None,
        dataset: StoredDataset | None = None,
        redacted: bool = False,
    ) -> None:
        self.cases, self.reports, self.dataset, self.redacted = list(cases), reports, dataset, redacted
        # Each message, with the ids that it is about.
        self.problems: dict[str, list[str]] = defaultdict(list)
        self._named = ""

    @classmethod
    def of(cls, prepared: Prepared, reports: ReportFolder) -> Self:
        """Everybody in a source. Those who could not be read get a report that says so."""
        dataset, recordings = prepared.dataset, prepared.recordings
        cases = [Case(replace(interview, recording=recordings.get(interview.id))) for interview in dataset.interviews]
        cases += [Case(interview, withheld=["unreadable"]) for interview in prepared.unreadable]
        return cls(cases, reports, dataset, bool(dataset.manifest.redacted))

    @property
    def interviews(self) -> list[Interview]:
        return [case.interview for case in self.cases]

    def check(self) -> None:
        """Look for self-harm on this machine, name the flagged and report them, before anything that can fail."""
        finder = Finder()
        for case in self.cases:
            case.earlier_flags = case.interview.findings.flagged if case.interview.findings else []
        unchecked = [case for case in self.cases if not _includes(case.interview.findings, finder.found_by)]
        for case, findings in self.step(finder.check, unchecked):
            case.interview = replace(case.interview, findings=findings)
        self._name_flags()
        if self.reports:
            with self.reports:
                self._enrol(self.reports)
                self._outgrown(self.reports)
                # Flagged words can be read at once, in a report without a score.
                self._write(self.reports, [case for case in self.cases if not case.keeps_report], "unfinished")

    def find(self, finder: Finder) -> None:
        """Add the LLM's findings, if it is capable of any. Where it fails, the earlier flags stand."""
        stale = [case for case in self.cases if (case.interview.findings or Findings()).found_by != finder.found_by]
        for case, findings in self.step(finder.find, stale, "llm_failed"):
            standing = case.earlier_flags if findings.found_by != finder.found_by else []
            case.interview = replace(case.interview, findings=_with_flags(findings, standing))
        for case in self._going(self.cases):
            case.earlier_flags = []
        if stale and self.reports:
            self._name_flags()
            with self.reports:
                self._write(self.reports, self._outgrown(self.reports), "unfinished")
        self._store()

    def summarize(self, summarizer: Summarizer, keep_failed: bool = False) -> bool:
        """Returns False if the summaries were up to date. With `keep_failed`, those that the LLM refused are masked."""
        findings = [interview.findings.columns() for interview in self.interviews if interview.findings]
        key = digest(SUMMARIES_VERSION, findings, summarizer.record, summarizer.backend.identity)
        is_outdated = self.dataset is not None and self.dataset.manifest.summarized != key
        stale = [
            case
            for case in self.cases
            if is_outdated or not (made := case.interview.summaries) or (made.summary_problem and not keep_failed)
        ]
        for case, summaries in self.step(summarizer.summarize, stale, "llm_failed"):
            case.interview = replace(case.interview, summaries=summaries)
            if summaries.summary_problem and not keep_failed:
                self.fail(case, _gave_up(f"{summaries.summary_problem}, so the LLM failed"), "llm_failed")
        self._store(summarized=key)
        return bool(stale)

    def predict(self, checkpoint: Checkpoint) -> None:
        for case, prediction in self.step(checkpoint.predict, self.cases):
            case.score = prediction

    def estimate(self, summarizer: Summarizer, keep_failed: bool = False) -> None:
        """A score from the LLM's item ratings, where there is no trained model."""
        for case, estimate in self.step(summarizer.estimate, self.cases, "llm_failed"):
            case.score = estimate
            if _was_not_rated(case) and not keep_failed:
                self.problems[str(_gave_up("The LLM failed to rate the items"))].append(case.interview.id)

    def reports_key(self, *inputs: object) -> str:
        """Of reports that are made from the dataset as it now is, and from `inputs`."""
        stored = self.dataset and (self.dataset.manifest.splits, self.dataset.manifest.caveat)
        recordings = [(interview.id, str(interview.recording)) for interview in self.interviews]
        return digest(build.VERSION, page.VERSION, stored, recordings, inputs)

    def reports_are_current(self, key: str) -> bool:
        """If they are, any page that is missing or altered is made again."""
        if self.problems or not (self.reports and self.reports.files.is_current(key)):
            return False
        with self.reports:
            self.reports.refresh(self.reports.stale_pages())
        return True

    def write_reports(self, key: str = "") -> None:
        """With a key, they count as current unless something failed."""
        if self.reports is None:
            return
        failed = {name for ids in self.problems.values() for name in ids}
        failed |= {case.interview.id for case in self.cases if _was_not_rated(case) or not case.interview.turns}
        with self.reports:
            due = [case for case in self.cases if not (case.keeps_report and case.interview.id in failed)]
            self._write(self.reports, due)
            if key and not (failed or self.problems):
                self.reports.finish(key)

    def assessment_of(self, case: Case, *withheld: str) -> Assessment:
        interview = case.interview
        if interview.findings:
            interview = replace(interview, findings=_with_flags(interview.findings, case.earlier_flags))
        return build_assessment(interview, case.checkpoint, case.score, case.withheld or withheld, self.redacted)

    def step(
        self, step: Callable[[Sequence[Interview]], Sequence[Any]], cases: Iterable[Case], reason: str = "failed"
    ) -> Iterator[tuple[Case, Any]]:
        """Each case on which the step succeeds, with its result. The others fail, for this reason."""
        cases = self._going(cases)
        # An LLM that is down or denies access would do so again for each interview.
        shared = (DsgError,) if reason == "llm_failed" else ()
        for case, result in zip(cases, each_apart(step, [case.interview for case in cases], shared), strict=True):
            if isinstance(result, DsgError):
                self.fail(case, result, reason)
            else:
                yield case, result

    def fail(self, case: Case, error: Exception, reason: str = "failed") -> None:
        self.problems[str(as_problem(error))].append(case.interview.id)
        case.withheld.append(reason)

    def describe_reports(self) -> str:
        return self.reports.describe([interview.id for interview in self.interviews]) if self.reports else ""

    def describe_problems(self) -> str:
        return "\n".join(
            message if len(ids) == 1 and message.startswith(ids[0]) else f"{listed_ids(ids)}: {message}"
            for message, ids in self.problems.items()
        )

    def raise_problems(self) -> None:
        if self.problems:
            raise DsgError(self.describe_problems())

    @staticmethod
    def _going(cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if not case.withheld]

    def _name_flags(self) -> None:
        flag_levels = {interview.id: flag_level_of(interview.findings) for interview in self.interviews}
        if self.reports and (named := describe_flags(flag_levels, so_far=True)) not in ("", self._named):
            self._named = named
            logger.warning("%s", named)

    def _enrol(self, reports: ReportFolder) -> None:
        """Find each interview's place in the folder, and what its earlier report flagged."""
        if self.dataset:
            reports.enrol_study(list(map(Member.of, self.interviews)))
        for case in [] if self.dataset else list(self.cases):
            try:
                reports.admit(self.assessment_of(case), case.source, case.replaces)
            except Exception as error:
                self.fail(case, error)
                self.cases.remove(case)
        for case in self.cases:
            if (earlier := reports.assessment_of(case.interview.id)) is None:
                continue
            # The report on an interview that can no longer be read stays, with its flag.
            has_same_words = not case.interview.turns or member_in(earlier).fingerprint == case.interview.fingerprint
            case.keeps_report = has_same_words and earlier.redacted == self.redacted
            case.earlier_flags += _flags_of(earlier, case.interview)
            if earlier.self_harm == "raised" and not (has_same_words or case.earlier_flags):
                logger.warning("The words that raised the flag of %s are no longer in its interview.", earlier.id)

    def _outgrown(self, reports: ReportFolder) -> list[Case]:
        """Those whose flag is now graver than their report says."""
        shown = {entry.id: FLAG_ORDER.index(entry.flag_level) for entry in reports.entries()}
        outgrown = [
            case
            for case in self._going(self.cases)
            if FLAG_ORDER.index(flag_level_of(case.interview.findings)) < shown.get(case.interview.id, 0)
        ]
        for case in outgrown:
            case.keeps_report = False
        return outgrown

    def _write(self, reports: ReportFolder, cases: Sequence[Case], *withheld: str) -> None:
        try:
            for case in tqdm(cases, "Writing reports", unit="report", delay=2):
                try:
                    reports.add(
                        self.assessment_of(case, *withheld), case.source, case.interview.recording, case.replaces
                    )
                except Exception as error:
                    self.fail(case, error)
        finally:
            reports.refresh()

    def _store(self, **keys: str) -> None:
        """Write the dataset again, if the steps so far have all succeeded and have changed it."""
        if self.dataset is None or self.problems:
            return
        path, manifest = self.dataset.path, replace(self.dataset.manifest, **keys)  # type: ignore[arg-type]
        interviews = [interview for interview in self.interviews if interview.turns]
        now, stored = (
            [(one.findings, one.summaries) for one in side] for side in (interviews, self.dataset.interviews)
        )
        if now != stored or manifest != self.dataset.manifest:
            with OutputFolder(path) as folder:
                if read_manifest(path) != self.dataset.manifest:
                    raise DsgError(f"{path} has changed meanwhile. The replies are cached: run this command once more.")
                self.dataset = write_dataset(interviews, manifest, folder)


def _was_not_rated(case: Case) -> bool:
    return isinstance(case.score, Estimate) and case.score.reason == "llm_failed"


def _gave_up(what: str) -> DsgError:
    return DsgError(f"{what}. Every finished reply is cached. Run again to retry the rest, or pass --keep-failed.")


def _includes(findings: Findings | None, found_by: str) -> bool:
    """Whether that finder made them, alone or with an LLM after it."""
    return findings is not None and json.loads(found_by).items() <= json.loads(findings.found_by).items()


def _with_flags(findings: Findings, earlier: Iterable[Finding]) -> Findings:
    graver = [flag for flag in dict.fromkeys(earlier) if LEVELS.index(flag.level) < LEVELS.index(findings.level)]
    return replace(findings, found=(*findings.found, *graver))


def _flags_of(earlier: Assessment, interview: Interview) -> Iterator[Finding]:
    """An earlier report's, at the places that their words now have. Words that were edited take their whole turn."""
    for flag in (finding for finding in earlier.findings if finding.level != "none" and interview.turns):
        before = earlier.transcript[flag.turn - 1]
        words = before.text[flag.start : flag.end]
        likeness = [_likeness(turn, words, before.question) for turn in interview.turns]
        if any(best := max(likeness)):
            is_in_place = likeness[flag.turn - 1 : flag.turn] == [best]
            number = flag.turn if is_in_place else likeness.index(best) + 1
            text = interview.texts[number - 1]
            start, end = (text.index(words), text.index(words) + len(words)) if words in text else (0, len(text))
            yield replace(flag, turn=number, start=start, end=end)


def _likeness(turn: Turn, words: str, question: str) -> tuple[bool, int, bool]:
    """Whether it holds the words, how much of them it holds, and whether it answers the same question."""
    return (
        words in turn.text,
        len(phrases([words]) & phrases([turn.text])),
        bool(question) and question == turn.question,
    )
