"""`dsg train`: from a summarised dataset to a model folder."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from tqdm.auto import tqdm

from datasets_dsg.outputs import RECORD, OutputFolder
from datasets_dsg.runtime.devices import best_device, best_precision
from datasets_dsg.runtime.embedding import free_embedders
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgConfig, DsgError, DsgModel, DsgProcessor
from modeling_dsg.scales import get_scale

from ..checkpoint import Checkpoint, SummarizedDataset, estimate_scores, fold_folder, people_digest, read_record
from ..checkpoint.applicability import describe_population
from ..checkpoint.baselines import Baselines
from ..checkpoint.examples import Examples
from ..checkpoint.folder import FOLDS, MODEL_FILES
from ..checkpoint.linear import Floats
from ..checkpoint.record import HeldOut, TrainingData, TrainingRecord
from ..checkpoint.trained_interviews import TrainedInterviews
from .adapting import load_start, with_history
from .components import check_architecture, new_accelerator, new_config, new_processor
from .curves import CurvesFile
from .fitting import Fit, Fitted, Plan
from .intervals import error_of_change
from .loop import NetworkTrainer
from .options import TrainOptions
from .partition import partition

# Raise it when the same data and options would give another model.
VERSION = 2


class TrainingJob:
    """A training, known by a digest of everything that decides its result."""

    def __init__(
        self, dataset: SummarizedDataset, options: TrainOptions, processor: DsgProcessor | None = None
    ) -> None:
        check_architecture(options.architecture)
        self.manifest, self.options, self.scale = dataset.manifest, options, get_scale(dataset.manifest.scale)
        self.partition = partition(dataset.interviews, self.manifest, options.cv)
        self.start = load_start(options, self.manifest, self.partition) if options.start else None
        self.recipe = options.resolve(self.manifest.corpus, self.start.record if self.start else None)
        self.precision = options.mixed_precision or best_precision(best_device())
        processor = self.start.processor if self.start else processor
        self.processor = processor or new_processor(self.partition.interviews, options.embedder)
        used = {interview.id for interview in self.partition.interviews}
        splits = sorted({interview.split for interview in dataset.interviews if interview.id in used})
        self.data = TrainingData(
            splits,
            digest([self.manifest.splits[split] for split in splits]),
            {split: people_digest([own for own in dataset.interviews if own.split == split]) for split in splits},
            self.manifest.origin,
        )
        self.digest = digest(
            VERSION,
            [self.data.digest, self.data.people_digests, self.processor.embedder],
            [asdict(self.recipe), options.seed, options.cv, self.precision],
            self.start and self.start.model.config.weights_digest,
        )

    @cached_property
    def examples(self) -> Examples:
        examples = Examples.encode(self.partition.interviews, self.processor)
        free_embedders()
        return examples

    @cached_property
    def accelerator(self) -> Accelerator:
        return new_accelerator(self.precision)

    def is_done(self, out: Path) -> bool:
        """Whether this very model is there, and undamaged."""
        return OutputFolder(out).is_current(self.digest)

    def has_folds_of(self, record: TrainingRecord) -> bool:
        """Whether that model's folds hold the same people as these, whatever release or machine trained it."""
        same_people = self.data.people_digests.items() <= record.data.people_digests.items()
        same_splits = self.data.splits == record.data.splits
        return same_people and same_splits and (record.cv, record.folds) == (self.options.cv, len(self.partition.folds))

    def fit(
        self,
        examples: Examples,
        architecture: dict[str, Any],
        seed: int,
        folder: Path | None = None,
        name: str = "",
        intervals: bool = False,
    ) -> DsgModel:
        """One model for an experiment, with changes to the recipe's architecture. It resumes from `folder`."""
        plan = Plan.make(self._config(architecture), examples, self.recipe, seed, intervals)
        return Fit(plan, examples, NetworkTrainer(self.accelerator, self.recipe, seed, folder, name)).run().model

    def run(self, out: Path, trackers: Sequence[str] = ()) -> None:
        """Train beside `out`, resuming what is there. Then replace the model's files in `out`, and no others."""
        if missing := set(trackers) - set(map(str, get_available_trackers())):
            raise DsgError(f"The tracker {missing.pop()} is not installed. Install it, or leave --report-to out.")
        if not self.options.is_complete:
            raise DsgError(
                "This model was adapted from another, so its fit cannot be repeated from its folder. "
                "Cross-validate it with: dsg train DATA --from MODEL --cv 5"
            )
        out = out.resolve()
        work = out.with_name(f"{out.name}.unfinished")
        staged = work / self.digest / "model"
        accelerator = new_accelerator(self.precision, log_with=[CurvesFile(staged), *trackers], project_dir=out.parent)
        with ExitStack() as locks:
            if accelerator.is_main_process:
                folder = locks.enter_context(OutputFolder(out))
                folder.check(MODEL_FILES)
            with accelerator.main_process_first():
                config = self._config({})
                work.mkdir(mode=0o700, exist_ok=True)
                staged.mkdir(parents=True, exist_ok=True)
            accelerator.init_trackers(f"{out.name}-curves")
            checkpoints = dict(self._checkpoints(config, accelerator, staged.with_name("checkpoints")))
            accelerator.wait_for_everyone()
            for tracker in accelerator.trackers:
                tracker.finish()
            if accelerator.is_main_process:
                for fold, checkpoint in checkpoints.items():
                    checkpoint.save(fold_folder(staged, fold) if fold else staged)
                written = folder.move_in(staged, key=self.digest)
                folder.remove([name for name in folder.names() if name.startswith(f"{FOLDS}/") and name not in written])
                _clear(work)

    def _config(self, changes: dict[str, Any]) -> DsgConfig:
        config = new_config(self.scale, self.processor, self.examples, self.recipe.architecture | changes)
        return self.start.model.config if self.start else config

    def _checkpoints(
        self, config: DsgConfig, accelerator: Accelerator, folder: Path
    ) -> Iterator[tuple[int, Checkpoint]]:
        """Each outer fold's model from 1, and then the model of all rows as 0."""
        examples, seed, folds = self.examples, self.options.seed, self.partition.folds
        rows = {fold: examples.where(~tested) for fold, tested in enumerate(folds, 1)} | {0: examples}
        plans = {fold: Plan.make(config, own, self.recipe, seed) for fold, own in rows.items()}
        epochs = self.recipe.epochs * sum(plan.networks for plan in plans.values())
        quiet, fits = not accelerator.is_main_process, {}
        with tqdm(total=epochs, desc="Training", unit="epoch", mininterval=1, smoothing=0.05, disable=quiet) as bar:
            for fold, own in rows.items():
                trainer = NetworkTrainer(accelerator, self.recipe, seed, folder, f"fold-{fold}/" if fold else "", bar)
                fits[fold] = Fit(plans[fold], own, trainer, self.start.model if self.start else None).run()
        # One verdict for all folds, and the one that `evaluate` reports: a fold's own inner folds are too small.
        cross_validated = self._cross_validated([fits[fold].model for fold in range(1, len(folds) + 1)])
        for fold, own in rows.items():
            fitted = own.where(plans[fold].fitted)
            baselines = Baselines.fit(fitted, fits[fold].parts)
            record = self._record(own, fitted, fits[fold], baselines)
            record = replace(
                record,
                fold=fold or None,
                held_out=cross_validated or record.held_out,
                processes=accelerator.num_processes,
            )
            fits[fold].model.config.training = (with_history(record, self.start) if self.start else record).as_json()
            earlier = (self.start and self.start.trained_interviews) or TrainedInterviews()
            seen = earlier.adding(fitted.interviews, own.where(~plans[fold].fitted).interviews)
            yield fold, Checkpoint(fits[fold].model, self.processor, baselines, seen)

    def _cross_validated(self, models: Sequence[DsgModel]) -> HeldOut | None:
        examples = self.examples
        estimates, means = np.full((2, len(examples)), np.nan)
        for model, tested in zip(models, self.partition.folds, strict=True):
            estimates[tested] = estimate_scores(model, examples.where(tested))
            means[tested] = examples.scores[~tested].mean()
        return _held_out(examples, estimates, means) if models else None

    def _record(self, examples: Examples, fitted: Examples, fit: Fitted, baselines: Baselines) -> TrainingRecord:
        change, returning = (None, 0) if self.scale.is_binary else error_of_change(examples.interviews, fit.held_out)
        return TrainingRecord(
            digest=self.digest,
            corpus=self.manifest.corpus,
            simulated=self.manifest.simulated,
            caveat=self.manifest.caveat,
            features=self.manifest.features,
            data=self.data,
            recipe=self.options.recipe,
            settings=self.recipe,
            seed=self.options.seed,
            cv=self.options.cv,
            folds=len(self.partition.folds),
            fold=None,
            population=describe_population(fitted, baselines.ridge.centre),
            held_out=_held_out(examples, fit.held_out, fit.held_out_means),
            processes=1,
            precision=self.precision,
            network_shares=fit.network_shares,
            error_of_change=change,
            change_people=returning,
        )


def _held_out(examples: Examples, estimates: Floats, means: Floats) -> HeldOut:
    rows = np.isfinite(estimates)
    errors = (float(np.abs(own - examples.scores)[rows].mean()) for own in (estimates, means))
    return HeldOut(len(set(examples.where(rows).persons)), *errors)


def _clear(work: Path) -> None:
    """Remove this training's work, and that of abandoned ones with other settings."""
    for folder in work.iterdir():
        if re.fullmatch("[0-9a-f]{32}", folder.name):
            shutil.rmtree(folder)
    with suppress(OSError):
        work.rmdir()


def train(
    data: str | Path, out: str | Path, options: TrainOptions, overwrite: bool = False, trackers: Sequence[str] = ()
) -> bool:
    """Train a model into `out`. Returns False if that very model is already there."""
    out = Path(out).expanduser()
    if options.start and Path(options.start).expanduser().resolve() == out.resolve():
        raise DsgError(f"{out} is the model to adapt, and would be lost. Choose another --out.")
    job = TrainingJob(SummarizedDataset.read(data), options)
    if job.is_done(out):
        return False
    # The same model, damaged, is simply made again.
    check_replaceable(out, overwrite or getattr(read_record(out), "digest", None) == job.digest)
    job.run(out, trackers)
    return True


def check_replaceable(out: Path, overwrite: bool) -> None:
    if set(MODEL_FILES) & set(OutputFolder(out).names()):
        if not overwrite and read_record(out):
            raise DsgError(f"{out} holds a finished model from other data or settings. Pass --overwrite to replace it.")
    elif out.is_file() or (any(out.glob("[!.]*")) and not (out / RECORD).exists()):
        raise DsgError(f"{out} exists and is not a DSG model. Choose a new folder for --out.")
