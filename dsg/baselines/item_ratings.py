"""A linear model on the LLM's ratings of the PHQ items, as in AIDA (Lee et al.)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor, nn

if TYPE_CHECKING:
    from modeling_dsg import DsgConfig, NetworkInputs


class ItemRatings(nn.Module):
    learning_rate = 1e-2

    def __init__(self, config: DsgConfig, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(config.vectors["rating_odds"], outputs)
        nn.init.zeros_(self.linear.weight)

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> Tensor:
        return self.linear(inputs.rating_odds.means())
