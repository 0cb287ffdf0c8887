"""Which rows a fit learns from, and which it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datasets_dsg.folder import Manifest
from datasets_dsg.splits import person_folds
from modeling_dsg import DsgError
from modeling_dsg.store import digest

from ..checkpoint.corpus import Row


@dataclass(frozen=True)
class Partition:
    # Labelled rows that are open to training.
    rows: list[Row]
    # For each outer fold, which of them it tests. Empty without cross-validation.
    folds: list[NDArray[np.bool_]]


def has_official_folds(rows: Sequence[Row]) -> bool:
    return any(row["test_folds"] for row in rows)


def partition(rows: Sequence[Row], manifest: Manifest, cv: int | None) -> Partition:
    """A test split that the source gave is never used. One that `prepare` drew joins cross-validation."""
    official = has_official_folds(rows)
    keeps_test = manifest.splits_given or not cv
    used = [row for row in rows if row["score"] is not None and not (keeps_test and row["split"] == "test")]
    if not used:
        raise DsgError("The dataset has no labelled interview outside the test split, so there is nothing to learn.")
    if official:
        numbers = range(1, max(fold for row in rows for fold in row["test_folds"]) + 1)
        if cv not in (None, 5):
            raise DsgError("This corpus has five official folds, which are always used. Leave --cv out.")
        folds = [np.array([number in row["test_folds"] for row in used]) for number in numbers]
        return Partition(used, [fold for fold in folds if fold.any()])
    if not cv:
        return Partition(used, [])
    fold_of = person_folds([row["person"] for row in used], cv, "outer")
    # Within a fold there is no validation split: all the other people train.
    return Partition([row | {"split": "train"} for row in used], [fold_of == fold for fold in range(cv)])


def people_digest(rows: Sequence[Row]) -> str:
    """Recognises a set of interviews again, and reveals nothing about any one of them."""
    return digest(sorted((row["person"], row["text"]) for row in rows))
