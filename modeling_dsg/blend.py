"""What the default recipe adds to the networks: a linear model, a blend of the two, and calibrated probabilities.

Everything here is fitted in closed form after the networks, so it is held in buffers and not in parameters.
Until then it passes the networks' outputs on unchanged.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .configuration_dsg import RATING_FEATURES, DsgConfig
from .inputs import NetworkInputs, rating_odds


def block_sizes(config: DsgConfig) -> dict[str, int]:
    """The linear model's groups of features. Each group earns its share of the weight."""
    sizes = config.modalities
    if config.use_summary:
        sizes |= {"summaries": config.text_size, "ratings": RATING_FEATURES * config.rated_items}
    return sizes | {name: size for name, size in config.vectors.items() if name != "rating_odds"}


def linear_features(config: DsgConfig, inputs: NetworkInputs) -> Tensor:
    """(B, features) in the order of `block_sizes`. A missing group is NaN."""
    blocks = []
    for name in block_sizes(config):
        block = rating_odds(inputs.ratings.values) if name == "ratings" else inputs[name].means()
        blocks.append(block.masked_fill(~inputs[name].present[:, None], torch.nan))
    return torch.cat(blocks, 1)


class Calibration(nn.Module):
    """Logits for ordered classes: the network's, rescaled, plus a slope on the blended score."""

    coefficients: Tensor

    def __init__(self, classes: int, cutoff: float) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.register_buffer("coefficients", torch.tensor([1.0] + [0.0] * (1 + classes)))

    def forward(self, logits: Tensor, score: Tensor, coefficients: Tensor | None = None) -> Tensor:
        coefficients = self.coefficients if coefficients is None else coefficients
        ranks = torch.arange(logits.shape[1], device=logits.device)
        return coefficients[0] * logits + coefficients[1] * ranks * (score - self.cutoff) + coefficients[2:]


class Blend(nn.Module):
    centre: Tensor
    weights: Tensor
    intercept: Tensor
    network_share: Tensor
    calibrations: Any

    def __init__(self, config: DsgConfig, stages: Mapping[str, int]) -> None:
        super().__init__()
        self.config = config
        features = sum(block_sizes(config).values())
        for name, size in {"centre": features, "weights": features, "intercept": 1}.items():
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("network_share", torch.ones(1))
        self.calibrations = nn.ModuleDict(
            {stage: Calibration(count, config.outcome.cutoff) for stage, count in stages.items() if stage != "score"}
        )

    def linear(self, features: Tensor) -> Tensor:
        # Under autocast a matrix product would round the score to a sixteenth of a point.
        return ((features - self.centre).nan_to_num() * self.weights).sum(1) + self.intercept

    def forward(self, outputs: Mapping[str, Tensor], inputs: NetworkInputs) -> dict[str, Tensor]:
        """From the networks' outputs for the score, and for any other stages."""
        score = self.network_share * outputs["score"] + self.linear(linear_features(self.config, inputs))[:, None]
        return {
            stage: score if stage == "score" else self.calibrations[stage](logits, score)
            for stage, logits in outputs.items()
        }
