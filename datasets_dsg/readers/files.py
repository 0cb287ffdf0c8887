"""Files on disk, as bytes and as text."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import chardet

from modeling_dsg.errors import DsgError

from .. import limits

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
ANY_ENCODING = ("cp1252", "cp1251", "gb18030", "big5", *_UNICODE)
CHINESE_ENCODINGS = ("gb18030", *_UNICODE)
_INVISIBLE = re.compile(r"[\0\ufeff\u200b]|\x1b\[[\d;]*m")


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
