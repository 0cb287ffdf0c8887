"""The cascade of screening, severity and score, as one transformers model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.utils import ModelOutput

from .blend import Blend, rating_odds
from .configuration_dsg import FIXED_INPUTS, RATING_OUTCOMES, STAGES, SUMMARY_COLUMNS, DsgConfig
from .fusion import AttentionPooling, StageNetwork
from .losses import stage_loss
from .ragged import Inputs, Ragged, has_input
from .saving import DsgPreTrainedModel
from .scales import ITEMS
from .scaling import Scaler


@dataclass
class DsgOutput(ModelOutput):
    """Attributes:
    loss: The sum of the stages' losses, when `labels` are given.
    score: (B,) The estimate, within the scale. For a diagnosis, the probability of yes.
    low: (B,) With `high`, the 90% interval. NaN where none was sized for these weights.
    screening_logits: (B, 2) Negative, positive.
    severity_logits: (B, bands) The bands, mildest first.
    gates: (B, stages, 3) Equation 2's gates for text, audio and video.
    screened_positive: (B,) The screening outcome that picked the severity summary.
    network_score: (B,) The networks' own estimate, before any blend.
    """

    loss: Tensor | None = None
    score: Tensor | None = None
    low: Tensor | None = None
    high: Tensor | None = None
    screening_logits: Tensor | None = None
    severity_logits: Tensor | None = None
    gates: Tensor | None = None
    screened_positive: Tensor | None = None
    network_score: Tensor | None = None


class DsgModel(DsgPreTrainedModel):
    config: DsgConfig
    # PyTorch's containers do not say what they hold.
    scalers: Any
    members: Any
    main_input_name = "text"

    def __init__(self, config: DsgConfig) -> None:
        super().__init__(config)
        self.scale = config.outcome
        self.sizes = config.modalities | {"summaries": config.text_size} | config.vectors
        self.scalers = nn.ModuleDict(
            {name: Scaler(size, config.max_deviations) for name, size in (self.sizes | {"labels": 1}).items()}
        )
        widths = {"screening": 2, "severity": len(self.scale.band_names), "score": 1}
        stages = {stage: widths[stage] for stage in STAGES if stage in config.stages}
        self.members = nn.ModuleList(
            nn.ModuleDict({stage: StageNetwork(config, outputs) for stage, outputs in stages.items()})
            for _ in range(config.num_members)
        )
        self.blend = Blend(config, stages) if config.use_blend else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        # PyTorch's default, which suits this width better than the 0.02 of language models.
        if isinstance(module, nn.Linear):
            bound = module.in_features**-0.5
            initialization.uniform_(module.weight, -bound, bound)
            initialization.zeros_(module.bias)
        elif isinstance(module, AttentionPooling):
            initialization.normal_(module.cls, std=0.02)
        else:
            super()._init_weights(module)

    def fit_scalers(self, inputs: Inputs, labels: Tensor) -> None:
        inputs = self._with_odds(inputs)
        self.scalers["labels"].fit([labels[:, None]], per_feature=False)
        for name in self.sizes:
            parts = [inputs[name][inputs[f"{name}_mask"]]] if name in FIXED_INPUTS else inputs[name].rows
            self.scalers[name].fit(parts, per_feature=name not in ("text", "summaries"))

    def scale_inputs(self, inputs: Inputs) -> Inputs:
        """Standardised, and on the model's device."""
        inputs = self._with_odds({name: values.to(self.device) for name, values in inputs.items()})
        for name in self.sizes:
            if name in FIXED_INPUTS:
                inputs[name] = self.scalers[name](inputs[name]) * inputs[f"{name}_mask"][..., None]
            else:
                inputs[name] = inputs[name].map(self.scalers[name])
        return inputs

    def _with_odds(self, inputs: Inputs) -> Inputs:
        """A model that was trained on eight items' ratings takes the first eight of nine."""
        ratings, mask = (inputs[name][:, : self.config.rated_items] for name in ("ratings", "ratings_mask"))
        odds = {"rating_odds": rating_odds(ratings)[:, None], "rating_odds_mask": mask[:, :1]}
        return inputs | {"ratings": ratings, "ratings_mask": mask} | odds

    def _unpadded(self, given: dict[str, tuple[Tensor | None, Tensor | None]]) -> Inputs:
        """An input that is left out counts as missing, and a mask that is left out as all real."""
        batch = next(len(values) for values, _ in given.values() if values is not None)
        fixed_steps = {"summaries": len(SUMMARY_COLUMNS), "ratings": len(ITEMS)}
        inputs: Inputs = {}
        sizes = self.sizes | {"ratings": RATING_OUTCOMES}
        for name in filter(sizes.get, given):
            values, mask = given[name]
            if values is None or not values.shape[1]:
                values = torch.zeros(batch, fixed_steps.get(name, 1), sizes[name], device=self.device)
                mask = values[..., 0]
            mask = values.new_ones(values.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
            if name in FIXED_INPUTS:
                inputs |= {name: values, f"{name}_mask": mask}
            else:
                inputs[name] = Ragged.from_padded(values, mask)
        return inputs

    def guiding_summary(self, stage: str, summaries: Tensor, screened_positive: Tensor | None) -> Tensor:
        source = self.config.score_summary if stage == "score" else stage
        screening, if_negative, if_positive, note = summaries.unbind(1)
        if source == "severity":
            assert screened_positive is not None
            return torch.where(screened_positive[:, None], if_positive, if_negative)
        return screening if source == "screening" else note

    def in_points(self, outputs: Tensor) -> Tensor:
        """The score stage's outputs, from standard units to the questionnaire's."""
        return outputs.float() * self.scalers["labels"].spread + self.scalers["labels"].mean

    def forward(
        self,
        text: Tensor | None = None,
        text_mask: Tensor | None = None,
        audio: Tensor | None = None,
        audio_mask: Tensor | None = None,
        video: Tensor | None = None,
        video_mask: Tensor | None = None,
        summaries: Tensor | None = None,
        summaries_mask: Tensor | None = None,
        ratings: Tensor | None = None,
        ratings_mask: Tensor | None = None,
        impression: Tensor | None = None,
        impression_mask: Tensor | None = None,
        labels: Tensor | None = None,
        findings: Tensor | None = None,
        findings_mask: Tensor | None = None,
    ) -> DsgOutput:
        """Run the stages in turn on what `DsgProcessor` returns.

        Args:
            text: (B, turns, text_size). `audio` and `video` are (B, steps, their size).
            text_mask: (B, turns), True at real steps, like the other masks.
            summaries: (B, 4, text_size), in the order of `SUMMARY_COLUMNS`.
            ratings: (B, items, 5), the LLM's chances for each item. The paper's recipe ignores them.
            impression: (B, 1, impression_size), a local LLM's state. The paper's recipe ignores it too.
            labels: (B,) Questionnaire scores. They affect nothing but the loss.
            findings: (B, 1, 36), four numbers on each of the nine items. The paper's recipe ignores them too.
        """
        given = {
            "text": (text, text_mask),
            "audio": (audio, audio_mask),
            "video": (video, video_mask),
            "summaries": (summaries, summaries_mask),
            "ratings": (ratings, ratings_mask),
            "impression": (impression, impression_mask),
            "findings": (findings, findings_mask),
        }
        return self.estimate(self._unpadded(given), labels)

    def estimate(self, inputs: Inputs, labels: Tensor | None = None) -> DsgOutput:
        """`forward` without padding, on what `DsgProcessor.encode` returns."""
        if self.training and torch.is_grad_enabled():
            self.forget_measurements()
        inputs = self.scale_inputs(inputs)
        networks: dict[str, Tensor] = {}
        gates, screened_positive = {}, None
        for stage in self.config.stages:
            screened_positive = self._screened(networks, inputs) if stage == "severity" else screened_positive
            networks[stage], gates[stage] = self.run_stage(stage, inputs, range(len(self.members)), screened_positive)
            if stage == "screening":
                screened_positive = networks[stage].argmax(1).bool()
        outputs = networks if self.blend is None else self.blend(networks, inputs)
        if "screening" in outputs and "severity" not in outputs:
            screened_positive = outputs["screening"].argmax(1).bool()
        loss = None
        if labels is not None:
            scores = labels.float().to(self.device)
            loss = torch.stack([stage_loss(stage, outputs[stage], scores, self.scale) for stage in outputs]).sum()
        ends = self.scale.min_score, self.scale.max_score
        score = outputs["score"][:, 0].clamp(*ends)
        if self.scale.is_binary and "screening" in outputs:
            score = outputs["screening"].softmax(1)[:, 1]
        below, above = self._margins(inputs, score.detach())
        return DsgOutput(
            loss=loss,
            score=score,
            low=(score - below).clamp(*ends),
            high=(score + above).clamp(*ends),
            screening_logits=outputs.get("screening"),
            severity_logits=outputs.get("severity"),
            gates=torch.stack([gates[stage] for stage in STAGES if stage in gates], 1),
            screened_positive=screened_positive,
            network_score=networks["score"][:, 0].clamp(*ends),
        )

    def run_stage(
        self, stage: str, inputs: Inputs, members: Sequence[int], screened_positive: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """One stage's output and gates, averaged over `members`, from scaled inputs."""
        summary = self.guiding_summary(stage, inputs["summaries"], screened_positive)
        results = [self.members[member][stage](inputs, summary) for member in members]
        outputs, gates = (torch.stack(parts).float().mean(0) for parts in zip(*results, strict=True))
        return self.in_points(outputs) if stage == "score" else outputs, gates

    def _screened(self, networks: Mapping[str, Tensor], inputs: Inputs) -> Tensor:
        outputs = self.blend(networks, inputs) if self.blend and "score" in networks else networks
        return outputs["screening"].argmax(1).bool()

    def _margins(self, inputs: Inputs, scores: Tensor) -> Tensor:
        """(2, B): how far each interval reaches below its estimate, and above."""
        present = {name: has_input(inputs, name) for name in self.config.inputs}
        # Summaries count as there only if the LLM gave all that it was asked for.
        if self.config.use_summary:
            present["summaries"] = (inputs["summaries_mask"].all(1) & inputs["ratings_mask"].all(1)).tolist()
        reaches = []
        for row, score in enumerate(scores.tolist()):
            margin = (self.config.margins or {}).get("+".join(name for name in present if present[name][row]), np.nan)
            sides = margin if isinstance(margin, list) else [[margin]] * 2
            knots = np.linspace(self.scale.min_score, self.scale.max_score, len(sides[0]))
            reaches.append([float(np.interp(score, knots, side)) for side in sides])
        return torch.tensor(reaches).T.to(scores.device)
