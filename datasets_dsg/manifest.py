"""What a dataset records about itself, in its card's front matter."""

from dataclasses import dataclass, field

DATASET_FORMAT = 2


@dataclass(frozen=True)
class Manifest:
    corpus: str
    scale: str
    simulated: bool
    # The feature set of each modality.
    features: dict[str, str]
    splits_given: bool
    caveat: str
    excluded: list[str]
    # Tells that two datasets were prepared from the same place, without saying where.
    origin: str
    # Each step's key: a digest of its inputs, its options and its method's version. Empty until the step has run.
    prepared: str
    screened: str = ""
    summarized: str = ""
    # How many people were left out because they withdrew their consent. Their ids are not kept.
    withdrawn: int = 0
    # How names and the like were replaced; empty if they were not.
    redacted: str = ""
    # What the source holds that is no interview, and was left out.
    notes: list[str] = field(default_factory=list)
    # Each split's digest, which is also in its file's name.
    splits: dict[str, str] = field(default_factory=dict)
    format_version: int = DATASET_FORMAT

    @property
    def files(self) -> dict[str, str]:
        return {split: f"data/{split}-{contents}.parquet" for split, contents in self.splits.items()}
