"""Conformal intervals from the errors on rows that a model was fitted without."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from ..checkpoint.linear import Floats

COVERAGE = 0.9
# The fewest people whose largest error still gives that coverage.
MIN_PEOPLE = 9


def conformal_margin(errors: Floats, persons: Sequence[str]) -> float | None:
    """The half-width. Each person counts once, however many visits they made."""
    _, person, visits = np.unique(persons, return_inverse=True, return_counts=True)
    if len(visits) < MIN_PEOPLE:
        return None
    order = np.argsort(np.abs(errors))
    people_within = np.cumsum(1 / visits[person[order]])
    rank = math.ceil(round(COVERAGE * (len(visits) + 1), 9))
    return float(np.abs(errors)[order][np.searchsorted(people_within, rank - 1e-6)])


def input_subsets(inputs: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Every combination that an interview can come with, fullest first. It always has its text."""
    for size in range(len(inputs), 0, -1):
        yield from (subset for subset in combinations(inputs, size) if "text" in subset or "text" not in inputs)
