"""Assesses new interviews, through the readers, prompts and processor that training used."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from datasets_dsg.corpora.base import redactor
from datasets_dsg.findings import Finder
from datasets_dsg.options import ReadOptions, options_like
from datasets_dsg.reading import InterviewSource, interview_name, read_interview
from datasets_dsg.record import FRAME_MODALITIES, Interview, Steps
from datasets_dsg.recordings.files import extractor_of
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from modeling_dsg import DsgError
from modeling_dsg.scales import load_scale

from .assessment.failures import as_problem
from .assessment.record import Assessment
from .checkpoint import Checkpoint
from .presets import choose_preset
from .report import ReportFolder
from .report.reviewed import corrected_reading
from .study import Case, Study
from .summarizers import chosen_summarizer, summarizer_like

Source = InterviewSource | Interview | Mapping[str, Any]
Progress = Callable[[str], object]
logger = logging.getLogger(__name__)


class Assessor:
    """Loads its models once. Call it with an interview to get the `Assessment`.

    Args:
        keep_failed: Score an interview even if the LLM failed on it, with its summaries masked.
        options: Fields of `ReadOptions` and of `LLMOptions`. What is left out follows the checkpoint.
    """

    def __init__(
        self, checkpoint: Checkpoint | None = None, keep_failed: bool = False, preset: str | None = None, **options: Any
    ) -> None:
        given = {field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
        self.checkpoint, self.keep_failed, self._preset, self._llm_options = checkpoint, keep_failed, preset, options
        defaults: dict[str, Any]
        if checkpoint is None:
            # Only a trained model listens to the voice.
            defaults = {"scale": "phq9", "audio": "none"} | choose_preset(preset, options.get("llm")).reading
        else:
            if "scale" in given and load_scale(given["scale"]) != checkpoint.scale:
                raise DsgError(
                    f"The model estimates {checkpoint.scale.title}, not {given['scale']}. Leave --scale out."
                )
            llm = options.get("llm") or checkpoint.processor.summarized_by["llm"]["name"]
            chosen = choose_preset(preset, llm, checkpoint.processor.embedder["name"])
            unused = {name: "none" for name in FRAME_MODALITIES if name not in checkpoint.model.config.modalities}
            features = options_like(checkpoint.record.features)
            defaults = {"scale": checkpoint.scale.reference} | chosen.reading | features | unused
        self.reading = ReadOptions(**defaults | given)
        self.scale = load_scale(self.reading.scale or "phq9")

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path | None = None,
        embedder: str | None = None,
        revision: str | None = None,
        architecture: str | None = None,
        trust_remote_code: bool = False,
        **options: Any,
    ) -> Self:
        """`model` is a folder or a Hub name, or None for no trained model. The keywords are `dsg assess`'s options."""
        loading = (embedder, revision, architecture, trust_remote_code)
        assessor = cls(None if model is None else Checkpoint.load(model, *loading), **options)
        assessor.summarizer  # noqa: B018 - A program learns of a wrong option here, and not with its first interview.
        return assessor

    @cached_property
    def summarizer(self) -> Summarizer:
        """Made on first use, so that a wrong option for the LLM stops a command only after the flag."""
        if self.checkpoint is None:
            return chosen_summarizer(self._preset, **self._llm_options)
        return summarizer_like(self.checkpoint.processor, self._preset, **self._llm_options)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.summarizer.options)

    def __call__(self, source: Source, name: str = "") -> Assessment:
        """`source` is a path, a dataset row, a list of turns, or a transcript as a string.

        Input that cannot be read raises `DsgError`. A later failure is logged and costs the score, but not the flag.
        """
        study = self.study_of([Case(self.read(source, name))])
        study.check()
        self.complete(study)
        for problem in study.problems:
            logger.warning("%s", problem)
        return study.assessment_of(study.cases[0])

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
        return self._with_usable_voice(interview, self.checkpoint) if self.checkpoint else interview

    @staticmethod
    def _with_usable_voice(interview: Interview, checkpoint: Checkpoint) -> Interview:
        trained_on = checkpoint.processor.feature_names.get("audio", [])
        made_by, expected = extractor_of(interview.audio.names), extractor_of(trained_on)
        if made_by in (None, expected):
            return interview
        if expected:
            raise DsgError(f"The model was trained on the voice features of {expected}, not {made_by}. Check --audio.")
        note = ["the model was trained on another extractor's features, so voice is not used"] if trained_on else []
        return replace(interview, audio=Steps(), repairs=[*interview.repairs, *note])

    def study_of(self, cases: Sequence[Case], reports: ReportFolder | None = None) -> Study:
        return Study(
            [replace(case, checkpoint=self.checkpoint) for case in cases], reports, redacted=self.reading.redact
        )

    def study_of_files(self, paths: Sequence[str | Path], reports: ReportFolder) -> Study:
        """A file that cannot be read is one of its problems. A reviewer's corrections to who spoke hold."""
        cases, faults, reviews = [], {}, reports.reviews_by_source()
        for path in map(Path, paths):
            try:
                source = digest(os.path.abspath(path))
                reading = corrected_reading(self.reading, reviews[source]) if source in reviews else self.reading
                cases.append(Case(self.read(read_interview(path, reading)), source))
            except Exception as error:
                faults[str(path)] = str(as_problem(error))
        study = self.study_of(cases, reports)
        for name, fault in faults.items():
            study.problems[fault].append(name)
        return study

    def complete(self, study: Study, progress: Progress = lambda step: None) -> None:
        """Take a study that is checked through the other steps. `progress` is told each step's name."""
        if not study.cases:
            return
        # A mismatch should show before the LLM's long pass, not after it.
        list(study.step(self._check_features, study.cases))
        progress("findings")
        study.find(self.finder)
        progress("summaries")
        # A small LLM's ratings serve only a trained model. Code writes the summaries.
        if self.checkpoint or self.summarizer.backend.is_capable:
            study.summarize(self.summarizer, self.keep_failed)
        progress("score")
        if self.checkpoint:
            study.predict(self.checkpoint)
        else:
            study.estimate(self.summarizer, self.keep_failed)
        study.write_reports()

    def _check_features(self, interviews: Sequence[Interview]) -> Sequence[Interview]:
        if self.checkpoint:
            for interview in interviews:
                for modality in self.checkpoint.processor.feature_names:
                    self.checkpoint.processor.select_features(interview.row(), modality)
        return interviews


def check_names(paths: Sequence[str | Path]) -> None:
    """Two reports under one name could not be told apart."""
    by_name: dict[str, str | Path] = {}
    for path in paths:
        name = interview_name(Path(path))
        if (other := by_name.get(name.casefold())) is not None:
            raise DsgError(f"{path} and {other} would both be written to {name}.html. Rename one.")
        by_name[name.casefold()] = path


def _from_row(row: Mapping[str, Any]) -> Interview:
    try:
        return Interview.from_row(row)
    except KeyError as error:
        raise DsgError(
            f"The row has no column {error}. Pass a row of a DSG dataset, a path, a list of turns or a transcript."
        ) from None
