"""Conformal intervals from the errors on rows that a model was fitted without."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from datasets_dsg.interview import Interview
from modeling_dsg.scales import Scale

from ..checkpoint.applicability import FEWEST_PEOPLE
from ..checkpoint.linear import Floats

COVERAGE = 0.9


def conformal_margin(errors: Floats, persons: Sequence[str]) -> float | None:
    """The half-width. Each person counts once, however many visits they made."""
    _, person, visits = np.unique(persons, return_inverse=True, return_counts=True)
    if len(visits) < FEWEST_PEOPLE:
        return None
    order = np.argsort(np.abs(errors))
    people_within = np.cumsum(1 / visits[person[order]])
    rank = math.ceil(round(COVERAGE * (len(visits) + 1), 9))
    return float(np.abs(errors)[order][np.searchsorted(people_within, rank - 1e-6)])


def fit_margins(estimates: Floats, scores: Floats, persons: Sequence[str], scale: Scale) -> list[list[float]] | None:
    margin = conformal_margin(estimates - scores, persons)
    return None if margin is None else [[margin], [margin]]


def error_of_change(interviews: Sequence[Interview], estimates: Floats) -> tuple[float | None, int]:
    """The margin of an estimated change between two visits, and the returning people on whom it was measured.

    With too few of those, two visits' errors count as independent. One person's errors are usually alike, so that
    margin is too wide rather than too narrow.
    """
    held_out = sorted(
        (own.person, own.visit_number, estimate - own.score)
        for own, estimate in zip(interviews, estimates.tolist(), strict=True)
        if own.score is not None and math.isfinite(estimate)
    )
    changes = [(first[0], second[2] - first[2]) for first, second in pairwise(held_out) if first[0] == second[0]]
    returning = [person for person, _ in changes]
    if (margin := conformal_margin(np.array([error for _, error in changes]), returning)) is not None:
        return margin, len(set(returning))
    margin = conformal_margin(np.array([error for *_, error in held_out]), [person for person, *_ in held_out])
    return margin and math.sqrt(2) * margin, 0


def input_subsets(inputs: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Every combination that an interview can come with, fullest first. It always has its text."""
    for size in range(len(inputs), 0, -1):
        yield from (subset for subset in combinations(inputs, size) if "text" in subset or "text" not in inputs)
