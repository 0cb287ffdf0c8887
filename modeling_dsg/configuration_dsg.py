"""The architecture, and the record of how a checkpoint was trained."""

from typing import Any

from transformers import PreTrainedConfig

from .errors import DsgError, check_format
from .scales import ITEMS, Scale, get_scale

CHECKPOINT_FORMAT = 2
MODALITIES = ("text", "audio", "video")
STAGES = ("screening", "severity", "score")
# The order of the second axis of `summaries`.
SUMMARY_COLUMNS = ("summary_screening", "summary_severity_negative", "summary_severity_positive", "summary_note")
# The model's inputs that come from the LLM. They are left out together.
LLM_INPUTS = ("summaries", "ratings", "rating_odds", "impression")
# The inputs of a fixed length, which come with a mask.
FIXED_INPUTS = (*LLM_INPUTS, "findings")
# For each item: the log odds that it is reported, and how often it is reported, denied and told of the past.
FINDING_FEATURES = 4
# An item's rating is 0, 1, 2, 3 or "not discussed".
RATING_OUTCOMES = 5
# The log odds that the model derives from them.
RATING_FEATURES = 3


class DsgConfig(PreTrainedConfig):
    """The paper gives no sizes, so the defaults are ours.

    Attributes:
        scale: The name of what is predicted. `scale_definition` holds the rest, and `outcome` gives it as a `Scale`.
        rated_items: How many of the nine depression items the LLM rated.
        text_size: Width of a turn's or a summary's embedding.
        audio_size: Width of a pooled audio step; 0 if there is none. Likewise `video_size`.
        impression_size: Width of the LLM's impression; 0 if a server wrote the summaries.
        use_text: With `use_audio`, `use_video` and `use_summary`, the switches of Table 3.
        use_gate: With `use_cross_attention` and `use_attention_pooling`, the switches of Table 4.
        use_findings: Read the findings too. The paper has none.
        score_summary: The stage whose summary guides the score (Table 5).
        stages: The stages to build, in the order in which they run. Ablations need only some. Where the score comes
            before severity, the screening outcome that picks the severity summary is the calibrated one.
        num_members: Cascades whose outputs are averaged. The paper has one.
        use_blend: Join the networks with a linear model, and calibrate the probabilities.
        residual_z2: Let z2 depend on the modalities. As printed, equation 4 sees only the summary.
        enrich_summary: Add the ratings, the impression and the findings to h_S, so that they guide the fusion too.
        embedding_dropout: Dropout on the embeddings and the impression, whose width lets a network memorise people.
        max_deviations: Inputs are clipped at this many standard deviations of the training rows.
        margins: The 90% interval by the inputs present, such as "text+audio+summaries": its reach below the estimate
            and its reach above, at estimates spread evenly over the scale. One number is a constant half-width.
        weights_digest: Of the weights that `margins` and `training` describe.
        training: The data and the settings that made the weights.
    """

    model_type = "dsg"
    # So that `Trainer` predicts the score alone.
    keys_to_ignore_at_inference = [
        *("low", "high", "screening_logits", "severity_logits", "gates", "screened_positive", "network_score")
    ]

    format_version: int = CHECKPOINT_FORMAT
    scale: str = "phq8"
    scale_definition: dict[str, Any] | None = None
    rated_items: int = 0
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
    use_findings: bool = False
    use_gate: bool = True
    use_cross_attention: bool = True
    use_attention_pooling: bool = True
    score_summary: str = "score"
    stages: list[str] | tuple[str, ...] = STAGES
    num_members: int = 1
    use_blend: bool = False
    residual_z2: bool = False
    enrich_summary: bool = False
    embedding_dropout: float = 0.0
    max_deviations: float = 10.0
    margins: dict[str, float | list[list[float]]] | None = None
    weights_digest: str | None = None
    training: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version, CHECKPOINT_FORMAT, "This checkpoint")
        if self.format_version == 1:
            self.format_version, self.stages = CHECKPOINT_FORMAT, [stage for stage in STAGES if stage in self.stages]
        self.scale_definition = self.scale_definition or get_scale(self.scale).definition
        self.scale = self.outcome.name
        self.rated_items = self.rated_items or len(ITEMS) - (self.scale == "phq8")
        if not self.modalities and not self.use_summary:
            raise DsgError("Every input is switched off. Use at least one of text, audio, video and summary.")
        if self.hidden_size % (2 * self.num_attention_heads):
            raise DsgError(f"hidden_size {self.hidden_size} must be a multiple of twice num_attention_heads.")
        if not {*self.stages, self.score_summary} <= set(STAGES) or "score" not in self.stages:
            raise DsgError(f"stages and score_summary take the names {STAGES}, and the score stage is required.")
        if "severity" in (*self.stages, self.score_summary) and self.stages[0] != "screening":
            raise DsgError("The screening stage chooses the severity summary. Put it first in stages.")
        super().__post_init__(**kwargs)

    @property
    def outcome(self) -> Scale:
        return Scale.from_definition(self.scale_definition or {})

    @property
    def modalities(self) -> dict[str, int]:
        """The modalities in use, with their widths."""
        sizes = {name: getattr(self, f"{name}_size") for name in MODALITIES if getattr(self, f"use_{name}")}
        return {name: size for name, size in sizes.items() if size}

    @property
    def vectors(self) -> dict[str, int]:
        """The inputs in use that are one vector an interview, with their widths."""
        sizes = {
            "rating_odds": RATING_FEATURES * self.rated_items * (self.use_summary and self.enrich_summary),
            "impression": self.impression_size * (self.use_summary and (self.use_blend or self.enrich_summary)),
            "findings": FINDING_FEATURES * len(ITEMS) * self.use_findings,
        }
        return {name: size for name, size in sizes.items() if size}

    @property
    def use_impression(self) -> bool:
        return "impression" in self.vectors

    @property
    def inputs(self) -> list[str]:
        """What an interview may come with or without."""
        switches = {"summaries": self.use_summary, "findings": self.use_findings}
        return [*self.modalities, *filter(switches.get, switches)]
