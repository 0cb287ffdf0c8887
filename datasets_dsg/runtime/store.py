"""The caches on disk, which only their owner can read, and the digests that key them.

An entry is filed under the people or the interviews that it was made from, so that `dsg forget` can list it. Forgetting
also removes whatever is filed under nobody: a cache that files nothing is safe, and only costs time to fill again.
"""

import hashlib
import json
import logging
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from modeling_dsg.errors import DsgError, check_format

# Earlier releases ignore the table of filings, and the code inside their checkpoints opens these caches too.
CACHE_FORMAT = 1
# The one cache that may have been paid for. Any other is begun afresh if it is damaged.
REPLIES = "replies"
# Has no entries. It files a digest of every version of a person's words and files under their `person_key`.
VERSIONS = "versions"
# Digests of pretrained models' files.
_IMPERSONAL = "file-digests"
_TABLES = """
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS filings (owner TEXT, key TEXT, PRIMARY KEY (owner, key)) WITHOUT ROWID;
"""
_current_owner = ContextVar("owner", default="")
_recovering = threading.Lock()
_memory: dict[str, sqlite3.Connection] = {}
logger = logging.getLogger(__name__)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("DSG_CACHE") or shared / "dsg").expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def person_key(origin: str, person: str) -> str:
    """What a person's entries are filed under while their words are not yet known."""
    return digest("person", origin, person)


@contextmanager
def filed_under(owner: str) -> Iterator[None]:
    """File every entry that this thread gets or puts meanwhile, in any store."""
    token = _current_owner.set(owner)
    try:
        yield
    finally:
        _current_owner.reset(token)


class Store:
    """A table of bytes by key. A write is complete or absent, whenever the process is killed.

    Args:
        in_memory: Keep the entries off the disk, for as long as this process runs.
    """

    def __init__(self, name: str, in_memory: bool = False) -> None:
        self.name, self.path = name, cache_folder() / f"{name}.sqlite"
        if in_memory:
            self._db = _memory.setdefault(name, sqlite3.connect(":memory:", check_same_thread=False))
            self._db.executescript(_TABLES)
        else:
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                self._recover(error)

    def get(self, key: str) -> bytes | None:
        if not (rows := self._run("SELECT value FROM entries WHERE key = ?", key)):
            return None
        self._file_under_current_owner([key])
        return rows[0][0]

    def put(self, entries: Mapping[str, bytes]) -> None:
        self._file_under_current_owner(entries)
        self._run_each("INSERT OR REPLACE INTO entries VALUES (?, ?)", list(entries.items()))

    def items(self) -> Iterator[tuple[str, bytes]]:
        yield from self._db.execute("SELECT key, value FROM entries")

    def file(self, filings: Iterable[tuple[str, str]]) -> None:
        """Note (owner, key) pairs. An owner is an interview's `fingerprint` or a `person_key`. The entry may follow."""
        self._run_each("INSERT OR IGNORE INTO filings VALUES (?, ?)", list(filings))

    def keys_of(self, owners: Iterable[str]) -> set[str]:
        return {key for owner in owners for (key,) in self._run("SELECT key FROM filings WHERE owner = ?", owner)}

    def unfiled_keys(self) -> set[str]:
        """Keys with a slash are a back end's notes on its jobs, and are about nobody."""
        query = "SELECT key FROM entries WHERE key NOT LIKE '%/%' EXCEPT SELECT key FROM filings"
        return {key for (key,) in self._run(query)}

    def remove(self, keys: Iterable[str]) -> None:
        """Leave no byte of them in the file, nor of any entry that an earlier release replaced."""
        chosen = json.dumps(list(keys))
        # The filings go last, so that the entries can still be listed after a kill.
        for table in ("entries", "filings"):
            self._run(f"DELETE FROM {table} WHERE key IN (SELECT value FROM json_each(?))", chosen)
        self._run("VACUUM")

    def _file_under_current_owner(self, keys: Iterable[str]) -> None:
        if owner := _current_owner.get():
            self.file((owner, key) for key in keys)

    def _open(self) -> None:
        self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        self._db = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        if version := self._db.execute("PRAGMA user_version").fetchone()[0]:
            check_format(version, CACHE_FORMAT, f"The cache {self.path}")
        self._db.executescript(f"PRAGMA secure_delete = ON; {_TABLES}")
        if not version:
            self._db.execute(f"PRAGMA user_version = {CACHE_FORMAT}")

    def _recover(self, error: sqlite3.DatabaseError) -> None:
        if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise error
        if self.name == REPLIES:
            raise DsgError(
                f"The cache {self.path} is damaged ({error}). Restore it, or delete it and ask the LLM again."
            ) from None
        logger.warning("The cache %s was damaged (%s), and is begun afresh.", self.path, error)
        with _recovering:
            # Another thread may have begun it afresh already.
            is_still_damaged = self.path.stat().st_ino == self._inode
            self._db.close()
            if is_still_damaged:
                self.path.unlink()
            self._open()

    def _run(self, statement: str, *values: str) -> list[Any]:
        try:
            with self._db:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._recover(error)
            return []

    def _run_each(self, statement: str, rows: Sequence[tuple[str, object]]) -> None:
        try:
            with self._db:
                self._db.executemany(statement, rows)
        except sqlite3.DatabaseError as error:
            self._recover(error)
            self._run_each(statement, rows)


def personal_stores() -> Iterator[Store]:
    """Every cache that may hold something of a person's. DSG_CACHE may hold other programs' databases too."""
    for path in sorted(cache_folder().glob("*.sqlite")):
        try:
            with closing(sqlite3.connect(path, timeout=600)) as db:
                columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('entries')")]
        except sqlite3.DatabaseError as error:
            raise DsgError(f"The cache {path} is damaged ({error}), and may hold their words. Delete it.") from None
        if columns == ["key", "value"] and path.stem != _IMPERSONAL:
            yield Store(path.stem)
