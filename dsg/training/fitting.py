"""One whole fit: the stages' networks, then what is learnt from their out-of-fold predictions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datasets_dsg.splits import person_folds
from modeling_dsg import DsgConfig, DsgError, DsgModel
from modeling_dsg.blend import Blend
from modeling_dsg.ragged import Inputs, has_input

from ..checkpoint.applicability import FEWEST_PEOPLE
from ..checkpoint.examples import Examples, batches, take, without
from ..checkpoint.linear import Floats, Linear
from ..checkpoint.prediction import as_floats
from ..recipes import Recipe
from .blending import adapt_blend, calibrate, fit_blend
from .intervals import fit_margins, input_subsets
from .loop import NetworkTrainer, Task, seed_from

# A mask over the rows. PyTorch takes NumPy masks, though its annotations do not say so.
Rows = Any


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
        persons = np.array(examples.persons)
        validation = np.array([own.split == "validation" and not config.use_blend for own in examples.interviews])
        people = len(set(persons[~validation]))
        if people < 2:
            raise DsgError(f"Training needs at least 2 labelled people outside the test split, and has {people}.")
        fold = np.full(len(examples), -1)
        fold[~validation] = person_folds(list(persons[~validation]), min(recipe.inner_folds, people), f"inner{seed}")
        on_validation = len(set(persons[validation])) >= FEWEST_PEOPLE
        config = copy.deepcopy(config)
        crossed = list(config.stages)
        if config.use_blend:
            config.num_members = int(fold.max()) + 1
        else:
            is_routed = "severity" in (*config.stages, config.score_summary)
            crossed = ["screening"] * is_routed + ["score"] * (intervals and not on_validation)
        return cls(config, ~validation, fold, crossed, on_validation)

    @property
    def folds(self) -> list[Rows]:
        return [self.fold == fold for fold in range(self.fold.max() + 1)]

    @property
    def networks(self) -> int:
        return len(self.folds) * len(self.crossed_stages) + len(self.config.stages) * (not self.config.use_blend)


@dataclass(frozen=True)
class Fitted:
    model: DsgModel
    # Each row's estimate from a fit without it, and the mean of that fit's labels. NaN where there is none.
    held_out: Floats
    held_out_means: Floats
    network_shares: dict[str, float]
    parts: dict[str, Linear]


class Fit:
    """Args: start: A trained model whose weights, scaling and blend to begin from."""

    def __init__(self, plan: Plan, examples: Examples, trainer: NetworkTrainer, start: DsgModel | None = None) -> None:
        self.plan, self.examples, self.trainer, self.start = plan, examples, trainer, start
        scores, device = torch.tensor(examples.scores).float(), trainer.accelerator.device
        torch.manual_seed(seed_from(trainer.seed, trainer.prefix))
        self.model = self._new_model(plan.config.num_members)
        if start is None:
            self.model.fit_scalers(take(examples.inputs, plan.fitted), scores[plan.fitted])
        # The default recipe's model is its fold networks. The paper's needs them only for now.
        self.crossed = self.model if plan.config.use_blend else self._new_model(len(plan.folds))
        self.crossed.scalers = self.model.scalers
        self.model.to(device)
        self.crossed.to(device)
        self.scores, self.inputs = scores.to(device), self.model.scale_inputs(examples.inputs)
        self.screened_positive = torch.zeros(len(examples), dtype=torch.bool, device=device)
        self.subsets = list(input_subsets(plan.config.inputs))
        self.network_shares = dict.fromkeys(plan.config.stages, 1.0)
        self.parts: dict[str, Linear] = {}

    def _new_model(self, members: int) -> DsgModel:
        config = copy.deepcopy(self.plan.config)
        config.update({"num_members": members, "weights_digest": None})
        model = DsgModel(config).eval()
        if start := self.start:
            model.scalers, model.blend = copy.deepcopy((start.scalers, start.blend))
            for index, member in enumerate(model.members):
                member.load_state_dict(start.members[index % len(start.members)].state_dict())
        return model

    def run(self) -> Fitted:
        plan, scale = self.plan, self.model.scale
        # Out-of-fold logits that await the score, on which their calibration rests.
        waiting: dict[str, Tensor] = {}
        estimates = None
        for stage in plan.config.stages:
            self._train_stage(stage)
            if stage == "score":
                estimates = self._estimate_scores()
            elif stage in plan.crossed_stages:
                waiting[stage] = self._predict(self.crossed, stage, self.inputs, plan.folds)
            # In-sample screening is nearly the true label, which would leak it through the summary.
            if "screening" in waiting:
                self.screened_positive = waiting["screening"].argmax(1).bool()
            if self.model.blend and estimates is not None:
                self._calibrate(self.model.blend, waiting, estimates[0])
                waiting = {}
        assert estimates is not None
        estimates = estimates.clip(scale.min_score, scale.max_score)
        self.model.config.margins = {} if scale.is_binary else self._margins(estimates)
        means = np.full(len(self.examples), self.examples.scores[plan.fitted].mean())
        for held in plan.folds:
            means[held] = self.examples.scores[plan.fitted & ~held].mean()
        return Fitted(self.model, estimates[0], means, self.network_shares, self.parts)

    def _train_stage(self, stage: str) -> None:
        if stage in self.plan.crossed_stages:
            for member, held in enumerate(self.plan.folds):
                self._train(self.crossed, member, stage, self.plan.fitted & ~held, f"{stage}-{member + 1}")
        if self.crossed is not self.model:
            self._train(self.model, 0, stage, self.plan.fitted, stage)

    def _train(self, model: DsgModel, member: int, stage: str, rows: Rows, name: str) -> None:
        summaries = model.guiding_summary(stage, self.inputs["summaries"], self.screened_positive)
        finish = model.in_points if stage == "score" else torch.Tensor.float
        task = Task(stage, model.scale, take(self.inputs, rows), summaries[rows], self.scores[rows], finish)
        self.trainer.train(model.members[member][stage], task, name)

    @torch.no_grad()
    def _predict(self, model: DsgModel, stage: str, inputs: Inputs, rows_by_member: Sequence[Rows]) -> Tensor:
        """Each member's outputs for its rows, and NaN for the others."""
        outputs = []
        for member, rows in enumerate(rows_by_member):
            for batch in batches(take(inputs | {"screened": self.screened_positive}, rows)):
                screened = batch["screened"]
                if stage == "score" and model.config.score_summary == "severity":
                    screened = model.run_stage("screening", batch, [member])[0].argmax(1).bool()
                outputs.append(model.run_stage(stage, batch, [member], screened)[0])
        whole = outputs[0].new_full((len(self.examples), outputs[0].shape[1]), torch.nan)
        whole[np.concatenate([np.flatnonzero(rows) for rows in rows_by_member])] = torch.cat(outputs)
        return whole

    def _estimate_scores(self) -> Floats:
        """(subsets of the inputs, rows): estimates from whatever was fitted without the row."""
        plan = self.plan
        views = [without(self.inputs, set(plan.config.inputs) - set(subset)) for subset in self.subsets]
        if not plan.calibrates_on_validation and "score" not in plan.crossed_stages:
            return np.full((len(views), len(self.examples)), np.nan)
        model, rows = (self.model, [~plan.fitted]) if plan.calibrates_on_validation else (self.crossed, plan.folds)
        networks = np.stack([as_floats(self._predict(model, "score", view, rows))[:, 0] for view in views])
        if self.model.blend is None:
            return networks
        blended = (adapt_blend if self.start else fit_blend)(
            self.model.blend, views, networks, self.examples, plan.folds
        )
        self.network_shares["score"], self.parts = blended.network_share, blended.parts
        return blended.estimates

    def _calibrate(self, blend: Blend, logits: dict[str, Tensor], estimates: Floats) -> None:
        for stage, own in logits.items():
            calibrated, share = calibrate(blend, stage, own, estimates, self.examples.scores)
            self.network_shares[stage] = share
            if stage == "screening":
                self.screened_positive = calibrated.argmax(1).bool().to(own.device)

    def _margins(self, estimates: Floats) -> dict[str, Any]:
        margins = {}
        for subset, estimate in zip(self.subsets, estimates, strict=True):
            rows = np.all([has_input(self.inputs, name) for name in subset], 0) & np.isfinite(estimate)
            persons = list(compress(self.examples.persons, rows))
            if sides := fit_margins(estimate[rows], self.examples.scores[rows], persons, self.model.scale):
                margins["+".join(subset)] = sides
        return margins
