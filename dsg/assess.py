"""`dsg assess`: new interviews, through the readers, prompts and processor that training used."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from datasets_dsg.interview import FRAME_MODALITIES
from datasets_dsg.options import ReadOptions
from datasets_dsg.sources import interview_name, read_single
from modeling_dsg import DsgError

from .assessment import Assessment, assess_row
from .checkpoint import Checkpoint
from .examples import Row
from .report import ReportFolder
from .summarize import chosen_summarizer, summarizer_like


class Assessor:
    """Args:
    checkpoint: Without one there are summaries and evidence, but no score.
    keep_failed: Score an interview even if the LLM failed on it, with its summaries masked.
    llm: `preset`, and fields of `LLMOptions`.
    """

    def __init__(
        self, checkpoint: Checkpoint | None, reading: ReadOptions, keep_failed: bool = False, **llm: Any
    ) -> None:
        self.checkpoint, self.reading, self.keep_failed = checkpoint, reading, keep_failed
        self.scale = reading.scale or "phq9"
        if checkpoint is None:
            self.summarizer = chosen_summarizer(**llm)
            return
        self.summarizer = summarizer_like(checkpoint.processor, **llm)
        self.scale = checkpoint.model.config.scale
        if reading.scale not in (None, self.scale):
            raise DsgError(f"The model estimates {self.scale}, not {reading.scale}. Leave --scale out.")
        used = checkpoint.model.config.modalities
        features = {
            name: getattr(reading, name) or (checkpoint.training["features"][name] if name in used else "none")
            for name in FRAME_MODALITIES
        }
        self.reading = replace(reading, **features)

    def read(self, path: str | Path) -> Row:
        single = read_single(path, self.reading)
        row = single.interview.columns()
        row |= {
            "id": interview_name(Path(path)),
            "scale": self.scale,
            "simulated": single.simulated,
            "caveat": single.caveat,
        }
        if self.checkpoint:
            # A mismatch should show before the LLM's long pass, not after it.
            for modality in self.checkpoint.processor.feature_names:
                self.checkpoint.processor.select_features(row, modality)
        return row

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
