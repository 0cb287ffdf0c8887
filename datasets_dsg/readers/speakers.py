"""Decides who the participant is, and turns cues into the participant's turns."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from modeling_dsg.errors import DsgError

from ..interview import Turn
from ..languages.identify import HAN
from ..options import ReadOptions
from .cells import key, shown
from .times import Cue

_PARTICIPANT = re.compile(
    r"(participant|patient|interviewee|respondent|subject|client|pt|par|p|受访者|被访者|来访者|患者|病人|被试|参与者)\d*"
)
_INTERVIEWER = re.compile(
    r"(interviewer|doctor|dr|clinician|therapist|counsell?or|researcher|moderator|nurse|psychiatrist|psychologist|gp"
    r"|ellie|int|i|q|question|访谈者|访谈员|采访者|医生|咨询师|主试|研究者|问)\d*"
)
# With nobody else's rows to end a turn, a pause does.
PAUSE_BETWEEN_TURNS = 2.0


def has_role(speaker: str, options: ReadOptions) -> bool:
    named = {key(name) for name in (options.participant, *options.interviewer) if name}
    return key(speaker) in named or bool(_PARTICIPANT.fullmatch(key(speaker)) or _INTERVIEWER.fullmatch(key(speaker)))


def find_participant(speakers: Iterable[str], options: ReadOptions, place: str) -> str:
    """The participant's key. It is empty if the transcript names nobody, or only interviewers."""
    names = {key(speaker): speaker for speaker in speakers if speaker}
    if not names:
        if not options.participant_only:
            raise DsgError(
                f"{place} names no speakers, so the interviewer's words could be scored as the participant's. "
                "Add the speakers, or pass --participant-only if all the words are the participant's."
            )
        return ""
    listed = ", ".join(map(shown, list(names.values())[:20]))
    if options.participant:
        if key(options.participant) not in names:
            raise DsgError(f"{place} has no speaker {options.participant!r}, only {listed}. Check --participant.")
        return key(options.participant)

    interviewers = {key(name) for name in options.interviewer}
    others = [name for name in names if name not in interviewers and not _INTERVIEWER.fullmatch(name)]
    # A lone name may be one account that recorded everybody in the room.
    by_elimination = len(names) > 1 or options.participant_only
    if len(others) == 1 and (by_elimination or _PARTICIPANT.fullmatch(others[0])):
        return others[0]
    by_role = [name for name in others if _PARTICIPANT.fullmatch(name)]
    if len(names) == 2 and len(by_role) == 1:
        return by_role[0]
    if not others:
        return ""
    raise DsgError(
        f"{place}: it is not clear who the participant is. The speakers are {listed}. "
        "Pass --participant NAME, or name all the others with --interviewer NAME..."
    )


def join_text(first: str, second: str) -> str:
    """Chinese runs on without a space."""
    return first + ("" if not first or (HAN.match(second) and not first[-1].isascii()) else " ") + second


def to_turns(cues: Sequence[Cue], options: ReadOptions, place: str, merge: bool = True) -> list[Turn]:
    """Names become roles. With `merge`, a named speaker's consecutive cues become one turn."""
    cues = [cue for cue in cues if cue.text]
    if not cues:
        return []
    participant = find_participant((cue.speaker for cue in cues), options, place)
    has_others = len({key(cue.speaker) for cue in cues} - {""}) > 1
    turns: list[Turn] = []
    question, speaker = "", ""
    for cue in cues:
        # A cue without a name continues the last speaker.
        speaker = key(cue.speaker) or speaker
        if speaker != participant:
            question = join_text(question, cue.text)
        elif merge and participant and turns and not question and (has_others or _follows(cue, turns[-1])):
            end = max((time for time in (turns[-1].end, cue.end) if not math.isnan(time)), default=math.nan)
            turns[-1] = replace(turns[-1], text=join_text(turns[-1].text, cue.text), end=end)
        else:
            turns.append(Turn(cue.text, question, cue.start, cue.end))
            question = ""
    return turns


def _follows(cue: Cue, turn: Turn) -> bool:
    return cue.start - turn.end < PAUSE_BETWEEN_TURNS
