"""Files on disk or inside an archive, as bytes and as text."""

import os
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import chardet
from isal import igzip, isal_zlib

from modeling_dsg.errors import DsgError

from .. import limits

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
ANY_ENCODING = ("cp1252", "cp1251", "gb18030", "big5", *_UNICODE)
CHINESE_ENCODINGS = ("gb18030", *_UNICODE)
_INVISIBLE = re.compile(r"[\0\ufeff\u200b]|\x1b\[[\d;]*m")
ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
ARCHIVE_ERRORS: tuple[Any, ...] = (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError, zlib.error, isal_zlib.error)


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    # The likeliest first.
    encodings: tuple[str, ...] = ANY_ENCODING

    @classmethod
    def read(cls, path: Path, limit: int, encodings: tuple[str, ...] = ANY_ENCODING) -> "File":
        limits.check_size(path, path.stat().st_size, limit)
        return cls(str(path), path.read_bytes(), encodings)

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def is_blank(self) -> bool:
        return not self.content or self.content.isspace()

    def encoding(self, sample: int | None = None) -> str:
        size = sample or len(self.content) + 1
        found = chardet.detect(
            self.content,
            max_bytes=size,
            include_encodings=self.encodings,
            no_match_encoding=self.encodings[0],
            prefer_superset=True,
        )
        if found["encoding"] is None:
            raise DsgError(f"{self.name} is not a text file. Save it as UTF-8 text.")
        return found["encoding"]

    def text(self) -> str:
        try:
            text = self.content.decode(self.encoding())
        except UnicodeDecodeError:
            raise DsgError(f"{self.name} mixes text encodings or is damaged. Save it as UTF-8 text.") from None
        return tidy(text)


def tidy(text: str) -> str:
    """One spelling for line ends, spaces and accents, without marks that nobody can see."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return _INVISIBLE.sub("", text)


def is_clutter(name: str) -> bool:
    """Hidden files, macOS's copies of file metadata, and Office's lock files."""
    return name.startswith((".", "~$", "__MACOSX"))


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def walk(folder: Path) -> list[Path]:
    """Every file below the folder, through links too, each once."""
    files, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        files += [Path(root, name) for name in sorted(names) if not is_clutter(name)]
    return files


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
