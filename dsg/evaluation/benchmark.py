"""`dsg benchmark`: DSG, its rivals and a user's networks under one protocol. It calls no LLM."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import SIMULATED_NOTICE
from datasets_dsg.splits import person_folds
from modeling_dsg import DsgError

from ..baselines import DSG, RIVALS, ZERO_SHOT
from ..checkpoint import SummarizedDataset
from ..checkpoint.applicability import FEWEST_PEOPLE
from ..checkpoint.baselines import ZERO_SHOT_SCALES, zero_shot_scores
from ..checkpoint.examples import Examples
from ..checkpoint.linear import fit_shares
from ..checkpoint.prediction import as_floats
from ..recipes import RECIPES
from ..spreadsheet import csv_text
from ..training.components import check_config, code_digest, load_architecture, network_options
from ..training.job import TrainingJob
from ..training.loop import Diverged
from ..training.options import TrainOptions
from .display import BRACKETS, METRIC_TITLES, counted, figure, markdown_table, plain
from .experiment import Division, Experiment
from .methods import library_versions
from .paper import PUBLISHED, TABLE_NUMBERS, how_this_run_differs
from .results import Measure, Measures
from .sample import Resamples, Sample
from .statistics import Floats
from .tables import Cells

CSV_FILE, TABLE_FILE, SHARED_FILE = "benchmark.csv", "benchmark.md", "benchmark.json"
SHARED_FORMAT = 1
METRICS = ("ccc", "mae", "rmse", "r")
# Every system may take any of these multiples of its learning rate, and stop after any epoch up to the last.
RATE_FACTORS = (0.3, 1.0, 3.0)
MOST_EPOCHS = 30
VALIDATION_FOLDS = 5
NETWORKS_ALONE = "DSG's networks alone"


@dataclass(frozen=True)
class Tuned:
    learning_rate: float
    epochs: int


@dataclass(frozen=True)
class Outcome:
    """A system's estimates for the tested rows of all divisions, as (seeds, rows)."""

    estimates: Floats
    # For each division.
    tuned: Sequence[Tuned] = ()
    # Before DSG's linear model joins them.
    network_estimates: Floats | None = None


@dataclass(frozen=True)
class Standing:
    """A system's figures, each the mean over the seeds."""

    measures: Measures
    minus_dsg: Measures
    # The standard deviation over the seeds.
    spreads: dict[str, float | None]


class Benchmark:
    """Args: systems: Rivals' names and "module:Class". DSG always runs, since the others are set against it."""

    def __init__(
        self, dataset: SummarizedDataset, options: TrainOptions, systems: Sequence[str], split: str | None = None
    ) -> None:
        architectures = {name: load_architecture(name) for name in (DSG, *systems) if name != ZERO_SHOT}
        # A keyword of one user's network goes to that network alone.
        keywords = {name: network_options(architecture) for name, architecture in architectures.items()}
        given, claimed = options.config, set().union(*keywords.values())
        shared = {key: value for key, value in given.items() if key not in claimed}
        check_config(shared, None)
        # The paper's schedule. It does not depend on the last epoch, so one curve shows every earlier stop.
        options = replace(
            options,
            config=shared,
            epochs=options.epochs or max(MOST_EPOCHS, RECIPES[options.recipe].epochs),
            decay_epochs=options.decay_epochs or RECIPES["paper"].decay_epochs,
        )
        self.experiment = Experiment(dataset, options, split)
        self.jobs: dict[str, TrainingJob] = {}
        for name in architectures:
            config = shared | {key: given[key] for key in keywords[name] if key in given}
            job = self.experiment.job.varied(architecture=name, config=config | {"stages": ["score"]})
            if self.jobs.setdefault(job.architecture_name, job) is not job:
                raise DsgError(f"Two architectures are called {job.architecture_name}. Rename a file or a class.")
        self.scale = self.experiment.job.scale
        self.has_zero_shot = ZERO_SHOT in systems and self.scale.name in ZERO_SHOT_SCALES

    def run(self, folder: Path, seeds: Sequence[int]) -> str:
        """Write the three files, and return the Markdown. Finished fits are kept in the folder."""
        experiment = self.experiment
        fits = len(self.jobs) * len(experiment.divisions) * (len(RATE_FACTORS) + len(seeds))
        with experiment.writing(folder, (CSV_FILE, TABLE_FILE, SHARED_FILE)) as out:
            with tqdm(
                total=fits, desc="Training", unit="fit", smoothing=0, disable=not experiment.is_main_process
            ) as bar:
                outcomes = {name: self._train(name, seeds, out, bar) for name in self.jobs}
            if self.has_zero_shot:
                outcomes[ZERO_SHOT] = Outcome(np.hstack(list(map(self._zero_shot, experiment.divisions)))[None])
            standings = self._standings(outcomes)
            files = {
                CSV_FILE: csv_text([self._cells(name, standings[name], len(seeds)) for name in outcomes]),
                TABLE_FILE: "\n\n".join(self._paragraphs(standings, len(seeds))) + "\n",
                SHARED_FILE: json.dumps(self._shared(outcomes, standings, seeds), indent=1) + "\n",
            }
            for name, text in files.items() if experiment.is_main_process else ():
                out.write(name, text, experiment.manifest.origin)
        return files[TABLE_FILE]

    def _train(self, name: str, seeds: Sequence[int], out: OutputFolder, bar: tqdm) -> Outcome:
        choices, by_division = [], []
        for fold, division in enumerate(self.experiment.divisions, 1):
            prefix = f"{name.replace(':', '-')}/fold-{fold}/"
            choices.append(tuned := self._tune(self.jobs[name], division, prefix, out))
            bar.update(len(RATE_FACTORS))
            by_seed = []
            for seed in seeds:
                job = self.jobs[name].varied(seed=seed, **asdict(tuned))
                test = partial(self._test, job, division, f"{prefix}seed-{seed}/")
                by_seed.append(self.experiment.kept(out, job, f"estimate {fold}", test))
                bar.update()
            by_division.append(by_seed)
        estimates, networks = np.concatenate(by_division, 2).swapaxes(0, 1)
        if name != DSG:
            return Outcome(networks, choices)
        return Outcome(estimates, choices, networks if self._is_blended else None)

    @property
    def _is_blended(self) -> bool:
        return bool(self.experiment.job.recipe.architecture.get("use_blend"))

    def _tune(self, job: TrainingJob, division: Division, prefix: str, out: OutputFolder) -> Tuned:
        """The rate and the epoch at which one network has the least loss on the validation rows."""
        examples, losses = _with_validation(division.fitted), {}
        for rate in (float(f"{factor * job.recipe.learning_rate:.3g}") for factor in RATE_FACTORS):
            trial = job.varied(learning_rate=rate, config=job.options.config | {"use_blend": False})
            curve = partial(self._validation_curve, trial, examples, f"{prefix}rate-{rate}/")
            for epoch, loss in enumerate(self.experiment.kept(out, trial, f"tune {prefix}", curve), 1):
                if math.isfinite(loss):
                    losses[Tuned(rate, epoch)] = loss
        if not losses:
            raise DsgError(
                f"The loss of {job.architecture_name} is not a number at any learning rate. Lower its rate, and check "
                "that it copes with an input that has no steps."
            )
        return min(losses, key=losses.__getitem__)

    def _validation_curve(self, job: TrainingJob, examples: Examples, label: str, _work: Path) -> list[float]:
        """It starts anew after a stop, since a resumed network would lack the start of its curve."""
        try:
            return job.new_fit(examples, self.experiment.curves, label=label).train_stage("score")
        except Diverged:
            return []

    def _test(self, job: TrainingJob, division: Division, label: str, work: Path) -> list[list[float]]:
        """The model's estimates, and those of its networks alone. It learns from the validation rows too."""
        examples = division.fitted.with_splits(["train"] * len(division.fitted))
        fitted = job.new_fit(examples, self.experiment.curves, work, label).run()
        output = fitted.model.estimate(division.tested.inputs)
        estimates, networks = as_floats(output["score"]), as_floats(output["network_score"])
        if not np.isfinite(networks).all():
            raise DsgError(f"{job.architecture_name} gave no number. It must cope with an input that has no steps.")
        if self._is_blended:
            # DSG's score is rescaled out of fold, so every system's is. Dropout alone can throw its spread out.
            factor, shift = fit_shares(fitted.held_out_networks[:, None], examples.scores)
            networks = factor * networks + shift
        return [estimates.tolist(), networks.clip(self.scale.min_score, self.scale.max_score).tolist()]

    def _zero_shot(self, division: Division) -> Floats:
        scores = zero_shot_scores(division.tested, division.fitted.scores.mean())
        return scores.clip(self.scale.min_score, self.scale.max_score)

    def _standings(self, outcomes: dict[str, Outcome]) -> dict[str, Standing]:
        tested = [division.tested for division in self.experiment.divisions]
        folds = [fold for fold, rows in enumerate(tested) for _ in rows.persons if self.experiment.official]
        persons, scores = (
            [person for rows in tested for person in rows.persons],
            np.hstack([rows.scores for rows in tested]),
        )
        sample = Sample.of(self.scale, persons, list(scores), 0, folds)
        estimates = {name: outcome.estimates for name, outcome in outcomes.items()}
        if (networks := outcomes[DSG].network_estimates) is not None:
            estimates[NETWORKS_ALONE] = networks
        by_seed = {name: list(map(sample.agreement, rows)) for name, rows in estimates.items()}
        means = {name: _mean_over_seeds(resamples) for name, resamples in by_seed.items()}
        return {
            name: Standing(
                sample.measures(means[name]),
                {} if name == DSG else sample.differences(means[name], means[DSG]),
                {metric: _spread([float(seed[metric][0]) for seed in by_seed[name]]) for metric in METRICS},
            )
            for name in estimates
        }

    def _cells(self, name: str, standing: Standing, seeds: int) -> Cells:
        cells: Cells = {"system": name}
        for suffix, measures in (("", standing.measures), ("_minus_dsg", standing.minus_dsg)):
            for metric in METRICS:
                measure, column = measures.get(metric, Measure()), metric + suffix
                cells |= {column: measure.value, f"{column}_low": measure.low, f"{column}_high": measure.high}
        cells |= {f"{metric}_sd": spread for metric, spread in standing.spreads.items()}
        return cells | {
            "people": self.experiment.people,
            "seeds": seeds,
            "simulated": self.experiment.manifest.simulated,
        }

    def _shared(
        self, outcomes: dict[str, Outcome], standings: dict[str, Standing], seeds: Sequence[int]
    ) -> dict[str, Any]:
        """No id, word, path or single person's estimate."""
        experiment, processor = self.experiment, self.experiment.job.processor
        systems: dict[str, dict[str, Any]] = {}
        for name, standing in standings.items():
            systems[name] = {
                "metrics": {metric: measure.model_dump() for metric, measure in standing.measures.items()},
                "minus_dsg": {metric: measure.model_dump() for metric, measure in standing.minus_dsg.items()},
                "sd_over_seeds": standing.spreads,
            }
            if job := self.jobs.get(name):
                tuned = list(map(asdict, outcomes[name].tuned))
                systems[name] |= {
                    "code": code_digest(job.architecture),
                    "config": job.recipe.architecture,
                    "tuned": tuned,
                }
        return {
            "format_version": SHARED_FORMAT,
            "corpus": experiment.manifest.corpus,
            "simulated": experiment.manifest.simulated,
            "scale": self.scale.name,
            "tested_on": experiment.tested_on,
            "people": experiment.people,
            "feature_counts": {name: len(names) for name, names in processor.feature_names.items()},
            "seeds": list(seeds),
            "rate_factors": RATE_FACTORS,
            "settings": experiment.job.hyperparameters,
            "versions": list(library_versions()),
            "systems": systems,
        }

    def _paragraphs(self, standings: dict[str, Standing], seeds: int) -> Iterator[str]:
        experiment, corpus = self.experiment, self.experiment.manifest.corpus
        titles = {name: RIVALS[name].title if name in RIVALS else plain(name) for name in standings} | {DSG: "DSG"}
        if experiment.manifest.simulated:
            yield SIMULATED_NOTICE
        yield f"## Table {TABLE_NUMBERS[corpus]}" if corpus in TABLE_NUMBERS else "## Results"
        yield (
            f"Tested on {experiment.tested_on} ({counted(experiment.people, 'person')}). Each figure is the mean of "
            f"{counted(seeds, 'seed')}. {BRACKETS}"
        )
        rows = [[titles[name], *_figures(standing.measures)] for name, standing in standings.items()]
        quoted = PUBLISHED.get(corpus, {})
        rows += [
            [f"{name} (quoted)", *(str(row.get(metric, "")) for metric in METRICS)] for name, row in quoted.items()
        ]
        header = [METRIC_TITLES[metric] for metric in METRICS]
        yield markdown_table([["System", *header], *rows])
        if quoted:
            settings = experiment.job.hyperparameters
            yield (
                "The quoted rows are from Teng et al. (arXiv:2604.11334), on the corpus's test set, and were not "
                f"measured here. {how_this_run_differs(plain(settings['llm']), plain(settings['embedder']))}"
            )
        if rows := [[titles[name], *_figures(row.minus_dsg)] for name, row in standings.items() if name != DSG]:
            yield "## Differences from DSG"
            yield "Each is the system minus DSG, on the same resamples. Where the interval holds 0, it may be chance."
            yield markdown_table([["System", *header], *rows])
        yield "## Method"
        yield self._method()
        if rivals := [RIVALS[name] for name in standings if name in RIVALS]:
            yield (
                "The rivals are reimplementations on DSG's inputs, and not their authors' code or features. They read "
                "one step a turn, and those that train share DSG's optimiser, dropout on the text and CCC loss."
            )
            yield "\n".join(f"- **{rival.title}** ({rival.source}). {rival.departures}" for rival in rivals)

    def _method(self) -> str:
        job = self.experiment.job
        ensemble = (
            "Each system averaged a network for each inner fold of people, and was rescaled on those folds. "
            "Only DSG's row adds the linear model."
            if self._is_blended
            else "Each system was one network."
        )
        return (
            f"Every system had the same splits, inputs and seeds. Each tried {', '.join(map(str, RATE_FACTORS))} times "
            f"its learning rate for up to {counted(job.recipe.epochs, 'epoch')}, "
            "and kept the rate and the epoch with the best CCC on validation rows. Those were the dataset's validation "
            "split, or else a fifth of the training people. It then learnt again from both. Tested rows decided "
            f"nothing. {ensemble}"
        )


def _with_validation(examples: Examples) -> Examples:
    """The same rows, with a fifth of the people as a validation split if they have too small a one."""
    if len(set(examples.where(examples.in_split("validation")).persons)) >= FEWEST_PEOPLE:
        return examples
    folds = person_folds(examples.persons, VALIDATION_FOLDS, "validation")
    return examples.with_splits("validation" if fold == 0 else "train" for fold in folds)


def _mean_over_seeds(by_seed: Sequence[Resamples]) -> Resamples:
    return {metric: np.mean([resamples[metric] for resamples in by_seed], 0) for metric in METRICS}


def _spread(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 and np.isfinite(values).all() else None


def _figures(measures: Measures) -> list[str]:
    return [figure(measures.get(metric), 2 if metric in ("mae", "rmse") else 3) for metric in METRICS]
