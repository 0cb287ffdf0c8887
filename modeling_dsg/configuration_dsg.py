"""The architecture, and the record of how a checkpoint was trained."""

import re
from typing import Any

from transformers import PreTrainedConfig

from .errors import DsgError, check_format
from .scales import ITEMS, Scale, get_scale

CHECKPOINT_FORMAT = 3
MODALITIES = ("text", "audio", "video")
STAGES = ("screening", "severity", "score")
# The order of the second axis of `summaries`.
SUMMARY_COLUMNS = ("summary_screening", "summary_severity_negative", "summary_severity_positive", "summary_note")
# The model's inputs that come from the LLM. They are left out together.
LLM_INPUTS = ("summaries", "ratings", "rating_odds", "impression")
# The inputs of a fixed length, which come with a mask.
FIXED_INPUTS = ("summaries", "ratings", "impression", "findings")
# The field of the config that switches each input on.
SWITCHES = {name: f"use_{name}" for name in (*MODALITIES, "findings")} | {"summaries": "use_summary"}
# For each item: the log odds that it is reported, and how often it is reported, denied and told of the past.
FINDING_FEATURES = 4
# An item's rating is 0, 1, 2, 3 or "not discussed".
RATING_OUTCOMES = 5
# The log odds that the model derives from them.
RATING_FEATURES = 3
# A relative path that cannot lead out of the model's folder.
_SOURCE_FILE = re.compile(r"(\w+/)*[\w-]+\.py")
_MEASUREMENTS = ("margins", "weights_digest", "probe", "training")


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
        masked_inputs: Inputs that the model is built for, but treats as missing.
        score_summary: The stage whose summary guides the score (Table 5).
        stages: The stages to build, in the order in which they run. Ablations need only some. Where the score comes
            before severity, the screening outcome that picks the severity summary is the calibrated one.
        num_members: Cascades whose outputs are averaged. The paper has one.
        use_blend: Join the networks with a linear model, and calibrate the probabilities.
        residual_z2: Let z2 depend on the modalities. As printed, equation 4 sees only the summary.
        enrich_summary: Add the ratings, the impression and the findings to h_S, so that they guide the fusion too.
        embedding_dropout: Dropout on the embeddings and the impression, whose width lets a network memorise people.
        max_deviations: Inputs are clipped at this many standard deviations of the training rows.
        network: The `entry` ("module:Class") and the digests of the source `files` of a network that is not DSG's.
        network_options: Keyword arguments for that class.
        margins: The 90% interval by the inputs present, such as "text+audio+summaries": its reach below the estimate
            and its reach above, each at the scale's two ends. One number is a constant half-width.
        weights_digest: Of the weights that `margins` and `training` describe.
        probe: What those weights gave for a made-up batch, with the code that they were saved with.
        training: The data and the settings that made the weights.
    """

    model_type = "dsg"
    # So that `Trainer` predicts the score alone.
    keys_to_ignore_at_inference = [
        *("low", "high", "screening_logits", "severity_logits", "gates"),
        *("screened_positive", "network_score", "hidden_states"),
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
    masked_inputs: list[str] | tuple[str, ...] = ()
    score_summary: str = "score"
    stages: list[str] | tuple[str, ...] = STAGES
    num_members: int = 1
    use_blend: bool = False
    residual_z2: bool = False
    enrich_summary: bool = False
    embedding_dropout: float = 0.0
    max_deviations: float = 10.0
    network: dict[str, Any] | None = None
    network_options: dict[str, Any] | None = None
    margins: dict[str, float | list[list[float]]] | None = None
    weights_digest: str | None = None
    probe: list[float] | None = None
    training: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version, CHECKPOINT_FORMAT, "This checkpoint")
        if self.format_version == 1:
            self.stages = [stage for stage in STAGES if stage in self.stages]
        self.format_version = CHECKPOINT_FORMAT
        self.scale_definition = self.scale_definition or get_scale(self.scale).definition
        self.scale = self.outcome.name
        self.rated_items = self.rated_items or len(ITEMS) - (self.scale == "phq8")
        if not self.modalities and not self.use_summary:
            raise DsgError("Every input is switched off. Use at least one of text, audio, video and summary.")
        if self.hidden_size % (2 * self.num_attention_heads):
            raise DsgError(f"hidden_size {self.hidden_size} must be a multiple of twice num_attention_heads.")
        if not self.stages or not {*self.stages, self.score_summary} <= set(STAGES):
            raise DsgError(f"stages and score_summary take the names {STAGES}.")
        if self.network and not all(map(_SOURCE_FILE.fullmatch, self.network["files"] or [""])):
            raise DsgError(f"The network's files must be Python sources with plain names: {self.network['files']}.")
        super().__post_init__(**kwargs)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **changes: Any) -> Any:
        """`from_pretrained(..., use_audio=False)` keeps the weights and masks that input, whose interval then holds.

        Any other change to what the weights compute drops what was measured on them.
        """
        stored = cls(**config_dict)
        masked = [name for name in stored.inputs if changes.get(SWITCHES[name]) is False]
        changes = {field: value for field, value in changes.items() if field not in map(SWITCHES.get, masked)}
        changed = {field for field in changes.keys() & cls.__annotations__ if changes[field] != getattr(stored, field)}
        if masked:
            stored.masked_inputs, stored.probe = [*stored.masked_inputs, *masked], None
        if changed - {"dropout", "embedding_dropout"}:
            stored.forget_measurements()
        kept = {field: getattr(stored, field) for field in ("masked_inputs", *_MEASUREMENTS)}
        return super().from_dict(config_dict | kept, **changes)

    def forget_measurements(self) -> None:
        """The interval and the errors were measured on another model. `dsg train --from` measures them again."""
        self.margins = self.weights_digest = self.probe = None
        if self.training:
            self.training = self.training | {
                "digest": "",
                "held_out": None,
                "error_of_change": None,
                "change_people": 0,
            }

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
        in_network = self.enrich_summary or self.network is not None
        sizes = {
            "rating_odds": RATING_FEATURES * self.rated_items * (self.use_summary and in_network),
            "impression": self.impression_size * (self.use_summary and (self.use_blend or in_network)),
            "findings": FINDING_FEATURES * len(ITEMS) * self.use_findings,
        }
        return {name: size for name, size in sizes.items() if size}

    def input_dropout(self, modality: str) -> float:
        return self.embedding_dropout if modality == "text" else 0.0

    @property
    def use_impression(self) -> bool:
        return "impression" in self.vectors

    @property
    def inputs(self) -> list[str]:
        """What an interview may come with or without."""
        switches = {"summaries": self.use_summary, "findings": self.use_findings}
        return [*self.modalities, *filter(switches.get, switches)]
