"""Interviews that are dropped on the page. One thread reads and assesses them, and only it loads any model."""

import secrets
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from datasets_dsg import limits
from datasets_dsg.attribution import Speaker, UnclearSpeakers
from datasets_dsg.options import ReadOptions

from ..assessment.failures import as_problem
from ..report.corrections import Name
from ..report.folder import UPLOADS
from .decisions import Refused
from .workspace import Workspace

if TYPE_CHECKING:
    from ..assessor import Assessor

AssessorFactory = Callable[[], "Assessor"]
UPLOAD_BYTES = 1024 * limits.MIB
_INCOMING = ".incoming-"
_LONGEST_NAME_BYTES = 200
Stage = Literal["reading", "asking", "checking", "findings", "summaries", "score", "done", "failed"]


class Answer(BaseModel):
    name: Name
    # Speakers' names, of which one person may have several.
    participant: list[str] = []
    # Of a recording; 0 if only the participant speaks.
    channel: Annotated[int, Field(ge=0, le=2)] = 0
    unnamed: Literal["previous", "participant", "other"] | None = None


@dataclass
class Upload:
    token: str
    path: Path
    name: str
    stage: Stage = "reading"
    is_answered: bool = False
    is_recording: bool = False
    # Those with a name.
    speakers: tuple[Speaker, ...] = ()
    has_unnamed_words: bool = False
    problem: str = ""

    def options(self, given: ReadOptions, answer: Answer) -> ReadOptions:
        """Whoever was not ticked is somebody else."""
        return replace(
            given,
            participant=answer.participant or None,
            interviewer=[own.name for own in self.speakers if own.name not in answer.participant],
            participant_only=not (answer.participant or answer.channel),
            participant_channel=answer.channel or None,
            unnamed=answer.unnamed or given.unnamed,
        )


def remove_abandoned(reports: Path) -> None:
    """Files that were still waiting when a server was killed."""
    for folder in (reports / UPLOADS).glob(f"{_INCOMING}*"):
        with suppress(Timeout), FileLock(folder / ".lock", timeout=0):
            shutil.rmtree(folder, ignore_errors=True)


class Uploads:
    def __init__(self, workspace: Workspace, make_assessor: AssessorFactory) -> None:
        self._workspace, self._assessor = workspace, cache(make_assessor)
        self._uploads: dict[str, Upload] = {}
        self._incoming = workspace.path / UPLOADS / f"{_INCOMING}{secrets.token_hex(4)}"
        self._in_use = FileLock(self._incoming / ".lock", thread_local=False)
        self._jobs: SimpleQueue[tuple[Upload, Answer | None]] = SimpleQueue()
        remove_abandoned(workspace.path)
        # A daemon, so that Ctrl-C need not wait for a model.
        threading.Thread(target=self._work, daemon=True).start()

    def newest_first(self) -> list[Upload]:
        return list(self._uploads.values())[::-1]

    def check(self, file_name: str, size: int) -> None:
        is_plain = Path(file_name).name == file_name and file_name.isprintable() and "\\" not in file_name
        if not is_plain or not file_name.strip(". ") or len(file_name.encode()) > _LONGEST_NAME_BYTES:
            raise Refused("file_name", 422, name=file_name)
        if size > UPLOAD_BYTES:
            raise Refused("too_large", 413, name=file_name, limit=UPLOAD_BYTES // limits.MIB)

    def reserve(self, file_name: str) -> Upload:
        """A private place to receive the file. Follow it with `start` or `discard`."""
        token = secrets.token_hex(8)
        for folder in (self._incoming.parent, self._incoming):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._in_use.acquire()
        (self._incoming / token).mkdir(mode=0o700)
        upload = Upload(token, self._incoming / token / file_name, Path(file_name).stem)
        upload.path.touch(mode=0o600)
        return upload

    def start(self, upload: Upload) -> None:
        self._uploads[upload.token] = upload
        self._jobs.put((upload, None))

    def answer(self, token: str, answer: Answer) -> None:
        upload = self._at_rest(token, "asking")
        named = {speaker.name for speaker in upload.speakers}
        if not set(answer.participant) <= named or (named and not answer.participant):
            raise Refused("choose_speaker", 422)
        busy = [own.name for own in self.newest_first() if own.is_answered and own.stage != "failed"]
        taken = {name.casefold() for name in [*busy, *(entry.id for entry in self._workspace.entries())]}
        if answer.name.casefold() in taken:
            raise Refused("name_taken", name=answer.name)
        upload.speakers = tuple(replace(own, is_participant=own.name in answer.participant) for own in upload.speakers)
        upload.name, upload.stage, upload.is_answered = answer.name, "reading", True
        self._jobs.put((upload, answer))

    def dismiss(self, token: str) -> None:
        self.discard(self._at_rest(token, "asking", "done", "failed"))
        del self._uploads[token]

    def discard(self, upload: Upload) -> None:
        shutil.rmtree(self._incoming / upload.token, ignore_errors=True)

    def close(self) -> None:
        self._in_use.release(force=True)
        shutil.rmtree(self._incoming, ignore_errors=True)

    def _at_rest(self, token: str, *stages: Stage) -> Upload:
        if token not in self._uploads or self._uploads[token].stage not in stages:
            raise Refused("changed_elsewhere")
        return self._uploads[token]

    def _work(self) -> None:
        while True:
            upload, answer = self._jobs.get()
            try:
                # First, since it loads the libraries that the later imports need.
                self._assessor()
                stage = self._find_speakers(upload) if answer is None else self._assess(upload, answer)
            except Exception as error:
                upload.problem, stage = str(as_problem(error)), "failed"
            # The reviewer knows the file by its name.
            upload.problem = upload.problem.replace(str(upload.path), upload.path.name)
            if stage != "asking":
                self.discard(upload)
            upload.stage = stage

    def _find_speakers(self, upload: Upload) -> Stage:
        from datasets_dsg.reading import read_interview
        from datasets_dsg.recordings.files import is_recording

        upload.is_recording = is_recording(upload.path)
        try:
            # A recording names nobody, and is transcribed only once it is known whose sound to take.
            found = None if upload.is_recording else read_interview(upload.path, self._assessor().reading).attribution
            speakers = found.speakers if found else ()
        except UnclearSpeakers as unclear:
            if not unclear.option:
                raise
            speakers = unclear.speakers
        upload.speakers = tuple(speaker for speaker in speakers if speaker.name)
        return "asking"

    def _assess(self, upload: Upload, answer: Answer) -> Stage:
        from datasets_dsg.reading import read_interview

        try:
            interview = read_interview(upload.path, upload.options(self._assessor().reading, answer), upload.name)
        except UnclearSpeakers as unclear:
            if unclear.option != "unnamed" or answer.unnamed:
                raise
            upload.has_unnamed_words, upload.is_answered = True, False
            return "asking"
        upload.stage = "checking"
        # A report without a score still carries its flag.
        upload.problem = self._workspace.add(
            self._assessor(), interview, upload.path, lambda stage: setattr(upload, "stage", stage)
        )
        return "done"
