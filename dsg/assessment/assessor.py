"""Assesses new interviews, through the readers, prompts and processor that training used."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from datasets_dsg.corpora.base import redactor
from datasets_dsg.findings import Finder
from datasets_dsg.options import ReadOptions, options_like
from datasets_dsg.reading import InterviewSource, read_interview
from datasets_dsg.record import FRAME_MODALITIES, Interview, Steps
from datasets_dsg.recordings.files import is_own_voice
from datasets_dsg.summaries import Estimate
from modeling_dsg import DsgError
from modeling_dsg.scales import load_scale

from ..checkpoint import Checkpoint, Prediction
from ..presets import choose_preset
from ..summarize import chosen_summarizer, summarizer_like
from .build import build_assessment
from .failures import each_apart
from .record import Assessment

Source = InterviewSource | Interview | Mapping[str, Any]
Progress = Callable[[str], object]
logger = logging.getLogger(__name__)


@dataclass
class Case:
    """An interview on its way to an assessment. A step that fails leaves a problem, and the reason for no score."""

    interview: Interview
    score: Prediction | Estimate | None = None
    withheld: list[str] = field(default_factory=list)
    problems: list[DsgError] = field(default_factory=list)

    def fail(self, problem: DsgError, reason: str) -> None:
        self.problems.append(problem)
        self.withheld.append(reason)


class Assessor:
    """Loads its models once. Call it with an interview to get the `Assessment`.

    Args:
        keep_failed: Score an interview even if the LLM failed on it, with its summaries masked.
        options: Fields of `ReadOptions` and of `LLMOptions`. What is left out follows the checkpoint.
    """

    def __init__(
        self, checkpoint: Checkpoint | None = None, keep_failed: bool = False, preset: str | None = None, **options: Any
    ) -> None:
        self.checkpoint, self.keep_failed = checkpoint, keep_failed
        given = {field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
        defaults: dict[str, Any]
        if checkpoint is None:
            self.summarizer = chosen_summarizer(preset, **options)
            defaults = {"scale": "phq9"} | choose_preset(preset, options.get("llm")).reading
        else:
            self.summarizer = summarizer_like(checkpoint.processor, preset, **options)
            if "scale" in given and load_scale(given["scale"]) != checkpoint.scale:
                raise DsgError(
                    f"The model estimates {checkpoint.scale.title}, not {given['scale']}. Leave --scale out."
                )
            chosen = choose_preset(preset, self.summarizer.options.llm, checkpoint.processor.embedder["name"])
            unused = {name: "none" for name in FRAME_MODALITIES if name not in checkpoint.model.config.modalities}
            features = options_like(checkpoint.record.features)
            defaults = {"scale": checkpoint.scale.reference} | chosen.reading | features | unused
        self.reading = ReadOptions(**defaults | given)
        self.scale = load_scale(self.reading.scale or "phq9")
        self.finder = Finder(self.summarizer.options)

    @classmethod
    def from_pretrained(
        cls, model: str | Path | None = None, embedder: str | None = None, revision: str | None = None, **options: Any
    ) -> Self:
        """`model` is a folder or a Hub name, or None for no trained model. The keywords are `dsg assess`'s options."""
        return cls(None if model is None else Checkpoint.load(model, embedder, revision), **options)

    def __call__(self, source: Source, name: str = "") -> Assessment:
        """`source` is a path, a dataset row, a list of turns, or a transcript as a string.

        Input that cannot be read raises `DsgError`. A later failure is logged and costs the score, but not the flag.
        """
        (case,) = self.check([self.read(source, name)])
        self.complete([case])
        for problem in case.problems:
            logger.warning("%s", problem)
        return self.assessment_of(case)

    def read(self, source: Source, name: str = "") -> Interview:
        """An `Interview` is taken to have been read with `self.reading`."""
        if isinstance(source, Mapping):
            source = _from_row(source)
            if self.reading.redact:
                source = redactor().redact(replace(source, findings=None, summaries=None))
        interview = source if isinstance(source, Interview) else read_interview(source, self.reading, name)
        # A file's name need not be valid Unicode.
        name = (name or interview.id).encode("utf-8", "backslashreplace").decode()
        interview = replace(interview, id=name, person=name if interview.person == interview.id else interview.person)
        if interview.scale != self.scale.reference:
            interview = replace(interview, scale=self.scale.reference, score=None, item_scores=[])
        trained_on = self.checkpoint.processor.feature_names.get("audio", []) if self.checkpoint else []
        if is_own_voice(interview.audio.names) and not is_own_voice(trained_on):
            note = ["the model was trained on another extractor's features, so voice is not used"] if trained_on else []
            interview = replace(interview, audio=Steps(), repairs=[*interview.repairs, *note])
        return interview

    def check(self, interviews: Sequence[Interview]) -> list[Case]:
        """The local check for self-harm, which comes before anything that takes long or needs an LLM."""
        cases = list(map(Case, interviews))
        self._step(self._lacking_findings(cases), self.finder.check, "findings", "failed")
        return cases

    def complete(self, cases: Sequence[Case], progress: Progress = lambda step: None) -> None:
        """Add the LLM's findings, the summaries and the score. `progress` is told each step's name."""
        # A mismatch should show before the LLM's long pass, not after it.
        for case in cases:
            if isinstance(problem := each_apart(self._check_features, [case.interview])[0], DsgError):
                case.fail(problem, "failed")
        progress("findings")
        self._step(self._lacking_findings(cases), self.finder.find, "findings", "llm_failed")
        progress("summaries")
        # A small LLM's ratings serve only a trained model. Code writes the summaries.
        if self.checkpoint or self.summarizer.backend.is_capable:
            unsummarized = [case for case in cases if case.interview.summaries is None]
            self._step(unsummarized, self.summarizer.summarize, "summaries", "llm_failed")
        for case in cases:
            summaries = case.interview.summaries
            if summaries and summaries.summary_problem and not self.keep_failed:
                message = f"The LLM failed ({summaries.summary_problem}). Run again, or pass --keep-failed."
                case.fail(DsgError(message), "llm_failed")
        progress("score")
        self._score([case for case in cases if not case.withheld])

    def assessment_of(self, case: Case) -> Assessment:
        return build_assessment(case.interview, self.checkpoint, case.score, case.withheld, self.reading.redact)

    def _lacking_findings(self, cases: Sequence[Case]) -> list[Case]:
        found_by = self.finder.found_by
        return [case for case in cases if not case.interview.findings or case.interview.findings.found_by != found_by]

    def _step(
        self, cases: Sequence[Case], step: Callable[[Sequence[Interview]], Sequence[Any]], column: str, reason: str
    ) -> None:
        cases = [case for case in cases if not case.withheld]
        # An LLM that is down or denies access would do so again for each interview.
        shared = (DsgError,) if reason == "llm_failed" else ()
        for case, result in zip(cases, each_apart(step, [case.interview for case in cases], shared), strict=True):
            if isinstance(result, DsgError):
                case.fail(result, reason)
            else:
                case.interview = replace(case.interview, **{column: result})

    def _check_features(self, interviews: Sequence[Interview]) -> Sequence[Interview]:
        if self.checkpoint:
            for modality in self.checkpoint.processor.feature_names:
                self.checkpoint.processor.select_features(interviews[0].row(), modality)
        return interviews

    def _score(self, cases: Sequence[Case]) -> None:
        interviews = [case.interview for case in cases]
        if self.checkpoint:
            scores: Sequence[Prediction | Estimate | DsgError] = each_apart(self.checkpoint.predict, interviews)
        else:
            scores = each_apart(self.summarizer.estimate, interviews, (DsgError,))
        for case, score in zip(cases, scores, strict=True):
            if isinstance(score, DsgError):
                case.fail(score, "failed")
            else:
                case.score = score


def _from_row(row: Mapping[str, Any]) -> Interview:
    try:
        return Interview.from_row(row)
    except KeyError as error:
        raise DsgError(
            f"The row has no column {error}. Pass a row of a DSG dataset, a path, a list of turns or a transcript."
        ) from None
