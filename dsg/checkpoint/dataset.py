"""A summarised dataset, read for training or evaluation."""

from dataclasses import dataclass
from pathlib import Path

from datasets_dsg.folder import interviews_of, read_dataset, read_manifest
from datasets_dsg.manifest import Manifest
from datasets_dsg.record import Interview
from modeling_dsg import DsgError


@dataclass(frozen=True)
class SummarizedDataset:
    manifest: Manifest
    interviews: list[Interview]

    @classmethod
    def read(cls, data: str | Path) -> "SummarizedDataset":
        manifest = read_manifest(data)
        interviews = interviews_of(read_dataset(data), manifest.caveat)
        if any(interview.summaries is None for interview in interviews):
            raise DsgError(f"{data} has no summaries yet. Run: dsg summarize {data}")
        return cls(manifest, interviews)
