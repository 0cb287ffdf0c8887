"""Refuses to test a model on people it was trained on. A checkpoint holds no ids, so its record must tell."""

from collections.abc import Sequence
from typing import Any

from datasets_dsg.folder import Manifest
from modeling_dsg import DsgError

from ..checkpoint.corpus import Row
from ..training.partition import people_digest

LICENSED_CORPORA = ("edaic", "daic-woz", "cmdc")
# E-DAIC's interviews up to this id are DAIC-WOZ's, and all lie in E-DAIC's training and development sets.
LAST_SHARED_ID = 492


def is_same_source(training: dict[str, Any], manifest: Manifest) -> bool:
    if manifest.corpus in LICENSED_CORPORA:
        return training["corpus"] == manifest.corpus
    return training["data"]["origin"] == manifest.origin


def check_unseen(training: dict[str, Any], manifest: Manifest, rows: Sequence[Row], split: str) -> None:
    if {training["corpus"], manifest.corpus} == {"edaic", "daic-woz"} and any(
        int(row["id"]) <= LAST_SHARED_ID for row in rows
    ):
        raise DsgError(
            f"The model was trained on {training['corpus']}, and the {split} split of {manifest.corpus} holds the "
            "same people: all of DAIC-WOZ is in E-DAIC's training and development sets. Test on E-DAIC's test split."
        )
    seen = dict(training["data"]["people_digests"])
    # The paper's recipe uses the validation split only to size its intervals.
    if not training["settings"]["architecture"].get("use_blend") and not training["cv"]:
        seen.pop("validation", None)
    if people_digest(rows) in seen.values() or (is_same_source(training, manifest) and split in seen):
        raise DsgError(
            f"The model was trained on the people of the {split} split, so its figures there would mislead. "
            "Test on another split, or cross-validate with --cv 5."
        )
