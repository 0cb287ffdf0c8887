"""What a model says about one interview."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from modeling_dsg import DsgError, DsgModel
from modeling_dsg.inputs import Inputs
from modeling_dsg.scales import Scale

from .examples import Examples
from .linear import Floats


@dataclass(frozen=True)
class Prediction:
    """What a model lacks, an interval or a stage, is None."""

    score: float
    low: float | None
    high: float | None
    band: str
    p_positive: float | None
    band_probabilities: dict[str, float] | None
    # The screening outcome whose severity summary was used.
    screened_positive: bool | None
    stages_disagree: bool
    # How far the score moves when an input is left out. Gates and attention weights would not show that.
    contributions: dict[str, float] = field(default_factory=dict)
    # Any of audio, video, summaries and findings. Findings from another finder than the model's count as missing.
    missing_inputs: list[str] = field(default_factory=list)
    # By the keys of `BASELINE_TITLES` and of `PART_TITLES`.
    baselines: dict[str, float] = field(default_factory=dict)
    parts: dict[str, float] = field(default_factory=dict)
    # Why a report must not show this score, as keys into its wording.
    no_score_reasons: list[str] = field(default_factory=list)


def as_floats(values: Tensor) -> Floats:
    # Apple's GPU has no doubles.
    return values.detach().cpu().double().numpy()


def run_model(model: DsgModel, inputs: Inputs, must_be_finite: bool = True) -> dict[str, Floats]:
    """The fields of `DsgOutput` that the model has, with logits turned into probabilities."""
    joined = {name: values.cpu().double() for name, values in model.estimate(inputs).items()}
    if must_be_finite and not joined["network_score"].isfinite().all():
        raise DsgError("The model's network gave no number. It must cope with an input that has no steps: mend it.")
    joined["network_score"] = joined["network_score"].clamp(model.scale.min_score, model.scale.max_score)
    return {
        name.removesuffix("_logits"): (values.softmax(1) if name.endswith("_logits") else values).numpy()
        for name, values in joined.items()
    }


def estimate_scores(model: DsgModel, examples: Examples) -> Floats:
    return run_model(model, examples.inputs)["score"]


def stages_disagree(scale: Scale, low: float, high: float, p_positive: float | None, bands: Floats | None) -> bool:
    """Whether screening or severity names an outcome that no score from `low` to `high` has."""
    ends = scale.rounded([low, high])
    lowest, highest = scale.band_index(ends)
    by_screening = p_positive is not None and (p_positive > 0.5) not in scale.is_positive(ends)
    return bool(by_screening or (bands is not None and not lowest <= bands.argmax() <= highest))


def read_output(scale: Scale, outputs: dict[str, Floats], row: int) -> Prediction:
    """One row of `run_model`'s outputs."""
    output = {name: values[row] for name, values in outputs.items()}
    score, bands = float(output["score"]), output.get("severity")
    low, high = (None, None) if np.isnan(output["low"]) else (float(output["low"]), float(output["high"]))
    p_positive = float(output["screening"][1]) if "screening" in output else None
    ends = (score, score) if low is None or high is None else (low, high)
    return Prediction(
        score,
        low,
        high,
        scale.band_of(score),
        p_positive,
        None if bands is None else dict(zip(scale.band_names, bands.tolist(), strict=True)),
        bool(output["screened_positive"]) if "screened_positive" in output else None,
        stages_disagree(scale, *ends, p_positive, bands),
    )
