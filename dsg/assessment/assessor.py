"""`dsg assess`: new interviews, through the readers, prompts and processor that training used."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from datasets_dsg.interview import FRAME_MODALITIES, Steps
from datasets_dsg.options import ReadOptions
from datasets_dsg.recordings.files import is_own_voice
from datasets_dsg.single import interview_name, read_single
from modeling_dsg import DsgError

from ..checkpoint.corpus import Row
from ..checkpoint.folder import Checkpoint
from ..presets import choose_preset
from ..report import ReportFolder
from ..summarize import chosen_summarizer, summarizer_like
from .build import Assessment, assess_row


class Assessor:
    """Assesses interviews with one model, or without any: then there are summaries and evidence, but no score.

    Args:
        keep_failed: Score an interview even if the LLM failed on it, with its summaries masked.
        options: Fields of `ReadOptions` and of `LLMOptions`. What is left out follows the checkpoint.
    """

    def __init__(
        self, checkpoint: Checkpoint | None, keep_failed: bool = False, preset: str | None = None, **options: Any
    ) -> None:
        self.checkpoint, self.keep_failed = checkpoint, keep_failed
        given = {field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
        defaults: dict[str, Any]
        if checkpoint is None:
            self.summarizer = chosen_summarizer(preset, **options)
            defaults = {"scale": "phq9"} | choose_preset(preset, options.get("llm")).reading
        else:
            self.summarizer = summarizer_like(checkpoint.processor, preset, **options)
            config = checkpoint.model.config
            if given.get("scale", config.scale) != config.scale:
                raise DsgError(f"The model estimates {config.scale}, not {given['scale']}. Leave --scale out.")
            chosen = choose_preset(preset, self.summarizer.options.llm, checkpoint.processor.embedder["name"])
            unused = {name: "none" for name in FRAME_MODALITIES if name not in config.modalities}
            defaults = {"scale": config.scale} | chosen.reading | checkpoint.training["features"] | unused
        self.reading = ReadOptions(**defaults | given)

    def read(self, path: str | Path) -> Row:
        single = read_single(path, self.reading)
        interview, trained_names = single.interview, self.checkpoint.processor.feature_names if self.checkpoint else {}
        if is_own_voice(interview.audio.names) and not is_own_voice(trained_names.get("audio", [])):
            interview.audio = Steps()
            if trained_names.get("audio"):
                interview.repairs.append("the model was trained on another extractor's features, so voice is not used")
        row = interview.columns() | {"id": interview_name(Path(path)), "scale": self.reading.scale}
        if self.checkpoint:
            # A mismatch should show before the LLM's long pass, not after it.
            for modality in trained_names:
                self.checkpoint.processor.select_features(row, modality)
        return row | {"simulated": single.simulated, "caveat": single.caveat}

    def summarize(self, rows: Sequence[Row]) -> list[Row]:
        return [row | columns for row, columns in zip(rows, self.summarizer.columns(rows), strict=True)]

    def assess(self, row: Row) -> Assessment:
        failed = "summarized_by" not in row or (row["summary_problem"] and not self.keep_failed)
        return assess_row(row, self.checkpoint, ["llm_failed"] * bool(failed), row["caveat"])

    def write_reports(self, paths: Sequence[str | Path], reports: ReportFolder) -> Iterator[str]:
        """Write a report for every interview that can be read, and yield each problem. None hides another's flag."""
        rows = []
        for path in paths:
            try:
                rows.append(self.read(path))
            except DsgError as error:
                yield str(error)
        try:
            rows = self.summarize(rows)
        except DsgError as error:
            yield str(error)
        for row in tqdm(rows, "Writing reports", unit="report", delay=2):
            reports.add(self.assess(row))
            if row.get("summary_problem") and not self.keep_failed:
                yield f"The LLM failed on {row['id']} ({row['summary_problem']}). Run again, or pass --keep-failed."
