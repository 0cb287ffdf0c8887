"""One whole fit: the stages' networks, then what is learnt from their out-of-fold predictions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datasets_dsg.splits import person_folds
from modeling_dsg import Architecture, DsgConfig, DsgError, DsgModel
from modeling_dsg.blend import Blend
from modeling_dsg.inputs import Selection

from ..checkpoint.applicability import FEWEST_PEOPLE
from ..checkpoint.baselines import blend_features
from ..checkpoint.examples import Examples
from ..checkpoint.linear import Floats, Linear
from ..checkpoint.prediction import as_floats
from ..recipes import Recipe
from .blending import adapt_blend, calibrate, fit_blend
from .intervals import fit_margins, input_subsets
from .loop import NetworkTrainer, Rows, predict, seed_from


@dataclass(frozen=True)
class Plan:
    """Which rows each network learns from. Rows are those of the labelled training and validation splits."""

    config: DsgConfig
    fitted: Selection
    # Each fitted row's inner fold, and -1 for the rest.
    fold: NDArray[np.int64]
    # The stages that are trained once per inner fold.
    crossed_stages: list[str]
    calibrates_on_validation: bool

    @classmethod
    def make(cls, config: DsgConfig, examples: Examples, recipe: Recipe, seed: int, intervals: bool = True) -> "Plan":
        persons = np.array(examples.persons)
        validation = examples.in_split("validation") & (not config.use_blend)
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
    def folds(self) -> list[Selection]:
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
    # The same estimates from the networks alone.
    held_out_networks: Floats
    network_shares: dict[str, float]
    parts: dict[str, Linear]


class Fit:
    """Args: start: A trained model whose weights, scaling and blend to begin from."""

    def __init__(
        self,
        plan: Plan,
        examples: Examples,
        trainer: NetworkTrainer,
        architecture: Architecture | None = None,
        start: DsgModel | None = None,
    ) -> None:
        self.plan, self.examples, self.trainer = plan, examples, trainer
        self.architecture, self.start = architecture, start
        scores, device = torch.tensor(examples.scores).float(), trainer.accelerator.device
        torch.manual_seed(seed_from(trainer.seed, trainer.prefix))
        self.model = self._new_model(plan.config.num_members)
        if start is None:
            self.model.fit_scalers(scores[plan.fitted], **vars(examples.inputs.select(plan.fitted)))
        # The default recipe's model is its fold networks. The paper's needs them only for now.
        self.crossed = self.model if plan.config.use_blend else self._new_model(len(plan.folds))
        self.crossed.scalers = self.model.scalers
        self.model.to(device)
        self.crossed.to(device)
        unscreened = torch.zeros(len(examples), dtype=torch.bool, device=device)
        self.rows = Rows(examples.inputs.to(device), scores.to(device), unscreened)
        self.subsets = list(
            input_subsets([name for name in plan.config.inputs if name not in plan.config.masked_inputs])
        )
        self.network_shares = dict.fromkeys(plan.config.stages, 1.0)
        self.parts: dict[str, Linear] = {}
        self.held_out_networks = np.full(len(examples), np.nan)

    def _new_model(self, members: int) -> DsgModel:
        config = copy.deepcopy(self.plan.config)
        config.update({"num_members": members, "weights_digest": None, "margins": None})
        model = DsgModel(config, self.architecture).eval()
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
            self.train_stage(stage)
            if stage == "score":
                estimates = self._estimate_scores()
            elif stage in plan.crossed_stages:
                waiting[stage] = self._predict_unseen(stage)
            # In-sample screening is nearly the true label, which would leak it through the summary.
            if "screening" in waiting:
                self._route(waiting["screening"])
            if self.model.blend and estimates is not None:
                self._calibrate(self.model.blend, waiting, estimates[0])
                waiting = {}
        assert estimates is not None
        estimates = estimates.clip(scale.min_score, scale.max_score)
        self.model.config.margins = {} if scale.is_binary else self._margins(estimates)
        means = np.full(len(self.examples), self.examples.scores[plan.fitted].mean())
        for held in plan.folds:
            means[held] = self.examples.scores[plan.fitted & ~held].mean()
        return Fitted(self.model, estimates[0], means, self.held_out_networks, self.network_shares, self.parts)

    def train_stage(self, stage: str) -> list[float]:
        """Returns the validation curve of the last network that was trained."""
        plan, curve = self.plan, []
        for member, held in enumerate(plan.folds if stage in plan.crossed_stages else ()):
            curve = self._train(self.crossed.part(stage, member), plan.fitted & ~held, held, f"{stage}-{member + 1}")
        if self.crossed is not self.model:
            curve = self._train(self.model.part(stage), plan.fitted, ~plan.fitted, stage)
        return curve

    def _train(self, part: DsgModel, fitted: Selection, held: Selection, name: str) -> list[float]:
        return self.trainer.train(part, self.rows.select(fitted), name, self.rows.select(held))

    def _route(self, screening_logits: Tensor) -> None:
        self.rows = _routed(self.rows, screening_logits)

    def _predict(self, model: DsgModel, stage: str, rows: Rows, chosen_by_member: Sequence[Selection]) -> Tensor:
        """Each member's outputs for its rows, and NaN for the others."""
        whole = rows.scores.new_full((len(rows), model.widths[stage]), torch.nan)
        for member, chosen in enumerate(chosen_by_member):
            held = rows.select(chosen)
            if stage == "score" and model.config.score_summary == "severity":
                held = _routed(held, predict(model.part("screening", member), held))
            whole[np.flatnonzero(chosen)] = predict(model.part(stage, member), held)  # type: ignore[index]
        return whole

    def _predict_unseen(self, stage: str) -> Tensor:
        """Every row's logits from a network that did not learn from it."""
        logits, validation = self._predict(self.crossed, stage, self.rows, self.plan.folds), ~self.plan.fitted
        if validation.any():
            logits[validation] = predict(self.model.part(stage), self.rows.select(validation))
        return logits

    def _estimate_scores(self) -> Floats:
        """(subsets of the inputs, rows): estimates from whatever was fitted without the row."""
        plan = self.plan
        if not plan.calibrates_on_validation and "score" not in plan.crossed_stages:
            return np.full((len(self.subsets), len(self.examples)), np.nan)
        model, chosen = (self.model, [~plan.fitted]) if plan.calibrates_on_validation else (self.crossed, plan.folds)
        networks, features = [], []
        for subset in self.subsets:
            inputs = self.rows.inputs.without(set(plan.config.inputs) - set(subset))
            networks.append(as_floats(self._predict(model, "score", replace(self.rows, inputs=inputs), chosen))[:, 0])
            features += [blend_features(self.model, inputs)] if self.model.blend else []
        self.held_out_networks = networks[0]
        if self.model.blend is None:
            return np.stack(networks)
        blended = (adapt_blend if self.start else fit_blend)(
            self.model.blend, np.stack(features), np.stack(networks), self.examples, plan.folds
        )
        self.network_shares["score"], self.parts = blended.network_share, blended.parts
        return blended.estimates

    def _calibrate(self, blend: Blend, logits_by_stage: dict[str, Tensor], estimates: Floats) -> None:
        for stage, logits in logits_by_stage.items():
            calibrated, share = calibrate(blend, stage, logits, estimates, self.examples.scores, bool(self.start))
            self.network_shares[stage] = share
            if stage == "screening":
                self._route(calibrated.to(logits.device))

    def _margins(self, estimates: Floats) -> dict[str, Any]:
        margins = {}
        for subset, estimate in zip(self.subsets, estimates, strict=True):
            rows = np.all([self.examples.inputs[name].present for name in subset], 0) & np.isfinite(estimate)
            persons = list(compress(self.examples.persons, rows))
            if sides := fit_margins(estimate[rows], self.examples.scores[rows], persons, self.model.scale):
                margins["+".join(subset)] = sides
        return margins


def _routed(rows: Rows, screening_logits: Tensor) -> Rows:
    return replace(rows, screened_positive=screening_logits.argmax(1).bool())
