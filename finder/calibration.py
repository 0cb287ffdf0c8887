"""Fits each decision's calibration, on dialogues that trained nothing, set inside talk of every length."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import numpy as np
from sklearn.linear_model import LogisticRegression

from datasets_dsg.findings.network import VERDICTS
from datasets_dsg.findings.small import Scores, SmallFinder
from datasets_dsg.findings.verdicts import CALIBRATION, DECISIONS, log_odds

from .dialogues import read_all
from .examples import Allowed, labelled_statements

# In statements. An hour's interview has about 600.
LENGTHS = (1, 60, 200, 600)
SHORTEST_BACKGROUND = 22
# How much worse it is to miss every interview that has a finding than to invent one in every interview that has none.
WORTH = {"reported": 0.16, "denied": 0.03, "past": 0.05, "flag": 1.6, "clear_flag": 0.25, "harm_denied": 0.03}


def _interviews(decision: str, read: Sequence[tuple[Scores, Allowed]]) -> Iterator[tuple[float, float, bool]]:
    """For each dialogue, item and length: the highest log odds, the log of the length, and whether the labels agree."""
    items, verdicts = DECISIONS[decision]
    speaks_for, random = np.isin(range(len(VERDICTS)), verdicts), Random(0)
    highest = np.array([log_odds(scores, decision).max(0) for scores, _ in read])
    is_so = np.array([(~allowed[:, items, ~speaks_for].any(2)).any(0) for _, allowed in read])
    may_be_so = np.array([allowed[:, items, speaks_for].any((0, 2)) for _, allowed in read])
    sizes = np.array([len(scores) for scores, _ in read])
    for item in range(highest.shape[1]):
        background = np.flatnonzero(~may_be_so[:, item] & (sizes >= SHORTEST_BACKGROUND)).tolist()
        for index in np.flatnonzero(is_so[:, item] | ~may_be_so[:, item]):
            joined = [int(index)]
            for length in LENGTHS:
                while sizes[joined].sum() < length:
                    joined.append(random.choice(background))
                yield highest[joined, item].max(), np.log(sizes[joined].sum()), is_so[index, item]


def fit(read: Sequence[tuple[Scores, Allowed]]) -> str:
    tables = ["# Written by: python -m finder calibrate DATA\n"]
    for decision, worth in WORTH.items():
        rows = np.array(list(_interviews(decision, read)))
        share = rows[:, 2].mean()
        model = LogisticRegression(class_weight={0: 1 / (1 - share), 1: worth / share}).fit(rows[:, :2], rows[:, 2])
        values = zip(("intercept", "per_log_odds", "per_log_length"), [*model.intercept_, *model.coef_[0]], strict=True)
        tables.append(f"[{decision}]\n" + "".join(f"{name} = {value:.3f}\n" for name, value in values))
    return "\n".join(tables)


def calibrate(data: Path) -> None:
    labelled = (labelled_statements(dialogue.lines) for dialogue in read_all(data, "calibration"))
    said, allowed = zip(*(pair for pair in labelled if pair[0]), strict=True)
    CALIBRATION.write_text(fit(list(zip(SmallFinder().scores(said), allowed, strict=True))), "utf-8")
