"""Recognises what a source holds, and reads it into a dataset."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modeling_dsg.errors import DsgError
from modeling_dsg.store import cache_folder, digest

from .attribution import Attribution
from .builders import BUILDERS, DaicWozBuilder, EdaicBuilder
from .builders.cmdc import QUESTION_FILE, SUBJECT
from .builders.study import named_file
from .folder import check_writable, damaged_file, find_manifest, write_dataset
from .manifest import Manifest
from .readers.archives import is_archive
from .readers.files import walk


def recognise(source: Path) -> str:
    if is_archive(source) and source.is_file():
        raise DsgError(f"{source} is an archive. Name the folder that holds the archives and the label files.")
    if source.is_file():
        return "table"
    if named_file(source, "labels"):
        return "study"
    paths = walk(source)
    stems = {path.stem.casefold() for path in paths}
    found = [builder.corpus for builder in (EdaicBuilder, DaicWozBuilder) if stems & builder.label_files.keys()]
    if "subjectinfo" in stems or any(SUBJECT.fullmatch(path.parent.name) and is_answer(path) for path in paths):
        found.append("cmdc")
    if not found and any(re.fullmatch(r"part\d+\.zip", path.name.casefold()) for path in paths):
        found.append("cmdc")
    if len(found) != 1:
        raise DsgError(
            f"{source} holds {' and '.join(found)}. Name one corpus's folder, or choose with --corpus."
            if found
            else f"{source} is not a study (it has no labels table) and has no label files of E-DAIC, DAIC-WOZ or "
            "CMDC. Name the folder that holds both the labels and the interviews, or one table file."
        )
    return found[0]


def is_answer(path: Path) -> bool:
    return bool(QUESTION_FILE.fullmatch(path.name)) and path.suffix.lower() == ".txt"


def existing(path: str | Path) -> Path:
    if not (path := Path(path).expanduser()).exists():
        raise DsgError(f"{path} does not exist. Check the path.")
    return path


def prepare(
    source: str | Path,
    out: str | Path,
    corpus: str | None = None,
    on_read: Callable[[str, Attribution], object] | None = None,
    **options: Any,
) -> Manifest:
    """Read a source into the dataset folder `out`, unless that already holds the same. Options are `ReadOptions`."""
    source, out = existing(source), Path(out)
    check_writable(out)
    corpus = corpus or recognise(source)
    if source.is_file() != (corpus == "table"):
        raise DsgError(f"{source}: --corpus {corpus} reads {'one file' if corpus == 'table' else 'a folder'}.")
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as scratch:
        builder = BUILDERS[corpus](source, scratch, **options)
        earlier = find_manifest(out)
        if earlier and earlier.prepared == builder.sources and not damaged_file(out, earlier):
            return earlier
        splits = builder.build()
        manifest = Manifest(
            corpus=corpus,
            scale=builder.scale.name,
            simulated=builder.simulated,
            features=builder.features_used,
            splits_given=builder.splits_given,
            caveat=builder.caveat,
            excluded=sorted(builder.options.exclude),
            origin=digest(str(source.resolve())),
            prepared=builder.sources,
        )
        return write_dataset(splits, manifest, out)
