"""A transcript's cues become the participant's turns, and names become roles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from modeling_dsg.errors import DsgError

from .. import limits
from ..attribution import Attribution, listed_reasons
from ..options import ReadOptions
from ..record import Interview, Turn, checked_turns
from .cues import Cue, Transcript, join_texts, word_count
from .roles import identity
from .speakers import assign_roles, speakers_of
from .times import check_duration, repair_times

# With nobody else's rows to end a turn, a pause does.
PAUSE_BETWEEN_TURNS = 2.0


def to_interview(transcript: Transcript, options: ReadOptions, merge: bool = True) -> Interview:
    """With `merge`, a named speaker's consecutive cues become one turn."""
    times = [time for cue in transcript.cues for time in (cue.start, cue.end) if time >= 0]
    check_duration(max(times, default=0), transcript.name)
    if (count := len({cue.speaker for cue in transcript.cues})) > limits.SPEAKERS:
        raise DsgError(f"{transcript.name} has {count:,} speakers. Check that it is one interview's transcript.")
    transcript.cues = repair_times(_sharing_time(transcript.cues), transcript.repairs)
    if not any(cue.text for cue in transcript.cues):
        checked_turns([], transcript.name)
    cues, participant = assign_roles(transcript, options)
    turns = checked_turns(_turns(cues, participant, merge), transcript.name)
    speakers = tuple(replace(own, is_participant=identity(own.name) in participant) for own in speakers_of(cues))
    set_aside = dict(transcript.set_aside)
    repairs = transcript.repairs + ([f"set aside: {listed_reasons(set_aside)}"] if set_aside else [])
    return Interview(turns, repairs=repairs, attribution=Attribution(speakers, set_aside))


def _sharing_time(cues: Sequence[Cue]) -> list[Cue]:
    """Speakers who share one cue's time divide it by their words."""
    groups: list[list[Cue]] = []
    for cue in cues:
        first = groups[-1][0] if groups else Cue("")
        is_same = (cue.start, cue.end, cue.place) == (first.start, first.end, first.place)
        if first.end > first.start and (is_same or math.isnan(cue.start)) and cue.place == first.place != "":
            groups[-1].append(cue)
        else:
            groups.append([cue])
    shared = []
    for first, *others in groups:
        if not others:
            shared.append(first)
            continue
        start, words = first.start, [max(1, word_count(cue.text)) if cue.text else 0 for cue in (first, *others)]
        pace = (first.end - first.start) / max(1, sum(words))
        for cue, count in zip((first, *others), words, strict=True):
            shared.append(replace(cue, start=start, end=(start := round(start + count * pace, 6))))
    return shared


def _turns(cues: Sequence[Cue], participant: set[str], merge: bool) -> list[Turn]:
    runs = [(own, list(run)) for own, run in groupby(cues, lambda cue: identity(cue.speaker) in participant)]
    is_named = any(cue.speaker for cue in cues)
    turns, question = [], ""
    for is_participant, run in runs:
        if not is_participant:
            question = join_texts(cue.text for cue in run)
            continue
        parts: list[list[Cue]] = []
        for cue in run:
            if parts and merge and is_named and (len(runs) > 1 or cue.start - parts[-1][-1].end < PAUSE_BETWEEN_TURNS):
                parts[-1].append(cue)
            else:
                parts.append([cue])
        for part in parts:
            start = next((cue.start for cue in part if not math.isnan(cue.start)), math.nan)
            end = max((cue.end for cue in part if not math.isnan(cue.end)), default=math.nan)
            turns.append(Turn(join_texts(cue.text for cue in part), question, start, end))
            question = ""
    return turns
