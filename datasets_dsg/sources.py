"""Recognises what a source holds, and reads it into a dataset."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset

from modeling_dsg.errors import DsgError

from .attribution import Attribution
from .corpora import BUILDERS, CORPORA, InterviewBuilder
from .corpora.base import redactor
from .corpora.study import labels_file
from .folder import check_writable, damaged_file, find_manifest, read_dataset, write_card, write_dataset
from .manifest import Manifest
from .outputs import OutputFolder
from .read.archives import is_archive
from .read.files import walk
from .reading import existing
from .runtime.owners import claim, owner_of, study_member
from .runtime.store import cache_folder, digest
from .withdrawn import Withdrawn


def recognise(source: Path) -> str:
    if is_archive(source) and source.is_file():
        raise DsgError(f"{source} is an archive. Name the folder that holds the archives and the label files.")
    if source.is_file():
        return "table"
    if labels_file(source):
        return "study"
    if find_manifest(source):
        raise DsgError(f"{source} is a dataset that DSG has prepared. Name the table or folder that it was made from.")
    files = walk(source)
    found = [builder.corpus for builder in CORPORA if builder.recognises(files)]
    if len(found) > 1:
        raise DsgError(f"{source} holds {' and '.join(found)}. Name one corpus's folder, or choose with --corpus.")
    return found[0] if found else "study"


def prepare(
    source: str | Path,
    out: str | Path,
    corpus: str | None = None,
    on_read: Callable[[Mapping[str, Attribution]], object] | None = None,
    **options: Any,
) -> Manifest:
    """Read a source into the dataset folder `out`, unless that already holds the same. Options are `ReadOptions`.

    `on_read` is told, by id, who was taken as the participant.
    """
    source, out = existing(source), Path(out).expanduser()
    check_writable(out)
    corpus = corpus or recognise(source)
    if corpus not in BUILDERS:
        raise DsgError(f"There is no --corpus {corpus}. Choose one of: {', '.join(BUILDERS)}.")
    if source.is_file() != (corpus == "table"):
        raise DsgError(f"{source}: --corpus {corpus} reads {'one file' if corpus == 'table' else 'a folder'}.")
    with (
        OutputFolder(out) as folder,
        tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as scratch,
    ):
        earlier, origin = find_manifest(out), digest(str(source.resolve()))
        if earlier and earlier.redacted and not options.get("redact"):
            raise DsgError(f"{out} holds redacted interviews. Pass --redact again, or choose another --out.")
        withdrawn = Withdrawn.read(out, origin, *([earlier.origin] if earlier else []))
        builder = BUILDERS[corpus](source, scratch, withdrawn, **options)
        is_whole = earlier is not None and not damaged_file(out, earlier)
        if earlier and is_whole and earlier.prepared == builder.sources:
            if on_read:
                on_read(builder.recall_attributions())
            return earlier

        splits = builder.build()
        stored = read_dataset(out) if is_whole else {}
        if earlier and earlier.origin != origin and not _are_mostly_the_same(stored, builder):
            raise DsgError(
                f"{out} holds a dataset of another source, which DSG will not replace. Choose another --out."
            )
        manifest = _manifest(builder, earlier.origin if earlier else origin)
        claim(
            (study_member(manifest.origin, entry.label.person), owner)
            for entry in builder.entries
            for owner in builder.owners[entry.label.id]
        )
        if on_read:
            on_read(builder.attributions)
        if earlier and _have_the_same_rows(stored, splits):
            # The findings and the summaries stay, and so does the digest that a model was trained on.
            kept = replace(manifest, screened=earlier.screened, summarized=earlier.summarized, splits=earlier.splits)
            return write_card(stored, kept, folder)
        return write_dataset(splits, manifest, folder)


def _manifest(builder: InterviewBuilder, origin: str) -> Manifest:
    return Manifest(
        corpus=builder.corpus,
        scale=builder.scale.reference,
        simulated=builder.simulated,
        features=builder.features_used,
        splits_given=builder.splits_given,
        caveat=builder.caveat,
        excluded=builder.excluded,
        origin=origin,
        prepared=builder.sources,
        withdrawn=builder.withdrawn,
        redacted=redactor().description if builder.options.redact else "",
        notes=builder.notes,
    )


def _are_mostly_the_same(stored: Mapping[str, Dataset], builder: InterviewBuilder) -> bool:
    """A source that was moved, copied or labelled anew is still the same source."""
    earlier = {owner_of(texts) for rows in stored.values() for texts in rows["text"]}
    return len(earlier & set().union(*builder.owners.values())) > len(earlier) / 2


def _have_the_same_rows(stored: Mapping[str, Dataset], splits: Mapping[str, Dataset]) -> bool:
    if list(stored) != list(splits):
        return False
    for split, rows in splits.items():
        old, new = stored[split].with_format("arrow")[:], rows.with_format("arrow")[:]
        if old["item_scores"].to_pylist() != new["item_scores"].to_pylist():
            return False
        # Format 1 kept the item scores in a narrower type.
        if not all(old[name].equals(new[name]) for name in new.column_names if name != "item_scores"):
            return False
    return True
