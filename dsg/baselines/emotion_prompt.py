"""The paper's EP: its fusion network, guided at every stage by nothing but the summary of the emotional state."""

import copy

from torch import Tensor

from modeling_dsg import DsgConfig, NetworkInputs, NetworkOutput
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.fusion import StageNetwork

EMOTIONAL_STATE = SUMMARY_COLUMNS.index("summary_screening")


class EmotionPrompt(StageNetwork):
    def __init__(self, config: DsgConfig, outputs: int) -> None:
        config = copy.copy(config)
        # No ratings of symptoms, and no findings.
        config.enrich_summary = False
        super().__init__(config, outputs)

    def forward(self, inputs: NetworkInputs, summary: Tensor) -> NetworkOutput:
        return super().forward(inputs, inputs.summaries.values[:, EMOTIONAL_STATE])
