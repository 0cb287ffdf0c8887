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
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\ufeff\u200b\u200e\u200f\u202a-\u202e]")
_LINE_END = re.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    # The likeliest first.
    encodings: tuple[str, ...] = ANY_ENCODING

    @classmethod
    def read(cls, path: Path, limit: int, encodings: tuple[str, ...] = ANY_ENCODING) -> "File":
        name = tidy(str(path))
        try:
            limits.check_size(name, path.stat().st_size, limit)
            return cls(name, path.read_bytes(), encodings)
        except OSError as error:
            raise DsgError(f"{name} cannot be opened ({error.strerror}). Check the file and its permissions.") from None

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def is_blank(self) -> bool:
        return not self.content or self.content.isspace()

    def encoding(self, looked_at: int | None = None) -> str:
        """Judged by all the bytes, or by the first so many."""
        found = chardet.detect(
            self.content,
            max_bytes=looked_at or len(self.content) + 1,
            include_encodings=self.encodings,
            no_match_encoding=self.encodings[0],
            prefer_superset=True,
        )
        return found["encoding"] or ""

    def decoded(self) -> str:
        try:
            return self.content.decode(self.encoding())
        except (LookupError, UnicodeDecodeError):
            raise self.not_text() from None

    def not_text(self) -> DsgError:
        return DsgError(f"{self.name} is not a text file, or mixes encodings. Save it as UTF-8 text.")

    def text(self) -> str:
        return tidy(self.decoded())


def tidy(text: str) -> str:
    """One spelling for line ends, spaces and accents, without marks that nobody can see or no file can hold."""
    text = _LINE_END.sub("\n", unicodedata.normalize("NFC", text)).replace("\xa0", " ").replace("\u202f", " ")
    return _HALF_A_CHARACTER.sub("\ufffd", _INVISIBLE.sub("", text))


def is_clutter(name: str) -> bool:
    """Hidden files, the systems' files of metadata, and Office's lock files."""
    return name.startswith((".", "~$", "__MACOSX")) or name.casefold() in ("thumbs.db", "desktop.ini")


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
