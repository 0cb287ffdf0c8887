"""Which interviews a fit learns from, and which it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from datasets_dsg.folder import Manifest
from datasets_dsg.record import Interview
from datasets_dsg.splits import person_folds
from modeling_dsg import DsgError


@dataclass(frozen=True)
class Partition:
    # Those that are labelled and open to training.
    interviews: list[Interview]
    # For each outer fold, which of them it tests. Empty without cross-validation.
    folds: list[NDArray[np.bool_]]


def has_official_folds(interviews: Sequence[Interview]) -> bool:
    return any(interview.test_folds for interview in interviews)


def partition(interviews: Sequence[Interview], manifest: Manifest, cv: int | None) -> Partition:
    """A test split that the source gave is never used. One that `prepare` drew joins cross-validation."""
    keeps_test = manifest.splits_given or not cv
    used = [
        interview
        for interview in interviews
        if interview.score is not None and not (keeps_test and interview.split == "test")
    ]
    if not used:
        raise DsgError(
            "The dataset has no labelled interview outside the test split, so there is nothing to learn. "
            "Give the source a score column, or use dsg screen, which needs none."
        )
    if has_official_folds(interviews):
        numbers = range(1, max(fold for interview in interviews for fold in interview.test_folds) + 1)
        if cv not in (None, 5):
            raise DsgError("This corpus has five official folds, which are always used. Leave --cv out.")
        folds = [np.array([number in interview.test_folds for interview in used]) for number in numbers]
        return Partition(used, [fold for fold in folds if fold.any()])
    if not cv:
        return Partition(used, [])
    fold_of = person_folds([interview.person for interview in used], cv, "outer")
    # Within a fold there is no validation split: all the other people train.
    return Partition([replace(interview, split="train") for interview in used], [fold_of == fold for fold in range(cv)])
