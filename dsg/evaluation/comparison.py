"""`dsg compare`: runs side by side, with paired differences on the interviews that they share."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import SIMULATED_NOTICE
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError

from ..spreadsheet import csv_text
from .display import BRACKETS, markdown_table, measures_table, plain, tasks_of
from .files import PREDICTIONS_FILE
from .predicted import column
from .results import METRICS_FILE, Measures, Results, read_results
from .sample import Resamples, Sample
from .tables import Cells

COMPARISON_FILES = ("comparison.md", "comparison.csv")
SEED = 0


class _Tested(BaseModel):
    """A labelled row of predictions.csv."""

    id: str
    person: str
    score: FiniteFloat
    prediction: FiniteFloat
    p_positive: FiniteFloat | None = None
    fold: int | None = None


@dataclass(frozen=True)
class _Run:
    name: str
    results: Results
    # Official folds may test an interview twice.
    rows_by_id: dict[str, list[_Tested]]

    @classmethod
    def read(cls, folder: str | Path) -> "_Run":
        results, path = read_results(Path(folder).expanduser()), Path(folder, PREDICTIONS_FILE).expanduser()
        rows_by_id: dict[str, list[_Tested]] = {}
        try:
            for cells in csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")):
                if cells["score"] != "":
                    row = _Tested.model_validate({name: cell for name, cell in cells.items() if cell})
                    rows_by_id.setdefault(row.id, []).append(row)
        except (OSError, ValueError, KeyError, csv.Error):
            raise DsgError(f"{path} is missing or damaged. Make it again with dsg run or dsg evaluate.") from None
        if len({rows[0].person for rows in rows_by_id.values()}) != results.people:
            raise DsgError(f"{path} no longer matches metrics.json. Make both again with dsg run or dsg evaluate.")
        if not rows_by_id:
            raise DsgError(f"{folder} tested no labelled interview, so it has nothing to compare. Leave it out.")
        record = OutputFolder(folder)
        if edited := [
            name for name in (PREDICTIONS_FILE, METRICS_FILE) if name in record and not record.is_intact(name)
        ]:
            raise DsgError(
                f"{Path(folder, edited[0])} was changed after DSG wrote it. Make it again with dsg run or dsg evaluate."
            )
        return cls(str(folder), results, rows_by_id)

    def resamples(self, sample: Sample, ids: Sequence[str]) -> Resamples:
        rows = self.rows(ids)
        probabilities = column(row.p_positive for row in rows)
        return sample.metrics(
            column(row.prediction for row in rows), probabilities if np.isfinite(probabilities).all() else None
        )

    def rows(self, ids: Sequence[str]) -> list[_Tested]:
        return [row for name in ids for row in self.rows_by_id[name]]


def _check_comparable(first: _Run, other: _Run) -> None:
    both, ours, theirs = f"{first.name} and {other.name}", first.results, other.results
    if ours.outcome != theirs.outcome:
        raise DsgError(
            f"{both} have different scales, {ours.outcome.title} and {theirs.outcome.title}. Compare runs on one scale."
        )
    if ours.simulated != theirs.simulated:
        raise DsgError(f"Of {both}, one is simulated and one is real. Compare runs on the same people.")
    pairs = [(rows, other.rows_by_id[name]) for name, rows in first.rows_by_id.items() if name in other.rows_by_id]
    if relabelled := [a[0].id for a, b in pairs if (a[0].score, a[0].person) != (b[0].score, b[0].person)]:
        raise DsgError(
            f"{both} have different labels: {len(relabelled)} interviews, such as {relabelled[0]}, have another score "
            "or person. Run both on the same source."
        )
    if any([row.fold for row in a] != [row.fold for row in b] for a, b in pairs):
        how = (
            "the same people lie in other folds"
            if ours.tested_on == theirs.tested_on
            else f"{ours.tested_on} against {theirs.tested_on}"
        )
        raise DsgError(f"{both} have different folds: {how}. Run both on the same people with the same --cv.")


class Comparison:
    """Each later run against the first."""

    def __init__(self, folders: Sequence[str | Path]) -> None:
        if len({Path(folder).expanduser().resolve() for folder in folders}) < max(2, len(folders)):
            raise DsgError("Name two runs or more, and each only once.")
        self._runs = list(map(_Run.read, folders))
        first, *others = self._runs
        for other in others:
            _check_comparable(first, other)
        self.ids = [name for name in first.rows_by_id if all(name in other.rows_by_id for other in others)]
        if not self.ids:
            raise DsgError(
                f"{' and '.join(run.name for run in self._runs)} share no tested interview. "
                "Evaluate them on the same split of the same source, or with the same --cv."
            )
        rows, self.simulated = first.rows(self.ids), first.results.simulated
        folds = [row.fold for row in rows if first.results.tested_on.endswith("official folds")]
        sample = Sample.of(
            first.results.outcome, [row.person for row in rows], [row.score for row in rows], SEED, folds
        )
        resamples = {run.name: run.resamples(sample, self.ids) for run in self._runs}
        self.people = sample.people
        self.metrics: dict[str, Measures] = {name: sample.measures(values) for name, values in resamples.items()}
        self.differences = {run.name: sample.differences(resamples[run.name], resamples[first.name]) for run in others}

    def describe(self) -> str:
        return "\n\n".join(self._paragraphs())

    def _paragraphs(self) -> Iterator[str]:
        if self.simulated:
            yield SIMULATED_NOTICE
        yield f"Compared on the {len(self.ids)} interviews, of {self.people} people, that every run tested. {BRACKETS}"
        number = {run.name: f"Run {index}" for index, run in enumerate(self._runs, 1)}
        lines = [["", "Folder", "Recipe", "LLM", "Embedder", "Tested on", "Interviews not shared"]]
        for run in self._runs:
            cells = run.name, run.results.recipe, run.results.llm, run.results.embedder, run.results.tested_on
            lines.append([number[run.name], *map(plain, cells), str(len(run.rows_by_id) - len(self.ids))])
        yield markdown_table(lines)
        rows = {number[name]: measures for name, measures in self.metrics.items()}
        rows |= {f"{number[name]} - Run 1": measures for name, measures in self.differences.items()}
        for task, names in tasks_of(self._runs[0].results.outcome).items():
            yield measures_table(task, names, rows)
        yield (
            "A difference whose interval holds 0 may be chance. The intervals cover who was tested, and not how "
            "another seed would train."
        )

    def rows(self) -> Iterator[Cells]:
        for minus, by_run in (("", self.metrics), (self._runs[0].name, self.differences)):
            for run, measures in by_run.items():
                for metric, measure in measures.items():
                    cells: Cells = {"run": run, "minus": minus, "people": self.people, "metric": metric}
                    yield cells | dict(measure) | {"simulated": self.simulated}

    def write(self, out: OutputFolder) -> None:
        source = digest(str(Path(self._runs[0].name).expanduser().resolve()))
        out.check(COMPARISON_FILES, source)
        for name, text in zip(COMPARISON_FILES, (self.describe() + "\n", csv_text(list(self.rows()))), strict=True):
            out.write(name, text, source)
