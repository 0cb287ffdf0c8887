"""Clears people out of the cache. An entry stays only if it is known to be somebody else's."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.runtime.cache import open_job_keys
from datasets_dsg.runtime.owners import all_claimed, disown
from datasets_dsg.runtime.store import Store, cache_folder
from datasets_dsg.summaries import claim_cached
from modeling_dsg.errors import DsgError

from .people import People
from .removal import Removal, delete

# Digests of pretrained models' files.
_IMPERSONAL = ("file-digests",)
# A builder's folder, as the `datasets` library names it.
_BUILT = tuple(re.sub(r"(?<!^)(?=[A-Z])", "_", builder.__name__).lower() for builder in BUILDERS.values())


def cache_removals(people: People) -> Iterator[Removal]:
    claim_cached([*people.interviews, *people.others])
    (touched, spared), claimed = people.cache_keys(), all_claimed()
    theirs = touched - spared
    if theirs & open_job_keys():
        raise DsgError(
            "A batch job that holds their words is still with the LLM's service, and its replies would bring them "
            "back. Run the command that started it again, which collects and deletes it, and then run dsg forget."
        )
    stores: list[tuple[Store, list[str]]] = []
    details = []
    for store in _stores():
        own, unowned = [], []
        for key, value in store.items():
            # Keys with a slash are a back end's notes on its jobs.
            if "/" in key or (key in spared and key not in touched):
                continue
            if key in theirs or (key in claimed and people.are_quoted_in(value)):
                own.append(key)
            elif key not in claimed:
                unowned.append(key)
        stores.append((store, own + unowned))
        counts = {"of theirs": own, "that name no owner, and so may be theirs": unowned}
        if listed := ", and ".join(f"{len(keys):,} {title}" for title, keys in counts.items() if keys):
            details.append(f"{store.path.name}: {listed}")

    def clear() -> None:
        # Also a store with nothing to remove: its free pages can hold entries that were replaced.
        for store, keys in stores:
            store.remove(keys)
        disown(theirs)

    yield Removal(f"Entries of the cache in {cache_folder()}", details, clear)
    copies = _working_copies()
    yield Removal("Working copies of datasets and models in the cache", list(map(str, copies)), partial(delete, copies))


def _stores() -> Iterator[Store]:
    """Whatever release made them. DSG_CACHE may name a folder that also holds other programs' databases."""
    for path in sorted(cache_folder().glob("*.sqlite")):
        try:
            with closing(sqlite3.connect(path, timeout=600)) as db:
                columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('entries')")]
        except sqlite3.DatabaseError as error:
            raise DsgError(f"The cache {path} is damaged ({error}), and may hold their words. Delete it.") from None
        if columns == ["key", "value"] and path.stem not in _IMPERSONAL:
            yield Store(path.stem)


def _working_copies() -> list[Path]:
    """What a builder wrote when called from Python, and what a killed `prepare` or `push` left."""

    def is_ours(folder: Path) -> bool:
        staged = ("data/*-????????????????.parquet", "modeling_dsg.py", "*/modeling_dsg.py", ".dsg-lock")
        return any(next(folder.glob(pattern), None) for pattern in (*_BUILT, *staged))

    built = [path for name in _BUILT for path in cache_folder().glob(f"datasets/{name}")]
    return built + sorted(filter(is_ours, cache_folder().glob("tmp????????/")))
