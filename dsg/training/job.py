"""`dsg train`: from a summarised dataset to a model folder."""

import copy
import json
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
from datasets import DatasetDict
from tqdm.auto import tqdm

from datasets_dsg.outputs import RECORD, OutputFolder
from datasets_dsg.runtime.devices import best_device, best_precision
from datasets_dsg.runtime.embedding import free_embedders
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgConfig, DsgError, DsgModel
from modeling_dsg.scales import get_scale

from ..baselines import DSG, RIVALS
from ..checkpoint import Checkpoint, SummarizedDataset, estimate_scores, fold_folder, people_digest, read_record
from ..checkpoint.applicability import describe_population
from ..checkpoint.baselines import Baselines
from ..checkpoint.examples import Examples
from ..checkpoint.folder import FOLDS, MODEL_FILES
from ..checkpoint.linear import Floats
from ..checkpoint.record import HeldOut, TrainingData, TrainingRecord
from ..checkpoint.trained_interviews import TrainedInterviews
from ..recipes import Recipe
from .adapting import load_start, with_history
from .components import check_config, code_digest, load_architecture, new_accelerator, new_config, new_processor
from .curves import Curves, CurvesFile
from .fitting import Fit, Fitted, Plan
from .intervals import error_of_change
from .loop import NetworkTrainer
from .options import TrainOptions
from .partition import partition

# Raise it when the same data and options would give another model.
VERSION = 3


class TrainingJob:
    """A training, known by a digest of everything that decides its result.

    Args:
        like: A model whose processor and architecture to use, in place of those that the options name.
    """

    def __init__(self, dataset: SummarizedDataset, options: TrainOptions, like: Checkpoint | None = None) -> None:
        self.manifest, self.options, self.scale = dataset.manifest, options, get_scale(dataset.manifest.scale)
        self.partition = partition(dataset.interviews, self.manifest, options.cv)
        self.start = load_start(options, self.manifest, self.partition) if options.start else None
        like = self.start or like
        self.architecture = like.model.architecture if like else load_architecture(options.architecture)
        check_config(options.config, self.architecture)
        self.precision = options.mixed_precision or best_precision(best_device())
        self.processor = like.processor if like else new_processor(self.partition.interviews, options.embedder)
        used = {interview.id for interview in self.partition.interviews}
        splits = sorted({interview.split for interview in dataset.interviews if interview.id in used})
        self.data = TrainingData(
            splits,
            digest([self.manifest.splits[split] for split in splits]),
            {split: people_digest(dataset.in_split(split)) for split in splits},
            self.manifest.origin,
        )

    def varied(self, **changes: Any) -> "TrainingJob":
        """The same data, with other options for the fit."""
        job = copy.copy(self)
        job.options = replace(self.options, **changes)
        if "architecture" in changes:
            job.architecture = load_architecture(job.options.architecture)
        return job

    @property
    def recipe(self) -> Recipe:
        start = self.start.record if self.start else None
        network = self.architecture.network if self.architecture else None
        return self.options.resolve(self.manifest.corpus, start, network)

    @property
    def architecture_name(self) -> str:
        """Without the path to a user's file."""
        name = self.options.architecture or DSG
        return self.architecture.entry if self.architecture and name not in RIVALS else name

    @property
    def digest(self) -> str:
        return digest(
            [VERSION, code_digest(self.architecture)],
            [self.data.digest, self.data.people_digests, self.processor.embedder],
            [asdict(self.recipe), self.options.seed, self.options.cv, self.precision],
            self.start and self.start.model.config.weights_digest,
        )

    @property
    def hyperparameters(self) -> dict[str, object]:
        """As trackers take them: flat, and with nothing of any person."""
        settings = asdict(self.recipe)
        settings |= {name: json.dumps(value) for name, value in settings.pop("architecture").items()}
        return settings | {
            "architecture": self.architecture_name,
            "recipe": self.options.recipe,
            "seed": self.options.seed,
            "cv": self.options.cv or 0,
            "precision": self.precision,
            "embedder": self.processor.embedder["name"],
            "llm": self.processor.summarized_by["llm"]["name"],
        }

    @cached_property
    def examples(self) -> Examples:
        examples = Examples.encode(self.partition.interviews, self.processor)
        free_embedders()
        return examples

    def is_done(self, out: Path) -> bool:
        """Whether this very model is there, and undamaged."""
        return OutputFolder(out).is_current(self.digest)

    def has_folds_of(self, record: TrainingRecord) -> bool:
        """Whether that model's folds hold the same people as these, whatever release or machine trained it."""
        same_people = self.data.people_digests.items() <= record.data.people_digests.items()
        same_splits = self.data.splits == record.data.splits
        return same_people and same_splits and (record.cv, record.folds) == (self.options.cv, len(self.partition.folds))

    def new_fit(self, examples: Examples, curves: Curves, folder: Path | None = None, label: str = "") -> Fit:
        """One model for an experiment, with no extra networks for an interval. It resumes from `folder`."""
        plan = Plan.make(self._config(examples), examples, self.recipe, self.options.seed, intervals=False)
        trainer = NetworkTrainer(curves, self.recipe, self.options.seed, folder, label=label)
        return Fit(plan, examples, trainer, self.architecture)

    def run(self, out: Path) -> None:
        """Train beside `out`, resuming what is there. Then replace the model's files in `out`, and no others."""
        if not self.options.is_complete:
            raise DsgError(
                "This model was adapted from another, so its fit cannot be repeated from its folder. "
                "Cross-validate it with: dsg train DATA --from MODEL --cv 5"
            )
        out = out.resolve()
        work = out.with_name(f"{out.name}.unfinished")
        staged = work / self.digest / "model"
        accelerator = new_accelerator(self.precision, [CurvesFile(staged), *self.options.report_to], out.parent)
        with ExitStack() as locks:
            if accelerator.is_main_process:
                folder = locks.enter_context(OutputFolder(out))
                folder.check(MODEL_FILES)
            with accelerator.main_process_first():
                config = self._config(self.examples)
                work.mkdir(mode=0o700, exist_ok=True)
                staged.mkdir(parents=True, exist_ok=True)
            accelerator.init_trackers(f"{out.name}-curves", self.hyperparameters)
            checkpoints = dict(self._checkpoints(config, accelerator, staged.with_name("checkpoints")))
            accelerator.wait_for_everyone()
            for tracker in accelerator.trackers:
                tracker.finish()
            if accelerator.is_main_process:
                for fold, checkpoint in checkpoints.items():
                    checkpoint.save(fold_folder(staged, fold) if fold else staged)
                written = folder.move_in(staged, key=self.digest)
                earlier = [name for name in folder.names() if name.startswith(f"{FOLDS}/") or name.endswith(".py")]
                folder.remove([name for name in earlier if name not in written])
                _clear(work)

    def _config(self, examples: Examples) -> DsgConfig:
        if self.start:
            return self.start.model.config
        return new_config(self.scale, self.processor, examples.inputs, self.recipe.architecture, self.architecture)

    def _checkpoints(
        self, config: DsgConfig, accelerator: Accelerator, folder: Path
    ) -> Iterator[tuple[int, Checkpoint]]:
        """Each outer fold's model from 1, and then the model of all rows as 0."""
        examples, seed, folds = self.examples, self.options.seed, self.partition.folds
        rows = {fold: examples.where(~tested) for fold, tested in enumerate(folds, 1)} | {0: examples}
        plans = {fold: Plan.make(config, seen, self.recipe, seed) for fold, seen in rows.items()}
        epochs = self.recipe.epochs * sum(plan.networks for plan in plans.values())
        quiet, fits = not accelerator.is_main_process, {}
        with tqdm(total=epochs, desc="Training", unit="epoch", mininterval=1, smoothing=0.05, disable=quiet) as bar:
            curves, start = Curves(accelerator, bar), self.start.model if self.start else None
            for fold, seen in rows.items():
                trainer = NetworkTrainer(curves, self.recipe, seed, folder, f"fold-{fold}/" if fold else "")
                fits[fold] = Fit(plans[fold], seen, trainer, self.architecture, start).run()
        # One verdict for all folds, and the one that `evaluate` reports: a fold's inner folds are too small.
        cross_validated = self._cross_validated([fits[fold].model for fold in range(1, len(folds) + 1)])
        for fold, seen in rows.items():
            fitted = seen.where(plans[fold].fitted)
            baselines = Baselines.fit(fitted, fits[fold].parts)
            record = self._record(seen, fitted, fits[fold], baselines)
            record = replace(
                record,
                fold=fold or None,
                held_out=cross_validated or record.held_out,
                processes=accelerator.num_processes,
            )
            fits[fold].model.config.training = (with_history(record, self.start) if self.start else record).as_json()
            earlier = (self.start and self.start.trained_interviews) or TrainedInterviews()
            trained = earlier.adding(fitted.interviews, seen.where(~plans[fold].fitted).interviews)
            yield fold, Checkpoint(fits[fold].model, self.processor, baselines, trained)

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
            architecture=self.architecture_name,
        )


def _held_out(examples: Examples, estimates: Floats, means: Floats) -> HeldOut:
    rows = np.isfinite(estimates)
    errors = (float(np.abs(guesses - examples.scores)[rows].mean()) for guesses in (estimates, means))
    return HeldOut(len(set(examples.where(rows).persons)), *errors)


def _clear(work: Path) -> None:
    """Remove this training's work, and that of abandoned ones with other settings."""
    for folder in work.iterdir():
        if re.fullmatch("[0-9a-f]{32}", folder.name):
            shutil.rmtree(folder)
    with suppress(OSError):
        work.rmdir()


def train(
    data: str | Path | DatasetDict | SummarizedDataset, out: str | Path, options: TrainOptions, overwrite: bool = False
) -> bool:
    """Train a model into `out`. Returns False if that very model is already there."""
    out = Path(out).expanduser()
    if options.start and Path(options.start).expanduser().resolve() == out.resolve():
        raise DsgError(f"{out} is the model to adapt, and would be lost. Choose another --out.")
    job = TrainingJob(data if isinstance(data, SummarizedDataset) else SummarizedDataset.read(data), options)
    if job.is_done(out):
        return False
    # The same model, damaged, is simply made again.
    check_replaceable(out, overwrite or getattr(read_record(out), "digest", None) == job.digest)
    job.run(out)
    return True


def check_replaceable(out: Path, overwrite: bool) -> None:
    if set(MODEL_FILES) & set(OutputFolder(out).names()):
        if not overwrite and read_record(out):
            raise DsgError(f"{out} holds a finished model from other data or settings. Pass --overwrite to replace it.")
    elif out.is_file() or (any(out.glob("[!.]*")) and not (out / RECORD).exists()):
        raise DsgError(f"{out} exists and is not a DSG model. Choose a new folder for --out.")
