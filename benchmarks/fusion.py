"""Fusion on real signal: Parkinson's disease, not depression, from a smile and a spoken sentence.

python benchmarks/fusion.py people.csv

The table has `id`, `parkinsons`, and features named `voice_*` and `face_*`. docs/results.md names its source.
"""

import sys

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from datasets_dsg.record import Interview
from datasets_dsg.splits import person_folds
from dsg.checkpoint.examples import Examples
from dsg.checkpoint.prediction import run_model
from dsg.recipes import RECIPES
from dsg.training.components import new_accelerator
from dsg.training.curves import Curves
from dsg.training.fitting import Fit, Plan
from dsg.training.loop import NetworkTrainer
from modeling_dsg import DsgConfig
from modeling_dsg.inputs import Inputs, Ragged

RECIPE = RECIPES["default"]
WORDLESS = {"text_size": 1, "use_text": False, "use_summary": False, "use_findings": False}


def read_examples(table: pd.DataFrame) -> Examples:
    """Each person has one step of voice and one of face, and no words."""
    people = len(table)
    inputs = {"text": Ragged([torch.zeros(1, 1)] * people)}
    for name, prefix in {"audio": "^voice_", "video": "^face_"}.items():
        inputs[name] = Ragged(torch.tensor(table.filter(regex=prefix).to_numpy(np.float32)).split(1))
    labels = zip(table.id.astype(str), table.parkinsons.astype(float), strict=True)
    return Examples([Interview([], id=name, person=name, score=label) for name, label in labels], Inputs.of(inputs))


def cross_validate(examples: Examples, modalities: list[str]) -> dict[str, np.ndarray]:
    sizes = {f"{name}_size": examples.inputs[name].size for name in modalities}
    config = DsgConfig(scale="diagnosis", **RECIPE.architecture | WORDLESS | sizes | {"stages": ["screening", "score"]})
    estimates = {name: np.empty(len(examples)) for name in ("score", "network_score")}
    fold_of = person_folds(examples.persons, 5, "outer")
    for tested in (fold_of == fold for fold in range(5)):
        fitted = examples.where(~tested)
        fit = Fit(
            Plan.make(config, fitted, RECIPE, 0), fitted, NetworkTrainer(Curves(new_accelerator("no")), RECIPE, 0)
        )
        outputs = run_model(fit.run().model, examples.where(tested).inputs)
        for name, values in estimates.items():
            values[tested] = outputs[name]
    return estimates


if __name__ == "__main__":
    examples = read_examples(pd.read_csv(sys.argv[1]))
    labels, draws = examples.scores, np.random.default_rng(0).integers(len(examples), size=(1000, len(examples)))
    resampled = {}
    for title, modalities in {"both": ["audio", "video"], "face": ["video"], "voice": ["audio"]}.items():
        estimates = cross_validate(examples, modalities)
        resampled[title] = np.array([roc_auc_score(labels[rows], estimates["score"][rows]) for rows in draws])
        interval, gain = (
            np.percentile(x, [2.5, 97.5]).round(3) for x in (resampled[title], resampled["both"] - resampled[title])
        )
        whole, networks = (roc_auc_score(labels, values) for values in estimates.values())
        print(
            f"{title:6} AUROC {whole:.3f} {interval}; networks alone {networks:.3f}; both minus this {gain}", flush=True
        )
