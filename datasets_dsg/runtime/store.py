"""Owner-only caches on disk, and the digests that key them."""

import hashlib
import json
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from modeling_dsg.errors import DsgError, check_format

CACHE_FORMAT = 1


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("DSG_CACHE") or shared / "dsg").expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


class Store:
    """A table of bytes by key. A write is complete or absent, whenever the process is killed."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"
        self.path.touch(mode=0o600)
        self._db = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        try:
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise DsgError(f"The cache {self.path} is damaged ({error}). Restore it or move it away.") from None
        if version == 0:
            self._db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
            self._db.execute(f"PRAGMA user_version = {CACHE_FORMAT}")
        else:
            check_format(version, CACHE_FORMAT, f"The cache {self.path}")

    def get(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    def items(self) -> Iterator[tuple[str, bytes]]:
        yield from self._db.execute("SELECT key, value FROM entries")

    def remove(self, keys: Iterable[str]) -> None:
        """Leave no byte of them in the file, nor of any entry that was replaced earlier."""
        chosen = [(key,) for key in keys]
        self._db.execute("PRAGMA secure_delete = ON")
        with self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", chosen)
        self._db.execute("VACUUM")
