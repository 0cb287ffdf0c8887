"""`dsg ablate`: the paper's Tables 3 to 5 over several seeds. It reads stored summaries and calls no LLM."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from datasets_dsg.account import SIMULATED_NOTICE
from datasets_dsg.interview import FRAME_MODALITIES
from datasets_dsg.private_files import write_private
from modeling_dsg import DsgError
from modeling_dsg.store import digest

from ..checkpoint.corpus import Corpus
from ..checkpoint.examples import Examples
from ..checkpoint.folder import predict
from ..spreadsheet import write_csv
from ..training.fitting import Fit, Plan
from ..training.loop import Trainer
from ..training.partition import has_official_folds
from ..training.parts import new_accelerator, new_config
from ..training.recipes import TrainOptions
from ..training.run import Training
from .display import METRIC_TITLES, markdown_table, plain
from .paper import ABLATIONS, TABLE_TITLES, Ablation, how_this_run_differs
from .statistics import score_metrics

METRICS = ("ccc", "mae", "rmse")


class AblationStudy:
    def __init__(self, data: str | Path, options: TrainOptions, split: str | None = None) -> None:
        if split == "train" or (split and options.cv):
            raise DsgError("Ablations are tested on --split validation or test, or else with --cv.")
        corpus = Corpus.read(data)
        self.manifest, self.official = corpus.manifest, has_official_folds(corpus.rows)
        self.training = Training(corpus, replace(options, recipe="paper"))
        folds, processor = self.training.partition.folds, self.training.processor
        examples = Examples.encode(self.training.partition.rows, processor)
        self.tested_on = f"the {split or 'test'} split"
        if folds:
            self.tested_on = "the official folds" if self.official else f"{len(folds)}-fold cross-validation"
            self.trials = [(examples.where(~tested), examples.where(tested)) for tested in folds]
        elif rows := [row for row in corpus.rows if row["split"] == (split or "test") and row["score"] is not None]:
            self.trials = [(examples, Examples.encode(rows, processor))]
        else:
            raise DsgError(f"{data} has no labelled rows in {self.tested_on}. Use another --split, or --cv 5.")
        self.absent = [name for name in FRAME_MODALITIES if not processor.feature_names[name]]
        self.accelerator = new_accelerator()

    def _can_run(self, ablation: Ablation) -> bool:
        """A row of Table 3 that names a modality needs it. The full model takes whatever there is."""
        needs_absent = any(ablation.changes.get(f"use_{name}", True) for name in self.absent)
        return not (ablation.table == 3 and ablation.changes and needs_absent)

    def run(self, out: Path, seeds: Sequence[int], tables: Sequence[int] = tuple(TABLE_TITLES)) -> str:
        """Write ablations.md and ablations.csv, and return the Markdown. Finished fits are kept under `out`."""
        chosen = [ablation for ablation in ABLATIONS if ablation.table in tables]
        runs = [(ablation, seed) for ablation in chosen if self._can_run(ablation) for seed in seeds]
        results: dict[tuple[int, str], list[dict[str, float]]] = {}
        for ablation, seed in tqdm(runs, "Ablating", unit="fit", smoothing=0):
            results.setdefault((ablation.table, ablation.name), []).append(self.result(ablation, seed, out / "fits"))
        rows = [self._row(ablation, results.get((ablation.table, ablation.name), [])) for ablation in chosen]
        markdown = "\n\n".join(self._markdown(rows, seeds)) + "\n"
        if self.accelerator.is_main_process:
            write_csv(out / "ablations.csv", rows)
            write_private(out / "ablations.md", markdown)
        return markdown

    def result(self, ablation: Ablation, seed: int, folder: Path) -> dict[str, float]:
        recipe = self.training.recipe
        architecture = recipe.architecture | {"stages": ["score"]} | ablation.changes
        name = digest(
            self.manifest.splits, self.training.processor.embedder, asdict(recipe), architecture, seed, self.tested_on
        )
        self.accelerator.wait_for_everyone()
        if (saved := folder / f"{name}.json").exists():
            return json.loads(saved.read_bytes())
        config = new_config(self.manifest, self.training.processor, architecture)
        pairs = []
        for fold, (fitted, tested) in enumerate(self.trials, 1):
            trainer = Trainer(self.accelerator, recipe, seed, folder / name, f"fold-{fold}/")
            model, _ = Fit(Plan.make(config, fitted, recipe, seed, intervals=False), fitted, trainer).run()
            pairs.append(np.stack([predict(model, tested.inputs)["prediction"], tested.column("score")]))
        measured = [score_metrics(*pair) for pair in (pairs if self.official else [np.hstack(pairs)])]
        result = {metric: float(np.mean([part[metric] for part in measured])) for metric in METRICS}
        if self.accelerator.is_main_process:
            write_private(saved, json.dumps(result))
            shutil.rmtree(folder / name)
        return result

    def _row(self, ablation: Ablation, results: list[dict[str, float]]) -> dict[str, Any]:
        row = {
            "table": ablation.table,
            "row": ablation.name,
            "seeds": len(results),
            "simulated": self.manifest.simulated,
        }
        for metric in METRICS:
            values = [result[metric] for result in results]
            row[metric] = float(np.mean(values)) if values else None
            row[f"{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return row | {
            f"paper_{metric}": value for metric, value in ablation.paper_figures(self.manifest.corpus).items()
        }

    def _markdown(self, rows: list[dict[str, Any]], seeds: Sequence[int]) -> Iterator[str]:
        people = len({person for _, tested in self.trials for person in tested.column("person")})
        yield from [SIMULATED_NOTICE] * self.manifest.simulated
        yield (
            f"The paper's recipe, {self.training.recipe.epochs} epochs, tested on {self.tested_on} ({people} people). "
            f"Figures are the mean ± the standard deviation over {len(seeds)} seeds, which leaves out the larger "
            "uncertainty of who was tested."
        )
        if self.absent:
            yield f"The dataset has no {' or '.join(self.absent)}: rows that need it are n/a, and the rest go without."
        published = [metric for metric in METRICS if any(f"paper_{metric}" in row for row in rows)]
        for table in sorted({row["table"] for row in rows}):
            lines = [["", *(METRIC_TITLES[m] for m in METRICS), *(f"Paper's {METRIC_TITLES[m]}" for m in published)]]
            lines += [
                [row["row"], *(_spread(row, m) for m in METRICS), *(str(row.get(f"paper_{m}", "")) for m in published)]
                for row in rows
                if row["table"] == table
            ]
            yield f"## Table {table}: {TABLE_TITLES[table]}\n\n{markdown_table(lines)}"
        if published:
            processor = self.training.processor
            differs = how_this_run_differs(
                plain(processor.summarized_by["llm"]["name"]), plain(processor.embedder["name"])
            )
            yield f"The paper's columns are its own figures on its test set, and were not measured here. {differs}"


def _spread(row: dict[str, Any], metric: str) -> str:
    if row[metric] is None:
        return "n/a"
    return f"{row[metric]:.3f}" + ("" if row[f"{metric}_sd"] is None else f" ± {row[f'{metric}_sd']:.3f}")
