"""Checks the default recipe's claims on a summarised dataset. docs/results.md holds the figures.

python benchmarks/recipe.py DATA full | no-findings | no-impression | equation-4 | noise | small-sample
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from datasets_dsg.splits import person_folds
from dsg.checkpoint import SummarizedDataset
from dsg.checkpoint.baselines import Baselines
from dsg.checkpoint.examples import Examples
from dsg.checkpoint.prediction import run_model
from dsg.evaluation.statistics import score_metrics
from dsg.presets import PRESETS
from dsg.training.components import new_accelerator
from dsg.training.curves import Curves
from dsg.training.job import TrainingJob
from dsg.training.options import TrainOptions
from modeling_dsg.inputs import Ragged

EDAIC_TRAINING_ROWS = 163
EDAIC_WIDTHS = {"audio": 78, "video": 98}
CHANGES: dict[str, dict[str, Any]] = {
    "full": {},
    "no-findings": {"use_findings": False},
    "no-impression": {"impression_size": 0},
    "equation-4": {"residual_z2": False},
    "noise": {},
    "small-sample": {},
}


def with_noise(examples: Examples) -> Examples:
    """Noise that differs between people as well as between turns, which is the harder kind to ignore."""
    torch.manual_seed(0)
    noise: dict[str, Any] = {
        name: Ragged([torch.randn(width) + torch.randn(turns, width) for turns in examples.inputs.text.lengths])
        for name, width in EDAIC_WIDTHS.items()
    }
    return Examples(examples.interviews, replace(examples.inputs, **noise))


def small_samples(examples: Examples, draws: int = 3) -> Iterable[NDArray[np.bool_]]:
    for draw in range(draws):
        yield person_folds(examples.persons, len(examples), f"draw{draw}") >= EDAIC_TRAINING_ROWS


def measure(job: TrainingJob, check: str) -> None:
    """The score's networks and the blend, pooled over the folds. The other two stages do not affect the score."""
    examples = with_noise(job.examples) if check == "noise" else job.examples
    varied, curves = job.varied(config={"stages": ["score"]} | CHANGES[check]), Curves(new_accelerator(job.precision))
    columns = []
    for rows in small_samples(examples) if check == "small-sample" else job.partition.folds:
        fitted, tested = examples.where(~rows), examples.where(rows)
        outputs = run_model(varied.new_fit(fitted, curves).run().model, tested.inputs)
        ridge = Baselines.fit(fitted).predict(tested, job.scale)["ridge_rescaled"]
        columns.append([tested.scores, outputs["score"], outputs["network_score"], ridge])
    scores, *estimates = np.hstack(columns)
    for title, values in zip(("DSG", "networks alone", "ridge, rescaled"), estimates, strict=True):
        metrics = score_metrics(values, scores)
        print(f"{check}, {title}:", *(f"{name} {metrics[name].item():.3f}" for name in ("r", "ccc", "mae")), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("checks", nargs="+", choices=CHANGES)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    options = parser.parse_args()
    job = TrainingJob(SummarizedDataset.read(options.data), TrainOptions(PRESETS[options.preset].embedder, cv=5))
    for check in options.checks:
        measure(job, check)
