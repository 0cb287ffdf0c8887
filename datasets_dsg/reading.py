"""Reads one interview the way that it would be read as part of a dataset."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import load_scale

from . import limits
from .attribution import UnclearSpeakers
from .corpora import CORPORA, StudyBuilder
from .corpora.archives import is_archive
from .corpora.base import redactor
from .corpora.documents import why_unread
from .corpora.interview_files import SIMULATED_MARK, InterviewFiles, among, of_file
from .corpora.places import find_places, is_output
from .corpora.study import labels_file
from .corpora.visits import names_a_visit
from .options import ReadOptions
from .read.cues import Cue, Transcript
from .read.dialogue import read_cells
from .read.files import File, children, tidy, walk
from .read.segments import segment_table
from .read.transcript_columns import read_rows
from .read.transcripts import read_transcript
from .read.turns import to_interview
from .record import Interview, Turn

GivenTurn = str | Turn | tuple[str, str] | Mapping[str, object]
InterviewSource = str | Path | Sequence[GivenTurn]
UNNAMED = "The transcript"
logger = logging.getLogger(__name__)


def existing(path: str | Path) -> Path:
    if not os.path.exists(path := Path(path).expanduser()):
        raise DsgError(f"{tidy(str(path))} does not exist. Check the path.")
    return path


def interview_name(path: Path) -> str:
    """What a report is named after. A study's `transcript.*` takes its folder's name."""
    path = Path(os.path.abspath(path))
    if os.path.isdir(path):
        return path.name
    return path.parent.name if path.stem.casefold() == "transcript" else path.stem.removesuffix(".tar")


def read_interview(source: InterviewSource, options: ReadOptions | None = None, name: str = "") -> Interview:
    """One interview, without a label.

    Args:
        source: A transcript, a recording, an interview's folder, or one participant's folder or archive of a corpus;
            a transcript's text; or turns, each the participant's words, a `Turn`, a pair of speaker and words, or a
            mapping with `text` and perhaps `speaker`, `start` and `end`.
        options: Feature sets that the interview's corpus does not have are left out.
        name: Its id, in place of the path's name.
    """
    options = options or ReadOptions()
    if isinstance(source, Path) or (isinstance(source, str) and _is_path(source)):
        path = existing(source)
        name = name or interview_name(path)
        try:
            interview = _read_path(path, options)
        except OSError as error:
            raise DsgError(f"{tidy(str(path))} cannot be opened ({error.strerror}). Check its permissions.") from None
    elif isinstance(source, str):
        limits.check_size(UNNAMED, len(source), limits.TRANSCRIPT_BYTES)
        try:
            interview = read_transcript(File(UNNAMED, tidy(source).encode(), "utf-8"), options)
        except UnclearSpeakers as unclear:
            # The caller has the text, and a program's log must not get its first lines.
            unclear.args = (str(unclear).partition("\n")[0],)
            raise
    else:
        interview = _read_turns(source, options)
    name = name or "interview"
    interview = replace(interview, id=name, person=name, scale=load_scale(options.scale or "phq9").reference)
    return redactor().redact(interview) if options.redact else interview


def _is_path(text: str) -> bool:
    """A missing file is told from a line of speech by its suffix or its folder, so that no message repeats speech."""
    if "\n" in text or len(text) > 1000:
        return False
    path = os.path.expanduser(text)
    is_in_folder = os.path.isdir(os.path.dirname(path).strip("."))
    return os.path.exists(path) or is_in_folder or bool(re.fullmatch(r"[^:?!]*\w\.[a-z]\w{1,4}|\S*[/\\]\S*", text))


def _read_path(path: Path, options: ReadOptions) -> Interview:
    files = walk(path, is_output) if path.is_dir() else [path]
    # The corpora's folders hold recordings too, and their transcripts come first.
    if not (path.is_dir() and any(inner.stem.casefold() == "transcript" for inner in children(path))):
        for corpus in CORPORA:
            offered = corpus.offered(options)
            if (entry := corpus.find_interview(path, files, offered)) and entry.read:
                return replace(entry.read(offered), caveat=corpus.caveat)
    if path.is_file() and is_archive(path):
        raise DsgError(f"{path} is not one participant's archive from E-DAIC or DAIC-WOZ. Unpack it first.")
    found = _files_at(path)
    for unread in sorted(set(files) - set(found.paths) | set(found.documents)):
        if unread.name != SIMULATED_MARK:
            logger.info("%s: %s.", tidy(str(unread)), why_unread(unread, unread in found.documents))
    return replace(found.read(StudyBuilder.offered(options)), simulated=found.is_simulated, recording=found.playable)


def _files_at(path: Path) -> InterviewFiles:
    if not path.is_dir():
        return of_file(path)
    if labels_file(path):
        raise DsgError(f"{path} is a study. Name one interview's folder, or read them all with dsg screen.")
    files = walk(path, is_output)
    near = [file for file in files if not any(map(names_a_visit, file.relative_to(path).parent.parts))]
    inside = [file for file in near if file.parent == path]
    if found := among(inside, path, path.name, True, [file for file in near if file not in inside]):
        return found
    # A person's folder may hold nothing but Zoom's.
    inner = [found for place in find_places(path) if (found := place.interview(is_expected=False))]
    if len(inner) > 1:
        raise DsgError(f"{path} holds {len(inner)} interviews. Name each interview's folder.")
    if not inner:
        raise DsgError(f"{path} holds no interview. Add a recording or a file named transcript.*")
    return inner[0]


def _read_turns(turns: Sequence[GivenTurn], options: ReadOptions) -> Interview:
    transcript = Transcript(UNNAMED)
    if not isinstance(turns, Sequence):
        raise DsgError("An interview is a path, a transcript's text or a list of turns.")
    if all(isinstance(turn, Turn) for turn in turns):
        for turn in (turn for turn in turns if isinstance(turn, Turn)):
            transcript.cues += [
                Cue(tidy(turn.question), "Interviewer"),
                Cue(tidy(turn.text), "Participant", turn.start, turn.end),
            ]
        options = ReadOptions()
    elif all(isinstance(turn, str) for turn in turns):
        read_cells(
            [Cue(tidy(str(turn)).strip(), place=f"turn {n}") for n, turn in enumerate(turns, 1)], transcript, options
        )
    else:
        read_rows(segment_table(list(map(_as_segment, turns)), UNNAMED), transcript, options)
    # Like a table's cells, turns without speakers are the participant's.
    if not any(cue.speaker for cue in transcript.cues):
        options = replace(options, participant_only=True)
    return to_interview(transcript, options, merge=not all(isinstance(turn, Turn) for turn in turns))


def _as_segment(turn: GivenTurn) -> dict[str, object]:
    if isinstance(turn, Mapping):
        return dict(turn)
    if isinstance(turn, tuple | list) and len(turn) == 2:
        return {"speaker": turn[0], "text": turn[1]}
    raise DsgError("Give the turns all as strings, all as pairs of speaker and words, or all as mappings with a text.")
