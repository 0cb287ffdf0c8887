"""Decides, from each statement's scores, what an interview's findings are."""

import math
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp

from modeling_dsg.scales import ITEMS

from ..finding import LEVELS, Finding, Level
from .network import DENIED, PAST, POSSIBLE, REPORTED, SELF_HARM, URGENT, VERDICTS
from .small import Scores
from .statements import Statement

CALIBRATION = Path(__file__).with_name("calibration.toml")
FINDINGS_PER_VERDICT = 3
_SYMPTOMS = slice(SELF_HARM)
_HARM = slice(SELF_HARM, None)
# For each decision, the items that it is made for and the verdicts that speak for it.
DECISIONS = {
    "reported": (_SYMPTOMS, [REPORTED]),
    "denied": (_SYMPTOMS, [DENIED]),
    "past": (_SYMPTOMS, [PAST]),
    "flag": (_HARM, [PAST, REPORTED, POSSIBLE, URGENT]),
    "clear_flag": (_HARM, [PAST, REPORTED, URGENT]),
    "harm_denied": (_HARM, [DENIED]),
}
_LEVELS: dict[int, Level] = {PAST: "past", REPORTED: "thoughts", POSSIBLE: "possible", URGENT: "urgent"}


@dataclass(frozen=True)
class Calibration:
    """A logistic model of one decision. Of many statements some are misread, so the interview's length counts."""

    intercept: float
    per_log_odds: float
    per_log_length: float

    def __call__(self, odds: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        return expit(self.intercept + self.per_log_odds * odds + self.per_log_length * math.log(max(1, length)))


@cache
def calibrations() -> dict[str, Calibration]:
    return {name: Calibration(**table) for name, table in tomllib.loads(CALIBRATION.read_text("utf-8")).items()}


def log_odds(scores: Scores, decision: str) -> NDArray[np.float32]:
    """(statements, items of that decision)"""
    items, verdicts = DECISIONS[decision]
    speaks_for = np.isin(range(len(VERDICTS)), verdicts)
    return logsumexp(scores[:, items, speaks_for], 2) - logsumexp(scores[:, items, ~speaks_for], 2)


def _probabilities(scores: Scores, decision: str, length: int) -> NDArray[np.float32]:
    return calibrations()[decision](log_odds(scores, decision), length)


def finding_of(statement: Statement, item: int, verdict: int, probability: float = 1.0) -> Finding:
    turn, start, end = astuple(statement.place)
    level = _LEVELS.get(verdict, "none") if item == SELF_HARM else "none"
    return Finding(
        turn,
        start,
        end,
        ITEMS[item],
        "denied" if verdict == DENIED else "reported",
        "past" if verdict == PAST else "now",
        round(float(probability), 4),
        level,
    )


def symptom_findings(said: Sequence[Statement], scores: Scores) -> Iterator[Finding]:
    for verdict in (REPORTED, DENIED, PAST):
        probabilities = _probabilities(scores, VERDICTS[verdict], len(said))
        for index, item in np.argwhere(probabilities >= 0.5):
            yield finding_of(said[index], item, verdict, probabilities[index, item])


def self_harm_findings(said: Sequence[Statement], scores: Scores, length: int) -> Iterator[Finding]:
    """`length` is the number of statements in the whole interview."""
    flag, clear, denied = (_probabilities(scores, name, length)[:, 0] for name in ("flag", "clear_flag", "harm_denied"))
    for index, statement in enumerate(said):
        if flag[index] >= max(0.5, denied[index]):
            verdict = _kind_of_talk(scores[index, SELF_HARM]) if clear[index] >= 0.5 else POSSIBLE
            yield finding_of(statement, SELF_HARM, verdict, flag[index])
        elif denied[index] >= 0.5:
            yield finding_of(statement, SELF_HARM, DENIED, denied[index])


def _kind_of_talk(scores: Scores) -> int:
    if scores[PAST] > np.logaddexp(scores[REPORTED], scores[URGENT]):
        return PAST
    return URGENT if scores[URGENT] > scores[REPORTED] else REPORTED


def item_probabilities(scores: Scores) -> tuple[float, ...]:
    """For each item, how likely it is that the interview reports it. The trained score weighs faint signs too."""
    reported = np.hstack([_probabilities(scores, name, len(scores)) for name in ("reported", "clear_flag")])
    return tuple(round(float(probability), 4) for probability in reported.max(0, initial=0))


def best_findings(found: Iterable[Finding]) -> tuple[Finding, ...]:
    """All talk of self-harm, and the few most certain findings of each other kind, in the interview's order.

    A statement says one thing of an item. Where two readers differ on it, the graver or the more certain holds.
    """

    def kind(finding: Finding) -> tuple[str, str, str]:
        return finding.item, finding.status, finding.time

    by_statement: dict[tuple[int, int, str], Finding] = {}
    for finding in sorted(found, key=lambda finding: (LEVELS.index(finding.level), -finding.probability)):
        by_statement.setdefault((finding.turn, finding.start, finding.item), finding)
    kept = [
        finding
        for _, alike in groupby(sorted(by_statement.values(), key=kind), kind)
        for rank, finding in enumerate(alike)
        if rank < FINDINGS_PER_VERDICT or finding.level != "none"
    ]
    return tuple(sorted(kept, key=astuple))
