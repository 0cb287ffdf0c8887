"""Files on disk, as bytes and as text."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import chardet

from modeling_dsg.errors import DsgError

from .. import limits

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\ufeff\u200b\u200e\u200f\u202a-\u202e]")
_LINE_END = re.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    # From --encoding, for a file that is not Unicode.
    stated_encoding: str | None = None

    @classmethod
    def read(cls, path: Path, limit: int, encoding: str | None = None) -> "File":
        name = tidy(str(path))
        try:
            limits.check_size(name, path.stat().st_size, limit)
            return cls(name, path.read_bytes(), encoding)
        except OSError as error:
            raise DsgError(f"{name} cannot be opened ({error.strerror}). Check the file and its permissions.") from None

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def is_blank(self) -> bool:
        return not self.content or self.content.isspace()

    def decoded(self, judged_by: int = limits.TABLE_BYTES) -> str:
        """In the encoding that so many of the first bytes show."""
        # A few lines of English with Windows' apostrophes would pass for Czech from an old Mac.
        found = chardet.detect(self.content, max_bytes=judged_by, exclude_encodings=["mac-latin2"])
        detected = (found["encoding"] or "").lower()
        # One study may hold Unicode files beside others.
        is_unicode = detected.startswith(("utf-8", "utf-16", "utf-32"))
        encoding = detected if is_unicode else self.stated_encoding or detected
        try:
            text = self.content.decode(encoding)
        except (LookupError, UnicodeDecodeError):
            cause = f"cannot be read as {encoding}" if encoding else "is not a text file"
            raise DsgError(f"{self.name} {cause}. Save it as UTF-8, or name its encoding with --encoding.") from None
        if not (is_unicode or self.stated_encoding or encoding == "ascii"):
            logger.warning("%s is read as %s. If its letters come out wrong, pass --encoding.", self.name, encoding)
        return text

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


def walk(folder: Path, is_skipped: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """Every file below the folder, through links too, each once."""
    files, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name) and not is_skipped(Path(root, name)))
        files += [Path(root, name) for name in sorted(names) if not is_clutter(name)]
    return files
