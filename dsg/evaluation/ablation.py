"""`dsg ablate`: the paper's Tables 3 to 5 over several seeds. It reads stored summaries and calls no LLM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from datasets_dsg.record import FRAME_MODALITIES, SIMULATED_NOTICE

from ..checkpoint import SummarizedDataset, estimate_scores
from ..spreadsheet import csv_text
from ..training.job import TrainingJob
from ..training.options import TrainOptions
from .display import METRIC_TITLES, markdown_table, plain
from .experiment import Experiment
from .paper import ABLATIONS, TABLE_TITLES, Ablation, how_this_run_differs
from .statistics import score_metrics
from .tables import Cells

METRICS = ("ccc", "mae", "rmse")
TABLE_FILES = ("ablations.csv", "ablations.md")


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
        self.experiment = Experiment(dataset, options, split)
        self.job, self.manifest = self.experiment.job, dataset.manifest
        self.absent = [name for name in FRAME_MODALITIES if not self.job.processor.feature_names[name]]

    def _can_run(self, ablation: Ablation) -> bool:
        """A row of Table 3 that names a modality needs it. The full model takes whatever there is."""
        needs_absent = any(ablation.changes.get(f"use_{name}", True) for name in self.absent)
        return not (ablation.table == 3 and ablation.changes and needs_absent)

    def run(self, folder: Path, seeds: Sequence[int], tables: Sequence[int] | None = None) -> str:
        """Write ablations.md and ablations.csv, and return the Markdown. Finished fits are kept in the folder."""
        # Table 4 switches off parts of DSG's network, which another has only if it reads those switches.
        tables = tables or [table for table in TABLE_TITLES if table != 4 or not self.job.architecture]
        rows = [_Row(ablation, []) for ablation in ABLATIONS if ablation.table in tables]
        fits = [(row, seed) for row in rows if self._can_run(row.ablation) for seed in seeds]
        is_main = self.experiment.is_main_process
        with self.experiment.writing(folder, TABLE_FILES) as out:
            for row, seed in tqdm(fits, "Ablating", unit="fit", smoothing=0, disable=not is_main):
                result = partial(self.result, row.ablation, seed)
                row.results.append(self.experiment.kept(out, self._job(row.ablation, seed), "ablation", result))
            markdown = "\n\n".join(self._paragraphs(rows, len(seeds))) + "\n"
            if is_main:
                for name, text in zip(TABLE_FILES, (csv_text(list(map(self._cells, rows))), markdown), strict=True):
                    out.write(name, text, self.manifest.origin)
        return markdown

    def _job(self, ablation: Ablation, seed: int) -> TrainingJob:
        return self.job.varied(seed=seed, config=self.job.options.config | {"stages": ["score"]} | ablation.changes)

    def result(self, ablation: Ablation, seed: int, work: Path | None = None) -> dict[str, float]:
        """An interrupted fit resumes from `work`."""
        job, pairs = self._job(ablation, seed), []
        for fold, division in enumerate(self.experiment.divisions, 1):
            label = f"{ablation.name}/fold-{fold}/seed-{seed}/"
            fit = job.new_fit(division.fitted, self.experiment.curves, work and work / str(fold), label)
            pairs.append(np.stack([estimate_scores(fit.run().model, division.tested), division.tested.scores]))
        measured = [score_metrics(*pair) for pair in (pairs if self.experiment.official else [np.hstack(pairs)])]
        return {metric: float(np.mean([figures[metric] for figures in measured])) for metric in METRICS}

    def _cells(self, row: _Row) -> Cells:
        cells: Cells = {"table": row.ablation.table, "row": row.ablation.name, "seeds": len(row.results)}
        cells["simulated"] = self.manifest.simulated
        for metric in METRICS:
            cells[metric], cells[f"{metric}_sd"] = row.mean_and_spread(metric)
        published = row.ablation.paper_figures(self.manifest.corpus)
        return cells | {f"paper_{metric}": value for metric, value in published.items()}

    def _paragraphs(self, rows: Sequence[_Row], seeds: int) -> Iterator[str]:
        experiment, recipe = self.experiment, self.job.options.recipe
        network = f" with the architecture {plain(self.job.architecture_name)}" if self.job.architecture else ""
        if self.manifest.simulated:
            yield SIMULATED_NOTICE
        yield (
            f"The recipe `{recipe}`{network}, {self.job.recipe.epochs} epochs, tested on {experiment.tested_on} "
            f"({experiment.people} people). "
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
            yield f"The paper's columns are its figures on its test set, and were not measured here. {differs}"
