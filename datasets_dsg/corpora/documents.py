"""Documents that lie beside an interview, such as a chat or notes. They are checked for self-harm, and not scored."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from modeling_dsg.errors import DsgError

from .. import limits
from ..options import ReadOptions
from ..read.cues import is_question
from ..read.files import File, tidy
from ..read.formats import UNREAD_FORMATS
from ..read.roles import Role, identity, is_among, role_of
from ..read.transcripts import SUBTITLE_SUFFIXES, TRANSCRIPT_SUFFIXES, read_cues
from ..read.turns import without_names
from ..record import Aside, Interview
from ..recordings.files import is_recording

# These hold none of a participant's words, and those may hold some without being the interview.
_PAPERWORK = re.compile(r"(?<![a-z])(readme|consent|guide|protocol|labels)(?![a-z])|^simulated$|_of_details$", re.I)
_SIDE_TALK = re.compile(r"^(?!whatsapp).*((?<![a-z])(chat|notes?|summary)(?![a-z])|newchat$)", re.I)
_DOCUMENT_SUFFIXES = (*SUBTITLE_SUFFIXES, ".docx", ".txt", ".md")
logger = logging.getLogger(__name__)


def is_named_as_something_else(path: Path) -> bool:
    return bool(_PAPERWORK.search(path.stem) or _SIDE_TALK.search(path.stem))


def may_hold_words(path: Path) -> bool:
    is_named = "transcri" in path.stem.casefold() and path.suffix.lower() in TRANSCRIPT_SUFFIXES
    return (is_named or path.suffix.lower() in _DOCUMENT_SUFFIXES) and not _PAPERWORK.search(path.stem)


def holds_dialogue(path: Path) -> bool:
    if not may_hold_words(path):
        return False
    try:
        cues = read_cues(File.read(path, limits.TRANSCRIPT_BYTES), ReadOptions()).cues
    except DsgError:
        return False
    return len({cue.speaker for cue in cues} - {""}) > 1


def why_unread(path: Path, is_checked: bool) -> str:
    if is_checked:
        return "not scored, since it is not the interview's transcript, but checked for self-harm"
    if (suffix := path.suffix.lower()) in UNREAD_FORMATS:
        return f"{UNREAD_FORMATS[suffix][0]}, which DSG does not read"
    if is_named_as_something_else(path):
        return "by its name, no interview"
    if suffix in TRANSCRIPT_SUFFIXES or is_recording(path):
        return "a copy, or not known as part of an interview. If it is one, put it in a folder named by its id"
    return "neither a transcript, a recording nor features"


def set_document_aside(path: Path, interview: Interview, options: ReadOptions) -> None:
    """Keeps all that it holds, except what the interview has already and what its interviewers say."""
    try:
        transcript = read_cues(
            File.read(path, limits.TRANSCRIPT_BYTES, options.encoding), replace(options, layout=None)
        )
    except DsgError as error:
        logger.warning("Not checked for self-harm: %s", error)
        interview.repairs.append("a further document in its folder could not be read, and is not checked")
        return
    speakers = interview.attribution.speakers if interview.attribution else ()
    # "Speaker 1" may be somebody else in another file.
    others = [one.name for one in speakers if not one.is_participant and role_of(one.name) is not Role.SOMEONE]
    others, labels = [*filter(None, others), *options.interviewer], {cue.speaker for cue in transcript.cues} - {""}
    known, question, asides = "\n".join(interview.dialogue), "", transcript.set_aside
    for cue in (cue for cue in transcript.cues if cue.text):
        is_other = is_among(cue.speaker, others) and (len(labels) > 1 or is_question(cue.text))
        if (cue.in_doubt or not is_other) and not (cue.text in known and question in known):
            said = f"{cue.speaker}: {cue.text}" if identity(cue.speaker) in transcript.doubtful else cue.text
            asides.append(Aside(said, "note", cue.place, question))
        question = cue.text if is_other or is_question(cue.text) else ""
    asides = [replace(aside, where=f"{tidy(path.name)}, {aside.where}") for aside in asides]
    names = {label for label in labels if identity(label) not in transcript.doubtful} | {one.name for one in speakers}
    interview.set_aside += without_names(asides, names)
