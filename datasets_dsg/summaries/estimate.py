"""A PHQ estimate from a capable LLM's item ratings alone, with no trained model."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from modeling_dsg.scales import ITEMS, get_scale

from ..finding import Findings
from ..languages.identify import count_words
from ..record import Interview
from ..runtime.backend import Backend
from ..runtime.store import digest
from .prompts import Prompts
from .ratings import Ratings, expected_points
from .topics import speaks_of_mood

CALIBRATIONS = Path(__file__).with_name("calibrations.toml")
FEWEST_WORDS = 10


@dataclass(frozen=True)
class Estimate:
    llm: str
    # None if there is a `reason`, which is a key of the report's wording.
    score: float | None = None
    reason: str = ""
    # The rest are None for an LLM that has not been measured. Its score is its own total.
    low: float | None = None
    high: float | None = None
    population: str | None = None
    people: int | None = None
    mae: float | None = None


@dataclass(frozen=True)
class Calibration:
    """Maps one LLM's total to the PHQ-9, by straight lines between `totals` and each of the three lists after it."""

    revision: str
    # The digest of the rating prompts.
    prompts: str
    population: str
    people: int
    mae: float
    totals: list[float]
    scores: list[float]
    lows: list[float]
    highs: list[float]

    def __call__(self, total: float) -> list[float]:
        """The estimate, and its 90% interval."""
        return [float(np.interp(total, self.totals, line)) for line in (self.scores, self.lows, self.highs)]


def calibration_for(llm: Backend, prompts: Prompts) -> Calibration | None:
    """Only for the very weights and rating prompts that were measured."""
    if not (table := tomllib.loads(CALIBRATIONS.read_text("utf-8")).get(llm.settings["name"])):
        return None
    found = Calibration(**table)
    return found if (found.revision, found.prompts) == (llm.settings["revision"], digest(prompts["ratings"])) else None


def reason_for_no_estimate(interview: Interview, findings: Findings, llm: Backend) -> str:
    checks = {
        "llm_too_small": not llm.is_capable,
        "other_scale": interview.scale not in ("phq8", "phq9"),
        "too_little_speech": count_words(" ".join(interview.texts)) < FEWEST_WORDS,
        "too_little_on_mood": not speaks_of_mood(findings),
    }
    return next((reason for reason, applies in checks.items() if applies), "")


def item_points(ratings: Ratings, findings: Findings) -> list[float]:
    """An item that the findings show to be denied scores nothing, so that the score agrees with the item table."""
    points = zip(ITEMS, expected_points(ratings.probabilities).tolist(), strict=False)
    return [0.0 if findings.status(item) == "denied" else expected for item, expected in points]


def estimate_from(
    ratings: Ratings | None, findings: Findings, scale_name: str, llm: str, calibration: Calibration | None
) -> Estimate:
    if ratings is None:
        return Estimate(llm, reason="llm_failed")
    scale, points = get_scale(scale_name), item_points(ratings, findings)
    # The PHQ-8 is the PHQ-9 less its last item.
    surplus = sum(points[len(scale.items) :])
    on_phq9 = calibration(sum(points)) if calibration else [ratings.zero_shot_score]
    score, *interval = np.clip(np.array(on_phq9) - surplus, 0, scale.max_score).tolist()
    if not calibration:
        return Estimate(llm, score)
    return Estimate(
        llm, score, "", interval[0], interval[1], calibration.population, calibration.people, calibration.mae
    )
