"""A dataset on disk: Parquet files, and a card whose front matter is the manifest."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet
import yaml
from datasets import Dataset, DatasetDict, Features

from modeling_dsg.errors import DsgError
from modeling_dsg.store import digest

from .card import dataset_card, describe_dataset
from .interview import FRAME_MODALITIES, ROWS_PER_WRITE, Interview
from .manifest import DATASET_FORMAT, Manifest
from .private_files import private_file, write_private

CARD = "README.md"


def find_manifest(folder: Path) -> Manifest | None:
    card = folder / CARD
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    try:
        manifest = yaml.safe_load(text.partition("\n---\n")[0])["dsg"]
    except (yaml.YAMLError, TypeError, KeyError):
        return None
    if not isinstance(manifest, dict):
        return None
    if (version := manifest.get("format_version")) not in range(1, DATASET_FORMAT + 1):
        raise DsgError(
            f"The dataset {folder} has format version {version}, and this release of DSG reads up to version "
            f"{DATASET_FORMAT}. Upgrade DSG to open it."
        )
    try:
        return Manifest(**manifest)
    except TypeError:
        raise DsgError(f"{card} has been altered. Restore it, or delete {folder} and run dsg prepare again.") from None


def read_manifest(folder: str | Path) -> Manifest:
    if (manifest := find_manifest(Path(folder))) is None:
        raise DsgError(f"{folder} is not a DSG dataset. Make one with: dsg prepare SOURCE --out DATA")
    return manifest


def read_dataset(folder: str | Path) -> DatasetDict:
    """Like `load_dataset`, but without leaving a copy of the rows in the Hugging Face cache."""
    manifest, splits = read_manifest(folder), {}
    if path := damaged_file(Path(folder), manifest):
        raise DsgError(f"{path} is missing, damaged or altered. Run dsg prepare again, which makes it anew.")
    for split, name in manifest.files.items():
        table = pyarrow.parquet.read_table(Path(folder, name))
        if "visit" not in table.column_names:  # Format 1 had no visits.
            table = table.add_column(2, "visit", pyarrow.repeat("", len(table)))
            table = table.add_column(3, "visit_number", pyarrow.repeat(pyarrow.scalar(0, "int32"), len(table)))
        splits[split] = Dataset(table, fingerprint=digest(name))
    return DatasetDict(splits)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def damaged_file(folder: Path, manifest: Manifest) -> Path | None:
    """A file of the dataset that is no longer as it was written."""
    paths = {folder / name: manifest.splits[split] for split, name in manifest.files.items()}
    return next((path for path, written in paths.items() if not path.is_file() or _file_digest(path) != written), None)


def with_columns(
    splits: Mapping[str, Dataset], features: Features, columns_by_id: Mapping[str, Mapping[str, Any]]
) -> DatasetDict:
    """The splits with a step's columns, in place of any earlier ones. No cache gets a copy."""
    result = DatasetDict()
    for split, rows in splits.items():
        own = [{name: columns_by_id[row_id][name] for name in features} for row_id in rows["id"]]
        added = pyarrow.Table.from_pylist(own, schema=features.arrow_schema)
        table = rows.with_format("arrow")[:]
        columns = {name: table[name] for name in table.column_names} | {name: added[name] for name in features}
        schema = Features(rows.features | features).arrow_schema
        result[split] = Dataset(pyarrow.table(columns).cast(schema), fingerprint=digest(rows._fingerprint, own))
    return result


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
    return describe_dataset(read_dataset(folder), read_manifest(folder))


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
    manifest = replace(manifest, splits={}, format_version=DATASET_FORMAT)
    for split, rows in splits.items():
        staged = folder / "data" / f".{split}-{os.getpid()}.partial"
        with private_file(staged) as temporary:
            rows.to_parquet(temporary, batch_size=ROWS_PER_WRITE)
        manifest.splits[str(split)] = _file_digest(staged)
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
