"""`dsg train`: from a dataset folder to a model folder."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.tracking import get_available_trackers
from tqdm.auto import tqdm

from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.store import digest

from ..checkpoint.applicability import describe_population
from ..checkpoint.baselines import Baselines
from ..checkpoint.corpus import Corpus
from ..checkpoint.examples import Examples
from ..checkpoint.folder import Checkpoint, fold_folder, training_record
from ..checkpoint.linear import Floats
from ..hub.card import write_card
from .curves import CurvesFile
from .fitting import Fit, Plan
from .loop import Trainer
from .partition import Partition, partition, people_digest
from .parts import new_accelerator, new_config, new_processor
from .recipes import TrainOptions


class Training:
    """A training run, known by a digest of everything that decides its result."""

    def __init__(self, corpus: Corpus, options: TrainOptions, processor: DsgProcessor | None = None) -> None:
        self.manifest, self.options = corpus.manifest, options
        self.recipe = options.resolve(self.manifest.corpus)
        self.partition: Partition = partition(corpus.rows, self.manifest, options.cv)
        self.processor = processor or new_processor(self.partition.rows, options.embedder)
        used = {row["id"] for row in self.partition.rows}
        splits = sorted({row["split"] for row in corpus.rows if row["id"] in used})
        self.data = {
            "splits": splits,
            "digest": digest([self.manifest.splits[split] for split in splits]),
            # Recognises these people when the model is evaluated.
            "people_digests": {s: people_digest([row for row in corpus.rows if row["split"] == s]) for s in splits},
        }
        self.digest = digest(self.data, asdict(self.recipe), options.seed, options.cv, self.processor.embedder)

    def is_done(self, out: Path) -> bool:
        return (training_record(out) or {}).get("digest") == self.digest

    def run(self, out: Path, mixed_precision: str | None = None, trackers: Sequence[str] = ()) -> None:
        """Train beside `out`, resuming what is there, and put the finished model in its place."""
        if missing := set(trackers) - set(map(str, get_available_trackers())):
            raise DsgError(f"The tracker {missing.pop()} is not installed. Install it, or leave --report-to out.")
        config = new_config(self.manifest, self.processor, self.recipe.architecture)
        out = out.resolve()
        work = out.with_name(f"{out.name}.unfinished")
        staged, checkpoints = work / self.digest / "model", work / self.digest / "checkpoints"
        accelerator = new_accelerator(
            mixed_precision, log_with=[CurvesFile(staged), *trackers], project_dir=work.parent
        )
        with accelerator.main_process_first():
            work.mkdir(mode=0o700, parents=True, exist_ok=True)
            staged.mkdir(parents=True, exist_ok=True)
            examples = Examples.encode(self.partition.rows, self.processor)
        accelerator.init_trackers(f"{out.name}-curves")

        fits = {fold: examples.where(~tested) for fold, tested in enumerate(self.partition.folds, 1)} | {0: examples}
        plans = {fold: Plan.make(config, own, self.recipe, self.options.seed) for fold, own in fits.items()}
        epochs = self.recipe.epochs * sum(plan.networks for plan in plans.values())
        quiet = not accelerator.is_main_process
        with tqdm(
            total=epochs, desc="Training", unit="epoch", mininterval=1, smoothing=0.05, disable=quiet
        ) as progress:
            for fold, own in fits.items():
                prefix = f"fold-{fold}/" if fold else ""
                trainer = Trainer(accelerator, self.recipe, self.options.seed, checkpoints, prefix, progress)
                model, held_out = Fit(plans[fold], own, trainer).run()
                if accelerator.is_main_process:
                    baselines = Baselines.fit(own.where(plans[fold].fitted))
                    record = self._record(own, plans[fold], held_out, baselines, fold)
                    model.config.training = record | {"processes": accelerator.num_processes}
                    Checkpoint(model, self.processor, baselines).save(fold_folder(staged, fold) if fold else staged)
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:
            tracker.finish()
        if accelerator.is_main_process:
            write_card(staged)
            if out.exists():
                out.rename(work / f"replaced-{os.getpid()}")
            staged.rename(out)
            shutil.rmtree(work)

    def _record(
        self, examples: Examples, plan: Plan, held_out: Floats, baselines: Baselines, fold: int
    ) -> dict[str, Any]:
        scores, rows = examples.column("score"), np.isfinite(held_out)
        return {
            "digest": self.digest,
            "corpus": self.manifest.corpus,
            "simulated": self.manifest.simulated,
            "caveat": self.manifest.caveat,
            "features": self.manifest.features,
            "data": self.data | {"origin": self.manifest.origin},
            "recipe": self.options.recipe,
            "settings": asdict(self.recipe),
            "seed": self.options.seed,
            "cv": self.options.cv,
            "folds": len(self.partition.folds),
            "fold": fold or None,
            "population": describe_population(examples.where(plan.fitted), baselines.ridge.centre),
            "held_out": {
                "people": len(set(examples.column("person")[rows])),
                "mae": float(np.abs(held_out - scores)[rows].mean()),
                "mae_of_mean": float(np.abs(baselines.ridge.intercept - scores)[rows].mean()),
            },
        }


def train(
    data: str | Path,
    out: str | Path,
    options: TrainOptions,
    overwrite: bool = False,
    mixed_precision: str | None = None,
    trackers: Sequence[str] = (),
) -> bool:
    """Train a model into `out`. Returns False if that very model is already there."""
    out = Path(out)
    training = Training(Corpus.read(data), options)
    if training.is_done(out):
        return False
    check_replaceable(out, overwrite)
    training.run(out, mixed_precision, trackers)
    return True


def check_replaceable(out: Path, overwrite: bool) -> None:
    if training_record(out) is not None:
        if not overwrite:
            raise DsgError(f"{out} holds a finished model from other data or settings. Pass --overwrite to replace it.")
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise DsgError(f"{out} exists and is not a DSG model. Choose a new folder for --out.")
