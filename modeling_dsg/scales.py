"""The PHQ questionnaires: their items, and the labels that follow from a score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import DsgError

POSITIVE_FROM = 10
MAX_ITEM_SCORE = 3
BAND_STARTS = (0, 5, 10, 15, 20)
BAND_NAMES = ("minimal", "mild", "moderate", "moderately severe", "severe")
ITEMS = (
    "interest",
    "mood",
    "sleep",
    "energy",
    "appetite",
    "self_worth",
    "concentration",
    "movement",
    "self_harm",
)


@dataclass(frozen=True)
class Scale:
    name: str
    title: str
    items: tuple[str, ...]

    @property
    def max_score(self) -> int:
        return MAX_ITEM_SCORE * len(self.items)


SCALES = {"phq8": Scale("phq8", "PHQ-8", ITEMS[:8]), "phq9": Scale("phq9", "PHQ-9", ITEMS)}


def get_scale(name: str) -> Scale:
    if name not in SCALES:
        raise DsgError(f"Unknown scale {name!r}. Choose one of: {', '.join(SCALES)}.")
    return SCALES[name]


def is_positive(scores: ArrayLike) -> NDArray[np.bool_]:
    return np.asarray(scores) >= POSITIVE_FROM


def band_index(scores: ArrayLike) -> NDArray[np.int64]:
    return np.digitize(np.asarray(scores), BAND_STARTS[1:])


def whole_points(estimates: ArrayLike) -> NDArray[np.int64]:
    """Round halves up. An estimate takes the band of the whole score that a report shows."""
    return np.floor(np.asarray(estimates) + 0.5).astype(np.int64)
