"""Checks the default recipe's claims on a summarised dataset. docs/results.md holds the figures.

python benchmarks/recipe.py small-sample DATA --preset small
python benchmarks/recipe.py noise DATA --preset small
python benchmarks/recipe.py impression DATA --preset small
python benchmarks/recipe.py equation-4 DATA --preset small
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from datasets_dsg.splits import person_folds
from dsg.checkpoint.baselines import Baselines
from dsg.checkpoint.corpus import Corpus
from dsg.checkpoint.examples import Examples
from dsg.checkpoint.folder import predict
from dsg.evaluation.statistics import Floats, score_metrics
from dsg.presets import PRESETS
from dsg.training.fitting import Fit, Plan
from dsg.training.loop import Trainer
from dsg.training.parts import new_accelerator, new_config
from dsg.training.recipes import TrainOptions
from dsg.training.run import Training
from modeling_dsg.ragged import Ragged

EDAIC_TRAINING_ROWS = 163
EDAIC_WIDTHS = {"audio": 78, "video": 98}


class Bench:
    def __init__(self, data: str, preset: str) -> None:
        self.training = Training(Corpus.read(data), TrainOptions(PRESETS[preset].embedder, cv=5))
        self.examples = Examples.encode(self.training.partition.rows, self.training.processor)

    def estimates(self, examples: Examples, tested: Any, **changes: Any) -> Floats:
        """The score's networks and the blend. The other two stages do not affect the score."""
        recipe, fitted = self.training.recipe, examples.where(~tested)
        config = new_config(
            self.training.manifest, self.training.processor, recipe.architecture | {"stages": ["score"]}
        )
        config.update(changes)
        model, _ = Fit(Plan.make(config, fitted, recipe, 0), fitted, Trainer(new_accelerator(), recipe, 0)).run()
        return predict(model, examples.where(tested).inputs)["prediction"]

    def cross_validate(self, title: str, examples: Examples, **changes: Any) -> None:
        pairs = [
            np.stack([self.estimates(examples, tested, **changes), examples.column("score")[tested]])
            for tested in self.training.partition.folds
        ]
        report(title, [np.hstack(pairs)])

    def small_sample(self, draws: int = 5) -> None:
        results: dict[str, list[Floats]] = {"default": [], "ridge": [], "ridge_rescaled": []}
        for draw in range(draws):
            rank = person_folds(list(self.examples.column("person")), len(self.examples), f"draw{draw}")
            tested = rank >= EDAIC_TRAINING_ROWS
            estimates = Baselines.fit(self.examples.where(~tested)).predict(self.examples.where(tested), 27)
            estimates["default"] = self.estimates(self.examples, tested)
            for name, pairs in results.items():
                pairs.append(np.stack([estimates[name], self.examples.column("score")[tested]]))
        for name, pairs in results.items():
            report(name, pairs)

    def noise(self) -> None:
        """Noise that differs between people as well as between turns, which is the harder kind to ignore."""
        torch.manual_seed(0)
        inputs = dict(self.examples.inputs)
        for name, width in EDAIC_WIDTHS.items():
            inputs[name] = Ragged([torch.randn(width) + torch.randn(turns, width) for turns in inputs["text"].lengths])
        sizes = {f"{name}_size": width for name, width in EDAIC_WIDTHS.items()}
        self.cross_validate("as it is", self.examples)
        self.cross_validate("with noise", Examples(self.examples.rows, inputs), **sizes)

    def impression(self) -> None:
        self.cross_validate("without it", self.examples, impression_size=0)
        self.cross_validate("with it", self.examples)

    def equation_4(self) -> None:
        self.cross_validate("z2 as printed", self.examples, residual_z2=False)
        self.cross_validate("z2 with a residual", self.examples, residual_z2=True)


def report(title: str, pairs: Sequence[Floats]) -> None:
    measured = [score_metrics(*pair) for pair in pairs]
    print(
        f"{title:20}",
        *(f"{name} {np.mean([m[name] for m in measured]):.3f}" for name in ("r", "ccc", "mae")),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=("small-sample", "noise", "impression", "equation-4"))
    parser.add_argument("data")
    parser.add_argument("--preset", choices=PRESETS, default="small")
    options = parser.parse_args()
    getattr(Bench(options.data, options.preset), options.benchmark.replace("-", "_"))()
