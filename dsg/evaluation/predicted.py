"""An interview with what a model that was trained without it said."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from datasets_dsg.record import Interview

from ..checkpoint import Checkpoint, Prediction
from .statistics import Floats


@dataclass(frozen=True)
class Predicted:
    interview: Interview
    checkpoint: Checkpoint
    prediction: Prediction
    fold: int | None = None
    # The person helped to size the model's interval, so they cannot show how often it covers.
    sized_the_interval: bool = False


def column(values: Iterable[float | None]) -> Floats:
    """None becomes NaN."""
    return np.array(list(values), float)


@dataclass(frozen=True)
class VisitPair:
    earlier: Predicted
    later: Predicted

    @property
    def estimated(self) -> float:
        return self.later.prediction.score - self.earlier.prediction.score

    @property
    def measured(self) -> float:
        return float(np.diff(column([self.earlier.interview.score, self.later.interview.score]))[0])


def visit_pairs(labelled: Sequence[Predicted]) -> list[VisitPair]:
    """Each numbered visit with the person's next, as one model estimated them."""
    visits = [row for row in labelled if row.interview.visit_number]
    visits.sort(key=lambda row: (row.fold or 0, row.interview.person, row.interview.visit_number))
    return [
        VisitPair(earlier, later)
        for earlier, later in pairwise(visits)
        if (earlier.fold, earlier.interview.person) == (later.fold, later.interview.person)
    ]
