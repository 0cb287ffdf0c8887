"""A dataset folder that is read once, and to which each step adds its columns."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from datasets import Features

from datasets_dsg.findings import Finder
from datasets_dsg.findings.columns import FINDING_FEATURES
from datasets_dsg.folder import interviews_of, read_dataset, read_manifest, with_columns, write_dataset
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError


class DatasetFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest, self.splits = read_manifest(path), read_dataset(path)
        self.interviews = interviews_of(self.splits, self.manifest.caveat)

    def store(self, features: Features, columns_by_id: Mapping[str, Mapping[str, object]], **keys: str) -> None:
        """Write a step's columns, with its key under the manifest's field for that step."""
        if read_manifest(self.path) != self.manifest:
            raise DsgError(f"{self.path} has changed meanwhile. The replies are cached: run this command once more.")
        self.splits = with_columns(self.splits, features, columns_by_id)
        self.manifest = write_dataset(self.splits, replace(self.manifest, **keys), self.path)  # type: ignore[arg-type]
        self.interviews = interviews_of(self.splits, self.manifest.caveat)

    def add_findings(self, finder: Finder) -> bool:
        """Read the interviews whose findings are not this finder's. Returns False if that changes nothing."""
        findings = {own.id: own.findings for own in self.interviews if own.findings}
        stale = [own for own in self.interviews if not own.findings or own.findings.found_by != finder.found_by]
        if stale:
            findings |= zip((own.id for own in stale), finder.find(stale), strict=True)
        columns = {name: own.columns() for name, own in findings.items()}
        # A digest of the findings themselves, so that later steps run again exactly when they change.
        if (key := digest(columns)) == self.manifest.screened:
            return False
        self.store(FINDING_FEATURES, columns, screened=key)
        return True
