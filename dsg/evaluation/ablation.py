"""`dsg ablate`: the paper's Tables 3 to 5 over several seeds. It reads stored summaries and calls no LLM."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import FRAME_MODALITIES, SIMULATED_NOTICE
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError

from ..checkpoint import SummarizedDataset, estimate_scores
from ..checkpoint.examples import Examples
from ..spreadsheet import csv_text
from ..training.job import TrainingJob
from ..training.options import TrainOptions
from ..training.partition import has_official_folds
from .display import METRIC_TITLES, markdown_table, plain
from .paper import ABLATIONS, TABLE_TITLES, Ablation, how_this_run_differs
from .statistics import score_metrics
from .tables import Cells

METRICS = ("ccc", "mae", "rmse")
TABLE_FILES = ("ablations.csv", "ablations.md")
FITS = "fits"


@dataclass(frozen=True)
class _Row:
    ablation: Ablation
    # One for each seed; none where the dataset lacks a modality that the row needs.
    results: list[dict[str, float]]

    def mean_and_spread(self, metric: str) -> tuple[float | None, float | None]:
        values = [result[metric] for result in self.results]
        return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if len(values) > 1 else None

    def figure(self, metric: str) -> str:
        mean, spread = self.mean_and_spread(metric)
        return "n/a" if mean is None else f"{mean:.3f}" + ("" if spread is None else f" ± {spread:.3f}")


class AblationStudy:
    def __init__(self, dataset: SummarizedDataset, options: TrainOptions, split: str | None = None) -> None:
        if split == "train" or (split and options.cv):
            raise DsgError("Ablations are tested on --split validation or test, or else with --cv.")
        self.manifest, self.official = dataset.manifest, has_official_folds(dataset.interviews)
        self.job = TrainingJob(dataset, replace(options, recipe="paper"))
        folds, processor, split = self.job.partition.folds, self.job.processor, split or "test"
        self.tested_on = f"the {split} split"
        if folds:
            self.tested_on = "the official folds" if self.official else f"{len(folds)}-fold cross-validation"
            self.divisions = [(self.job.examples.where(~rows), self.job.examples.where(rows)) for rows in folds]
        elif interviews := [own for own in dataset.interviews if own.split == split and own.score is not None]:
            tested = Examples.encode(interviews, processor)
            self.divisions = [(self.job.examples, tested)]
        else:
            raise DsgError(f"The dataset has no labelled rows in {self.tested_on}. Use another --split, or --cv 5.")
        self.absent = [name for name in FRAME_MODALITIES if not processor.feature_names[name]]

    def _can_run(self, ablation: Ablation) -> bool:
        """A row of Table 3 that names a modality needs it. The full model takes whatever there is."""
        needs_absent = any(ablation.changes.get(f"use_{name}", True) for name in self.absent)
        return not (ablation.table == 3 and ablation.changes and needs_absent)

    def run(self, folder: Path, seeds: Sequence[int], tables: Sequence[int] = tuple(TABLE_TITLES)) -> str:
        """Write ablations.md and ablations.csv, and return the Markdown. Finished fits are kept in the folder."""
        rows = [_Row(ablation, []) for ablation in ABLATIONS if ablation.table in tables]
        fits = [(row, seed) for row in rows if self._can_run(row.ablation) for seed in seeds]
        out, is_main = OutputFolder(folder), self.job.accelerator.is_main_process
        out.check(TABLE_FILES, self.manifest.origin)
        with out if is_main else nullcontext():
            for row, seed in tqdm(fits, "Ablating", unit="fit", smoothing=0, disable=not is_main):
                row.results.append(self._kept_result(row.ablation, seed, out))
            markdown = "\n\n".join(self._paragraphs(rows, len(seeds))) + "\n"
            if is_main:
                for name, text in zip(TABLE_FILES, (csv_text(list(map(self._cells, rows))), markdown), strict=True):
                    out.write(name, text, self.manifest.origin)
        return markdown

    def _kept_result(self, ablation: Ablation, seed: int, out: OutputFolder) -> dict[str, float]:
        key = digest(self.job.digest, self.manifest.splits, ablation.changes, seed, self.tested_on)
        name, work = f"{FITS}/{key}.json", out.path / FITS / key
        self.job.accelerator.wait_for_everyone()
        # Read anew, since only the main process writes.
        if OutputFolder(out.path).is_intact(name):
            return json.loads((out.path / name).read_bytes())
        result = self.result(ablation, seed, work)
        self.job.accelerator.wait_for_everyone()
        if self.job.accelerator.is_main_process:
            out.write(name, json.dumps(result))
            shutil.rmtree(work, ignore_errors=True)
        return result

    def result(self, ablation: Ablation, seed: int, work: Path | None = None) -> dict[str, float]:
        """An interrupted fit resumes from `work`."""
        pairs = []
        for fold, (fitted, tested) in enumerate(self.divisions, 1):
            model = self.job.fit(fitted, {"stages": ["score"]} | ablation.changes, seed, work, f"fold-{fold}/")
            pairs.append(np.stack([estimate_scores(model, tested), tested.scores]))
        measured = [score_metrics(*pair) for pair in (pairs if self.official else [np.hstack(pairs)])]
        return {metric: float(np.mean([own[metric] for own in measured])) for metric in METRICS}

    def _cells(self, row: _Row) -> Cells:
        cells: Cells = {"table": row.ablation.table, "row": row.ablation.name, "seeds": len(row.results)}
        cells["simulated"] = self.manifest.simulated
        for metric in METRICS:
            cells[metric], cells[f"{metric}_sd"] = row.mean_and_spread(metric)
        published = row.ablation.paper_figures(self.manifest.corpus)
        return cells | {f"paper_{metric}": value for metric, value in published.items()}

    def _paragraphs(self, rows: Sequence[_Row], seeds: int) -> Iterator[str]:
        people = len({person for _, tested in self.divisions for person in tested.persons})
        if self.manifest.simulated:
            yield SIMULATED_NOTICE
        yield (
            f"The paper's recipe, {self.job.recipe.epochs} epochs, tested on {self.tested_on} ({people} people). "
            f"Figures are the mean ± the standard deviation over {seeds} seeds, which leaves out the larger "
            "uncertainty of who was tested."
        )
        if self.absent:
            yield f"The dataset has no {' or '.join(self.absent)}: rows that need it are n/a, and the rest go without."
        published = [row.ablation.paper_figures(self.manifest.corpus) for row in rows]
        quoted = [metric for metric in METRICS if any(metric in figures for figures in published)]
        for table in sorted({row.ablation.table for row in rows}):
            lines = [["", *(METRIC_TITLES[m] for m in METRICS), *(f"Paper's {METRIC_TITLES[m]}" for m in quoted)]]
            lines += [
                [row.ablation.name, *map(row.figure, METRICS), *(str(figures.get(m, "")) for m in quoted)]
                for row, figures in zip(rows, published, strict=True)
                if row.ablation.table == table
            ]
            yield f"## Table {table}: {TABLE_TITLES[table]}\n\n{markdown_table(lines)}"
        if quoted:
            llm, embedder = self.job.processor.summarized_by["llm"]["name"], self.job.processor.embedder["name"]
            differs = how_this_run_differs(plain(llm), plain(embedder))
            yield f"The paper's columns are its own figures on its test set, and were not measured here. {differs}"
