"""What an evaluation measured. metrics.json is `Results`, and docs/evaluation.md explains its keys."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import Scale, get_scale

METRICS_FILE = "metrics.json"
# Format 1 took DSG's band from the severity stage, and not from the score.
METRICS_FORMAT = 2


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Measure(_Record):
    """A figure and its 95% interval. Either is None where the sample cannot give it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


Measures = dict[str, Measure]


class Performance(_Record):
    """How the model, and what it is compared with, did on some people."""

    people: int = 0
    metrics: Measures = {}
    baselines: dict[str, Measures] = {}
    parts: dict[str, Measures] = {}
    # The model minus each baseline and part, on the same resamples.
    differences: dict[str, Measures] = {}


class BandErrors(_Record):
    people: int
    bias: Measure
    coverage: Measure
    width: Measure

    @property
    def measures(self) -> Measures:
        return {"bias": self.bias, "coverage": self.coverage, "width": self.width}


class CalibrationGroup(_Record):
    """Interviews with similar predictions: their mean prediction, and the mean of what was measured."""

    interviews: int
    predicted: float
    observed: Measure


class Change(_Record):
    """Estimated against measured change, from each labelled visit to the person's next."""

    people: int
    pairs: int
    # The pairs whose estimated change exceeds the model's error of change. None if it has none.
    called_real: int | None
    metrics: Measures


class LeftOut(_Record):
    unlabelled: int
    excluded: int


class _Setting(_Record):
    format_version: int = METRICS_FORMAT
    simulated: bool
    corpus: str
    scale: str
    tested_on: str
    llm: str
    embedder: str
    left_out: LeftOut
    masked_summaries: int


class Results(Performance, _Setting):
    """Without a labelled interview, `people` is 0 and there are no figures."""

    scale_definition: dict[str, Any] | None = None
    recipe: str = ""
    architecture: str = "dsg"
    # For each input of the model, the tested interviews that were scored without it.
    missing_inputs: dict[str, int] = {}
    # 0 without cross-validation. With it, the networks' shares are the means of the folds'.
    folds: int = 0
    network_share: float | None = None
    network_shares: dict[str, float] = {}
    # The tested interviews for which a report gives no score, by reason. The figures count them all.
    no_score_reasons: dict[str, int] = {}
    # False if the model cannot tell whether it was trained on some of these people.
    overlap_checked: bool = True
    # The tested interviews that sized the model's interval. They are left out of its coverage and width.
    sized_the_interval: int = 0
    # The severity stage's likeliest band. All else takes the band of the score, as reports do.
    severity_stage: Measures = {}
    by_gender: dict[str, Performance] = {}
    by_band: dict[str, BandErrors] = {}
    confusion: list[list[int]] = []
    calibration: dict[str, list[CalibrationGroup]] = {}
    change: Change | None = None

    @property
    def outcome(self) -> Scale:
        return Scale.from_definition(self.scale_definition) if self.scale_definition else get_scale(self.scale)


def read_results(folder: str | Path) -> Results:
    path = Path(folder, METRICS_FILE)
    if not path.is_file():
        raise DsgError(f"{folder} has no {METRICS_FILE}. Name a folder that dsg run or dsg evaluate wrote.")
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) <= METRICS_FORMAT:
            return Results.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise DsgError(f"{path} is damaged, or is not DSG's. Make it again with dsg run or dsg evaluate.") from None
    raise DsgError(
        f"{path} has format version {version}, and this release of DSG reads up to version {METRICS_FORMAT}. "
        "Upgrade DSG to open it."
    )
