"""Interviews that are dropped on the page. One thread reads and assesses them, and only it loads any model."""

import logging
import re
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from datasets_dsg import limits
from datasets_dsg.attribution import SeveralInterviews, Speaker, UnclearSpeakers
from datasets_dsg.options import NOBODY_NAMED, ReadOptions
from datasets_dsg.recordings.progress import listening
from modeling_dsg.errors import DsgError

from ..assessment.failures import as_problem
from ..report.corrections import Name
from ..report.folder import UPLOADS
from ..report.reviewed import corrected_reading
from .decisions import Refused
from .workspace import Workspace

if TYPE_CHECKING:
    from datasets_dsg.record import Interview

    from ..assessor import Assessor

AssessorFactory = Callable[[], "Assessor"]
UPLOAD_BYTES = 1024 * limits.MIB
_INCOMING = ".incoming-"
_LONGEST_NAME_BYTES = 200
_AT_REST = ("asking", "done", "failed")
logger = logging.getLogger(__name__)


class Answer(BaseModel):
    name: Name
    # Of a transcript: speakers' names, of which one person may have several.
    participant: list[str] = []
    unnamed: Literal["previous", "participant", "other"] | None = None
    # Of a recording: one of `Upload.voice_choices`.
    voice: str = ""


@dataclass
class Upload:
    token: str
    path: Path
    name: str
    # One of `_AT_REST`, or a key of the wording's `uploads.stages`.
    stage: str = "reading"
    # Of sound: how many are done at this stage, and of how many.
    minutes: tuple[float, float] | None = None
    answer: Answer | None = None
    # A recording has at least one, and a transcript none.
    channels: int = 0
    # Those with a name, and how many the reviewer asked to listen for.
    speakers: tuple[Speaker, ...] = ()
    voices: int | None = None
    has_unnamed_words: bool = False
    # A key of the wording's `uploads.problems`, and the cause in the reader's words.
    problem: str = ""
    detail: str = ""

    @property
    def voice_choices(self) -> dict[str, dict[str, Any]]:
        """The ways to say where a recording's participant is, each with the options that it stands for."""
        names = [speaker.name for speaker in self.speakers] if self.speakers[1:] else []
        return (
            {name: {"participant": name, "speakers": self.voices} for name in names}
            | {f"channel {n}": {"participant_channel": n} for n in (1, 2) if self.channels > 1}
            | {"alone": {"participant_only": True, "speakers": 1}}
            | {f"{count} voices": {"speakers": count} for count in (2, 3, 4) if count != len(self.speakers)}
        )

    def options(self, given: ReadOptions, answer: Answer) -> ReadOptions:
        """Whoever was not ticked is somebody else."""
        if self.channels:
            return replace(given, **NOBODY_NAMED | self.voice_choices[answer.voice])
        return replace(
            given,
            participant=answer.participant or None,
            interviewer=[speaker.name for speaker in self.speakers if speaker.name not in answer.participant],
            participant_only=not answer.participant,
            unnamed=answer.unnamed or given.unnamed,
        )

    def reach(self, stage: str, *minutes: float) -> None:
        self.stage, self.minutes = stage, (minutes[0], minutes[1]) if minutes else None

    def note(self, problem: str, cause: object = "") -> None:
        """The page knows the file by its name, and has no command line."""
        sentences = re.split(r"(?<=[.?]) +|\n", str(cause).replace(str(self.path), self.path.name))
        detail = " ".join(sentence for sentence in sentences if not re.search(r"(?<!\w)--\w", sentence))
        self.problem, self.detail = problem, detail


class _Problem(Exception):
    """`args` are those of `Upload.note`."""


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
        self._in_use, self._answering = FileLock(self._incoming / ".lock", thread_local=False), threading.Lock()
        # Each with the work to do, which returns the stage at which the upload then rests.
        self._jobs: SimpleQueue[tuple[Upload, Callable[[Upload], str]]] = SimpleQueue()
        remove_abandoned(workspace.path)
        # A daemon, so that Ctrl-C need not wait for a model.
        threading.Thread(target=self._work, daemon=True).start()

    def newest_first(self) -> list[Upload]:
        """`dsg forget` may have deleted a file that was waiting, and its words must then leave the page too."""
        uploads = reversed(list(self._uploads.values()))
        return [upload for upload in uploads if upload.stage != "asking" or upload.path.exists()]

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
        self._enqueue(upload, self._find_speakers)

    def answer(self, token: str, answer: Answer) -> None:
        with self._answering:
            upload = self.at(token)
            if upload.stage != "asking" and upload.answer == answer:
                # The same click has arrived twice.
                return
            self._check_answer(self.at(token, "asking"), answer)
            upload.name, upload.answer = answer.name, answer
            choice = upload.voice_choices[answer.voice] if upload.channels else {}
            if choice.keys() == {"speakers"}:
                upload.voices = choice["speakers"]
                self._enqueue(upload, self._find_speakers)
            else:
                self._enqueue(upload, partial(self._assess, answer=answer))

    def read_again(self, interview_id: str) -> None:
        """Assess a recording anew, with its speakers as the reviewers have corrected them."""
        if (recording := self._workspace.recording(interview_id)) is None:
            raise Refused("no_sound", 404)
        self.dismiss_finished(interview_id)
        self._enqueue(Upload(secrets.token_hex(8), recording, interview_id, channels=1), self._reassess)

    def is_working_on(self, name: str) -> bool:
        working = (upload for upload in self.newest_first() if upload.stage not in _AT_REST)
        return any(upload.name.casefold() == name.casefold() for upload in working)

    def at(self, token: str, *stages: str) -> Upload:
        """The upload, if it is at one of these stages or none is named."""
        upload = self._uploads.get(token)
        if upload is None or (stages and upload.stage not in stages):
            raise Refused("changed_elsewhere")
        return upload

    def dismiss(self, token: str) -> None:
        if token in self._uploads:
            self.discard(self.at(token, *_AT_REST))
            self._uploads.pop(token, None)

    def dismiss_finished(self, name: str) -> None:
        """The cards that announce a report which has been renamed, removed or replaced."""
        for upload in self.newest_first():
            if upload.stage == "done" and upload.name == name:
                self.dismiss(upload.token)

    def discard(self, upload: Upload) -> None:
        shutil.rmtree(self._incoming / upload.token, ignore_errors=True)

    def close(self) -> None:
        self._in_use.release(force=True)
        shutil.rmtree(self._incoming, ignore_errors=True)

    def _check_answer(self, upload: Upload, answer: Answer) -> None:
        named = {speaker.name for speaker in upload.speakers}
        is_ticked = set(answer.participant) <= named and bool(answer.participant) == bool(named)
        if not (answer.voice in upload.voice_choices if upload.channels else is_ticked):
            raise Refused("choose_speaker", 422)
        taken = {entry.id.casefold() for entry in self._workspace.entries()}
        if answer.name.casefold() in taken or self.is_working_on(answer.name):
            raise Refused("name_taken", name=answer.name)

    def _enqueue(self, upload: Upload, work: Callable[[Upload], str]) -> None:
        upload.note("")
        upload.reach("reading")
        self._uploads[upload.token] = upload
        self._jobs.put((upload, work))

    def _work(self) -> None:
        while True:
            upload, work = self._jobs.get()
            try:
                # First, since it loads the libraries that the later imports need.
                self._assessor()
                with listening(upload.reach):
                    stage = work(upload)
            except _Problem as problem:
                upload.note(*problem.args)
                # A recording's voices can still be told in another way.
                stage = "asking" if upload.channels and work != self._reassess else "failed"
            except Exception as error:
                logger.warning("%s: %s", upload.path.name, as_problem(error))
                upload.note("not_assessed", as_problem(error))
                stage = "failed"
            if stage != "asking":
                self.discard(upload)
            upload.reach(stage)

    def _find_speakers(self, upload: Upload) -> str:
        from datasets_dsg.recordings.files import is_recording

        options = replace(self._assessor().reading, audio="none")
        if is_recording(upload.path):
            upload.channels, upload.voices = _count_channels(upload.path), upload.voices or options.speakers
            options = replace(options, **NOBODY_NAMED, speakers=upload.voices)
        try:
            found = _read(upload, options).attribution
            speakers = found.speakers if found else ()
        except UnclearSpeakers as unclear:
            if not unclear.option:
                raise _Problem("no_speakers") from None
            speakers = unclear.speakers
        upload.speakers = tuple(speaker for speaker in speakers if speaker.name)
        upload.answer = None
        return "asking"

    def _assess(self, upload: Upload, answer: Answer) -> str:
        try:
            interview = _read(upload, upload.options(self._assessor().reading, answer))
        except UnclearSpeakers as unclear:
            if unclear.option == "unnamed" and not answer.unnamed:
                upload.has_unnamed_words = True
            else:
                upload.note("other_speaker", unclear)
            return "asking"
        return self._report(upload, interview)

    def _reassess(self, upload: Upload) -> str:
        interview = _read(upload, corrected_reading(self._assessor().reading, self._workspace.review(upload.name)))
        return self._report(upload, interview, replaces=True)

    def _report(self, upload: Upload, interview: "Interview", replaces: bool = False) -> str:
        upload.reach("checking")
        # A report without a score still carries its flag.
        if problem := self._workspace.add(self._assessor(), interview, upload.path, upload.reach, replaces):
            logger.warning("%s: %s", upload.name, problem)
            upload.note("partly", problem)
        return "done"


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    """Gives a reader's refusal a key of the wording, unless it is a question about the speakers."""
    try:
        yield
    except UnclearSpeakers:
        raise
    except SeveralInterviews:
        raise _Problem("several") from None
    except DsgError as error:
        raise _Problem(kind, error) from None


def _read(upload: Upload, options: ReadOptions) -> "Interview":
    from datasets_dsg.read.tables import TABLE_SUFFIXES
    from datasets_dsg.reading import read_interview

    kind = "voices" if upload.channels else "table" if upload.path.suffix.lower() in TABLE_SUFFIXES else "transcript"
    with _reading(kind):
        return read_interview(upload.path, options, upload.name)


def _count_channels(path: Path) -> int:
    from datasets_dsg.recordings.files import require_audio_extra

    with _reading("recording"):
        require_audio_extra(path)
        from datasets_dsg.recordings.sound import decode

        return len(decode(path, []))
