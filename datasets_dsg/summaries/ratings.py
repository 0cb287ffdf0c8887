"""Item ratings in one form, from next-token probabilities or from a server's JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .validation import NOT_DISCUSSED, RATINGS

STATUSES = ("reported", "denied", NOT_DISCUSSED)


@dataclass(frozen=True)
class Ratings:
    # (items, 5): the chances of 0, 1, 2, 3 and "not discussed".
    probabilities: NDArray[np.float64]
    turns: list[list[int]]
    zero_shot_score: float
    # A local model's view of the whole person, which holds more than the words it would answer with.
    impression: list[float] = field(default_factory=list)

    @property
    def statuses(self) -> list[str]:
        chances = self.probabilities
        return [STATUSES[best] for best in np.argmax([chances[:, 1:4].sum(1), chances[:, 0], chances[:, 4]], 0)]


def expected_points(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each item's mean rating, with "not discussed" counting as 0."""
    return probabilities[..., :4] @ np.arange(4.0)


def from_choices(answers: Sequence[Sequence[float]], states: Sequence[Sequence[float]]) -> Ratings:
    """Presence sets the chance of 1 to 3. Frequency divides that chance, and likewise the rest."""
    presence, frequency = np.array(answers[0::2]), np.array(answers[1::2]) + 1e-12
    probabilities = np.empty_like(frequency)
    for chance, outcomes in zip(presence.T, ([1, 2, 3], [0, 4]), strict=True):
        probabilities[:, outcomes] = chance[:, None] * frequency[:, outcomes] / frequency[:, outcomes].sum(1)[:, None]
    total = float(expected_points(probabilities).sum())
    return Ratings(probabilities, [[] for _ in probabilities], total, np.mean(states, 0).tolist())


def from_json(reply: Mapping[str, Any], items: Sequence[str]) -> Ratings:
    chosen = [RATINGS.index(reply[item]["rating"]) for item in items]
    turns = [[] if reply[item]["rating"] == NOT_DISCUSSED else sorted(set(reply[item]["turns"])) for item in items]
    return Ratings(np.eye(len(RATINGS))[chosen], turns, float(reply["total"]))


def merged(parts: Sequence[Ratings]) -> Ratings:
    """Each item takes the part that rates it highest; a denial outranks silence."""
    if len(parts) == 1:
        return parts[0]
    chances = np.stack([part.probabilities for part in parts])
    best = (expected_points(chances) - 0.01 * chances[..., 4]).argmax(0)
    probabilities = chances[best, range(len(best))]
    total = max(expected_points(probabilities).sum(), *(part.zero_shot_score for part in parts))
    turns = [parts[part].turns[item] for item, part in enumerate(best)]
    return Ratings(probabilities, turns, float(total), np.mean([part.impression for part in parts], 0).tolist())
