"""Records whose interview each cache entry came from, so that `dsg forget` can spare other people's.

A cache entry outlives `forget` only if it was claimed for somebody else. So a cache that claims nothing is safe, and
only those that are costly to fill again need to.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from .store import cache_folder, digest

OWNERS = "owners"


def owner_of(texts: Iterable[str]) -> str:
    """Stands for an interview, given the participant's turns. It is the same in any file, run or report."""
    return digest("interview", "".join("".join(texts).split()))


def study_member(origin: str, person: str) -> str:
    """Stands for a person of one source, and owns every version of their interviews that was read."""
    return digest("person", origin, person)


@contextmanager
def _claims() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / f"{OWNERS}.sqlite"
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=600)) as db, db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("CREATE TABLE IF NOT EXISTS claims (owner TEXT, key TEXT, PRIMARY KEY (owner, key)) WITHOUT ROWID")
        yield db


def claim(pairs: Iterable[tuple[str, str]]) -> None:
    """Note (owner, key) pairs. A key is one of any `Store`, present or not yet, or else another owner."""
    with _claims() as db:
        db.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?)", pairs)


def claimed_by(owners: Iterable[str]) -> set[str]:
    """The owners themselves, their keys, and the keys of the owners among those."""
    found = set(owners)
    pending = list(found)
    with _claims() as db:
        while pending:
            keys = {key for (key,) in db.execute("SELECT key FROM claims WHERE owner = ?", (pending.pop(),))} - found
            found |= keys
            pending += keys
    return found


def all_claimed() -> set[str]:
    with _claims() as db:
        return {key for (key,) in db.execute("SELECT key FROM claims")}


def disown(keys: Iterable[str]) -> None:
    with _claims() as db:
        db.execute("CREATE TEMP TABLE gone (key TEXT PRIMARY KEY)")
        db.executemany("INSERT OR IGNORE INTO gone VALUES (?)", ((key,) for key in keys))
        db.execute("DELETE FROM claims WHERE owner IN gone OR key IN gone")
