"""Splits and folds. All of one person's visits stay on one side."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from .record import Label

TEST_SHARE = 0.2


def _draw(purpose: str, person: str) -> float:
    """A number in [0, 1) that depends on nothing but its arguments."""
    return int.from_bytes(hashlib.sha256(f"{purpose}:{person}".encode()).digest()[:8]) / 2**64


def assign_splits(labels: Sequence[Label]) -> bool:
    """Fill in each label's split, and return whether the source gave the splits."""
    placed: dict[str, Label] = {}
    for label in labels:
        label.person = label.person or label.id
        if label.split and (first := placed.setdefault(label.person, label)).split != label.split:
            raise DsgError(
                f"{label.place}: person {label.person} is in {label.split} here, and in {first.split} in "
                f"{first.place}. Put all of a person's interviews in one split."
            )
    for label in labels:
        if label.person in placed:
            label.split = placed[label.person].split
        elif not placed:
            label.split = "test" if _draw("test", label.person) < TEST_SHARE else "train"
        elif label.score is None:
            label.split = "test"
        else:
            raise DsgError(f"{label.place}: the split is blank, though other rows have one. Fill it in.")
    return bool(placed)


def person_folds(persons: Sequence[str], count: int, purpose: str) -> NDArray[np.int64]:
    """Each row's fold, from 0. Folds are equal in people, and depend on no label and no row order."""
    people = sorted(set(persons), key=lambda person: _draw(purpose, person))
    if not 2 <= count <= len(people):
        raise DsgError(f"{len(people)} labelled people cannot be divided into {count} folds.")
    fold_of = {person: rank % count for rank, person in enumerate(people)}
    return np.array([fold_of[person] for person in persons])
