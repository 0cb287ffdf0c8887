"""Writes files that only their owner can read, and that are complete or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def private_file(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a temporary file that only its owner can read, and put it in place once it is complete."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=staging or path.parent, prefix=".", suffix=".partial")
    os.close(handle)
    try:
        yield Path(name)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_private(path: Path, text: str, encoding: str = "utf-8") -> None:
    with private_file(path) as temporary:
        temporary.write_bytes(text.encode(encoding))
