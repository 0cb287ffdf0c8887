"""Reads chosen files out of a tar or zip archive."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from isal import igzip, isal_zlib

from modeling_dsg.errors import DsgError

from .. import limits
from ..read.files import File, is_clutter

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
ARCHIVE_ERRORS: tuple[Any, ...] = (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError, zlib.error, isal_zlib.error)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def archive_members(path: Path, wanted: Callable[[str], bool]) -> Iterator[File]:
    """The members whose base name is wanted, in one pass and without unpacking to disk."""
    members = _zip_members if path.suffix.lower() == ".zip" else _tar_members
    unpacked = 0
    try:
        for name, size, read in members(path):
            unpacked += size
            limits.check_size(f"{path}, unpacked,", unpacked, limits.UNPACKED_ARCHIVE_BYTES)
            base = PurePosixPath(name.replace("\\", "/")).name
            if not is_clutter(base) and wanted(base):
                limits.check_size(path / base, size, limits.FEATURE_BYTES)
                yield File(str(path / base), read())
    except ARCHIVE_ERRORS as error:
        raise DsgError(f"{path} is truncated or damaged ({error}). Download it again.") from None


def _zip_members(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise DsgError(f"{path} is encrypted. Unpack it with its password, and name the folder.")
            yield member.filename, member.file_size, lambda member=member: archive.read(member)  # type: ignore[misc]


def _tar_members(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    with path.open("rb") as raw:
        # Some browsers inflate a download and keep its name.
        stream = igzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, member.size, content.read
        # Gzip's checksum is verified only at the end of the stream.
        while stream.read(limits.MIB):
            pass
