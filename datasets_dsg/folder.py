"""A dataset on disk: Parquet files, and a card that describes them and whose front matter is the manifest."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet
import yaml
from datasets import Dataset, DatasetDict

from modeling_dsg.errors import DsgError, check_format
from modeling_dsg.scales import Scale, get_scale

from . import upgrade
from .outputs import OutputFolder, file_digest, private_file
from .record import FRAME_MODALITIES, SIMULATED_NOTICE, SPLITS, Interview, interviews_of, splits_of
from .runtime.store import digest

CARD = "README.md"
DATASET_FORMAT = 3
# Rows wait in memory until they are written, and one with CNN features takes megabytes.
ROWS_PER_WRITE = 32
MOST_IDS_LISTED = 20


@dataclass(frozen=True)
class Manifest:
    """What a dataset records about itself."""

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


def find_manifest(folder: Path) -> Manifest | None:
    card = folder / CARD
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    try:
        fields = yaml.safe_load(text.partition("\n---\n")[0])["dsg"]
    except (yaml.YAMLError, TypeError, KeyError):
        return None
    if not isinstance(fields, dict):
        return None
    check_format(fields.get("format_version"), DATASET_FORMAT, f"The dataset {folder}")
    try:
        return Manifest(**upgrade.manifest(fields, folder))
    except (TypeError, KeyError):
        raise DsgError(f"{card} has been altered. Restore it, or delete {folder} and run dsg prepare again.") from None


def read_manifest(folder: str | Path) -> Manifest:
    if (manifest := find_manifest(Path(folder))) is None:
        raise DsgError(f"{folder} is not a DSG dataset. Make one with: dsg prepare SOURCE --out DATA")
    return manifest


def read_dataset(folder: str | Path) -> DatasetDict:
    """Like `load_dataset`, but without leaving a copy of the rows in the Hugging Face cache."""
    manifest, splits = read_manifest(folder), DatasetDict()
    if path := damaged_file(Path(folder), manifest):
        raise DsgError(f"{path} is missing, damaged or altered. Run dsg prepare again, which makes it anew.")
    for split, name in manifest.files.items():
        # Not on Arrow's threads, which can abort a process that exits right afterwards.
        with pyarrow.parquet.ParquetFile(Path(folder, name), pre_buffer=False) as file:
            table = file.read(use_threads=False)
        splits[split] = Dataset(upgrade.rows(table, manifest.simulated), fingerprint=digest(name))
    return splits


def damaged_file(folder: Path, manifest: Manifest) -> Path | None:
    """A file of the dataset that is no longer as it was written."""
    paths = {folder / name: manifest.splits[split] for split, name in manifest.files.items()}
    return next((path for path, written in paths.items() if not path.is_file() or _file_digest(path) != written), None)


def _file_digest(path: Path) -> str:
    return file_digest(path)[:16]


@dataclass(frozen=True)
class StoredDataset:
    """The interviews of a dataset folder. Its files are derived from them."""

    path: Path
    manifest: Manifest
    interviews: list[Interview]

    @classmethod
    def read(cls, path: str | Path) -> "StoredDataset":
        manifest = read_manifest(path)
        return cls(Path(path), manifest, interviews_of(read_dataset(path), manifest.caveat))

    def describe(self) -> str:
        return _describe(self.interviews, self.manifest)


def check_writable(folder: Path) -> None:
    """Refuse a folder whose README somebody else wrote."""
    is_ours = find_manifest(folder) or OutputFolder(folder).written(CARD)
    if folder.is_file() or ((folder / CARD).exists() and not is_ours):
        raise DsgError(f"{folder} exists and is not a DSG dataset. Choose a new folder for --out.")


def write_dataset(interviews: Sequence[Interview], manifest: Manifest, folder: OutputFolder) -> StoredDataset:
    """Write new files, then switch the card to them, so a reader sees the old dataset or the new one.

    `load_dataset` keys its cache by the card's front matter alone. File names that hold a digest keep it fresh.
    """
    folder.check([CARD], manifest.origin)
    interviews = sorted(interviews, key=lambda interview: SPLITS.index(interview.split))
    manifest = replace(manifest, splits={}, format_version=DATASET_FORMAT)
    for split, rows in splits_of(interviews).items():
        # A file's name holds its digest, which is known only once it is written.
        staged = folder.path / f".{split}-{os.getpid()}.partial"
        with private_file(staged) as temporary:
            rows.to_parquet(temporary, batch_size=ROWS_PER_WRITE)
        try:
            manifest.splits[str(split)] = _file_digest(staged)
            # No copy of damaged rows is kept: it would be one more place that holds people's words.
            folder.accept_changes(manifest.files[split])
            with folder.file(manifest.files[split], manifest.origin) as temporary:
                staged.replace(temporary)
        finally:
            staged.unlink(missing_ok=True)
    folder.write(CARD, _card(interviews, manifest), manifest.origin)
    remove_rows(folder, keeping=manifest)
    return StoredDataset(folder.path, manifest, interviews)


def remove_rows(folder: OutputFolder, keeping: Manifest | None = None) -> None:
    """Delete the Parquet files that DSG wrote, but for those that this manifest names."""
    written = {name for name in folder.recorded() if name.startswith("data/") and name.endswith(".parquet")}
    folder.remove(written - set(keeping.files.values() if keeping else ()), keep_changed=False)


def _card(interviews: Sequence[Interview], manifest: Manifest) -> str:
    data_files = [{"split": split, "path": name} for split, name in manifest.files.items()]
    metadata = {
        "tags": ["dsg", "depression", "synthetic"] if manifest.simulated else ["dsg", "depression"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dsg": asdict(manifest),
    }
    text = _describe(interviews, manifest)
    if summaries := [interview.summaries for interview in interviews if interview.summaries]:
        record, failed = json.loads(summaries[0].summarized_by), sum(bool(one.summary_problem) for one in summaries)
        text += f"\nSummaries: {record['llm']['name']}, prompts version {record['prompts']['version']}, {failed} masked"
    privacy = "" if manifest.simulated else "These rows are real people's health statements. Keep them private.\n\n"
    # Indented as code, so that markup in an id stays text.
    return (
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n"
        f"# {'Simulated interviews' if manifest.simulated else 'Interviews'} prepared with DSG\n\n{privacy}"
        + re.sub("^", "    ", text.replace("\r", " "), flags=re.MULTILINE)
        + "\n\nOpen this folder with `datasets.load_dataset`. It is for research, and supports no diagnosis.\n"
    )


def _describe(interviews: Sequence[Interview], manifest: Manifest) -> str:
    scale = get_scale(manifest.scale)
    lines = [
        SIMULATED_NOTICE if manifest.simulated else "",
        f"{manifest.corpus}, {scale.title}",
        *(line for split in manifest.splits for line in _split_lines(split, interviews, scale)),
        f"Left out with --exclude: {', '.join(manifest.excluded)}" if manifest.excluded else "",
        f"People left out because they withdrew: {manifest.withdrawn}" if manifest.withdrawn else "",
        *manifest.notes,
        f"Redacted with {manifest.redacted}. That is no promise of anonymity." if manifest.redacted else "",
        *_interview_lines(interviews),
        manifest.caveat,
    ]
    return "\n".join(filter(None, lines))


def _split_lines(split: str, everybody: Sequence[Interview], scale: Scale) -> Iterator[str]:
    interviews = [interview for interview in everybody if interview.split == split]
    scores = np.array([interview.score for interview in interviews if interview.score is not None])
    people = len({interview.person for interview in interviews})
    yield f"{split}: {people} people, {len(interviews)} interviews, {len(interviews) - len(scores)} unlabelled"
    if len(scores):
        bands = Counter(scale.band_index(scores))
        counts = ", ".join(f"{bands[band]} {name}" for band, name in enumerate(scale.band_names))
        yield f"  scores {scores.min():g} to {scores.max():g}, mean {scores.mean():.1f}: {counts}"


def _interview_lines(interviews: Sequence[Interview]) -> Iterator[str]:
    if visits := Counter(interview.visit for interview in interviews if interview.visit):
        yield "Visits: " + ", ".join(f"{visit} ({count})" for visit, count in list(visits.items())[:MOST_IDS_LISTED])
    for modality in FRAME_MODALITIES:
        lacking = [interview.id for interview in interviews if not len(getattr(interview, modality).values)]
        if len(lacking) == len(interviews):
            yield f"No {modality}."
        elif lacking:
            yield f"No {modality} for {len(lacking)}: {listed_ids(lacking)}"
    repairs = defaultdict(list)
    for interview in sorted(interviews, key=lambda interview: interview.id):
        for note in interview.repairs:
            repairs[note].append(interview.id)
    yield f"Repairs: {sum(map(len, repairs.values())) or 'none'}"
    yield from (f"  {listed_ids(ids)}: {note}" for note, ids in repairs.items())


def listed_ids(ids: Sequence[str]) -> str:
    more = len(ids) - MOST_IDS_LISTED
    return ", ".join(sorted(ids)[:MOST_IDS_LISTED]) + (f" and {more} more" if more > 0 else "")
