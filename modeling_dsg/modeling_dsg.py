"""The cascade of screening, severity and score, as one transformers model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.utils import ModelOutput

from .architecture import Architecture
from .blend import Blend
from .configuration_dsg import MODALITIES, RATING_OUTCOMES, STAGES, SUMMARY_COLUMNS, DsgConfig
from .errors import DsgError
from .fusion import AttentionPooling, NetworkOutput, StageNetwork
from .inputs import Inputs, NetworkInputs, Padded, Ragged, absent, rating_odds
from .losses import stage_loss
from .saving import DsgPreTrainedModel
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
    network_score: (B,) The estimate of the networks alone, before any blend, and not held to the scale's range.
    hidden_states: On request, for each stage, (B, members, width): equation 5's vector, which the predictor reads.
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
    hidden_states: tuple[Tensor, ...] | None = None


class DsgModel(DsgPreTrainedModel):
    """Args: architecture: The network of each stage, in place of the paper's `StageNetwork`."""

    config: DsgConfig
    # PyTorch's containers do not say what they hold.
    scalers: Any
    members: Any
    main_input_name = "text"

    def __init__(self, config: DsgConfig, architecture: Architecture | None = None) -> None:
        super().__init__(config, architecture)
        self.scale = config.outcome
        self.sizes = config.modalities | {"summaries": config.text_size} | config.vectors
        self.scalers = nn.ModuleDict(
            {name: Scaler(size, config.max_deviations) for name, size in (self.sizes | {"labels": 1}).items()}
        )
        widths = {"screening": 2, "severity": len(self.scale.band_names), "score": 1}
        self.widths = {stage: widths[stage] for stage in STAGES if stage in config.stages}
        build = architecture.build if architecture else StageNetwork
        self.members = nn.ModuleList(
            nn.ModuleDict({stage: build(config, outputs) for stage, outputs in self.widths.items()})
            for _ in range(config.num_members)
        )
        self.blend = Blend(config, self.widths) if config.use_blend else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if self.architecture:
            return  # Its constructor has done that, in whatever way its author chose.
        # PyTorch's default, which suits this width better than the 0.02 of language models.
        if isinstance(module, nn.Linear):
            bound = module.in_features**-0.5
            initialization.uniform_(module.weight, -bound, bound)
            initialization.zeros_(module.bias)
        elif isinstance(module, AttentionPooling):
            initialization.normal_(module.cls, std=0.02)
        else:
            super()._init_weights(module)

    def forward(
        self,
        text: Tensor | Ragged | None = None,
        text_mask: Tensor | None = None,
        audio: Tensor | Ragged | None = None,
        audio_mask: Tensor | None = None,
        video: Tensor | Ragged | None = None,
        video_mask: Tensor | None = None,
        summaries: Tensor | Padded | None = None,
        summaries_mask: Tensor | None = None,
        ratings: Tensor | Padded | None = None,
        ratings_mask: Tensor | None = None,
        impression: Tensor | Padded | None = None,
        impression_mask: Tensor | None = None,
        labels: Tensor | None = None,
        findings: Tensor | Padded | None = None,
        findings_mask: Tensor | None = None,
        screened_positive: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> DsgOutput:
        """Run the stages in turn on what `DsgProcessor` returns, or without padding on what its `encode` returns.

        Args:
            text: (B, turns, text_size). `audio` and `video` are (B, steps, their size).
            text_mask: (B, turns), True at real steps, like the other masks.
            summaries: (B, 4, text_size), in the order of `SUMMARY_COLUMNS`.
            ratings: (B, items, 5), the LLM's probabilities for each item. The paper's recipe ignores them.
            impression: (B, 1, impression_size), a local LLM's hidden state. The paper's recipe ignores it too.
            labels: (B,) Questionnaire scores. They affect nothing but the loss.
            findings: (B, 1, 36), four numbers on each of the nine items. The paper's recipe ignores them too.
            screened_positive: (B,) Picks the severity summary, in place of the screening stage's outcome.
            output_hidden_states: Return `hidden_states` too.
        """
        given = {
            "text": text, "text_mask": text_mask,
            "audio": audio, "audio_mask": audio_mask,
            "video": video, "video_mask": video_mask,
            "summaries": summaries, "summaries_mask": summaries_mask,
            "ratings": ratings, "ratings_mask": ratings_mask,
            "impression": impression, "impression_mask": impression_mask,
            "findings": findings, "findings_mask": findings_mask,
        }  # fmt: skip
        inputs = self.scale_inputs(Inputs.of(given))
        networks: dict[str, Tensor] = {}
        members, routes = {}, {}
        for stage in self.config.stages:
            routes[stage] = self._screened(networks, inputs) if screened_positive is None else screened_positive
            members[stage] = self._run_members(stage, inputs, routes[stage])
            mean = torch.stack([member.logits for member in members[stage]]).float().mean(0)
            networks[stage] = self.scalers["labels"].restore(mean) if stage == "score" else mean
        logits = networks if self.blend is None else self.blend(networks, inputs)
        by_stage = [members[stage] for stage in self.widths]
        score, low, high = self._score(logits, inputs) if "score" in logits else (None, None, None)
        return DsgOutput(
            loss=None if labels is None else self._loss(logits, labels),
            score=score,
            low=low,
            high=high,
            screening_logits=logits.get("screening"),
            severity_logits=logits.get("severity"),
            gates=_mean_gates(by_stage),
            screened_positive=routes["severity"] if "severity" in routes else self._screened(networks, inputs),
            network_score=networks["score"][:, 0] if "score" in networks else None,
            hidden_states=tuple(map(_hidden_states, by_stage)) if output_hidden_states else None,
        )

    @torch.no_grad()
    def estimate(self, inputs: Inputs) -> DsgOutput:
        """`forward` on any number of interviews, a batch at a time."""
        outputs = [self(**vars(batch)) for batch in inputs.batches()]
        joined: dict[str, Any] = {name: torch.cat([output[name] for output in outputs]) for name in outputs[0]}
        return DsgOutput(**joined)

    def part(self, stage: str, member: int = 0) -> "DsgModel":
        """One member's network for one stage, as a model that shares its weights. Stages are trained one by one."""
        config = copy.copy(self.config)
        config.update({"stages": [stage], "num_members": 0, "use_blend": False, "margins": None})
        part = DsgModel(config, self.architecture)
        part.scalers, config.num_members = self.scalers, 1
        part.members.append(nn.ModuleDict({stage: self.members[member][stage]}))
        return part.train(self.training)

    def fit_scalers(self, labels: Tensor, **arguments: Any) -> None:
        """Learn the means and spreads of the training rows, which are given as they are to `forward`."""
        inputs = self._in_use(Inputs.of(arguments))
        self.scalers["labels"].fit([labels[:, None]], per_feature=False)
        for name in self.sizes:
            values = inputs[name]
            parts = values.rows if isinstance(values, Ragged) else [values.packed()]
            self.scalers[name].fit(parts, per_feature=name not in ("text", "summaries"))

    def scale_inputs(self, inputs: Inputs) -> NetworkInputs:
        # Not `self.device`: the replicas of `DataParallel` list no parameters to tell it by.
        unscaled = self._in_use(inputs).to(self.scalers["labels"].mean.device)
        scaled: dict[str, Any] = {name: unscaled[name].map(self.scalers[name]) for name in self.sizes}
        return replace(unscaled, **scaled)

    def _in_use(self, inputs: Inputs) -> NetworkInputs:
        """Each input at the model's width. One that the model does not read is missing."""
        config, sizes = self.config, self.sizes | {"ratings": RATING_OUTCOMES}
        steps = {"summaries": len(SUMMARY_COLUMNS), "ratings": config.rated_items}
        inputs = inputs.without([*config.masked_inputs, *([] if config.use_summary else ["summaries"])])
        fields: dict[str, Any] = vars(inputs) | {
            name: absent(name, len(inputs), steps.get(name, 1), sizes.get(name, 0))
            for name, values in vars(inputs).items()
            if not (values.size and name in sizes)
        }
        # A model that was trained on eight items' ratings takes the first eight of nine.
        ratings = fields["ratings"] = fields["ratings"][:, : config.rated_items]
        return NetworkInputs(**fields, rating_odds=Padded(rating_odds(ratings.values)[:, None], ratings.mask[:, :1]))

    def _run_members(self, stage: str, inputs: NetworkInputs, screened_positive: Tensor | None) -> list[NetworkOutput]:
        summary = self._guiding_summary(stage, inputs.summaries.values, screened_positive)
        results = [member[stage](inputs, summary) for member in self.members]
        outputs = [NetworkOutput(result) if isinstance(result, Tensor) else result for result in results]
        if (shape := tuple(outputs[0].logits.shape)) != (expected := (len(inputs), self.widths[stage])):
            raise DsgError(f"The {stage} network returned the shape {shape}. Return (interviews, outputs): {expected}.")
        return outputs

    def _guiding_summary(self, stage: str, summaries: Tensor, screened_positive: Tensor | None) -> Tensor:
        source = self.config.score_summary if stage == "score" else stage
        screening, if_negative, if_positive, note = summaries.unbind(1)
        if source != "severity":
            return screening if source == "screening" else note
        if screened_positive is None:
            raise DsgError("The screening stage chooses the severity summary. Put it first in stages.")
        return torch.where(screened_positive[:, None], if_positive, if_negative)

    def _screened(self, networks: Mapping[str, Tensor], inputs: NetworkInputs) -> Tensor | None:
        """The screening outcome so far. It is calibrated once the score is known, on which the calibration rests."""
        if "screening" not in networks:
            return None
        logits = self.blend(networks, inputs) if self.blend and "score" in networks else networks
        return logits["screening"].argmax(1).bool()

    def _loss(self, logits: Mapping[str, Tensor], labels: Tensor) -> Tensor:
        if self.training and not self.scalers["labels"].is_fitted:
            raise DsgError(
                "This model is new, and has not learnt how to scale its inputs. Before you train it, call: "
                "model.fit_scalers(**processor.collate(training_rows))"
            )
        losses = [stage_loss(stage, values, labels.to(values), self.scale) for stage, values in logits.items()]
        return torch.stack(losses).sum()

    def _score(self, logits: Mapping[str, Tensor], inputs: NetworkInputs) -> tuple[Tensor, Tensor, Tensor]:
        """The estimate, and the two ends of its interval."""
        ends = self.scale.min_score, self.scale.max_score
        score = logits["score"][:, 0].clamp(*ends)
        if self.scale.is_binary and "screening" in logits:
            score = logits["screening"].softmax(1)[:, 1]
        below, above = self._reach(inputs, (score.detach() - ends[0]) / (ends[1] - ends[0]))
        return score, (score - below).clamp(*ends), (score + above).clamp(*ends)

    def _reach(self, inputs: NetworkInputs, places: Tensor) -> Tensor:
        """(2, B): how far each interval reaches below and above. `places` run from 0 to 1 along the scale."""
        reach = places.new_full((2, len(places)), torch.nan)
        if self.training or not self.intervals_hold or not self.config.margins:
            return reach
        present = {name: inputs[name].present for name in self.config.inputs}
        # Summaries count as there only if the LLM gave all that it was asked for.
        if self.config.use_summary:
            present["summaries"] = inputs.summaries.mask.all(1) & inputs.ratings.mask.all(1)
        for names, margin in self.config.margins.items():
            fits = torch.stack([has == (name in names.split("+")) for name, has in present.items()]).all(0)
            at_lowest, at_highest = places.new_tensor(margin).expand(2, 2).chunk(2, 1)
            reach = torch.where(fits, at_lowest.lerp(at_highest, places), reach)
        return reach

    @torch.no_grad()
    def probe(self) -> list[float]:
        def made_up(name: str, steps: int, size: int) -> Tensor:
            waves = torch.arange(4 * steps * size).double().square().sin().float().view(4, steps, size)
            waves = waves.to(self.scalers["labels"].mean.device)
            return self.scalers[name].restore(2 * waves) if name in self.sizes else waves.softmax(2)

        steps = dict.fromkeys(MODALITIES, 3) | {"summaries": len(SUMMARY_COLUMNS), "ratings": self.config.rated_items}
        sizes = self.sizes | {"ratings": RATING_OUTCOMES}
        batch = {name: made_up(name, steps.get(name, 1), size) for name, size in sizes.items() if name != "rating_odds"}
        outcomes, was_training = torch.tensor([True, False] * 2).to(batch["ratings"].device), self.training
        # The class's `forward`, since Accelerate puts the instance's into half precision.
        output = DsgModel.forward(self.eval(), screened_positive=outcomes, **batch)  # type: ignore[arg-type]
        self.train(was_training)
        scores = [output[name] / self.scalers["labels"].spread for name in ("score", "network_score") if name in output]
        logits = [output[name].flatten() for name in ("screening_logits", "severity_logits") if name in output]
        return [round(value, 4) for value in torch.cat([*scores, *logits]).tolist()]


def _mean_gates(by_stage: list[list[NetworkOutput]]) -> Tensor | None:
    gates = [[member.gates for member in members if member.gates is not None] for members in by_stage]
    return torch.stack([torch.stack(stage).float().mean(0) for stage in gates], 1) if all(gates) else None


def _hidden_states(members: list[NetworkOutput]) -> Tensor:
    if not (states := [member.hidden_states for member in members if member.hidden_states is not None]):
        raise DsgError("This network gives no hidden states. Let its forward return a NetworkOutput that holds them.")
    return torch.stack(states, 1)
