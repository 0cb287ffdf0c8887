"""A transcript's cues become the participant's turns, and names become roles."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby

from modeling_dsg.errors import DsgError

from .. import limits
from ..attribution import Attribution, listed_reasons
from ..options import ReadOptions
from ..record import Aside, Interview, Turn, checked_turns
from .cues import Cue, Transcript, join_texts, word_count
from .roles import identity, reads_as_speech, role_of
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
    limits.check_lines(transcript.name, len(transcript.cues))
    transcript.cues = repair_times(_sharing_time(transcript.cues), transcript.repairs)
    if not any(cue.text for cue in transcript.cues):
        checked_turns([], transcript.name)
    cues, participant = assign_roles(transcript, options)
    turns = checked_turns(_turns(cues, participant, merge), transcript.name)
    speakers = tuple(replace(one, is_participant=identity(one.name) in participant) for one in speakers_of(cues))
    counts = dict(transcript.words_set_aside)
    repairs = transcript.repairs + ([f"set aside: {listed_reasons(counts)}"] if counts else [])
    names = [one.name for one in speakers if identity(one.name) not in transcript.doubtful]
    set_aside = without_names(transcript.set_aside, names)
    return Interview(turns, repairs=repairs, set_aside=set_aside, attribution=Attribution(speakers, counts))


def without_names(asides: Sequence[Aside], names: Iterable[str]) -> list[Aside]:
    """A header or a tool's line may repeat the speakers' labels, which no dataset holds."""
    words = {word for name in names if not role_of(name) for word in re.findall(r"\w{2,}", name)}
    spelt = "|".join(word for word in sorted(words, key=len, reverse=True) if not reads_as_speech(word)) or "(?!)"
    hide = partial(re.sub, rf"(?<![A-Za-z])(?:{spelt})(?: (?:{spelt}))*(?![A-Za-z])", "[name]")
    return [replace(aside, text=hide(aside.text), where=hide(aside.where)) for aside in asides]


def _sharing_time(cues: Sequence[Cue]) -> list[Cue]:
    """Speakers who share one subtitle or row divide its time by their words."""
    shared = []
    for place, (first, *others) in groupby(cues, lambda cue: cue.place):
        is_one_time = all(math.isnan(cue.start) or (cue.start, cue.end) == (first.start, first.end) for cue in others)
        if not (others and place and is_one_time and first.end > first.start):
            shared += [first, *others]
            continue
        words = [0, *accumulate(max(1, word_count(cue.text)) if cue.text else 0 for cue in (first, *others))]
        times = [round(first.start + (first.end - first.start) * count / max(1, words[-1]), 6) for count in words]
        shared += [replace(cue, start=times[n], end=times[n + 1]) for n, cue in enumerate((first, *others))]
    return shared


def _turns(cues: Sequence[Cue], participant: set[str], merge: bool) -> list[Turn]:
    runs = [(side, list(run)) for side, run in groupby(cues, lambda cue: identity(cue.speaker) in participant)]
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
