"""Conformal intervals from the errors on rows that a model was fitted without."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import ArrayLike

from datasets_dsg.record import Interview
from modeling_dsg.scales import Scale

from ..checkpoint.applicability import FEWEST_PEOPLE
from ..checkpoint.linear import Floats

COVERAGE = 0.9
# Each true band with this many people is covered too, at a lower level.
BAND_COVERAGE, FEWEST_IN_BAND = 0.85, 20
STRETCHES = np.linspace(1, 1.4, 9)


def conformal_margin(errors: Floats, persons: ArrayLike, coverage: float = COVERAGE) -> float | None:
    """The half-width. Each person counts once, however many visits they made."""
    _, person, visits = np.unique(persons, return_inverse=True, return_counts=True)
    if len(visits) < FEWEST_PEOPLE:
        return None
    order = np.argsort(np.abs(errors))
    people_within = np.cumsum(1 / visits[person[order]])
    rank = math.ceil(round(coverage * (len(visits) + 1), 9))
    return float(np.abs(errors)[order][np.searchsorted(people_within, rank - 1e-6)])


def fit_margins(estimates: Floats, scores: Floats, persons: Sequence[str], scale: Scale) -> list[list[float]] | None:
    """The interval's reach below the estimate and its reach above, each at the scale's two ends.

    Estimates shrink towards the mean, so an interval centred on them misses people at the ends. Its centre is
    stretched away from the mean instead, by whichever factor covers every band at the least mean width.
    """
    people, ends = np.array(persons), np.array([scale.min_score, scale.max_score])
    if conformal_margin(estimates - scores, people) is None:
        return None
    bands = (scale.band_index(scores) == band for band in range(len(scale.band_names)))
    groups = [(rows, BAND_COVERAGE) for rows in bands if len(set(people[rows])) >= FEWEST_IN_BAND]
    stretches = STRETCHES if groups else STRETCHES[:1]
    groups.append((np.ones(len(scores), bool), COVERAGE))
    candidates = []
    for stretch in stretches:
        centres = scores.mean() + stretch * (estimates - scores.mean())
        margin = max(conformal_margin((centres - scores)[rows], people[rows], level) or 0 for rows, level in groups)
        lean = (stretch - 1) * (ends - scores.mean())
        width = ((centres + margin).clip(*ends) - (centres - margin).clip(*ends)).mean()
        # An interval always holds its estimate.
        candidates.append((width, np.clip([margin - lean, margin + lean], 0, None).tolist()))
    return min(candidates)[1]


def error_of_change(interviews: Sequence[Interview], estimates: Floats) -> tuple[float | None, int]:
    """The margin of an estimated change between two visits, and the returning people on whom it was measured.

    With too few of those, two visits' errors count as independent. One person's errors are usually alike, so that
    margin is too wide rather than too narrow.
    """
    held_out = sorted(
        (visit.person, visit.visit_number, estimate - visit.score)
        for visit, estimate in zip(interviews, estimates.tolist(), strict=True)
        if visit.score is not None and math.isfinite(estimate)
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
