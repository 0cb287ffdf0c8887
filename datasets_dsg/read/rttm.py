"""Who speaks when, from an RTTM file as pyannote writes it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeling_dsg.errors import DsgError

from .cells import as_number
from .cues import Cue, Transcript
from .files import File
from .times import check_duration

# The share of a cue's speech that one speaker must have for the words to be theirs.
CLEAR_SHARE = 0.75


def read_rttm(file: File) -> list[Cue]:
    """Cues without words, in the order of time."""
    cues, recordings = [], set()
    for number, line in enumerate(file.text().split("\n"), 1):
        if (fields := line.split())[:1] != ["SPEAKER"]:
            continue
        # The recording's name may hold spaces, and the three fields that follow the duration are fixed.
        after = fields.index("<NA>") if "<NA>" in fields else 5
        start, length = (as_number(field) for field in [*fields[after - 2 : after], "", ""][:2])
        if start is None or length is None or min(start, length) < 0 or len(fields) < after + 3:
            raise DsgError(f"{file.name}, line {number} lacks a start, a duration or a speaker. Export it again.")
        recordings.add(" ".join(fields[1 : after - 3]))
        name = " ".join(
            field
            for field in fields[after + 2 :]
            if field != "<NA>" and (field is fields[after + 2] or as_number(field) is None)
        )
        cues.append(Cue("", name, start, start + length, f"line {number}"))
    if not cues or len(recordings) > 1:
        raise DsgError(f"{file.name} has the SPEAKER lines of {len(recordings)} recordings. Give it those of one.")
    check_duration(max(cue.end for cue in cues), file.name)
    return sorted(cues, key=lambda cue: cue.start)


def add_speakers(transcript: Transcript, spoken: Sequence[Cue]) -> None:
    """Give each cue of a transcript without speakers to whoever spoke for most of it."""
    starts, ends = np.array([(cue.start, cue.end) for cue in spoken]).T
    for index, cue in enumerate(transcript.cues):
        overlaps = np.minimum(ends, cue.end) - np.maximum(starts, cue.start)
        shares: dict[str, float] = defaultdict(float)
        for turn in np.flatnonzero(overlaps > 0).tolist():
            shares[spoken[turn].speaker] += overlaps[turn]
        clear = [name for name, share in shares.items() if share >= CLEAR_SHARE * sum(shares.values())]
        transcript.cues[index] = replace(cue, speaker=clear[0] if clear else "")
    transcript.names_every_cue = True
