"""What reviewers said about reports. It is their data: kept apart from the model's, and only ever added to."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, ValidationError

from datasets_dsg.finding import Level, Status, Time
from datasets_dsg.outputs import private_file
from datasets_dsg.runtime.store import digest
from modeling_dsg.errors import DsgError, check_format

from ..assessment.record import Voices

CORRECTIONS_FORMAT = 2
CORRECTIONS_FOLDER = "corrections"
NAME_CHARACTERS, TEXT_CHARACTERS = 80, 5_000
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=NAME_CHARACTERS)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=TEXT_CHARACTERS)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Verdict(_Record):
    """On one of the model's findings, or with `add` one that the reviewer made. The fields are `Finding`'s."""

    action: Literal["confirm", "reject", "add"]
    turn: int
    start: int
    end: int
    words: str
    item: str
    status: Status
    time: Time = "now"
    level: Level = "none"


class StatusChange(_Record):
    action: Literal["status"] = "status"
    item: str
    status: Status | Literal["unclear"]
    # For self-harm: how grave the reviewer judges it.
    level: Level | None = None


class Remark(_Record):
    """A note, or with `resolve` the reason for closing the flag."""

    action: Literal["note", "resolve"]
    text: Text


class SpeakerChange(_Record):
    """Gives a stretch of a recording to the participant or to the other speaker. Without one, the two are swapped."""

    action: Literal["speakers"] = "speakers"
    seconds: tuple[FiniteFloat, FiniteFloat] | None = None
    to_participant: bool = False
    # As the report had them before any such correction.
    voices: Voices | None = None


class Signature(_Record):
    action: Literal["sign"] = "sign"


class Undo(_Record):
    action: Literal["undo"] = "undo"
    # The earlier correction's place in the file, counted from 1.
    number: int
    # Needed to take back what raised a flag.
    reason: Text | None = None


Change = Annotated[Verdict | StatusChange | Remark | SpeakerChange | Signature | Undo, Field(discriminator="action")]


class Correction(_Record):
    by: Name
    at: AwareDatetime
    change: Change
    # Digests of the words that it is about, which show when those have changed.
    basis: tuple[str, ...] = ()
    # The flag that it raised, which stays until somebody gives a reason, whatever becomes of the words.
    raises: Level = "none"


class CorrectionFile(_Record):
    format_version: int = CORRECTIONS_FORMAT
    id: str
    person: str
    corrections: tuple[Correction, ...]


class CorrectionStore:
    """One file an interview, in `corrections/` beside the reports. Its key is the id that the interview first had."""

    def __init__(self, reports: Path) -> None:
        self.folder = reports / CORRECTIONS_FOLDER

    def path(self, key: str) -> Path:
        return self.folder / f"{digest(key)}.json"

    def read(self, key: str) -> tuple[Correction, ...]:
        path = self.path(key)
        return _read(path).corrections if path.exists() else ()

    @contextmanager
    def appending(self, key: str, person: str) -> Iterator[list[Correction]]:
        """Yield the corrections so far, to append to. Other writers wait, and they are on disk when the block ends."""
        with self._locked():
            corrections = list(self.read(key))
            yield corrections
            stored = CorrectionFile(id=key, person=person, corrections=tuple(corrections))
            with private_file(self.path(key)) as temporary, temporary.open("wb") as file:
                file.write(stored.model_dump_json(indent=1).encode())
                file.flush()
                os.fsync(file.fileno())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.folder / ".lock", mode=0o600):
            for left_by_a_crash in self.folder.glob(".*.partial"):
                left_by_a_crash.unlink()
            yield


def _read(path: Path) -> CorrectionFile:
    try:
        fields = json.loads(path.read_bytes())
        check_format(fields["format_version"], CORRECTIONS_FORMAT, path)
        return CorrectionFile.model_validate(fields)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError):
        raise DsgError(
            f"{path} holds a reviewer's corrections, and is damaged. Restore it from a backup, or move it away."
        ) from None
