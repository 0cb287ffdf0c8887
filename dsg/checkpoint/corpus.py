"""A summarised dataset as plain rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset

from datasets_dsg.folder import Manifest, read_dataset, read_manifest
from datasets_dsg.interview import FRAME_MODALITIES
from datasets_dsg.summaries.columns import SUMMARY_FEATURES
from modeling_dsg import DsgError

Row = dict[str, Any]


def rows_of(splits: Mapping[str, Dataset]) -> list[Row]:
    """Plain rows that know their split, with arrays for audio and video."""
    rows = []
    for split, dataset in splits.items():
        arrays = dataset.select_columns(list(FRAME_MODALITIES)).with_format("numpy")
        plain = dataset.remove_columns(list(FRAME_MODALITIES)).to_list()
        rows += [row | frames | {"split": str(split)} for row, frames in zip(plain, arrays, strict=True)]
    return rows


@dataclass(frozen=True)
class Corpus:
    """A summarised dataset, read for training or evaluation."""

    manifest: Manifest
    rows: list[Row]

    @classmethod
    def read(cls, data: str | Path) -> "Corpus":
        manifest, splits = read_manifest(data), read_dataset(data)
        if any(set(SUMMARY_FEATURES) - set(split.column_names) for split in splits.values()):
            raise DsgError(f"{data} has no summaries yet. Run: dsg summarize {data}")
        return cls(manifest, rows_of(splits))
