"""A dataset on disk: Parquet files, and a card whose front matter is the manifest."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pyarrow.parquet
import yaml
from datasets import Dataset, DatasetDict

from modeling_dsg.errors import DsgError
from modeling_dsg.store import check_format, digest

from .account import account_in, dataset_card
from .interview import FRAME_MODALITIES, ROWS_PER_WRITE, Interview
from .private_files import private_file, write_private

DATASET_FORMAT = 1
CARD = "README.md"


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
    # Digests of the inputs and options of `prepare` and of `summarize`.
    prepared: str
    summarized: str = ""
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
        manifest = yaml.safe_load(text.partition("\n---\n")[0])["dsg"]
    except (yaml.YAMLError, TypeError, KeyError):
        return None
    check_format(manifest.get("format_version"), DATASET_FORMAT, f"The dataset {folder}")
    return Manifest(**manifest)


def read_manifest(folder: str | Path) -> Manifest:
    if (manifest := find_manifest(Path(folder))) is None:
        raise DsgError(f"{folder} is not a DSG dataset. Make one with: dsg prepare SOURCE --out DATA")
    return manifest


def read_dataset(folder: str | Path) -> DatasetDict:
    """Like `load_dataset`, but without leaving a copy of the rows in the Hugging Face cache."""
    splits = {}
    for split, name in read_manifest(folder).files.items():
        path = Path(folder, name)
        try:
            splits[split] = Dataset(pyarrow.parquet.read_table(path), fingerprint=digest(name))
        except (OSError, pyarrow.ArrowException):
            raise DsgError(f"{path} is missing or damaged. Run dsg prepare again.") from None
    return DatasetDict(splits)


def interviews_of(splits: Mapping[str, Dataset], caveat: str = "") -> list[Interview]:
    interviews = []
    for split, rows in splits.items():
        arrays = rows.select_columns(list(FRAME_MODALITIES)).with_format("numpy")
        plain = rows.remove_columns(list(FRAME_MODALITIES)).to_list()
        interviews += [
            Interview.from_row(row | frames, str(split), caveat) for row, frames in zip(plain, arrays, strict=True)
        ]
    return interviews


def read_account(folder: Path) -> str:
    """What the card says of the rows, which spares reading them."""
    return account_in((folder / CARD).read_text("utf-8-sig").partition("\n---\n")[2])


def check_writable(folder: Path) -> None:
    """Refuse a folder whose README is somebody's own."""
    if folder.is_file() or ((folder / CARD).exists() and find_manifest(folder) is None):
        raise DsgError(f"{folder} exists and is not a DSG dataset. Choose a new folder for --out.")


def write_dataset(splits: Mapping[str, Dataset], manifest: Manifest, folder: str | Path) -> Manifest:
    """Write new files, then switch the card to them, so a reader sees the old dataset or the new one.

    `load_dataset` keys its cache by the card's front matter alone. File names that hold a digest keep it fresh.
    """
    folder = Path(folder)
    check_writable(folder)
    earlier = find_manifest(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    manifest = replace(manifest, splits={})
    for split, rows in splits.items():
        staged = folder / "data" / f".{split}-{os.getpid()}.partial"
        with private_file(staged) as temporary:
            rows.to_parquet(temporary, batch_size=ROWS_PER_WRITE)
        with staged.open("rb") as file:
            manifest.splits[str(split)] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        staged.replace(folder / manifest.files[split])

    data_files = [{"split": split, "path": name} for split, name in manifest.files.items()]
    metadata = {
        "tags": ["dsg", "depression", *["synthetic"] * manifest.simulated],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dsg": asdict(manifest),
    }
    write_private(
        folder / CARD, f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n{dataset_card(splits, manifest)}"
    )
    for name in set(earlier.files.values() if earlier else ()) - set(manifest.files.values()):
        if (folder / name).parent == folder / "data":
            (folder / name).unlink(missing_ok=True)
    return manifest
