"""The architecture, and the record of how a checkpoint was trained."""

from typing import Any

from transformers import PreTrainedConfig

from .errors import DsgError
from .scales import get_scale
from .store import check_format

CHECKPOINT_FORMAT = 1
MODALITIES = ("text", "audio", "video")
STAGES = ("screening", "severity", "score")
# The order of the second axis of `summaries`.
SUMMARY_COLUMNS = ("summary_screening", "summary_severity_negative", "summary_severity_positive", "summary_note")
# The model's inputs that come from the LLM. They are left out together.
LLM_INPUTS = ("summaries", "ratings", "impression")
# An item's rating is 0, 1, 2, 3 or "not discussed".
RATING_OUTCOMES = 5


class DsgConfig(PreTrainedConfig):
    """The paper gives no sizes, so the defaults are ours.

    Attributes:
        text_size: Width of a turn's or a summary's embedding.
        audio_size: Width of a pooled audio step; 0 if there is none. Likewise `video_size`.
        impression_size: Width of the LLM's impression, which only the blend uses; 0 if a server wrote the summaries.
        use_text: With `use_audio`, `use_video` and `use_summary`, the switches of Table 3.
        use_gate: With `use_cross_attention` and `use_attention_pooling`, the switches of Table 4.
        score_summary: The stage whose summary guides the score (Table 5).
        stages: The stages to build. Ablations need only some.
        num_members: Cascades whose outputs are averaged. The paper has one.
        use_blend: Join the networks with a linear model, and calibrate the probabilities.
        residual_z2: Let z2 depend on the modalities. As printed, equation 4 sees only the summary.
        margins: Half-widths of the 90% interval by the inputs present, such as "text+audio+summaries".
        training: The data and the settings that made the weights.
    """

    model_type = "dsg"

    format_version: int = CHECKPOINT_FORMAT
    scale: str = "phq8"
    text_size: int = 1024
    audio_size: int = 0
    video_size: int = 0
    impression_size: int = 0
    hidden_size: int = 128
    num_attention_heads: int = 4
    num_encoder_layers: int = 1
    num_fusion_layers: int = 1
    intermediate_size: int = 256
    dropout: float = 0.1
    use_text: bool = True
    use_audio: bool = True
    use_video: bool = True
    use_summary: bool = True
    use_gate: bool = True
    use_cross_attention: bool = True
    use_attention_pooling: bool = True
    score_summary: str = "score"
    stages: list[str] | tuple[str, ...] = STAGES
    num_members: int = 1
    use_blend: bool = False
    residual_z2: bool = False
    margins: dict[str, float] | None = None
    training: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version, CHECKPOINT_FORMAT, "This checkpoint")
        get_scale(self.scale)
        if not self.modalities and not self.use_summary:
            raise DsgError("Every input is switched off. Use at least one of text, audio, video and summary.")
        if self.hidden_size % (2 * self.num_attention_heads):
            raise DsgError(f"hidden_size {self.hidden_size} must be a multiple of twice num_attention_heads.")
        if not {*self.stages, self.score_summary} <= set(STAGES) or "score" not in self.stages:
            raise DsgError(f"stages and score_summary take the names {STAGES}, and the score stage is required.")
        if "screening" not in self.stages and "severity" in (*self.stages, self.score_summary):
            raise DsgError("The screening stage chooses the severity summary. Add it to stages.")
        super().__post_init__(**kwargs)

    @property
    def modalities(self) -> dict[str, int]:
        """The modalities in use, with their widths."""
        sizes = {name: getattr(self, f"{name}_size") for name in MODALITIES if getattr(self, f"use_{name}")}
        return {name: size for name, size in sizes.items() if size}

    @property
    def use_impression(self) -> bool:
        return self.use_blend and self.use_summary and self.impression_size > 0

    @property
    def inputs(self) -> list[str]:
        return [*self.modalities, *["summaries"] * self.use_summary]
