"""The one way to write into an output folder. DSG replaces or deletes only what it wrote there itself."""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from modeling_dsg.errors import DsgError

from .upgrade import unrecorded_files

RECORD, LOCK = ".dsg-files.jsonl", ".dsg-lock"
RECORD_FORMAT = 1
_UNFINISHED = re.compile(r"\.(\w{8}|(train|validation|test)-\d+)\.partial")
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_COPY_OF = "copy of "
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    """A line of the record. `source` and `key` are digests, and empty where they are not known."""

    name: str
    sha256: str
    source: str = ""
    key: str = ""
    format_version: int = RECORD_FORMAT


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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


class OutputFolder:
    """A folder with a record of the files that DSG wrote. Write only inside `with`, which locks it.

    Names are relative to the folder, with `/`. A file's `source` says whose data it came from: a file from another
    source is not replaced. Its `key` is a digest of the step's inputs, options and version: see `is_current`.
    """

    def __init__(self, path: str | Path, seconds_to_wait: float = 0) -> None:
        self.path = Path(path).expanduser()
        self._lock = FileLock(self.path / LOCK, timeout=seconds_to_wait, mode=0o600, thread_local=False)
        self._read_record()

    def __enter__(self) -> Self:
        if self.path.is_file():
            raise DsgError(f"{self.path} is a file. Choose a folder for --out.")
        self._created = list(takewhile(lambda folder: not folder.exists(), [self.path, *self.path.parents]))
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise DsgError(
                f"Another DSG command is writing to {self.path}. Wait for it to end, or choose another --out."
            ) from None
        self._read_record()
        for leftover in self.path.glob(".*.partial"):
            if _UNFINISHED.fullmatch(leftover.name):
                leftover.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._changed:
                self._save_record()
        finally:
            self._lock.release()
        # A command that wrote nothing leaves nothing.
        if not (self.path / RECORD).exists():
            with suppress(OSError):
                (self.path / LOCK).unlink(missing_ok=True)
                for folder in self._created:
                    folder.rmdir()

    def __contains__(self, name: object) -> bool:
        """Whether DSG wrote such a file, even if it has since gone."""
        return name in self._files

    def names(self, source: str | None = None) -> list[str]:
        """DSG's files that are here, or only those from one source."""
        return [name for name in self.recorded(source) if (self.path / name).is_file()]

    def recorded(self, source: str | None = None) -> list[str]:
        """Like `names`, with those that have since gone."""
        return [
            name
            for name, written in self._files.items()
            if source in (None, written.source) and not written.source.startswith(_COPY_OF)
        ]

    def copies_from(self, source: str) -> list[str]:
        """The edited files of this source that were kept, whoever has their name now."""
        return [name for name, written in self._files.items() if written.source == _COPY_OF + source]

    def written(self, name: str) -> Written | None:
        return self._files.get(name) if (self.path / name).is_file() else None

    def is_intact(self, name: str) -> bool:
        """Whether DSG wrote the file, and nothing has changed it since."""
        written = self.written(name)
        return written is not None and written.sha256 == file_digest(self.path / name)

    def is_current(self, key: str) -> bool:
        """Whether a step finished with this key, and all its files are still as it left them."""
        names = [name for name, written in self._files.items() if written.key == key]
        return bool(names) and all(map(self.is_intact, names))

    def check(self, names: Iterable[str], source: str = "") -> None:
        """Raise what writing these would raise. Call it before long work."""
        for name in names:
            path, written = self.path / name, self.written(name)
            if written is None and (path.exists() or path.is_symlink()):
                raise DsgError(f"{path} was not written by DSG, which will not replace it. Choose another --out.")
            if written and source and written.source not in ("", source):
                raise DsgError(
                    f"{path} was made from another source, and DSG will not replace it. Choose another --out."
                )

    @contextmanager
    def file(self, name: str, source: str = "", key: str = "") -> Iterator[Path]:
        """Yield a temporary path to write to. It takes the name once the block has ended well."""
        self.check([name], source)
        with private_file(self.path / name, self.path) as temporary:
            try:
                yield temporary
            except OSError as error:
                if error.errno not in _NO_ROOM:
                    raise
                raise DsgError(
                    f"{self.path / name} could not be written ({error.strerror}). Make room, and run this again."
                ) from None
            self._keep_if_changed(name)
            # Noted first: after a crash, either version of the file is still known as DSG's.
            self._note(Written(name, file_digest(temporary), source, key))

    def write(self, name: str, content: str | bytes, source: str = "", key: str = "") -> None:
        content, written = content.encode() if isinstance(content, str) else content, self.written(name)
        unchanged = Written(name, hashlib.sha256(content).hexdigest(), source, key or (written.key if written else ""))
        if written != unchanged or not self.is_intact(name):
            with self.file(name, source, key) as temporary:
                temporary.write_bytes(content)

    def move_in(self, staged: Path, source: str = "", key: str = "") -> list[str]:
        """Move every file under `staged` to the same name here, or none if one is refused. Returns the names."""
        names = sorted(path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file())
        names = [name for name in names if Path(name).name not in (RECORD, LOCK)]
        self.check(names, source)
        for name in names:
            with self.file(name, source) as temporary:
                shutil.move(staged / name, temporary)
                temporary.chmod(0o600)
        self.finish(names, key)
        return names

    def finish(self, names: Iterable[str], key: str) -> None:
        """Give a step's files their key after the last is written, so that half a step is never current."""
        for name in names:
            self._files[name] = replace(self._files[name], key=key)
        self._save_record()

    def accept_changes(self, name: str) -> None:
        """Let the next write replace an edited file, because the caller carries the edits over."""
        if (written := self.written(name)) and not self.is_intact(name):
            self._note(replace(written, sha256=file_digest(self.path / name)))

    def hand_over(self, names: Iterable[str], source: str) -> None:
        """Let `source` replace these files, because the caller knows that it holds the same people."""
        for written in filter(None, map(self.written, names)):
            if written.source != source:
                self._note(replace(written, source=source))

    def remove(self, names: Iterable[str], keep_changed: bool = True) -> None:
        """Delete those of the files that are DSG's, and the folders that this empties."""
        if (names := [name for name in names if name in self._files]) and not self._is_saved:
            self._save_record()
        for name in names:
            if keep_changed:
                self._keep_if_changed(name)
            (self.path / name).unlink(missing_ok=True)
            self._outdate(name)
            del self._files[name]
            self._changed = True
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()

    def changed_copies(self, name: str) -> list[Path]:
        """Where earlier versions of a file were kept because something else had changed them."""
        return list(takewhile(Path.exists, self._copy_paths(name)))

    def _copy_paths(self, name: str) -> Iterator[Path]:
        return (self.path / f"{name}.changed-{number}" for number in count(1))

    def _keep_if_changed(self, name: str) -> None:
        # An edit cannot be told from damage, so the file is both kept and made again.
        if (written := self.written(name)) and not self.is_intact(name):
            kept = next(path for path in self._copy_paths(name) if not path.exists())
            self._note(Written(name + kept.suffix, file_digest(self.path / name), _COPY_OF + written.source))
            (self.path / name).rename(kept)
            logger.warning("%s has changed since DSG wrote it, and is kept as %s", self.path / name, kept.name)

    def _read_record(self) -> None:
        self._files: dict[str, Written] = {}
        self._changed, replaced = False, {}
        record = self.path / RECORD
        self._is_saved: bool = record.is_file()
        for line in record.read_bytes().splitlines() if self._is_saved else ():
            try:
                fields = json.loads(line)
                too_new = fields["format_version"] > RECORD_FORMAT
                if not too_new and _stays_inside(fields["name"]):
                    if earlier := self._files.get(fields["name"]):
                        replaced[earlier.name] = earlier
                    self._files[fields["name"]] = Written(**fields)
            except (ValueError, TypeError, KeyError):
                self._is_saved = too_new = False
            if too_new:
                raise DsgError(f"{self.path} was written by a later release of DSG. Upgrade DSG to open it.")
        # A command that was killed may have noted a new version, and left the old one in place.
        for name, earlier in replaced.items():
            if self.written(name) and file_digest(self.path / name) == earlier.sha256 != self._files[name].sha256:
                self._files[name], self._is_saved = replace(earlier, key=""), False
        if not self._is_saved:
            for name, source in unrecorded_files(self.path):
                if name not in self._files and _stays_inside(name) and (self.path / name).is_file():
                    self._files[name] = Written(name, file_digest(self.path / name), source)

    def _note(self, written: Written) -> None:
        assert self._lock.is_locked, "Write inside `with OutputFolder(...)`."
        self._outdate(written.name, written.key)
        if not self._is_saved:
            self._save_record()
        self._files[written.name], self._changed = written, True
        with (self.path / RECORD).open("a", encoding="ascii") as record:
            record.write(json.dumps(asdict(written)) + "\n")

    def _outdate(self, name: str, key: str = "") -> None:
        """A step that loses one of its files is no longer finished."""
        earlier = self._files[name].key if name in self._files else ""
        if earlier not in ("", key):
            self._files |= {file.name: replace(file, key="") for file in self._files.values() if file.key == earlier}
            self._is_saved = False

    def _save_record(self) -> None:
        write_private(self.path / RECORD, "".join(json.dumps(asdict(file)) + "\n" for file in self._files.values()))
        self._is_saved, self._changed = True, False


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
