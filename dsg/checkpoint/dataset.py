"""A summarised dataset, read for training or evaluation."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset, DatasetDict
from datasets.config import DATASET_STATE_JSON_FILENAME, DATASETDICT_JSON_FILENAME
from pyarrow.parquet import read_table

from datasets_dsg.folder import Manifest, read_dataset, read_manifest
from datasets_dsg.record import SPLITS, Interview, interviews_of
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError


@dataclass(frozen=True)
class SummarizedDataset:
    manifest: Manifest
    interviews: list[Interview]

    @classmethod
    def read(cls, data: str | Path | DatasetDict) -> "SummarizedDataset":
        """From DSG's folder, or from splits that were changed with `datasets`, as they are or saved."""
        if splits := data if isinstance(data, DatasetDict) else _saved_splits(Path(data).expanduser()):
            dataset = cls._from_splits(splits, "The dataset" if splits is data else str(data))
        else:
            manifest = read_manifest(str(data))
            dataset = cls(manifest, interviews_of(read_dataset(str(data)), manifest.caveat))
        if any(interview.summaries is None for interview in dataset.interviews):
            raise DsgError(f"{data} has no summaries yet. Run: dsg summarize {data}")
        return dataset

    @classmethod
    def _from_splits(cls, splits: DatasetDict, name: str) -> "SummarizedDataset":
        """All that is known of such a dataset is in its rows."""
        if unknown := splits.keys() - set(SPLITS):
            raise DsgError(f"{name} has a split called {min(unknown)}. Call its splits {', '.join(SPLITS)}.")
        try:
            interviews = interviews_of(splits.with_format(None))
        except (KeyError, ValueError) as error:
            raise DsgError(f"{name} lacks one of DSG's columns ({error}). Keep them all when you map it.") from None
        scales = {interview.scale for interview in interviews}
        if len(scales) != 1:
            raise DsgError(f"{name} must hold interviews on one scale, and has {len(scales)}. Filter it.")
        split_of = {interview.person: interview.split for interview in interviews}
        if twice := [interview.person for interview in interviews if split_of[interview.person] != interview.split]:
            raise DsgError(f"{name} has person {twice[0]} in two splits. Put all of a person's interviews in one.")
        contents = {
            split: _contents_digest([interview for interview in interviews if interview.split == split])
            for split in map(str, splits)
        }
        manifest = Manifest(
            corpus="table",
            scale=scales.pop(),
            simulated=all(interview.simulated for interview in interviews),
            features={},
            splits_given=True,
            caveat="",
            excluded=[],
            origin=digest(sorted(split_of.items())),
            prepared="",
            splits=contents,
        )
        return cls(manifest, interviews)

    def in_split(self, split: str) -> list[Interview]:
        return [interview for interview in self.interviews if interview.split == split]

    @property
    def llm(self) -> str:
        """The name of the LLM that wrote the summaries."""
        summaries = next(interview.summaries for interview in self.interviews if interview.summaries)
        return json.loads(summaries.summarized_by)["llm"]["name"]


def _saved_splits(folder: Path) -> DatasetDict:
    """What `save_to_disk` wrote, or `to_parquet` under the splits' names. Neither leaves a copy in any cache."""
    if (folder / DATASETDICT_JSON_FILENAME).is_file():
        return DatasetDict.load_from_disk(folder)
    if (folder / DATASET_STATE_JSON_FILENAME).is_file():
        rows = Dataset.load_from_disk(folder)
        return DatasetDict({str(rows.split or "train"): rows})
    paths = {split: folder / f"{split}.parquet" for split in SPLITS}
    return DatasetDict({split: Dataset(read_table(path)) for split, path in paths.items() if path.is_file()})


def _contents_digest(interviews: Sequence[Interview]) -> str:
    running = hashlib.sha256()
    for interview in interviews:
        running.update(
            json.dumps(interview.row(), default=lambda steps: hashlib.sha256(steps.tobytes()).hexdigest()).encode()
        )
    return running.hexdigest()[:16]
