"""One whole fit: the stages' networks, then what is learnt from their out-of-fold predictions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datasets_dsg.splits import person_folds
from modeling_dsg import DsgConfig, DsgError, DsgModel
from modeling_dsg.ragged import Inputs, has_input

from ..checkpoint.examples import Examples, batches, take, without
from ..checkpoint.linear import Floats
from .blending import as_floats, fit_blend
from .intervals import MIN_PEOPLE, conformal_margin, input_subsets
from .loop import Task, Trainer, seed_from
from .recipes import Recipe

# A mask over the rows. PyTorch takes NumPy masks, though its annotations do not say so.
Rows = Any
Outputs = dict[str, Tensor]


@dataclass(frozen=True)
class Plan:
    """Which rows each network learns from. Rows are those of the labelled training and validation splits."""

    config: DsgConfig
    fitted: Rows
    # Each fitted row's inner fold, and -1 for the rest.
    fold: NDArray[np.int64]
    # The stages that are trained once per inner fold.
    crossed_stages: list[str]
    calibrates_on_validation: bool

    @classmethod
    def make(cls, config: DsgConfig, examples: Examples, recipe: Recipe, seed: int, intervals: bool = True) -> "Plan":
        persons = examples.column("person")
        validation = (examples.column("split") == "validation") & (not config.use_blend)
        people = len(set(persons[~validation]))
        if people < 2:
            raise DsgError(f"Training needs at least 2 labelled people outside the test split, and has {people}.")
        fold = np.full(len(examples), -1)
        fold[~validation] = person_folds(list(persons[~validation]), min(recipe.inner_folds, people), f"inner{seed}")
        on_validation = len(set(persons[validation])) >= MIN_PEOPLE
        config = copy.deepcopy(config)
        crossed = list(config.stages)
        if config.use_blend:
            config.num_members = int(fold.max()) + 1
        else:
            is_routed = "severity" in (*config.stages, config.score_summary)
            crossed = ["screening"] * is_routed + ["score"] * (intervals and not on_validation)
        return cls(config, ~validation, fold, crossed, on_validation)

    @property
    def folds(self) -> range:
        return range(int(self.fold.max()) + 1)

    @property
    def networks(self) -> int:
        return len(self.folds) * len(self.crossed_stages) + len(self.config.stages) * (not self.config.use_blend)


class Fit:
    def __init__(self, plan: Plan, examples: Examples, trainer: Trainer) -> None:
        self.plan, self.trainer = plan, trainer
        self.persons = examples.column("person")
        device = trainer.accelerator.device
        self.scores = examples.scores.to(device)
        self.labels = examples.scores.double().numpy()
        torch.manual_seed(seed_from(trainer.seed, trainer.prefix))
        self.model = DsgModel(plan.config).eval()
        self.model.fit_scalers(take(examples.inputs, plan.fitted), examples.scores[plan.fitted])
        # The default recipe's model is its fold networks. The paper's needs them only for now.
        self.crossed = self.model
        if not plan.config.use_blend:
            config = copy.deepcopy(plan.config)
            config.num_members = len(plan.folds)
            self.crossed = DsgModel(config).eval()
            self.crossed.scalers = self.model.scalers
        self.model.to(device)
        self.crossed.to(device)
        self.inputs = self.model.scale_inputs(examples.inputs)
        self.screened_positive = torch.zeros(len(examples), dtype=torch.bool, device=device)

    def run(self) -> tuple[DsgModel, Floats]:
        """The model, and each row's held-out estimate (NaN where there is none)."""
        plan = self.plan
        for stage in plan.config.stages:
            if stage in plan.crossed_stages:
                for fold in plan.folds:
                    self._train(self.crossed, fold, stage, plan.fitted & (plan.fold != fold), f"{stage}-{fold + 1}")
                if stage == "screening":
                    # In-sample screening is nearly the true label, which would leak it through the summary.
                    self.screened_positive = self._out_of_fold(self.inputs)[stage].argmax(1).bool()
            if self.crossed is not self.model:
                self._train(self.model, 0, stage, plan.fitted, stage)
        subsets = list(input_subsets(plan.config.inputs))
        estimates = self._blend(subsets) if self.model.blend else list(map(self._held_out, subsets))
        estimates = [estimate.clip(0, self.model.scale.max_score) for estimate in estimates]
        self.model.config.margins = self._margins(subsets, estimates)
        return self.model, estimates[0]

    def _train(self, model: DsgModel, member: int, stage: str, rows: Rows, name: str) -> None:
        summaries = model.guiding_summary(stage, self.inputs["summaries"], self.screened_positive)
        steps = {name: self.inputs[name] for name in model.config.modalities}
        finish = model.in_points if stage == "score" else torch.Tensor.float
        task = Task(stage, take(steps, rows), summaries[rows], self.scores[rows], finish)
        self.trainer.train(model.members[member][stage], task, name)

    def _only(self, subset: Sequence[str]) -> Inputs:
        return without(self.inputs, set(self.plan.config.inputs) - set(subset))

    @torch.no_grad()
    def _predict(self, model: DsgModel, inputs: Inputs, rows_by_member: Sequence[Rows]) -> Outputs:
        outputs: Outputs = {}
        for member, rows in enumerate(rows_by_member):
            parts = [model.cascade(batch, [member])[0] for batch in batches(take(inputs, rows))]
            for stage, first in parts[0].items():
                whole = outputs.setdefault(stage, first.new_full((len(rows), first.shape[1]), torch.nan))
                whole[rows] = torch.cat([part[stage] for part in parts])
        return outputs

    def _out_of_fold(self, inputs: Inputs) -> Outputs:
        return self._predict(self.crossed, inputs, [self.plan.fold == fold for fold in self.plan.folds])

    def _held_out(self, subset: Sequence[str]) -> Floats:
        if self.plan.calibrates_on_validation:
            return as_floats(self._predict(self.model, self._only(subset), [~self.plan.fitted])["score"][:, 0])
        if "score" in self.plan.crossed_stages:
            return as_floats(self._out_of_fold(self._only(subset))["score"][:, 0])
        return np.full(len(self.labels), np.nan)

    def _blend(self, subsets: Sequence[Sequence[str]]) -> list[Floats]:
        views = [self._only(subset) for subset in subsets]
        folds = [self.plan.fold == fold for fold in self.plan.folds]
        return fit_blend(self.model.blend, views, list(map(self._out_of_fold, views)), self.scores, folds)

    def _margins(self, subsets: Sequence[Sequence[str]], estimates: Sequence[Floats]) -> dict[str, float]:
        margins = {}
        for subset, estimate in zip(subsets, estimates, strict=True):
            has_all = np.all([has_input(self.inputs, name) for name in subset], 0)
            rows = has_all & np.isfinite(estimate)
            if (margin := conformal_margin((estimate - self.labels)[rows], list(self.persons[rows]))) is not None:
                margins["+".join(subset)] = margin
        return margins
