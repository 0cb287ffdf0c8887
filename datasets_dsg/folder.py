"""A dataset on disk: Parquet files, and a card whose front matter is the manifest."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet
import yaml
from datasets import Dataset, DatasetDict, Features

from modeling_dsg.errors import DsgError, check_format

from .card import dataset_card
from .manifest import DATASET_FORMAT, Manifest
from .outputs import OutputFolder, file_digest
from .private_files import private_file
from .record import FRAME_MODALITIES, ROWS_PER_WRITE, SIMULATED_PREFIX, Interview
from .runtime.store import digest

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
    check_format(manifest.get("format_version"), DATASET_FORMAT, f"The dataset {folder}")
    try:
        found = Manifest(**manifest)
    except TypeError:
        raise DsgError(f"{card} has been altered. Restore it, or delete {folder} and run dsg prepare again.") from None
    # Release 0.1 called a study simulated if any one of its interviews was.
    if found.format_version == 1 and found.simulated and not damaged_file(folder, found):
        ids = (pyarrow.parquet.read_table(folder / name, columns=["id"])["id"] for name in found.files.values())
        return replace(
            found, simulated=all(own.startswith(SIMULATED_PREFIX) for some in ids for own in some.to_pylist())
        )
    return found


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
        if not manifest.simulated:
            table = table.set_column(
                table.column_names.index("simulated"), "simulated", pyarrow.repeat(False, len(table))
            )
        splits[split] = Dataset(table, fingerprint=digest(name))
    return DatasetDict(splits)


def _file_digest(path: Path) -> str:
    return file_digest(path)[:16]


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


def check_writable(folder: Path) -> None:
    """Refuse a folder whose README is somebody's own."""
    is_ours = find_manifest(folder) or OutputFolder(folder).written(CARD)
    if folder.is_file() or ((folder / CARD).exists() and not is_ours):
        raise DsgError(f"{folder} exists and is not a DSG dataset. Choose a new folder for --out.")


def write_dataset(splits: Mapping[str, Dataset], manifest: Manifest, folder: str | Path | OutputFolder) -> Manifest:
    """Write new files, then switch the card to them, so a reader sees the old dataset or the new one.

    `load_dataset` keys its cache by the card's front matter alone. File names that hold a digest keep it fresh.
    """
    if not isinstance(folder, OutputFolder):
        with OutputFolder(folder) as locked:
            return write_dataset(splits, manifest, locked)
    check_writable(folder.path)
    folder.check([CARD], manifest.origin)
    # No copy of damaged rows is kept: they are made again, and would be one more place that holds people's words.
    earlier = [name for name in folder.names() if name.startswith("data/") and name.endswith(".parquet")]
    manifest = replace(manifest, splits={})
    for split, rows in splits.items():
        # A file's name holds its digest, which is known only once it is written.
        staged = folder.path / f".{split}-{os.getpid()}.partial"
        with private_file(staged) as temporary:
            rows.to_parquet(temporary, batch_size=ROWS_PER_WRITE)
        try:
            manifest.splits[str(split)] = _file_digest(staged)
            folder.accept_changes(manifest.files[split])
            with folder.file(manifest.files[split], manifest.origin) as temporary:
                staged.replace(temporary)
        finally:
            staged.unlink(missing_ok=True)
    manifest = write_card(splits, manifest, folder)
    folder.remove(set(earlier) - set(manifest.files.values()), keep_changed=False)
    return manifest


def write_card(splits: Mapping[str, Dataset], manifest: Manifest, folder: OutputFolder) -> Manifest:
    manifest = replace(manifest, format_version=DATASET_FORMAT)
    data_files = [{"split": split, "path": name} for split, name in manifest.files.items()]
    metadata = {
        "tags": ["dsg", "depression", "synthetic"] if manifest.simulated else ["dsg", "depression"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dsg": asdict(manifest),
    }
    front_matter = yaml.safe_dump(metadata, sort_keys=False)
    folder.write(CARD, f"---\n{front_matter}---\n\n{dataset_card(splits, manifest)}", manifest.origin)
    return manifest
