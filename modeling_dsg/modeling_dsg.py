"""The cascade of screening, severity and score, as one transformers model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .blend import Blend
from .configuration_dsg import LLM_INPUTS, RATING_OUTCOMES, SUMMARY_COLUMNS, DsgConfig
from .fusion import AttentionPooling, StageNetwork
from .losses import stage_loss
from .ragged import Inputs, Ragged, has_input
from .scales import BAND_STARTS, get_scale
from .scaling import Scaler

STAGE_OUTPUTS = {"screening": 2, "severity": len(BAND_STARTS), "score": 1}


@dataclass
class DsgOutput(ModelOutput):
    """Attributes:
    loss: The sum of the stages' losses, when `labels` are given.
    score: (B,) The estimate, within the scale.
    low: (B,) With `high`, the 90% interval. NaN where too few rows were there to size it.
    screening_logits: (B, 2) Negative, positive.
    severity_logits: (B, 5) The bands, mildest first.
    gates: (B, stages, 3) Equation 2's gates for text, audio and video.
    """

    loss: Tensor | None = None
    score: Tensor | None = None
    low: Tensor | None = None
    high: Tensor | None = None
    screening_logits: Tensor | None = None
    severity_logits: Tensor | None = None
    gates: Tensor | None = None


class DsgModel(PreTrainedModel):
    config: DsgConfig
    # PyTorch's containers do not say what they hold.
    scalers: Any
    members: Any
    main_input_name = "text"

    def __init__(self, config: DsgConfig) -> None:
        super().__init__(config)
        self.scale = get_scale(config.scale)
        self.sizes = config.modalities | {"summaries": config.text_size}
        if config.use_impression:
            self.sizes["impression"] = config.impression_size
        self.scalers = nn.ModuleDict({name: Scaler(size) for name, size in (self.sizes | {"labels": 1}).items()})
        stages = {stage: outputs for stage, outputs in STAGE_OUTPUTS.items() if stage in config.stages}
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
        self.scalers["labels"].fit([labels[:, None]], per_feature=False)
        for name in self.sizes:
            parts = [inputs[name][inputs[f"{name}_mask"]]] if name in LLM_INPUTS else inputs[name].rows
            self.scalers[name].fit(parts, per_feature=name not in ("text", "summaries"))

    def scale_inputs(self, inputs: Inputs) -> Inputs:
        """Standardised, and on the model's device."""
        inputs = {name: values.to(self.device) for name, values in inputs.items()}
        for name in self.sizes:
            if name in LLM_INPUTS:
                inputs[name] = self.scalers[name](inputs[name]) * inputs[f"{name}_mask"][..., None]
            else:
                inputs[name] = inputs[name].map(self.scalers[name])
        return inputs

    def _unpadded(self, given: dict[str, tuple[Tensor | None, Tensor | None]]) -> Inputs:
        """An input that is left out counts as missing, and a mask that is left out as all real."""
        batch = next(len(values) for values, _ in given.values() if values is not None)
        fixed_steps = {"summaries": len(SUMMARY_COLUMNS), "ratings": len(self.scale.items)}
        inputs: Inputs = {}
        for name, size in (self.sizes | {"ratings": RATING_OUTCOMES}).items():
            values, mask = given[name]
            if values is None or not values.shape[1]:
                values = torch.zeros(batch, fixed_steps.get(name, 1), size, device=self.device)
                mask = values[..., 0]
            mask = values.new_ones(values.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
            if name in LLM_INPUTS:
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
    ) -> DsgOutput:
        """Run the stages in turn on what `DsgProcessor` returns.

        Args:
            text: (B, turns, text_size). `audio` and `video` are (B, steps, their size).
            text_mask: (B, turns), True at real steps, like the other masks.
            summaries: (B, 4, text_size), in the order of `SUMMARY_COLUMNS`.
            ratings: (B, items, 5), the LLM's chances for each item. The paper's recipe ignores them.
            impression: (B, 1, impression_size), a local LLM's state. The paper's recipe ignores it too.
            labels: (B,) Questionnaire scores. They affect nothing but the loss.
        """
        steps = {"text": (text, text_mask), "audio": (audio, audio_mask), "video": (video, video_mask)}
        from_llm = {"summaries": (summaries, summaries_mask), "ratings": (ratings, ratings_mask)}
        from_llm["impression"] = (impression, impression_mask)
        return self.estimate(self._unpadded(steps | from_llm), labels)

    def estimate(self, inputs: Inputs, labels: Tensor | None = None) -> DsgOutput:
        """`forward` without padding, on what `DsgProcessor.encode` returns."""
        inputs = self.scale_inputs(inputs)
        outputs, gates = self.cascade(inputs, range(len(self.members)))
        loss = None
        if labels is not None:
            loss = torch.stack([stage_loss(stage, outputs[stage], labels.float()) for stage in outputs]).sum()
        if self.blend is not None:
            outputs = self.blend(outputs, inputs)
        top = self.scale.max_score
        score, margin = outputs["score"][:, 0].clamp(0, top), self._margins(inputs)
        return DsgOutput(
            loss=loss,
            score=score,
            low=(score - margin).clamp(0, top),
            high=(score + margin).clamp(0, top),
            screening_logits=outputs.get("screening"),
            severity_logits=outputs.get("severity"),
            gates=gates,
        )

    def cascade(self, inputs: Inputs, members: Sequence[int]) -> tuple[dict[str, Tensor], Tensor]:
        """Each stage's output and the gates, averaged over `members`, from scaled inputs."""
        outputs, gates, screened_positive = {}, [], None
        for stage in self.members[0]:
            summary = self.guiding_summary(stage, inputs["summaries"], screened_positive)
            results = [self.members[member][stage](inputs, summary) for member in members]
            outputs[stage], stage_gates = (torch.stack(parts).float().mean(0) for parts in zip(*results, strict=True))
            gates.append(stage_gates)
            if stage == "screening":
                screened_positive = outputs[stage].argmax(1).bool()
        return outputs | {"score": self.in_points(outputs["score"])}, torch.stack(gates, 1)

    def _margins(self, inputs: Inputs) -> Tensor:
        present = {name: has_input(inputs, name) for name in self.config.inputs}
        # Summaries count as there only if the LLM gave all that it was asked for.
        if self.config.use_summary:
            present["summaries"] = (inputs["summaries_mask"].all(1) & inputs["ratings_mask"].all(1)).tolist()
        subsets = ["+".join(name for name in present if present[name][row]) for row in range(len(inputs["summaries"]))]
        margins = self.config.margins or {}
        return torch.tensor([margins.get(subset, torch.nan) for subset in subsets], device=self.device)
