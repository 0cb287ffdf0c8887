"""Repairs the times of a transcript's rows. Rows never move, and no words are lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Cue:
    """A row of a transcript, whoever spoke it. Times are seconds, or NaN."""

    text: str
    speaker: str = ""
    start: float = math.nan
    end: float = math.nan


def repair_times(cues: Sequence[Cue], repairs: list[str]) -> list[Cue]:
    """Afterwards a row has no times, or 0 <= start <= end. Sound rows are untouched."""
    repaired: list[Cue] = []
    previous = Cue("", start=0.0, end=0.0)
    for index, cue in enumerate(cues):
        start, end = cue.start, cue.end
        following = cues[index + 1].start if index + 1 < len(cues) else math.nan
        if math.isnan(start):
            repaired.append(replace(cue, end=math.nan))
            continue
        if start < 0:
            repairs.append(f"transcript row {index + 1} started before 0 s")
            start = 0.0
        if end < start:
            repairs.append(f"transcript row {index + 1} ended before it started")
            start, end = (end, start) if end >= previous.end else (start, math.nan)
        if math.isnan(end):
            end = following if following > start else start
        if start < previous.start and end > previous.end:
            repairs.append(f"transcript row {index + 1} spanned earlier rows, and now starts where they end")
            start = previous.end
        previous = replace(cue, start=start, end=end)
        repaired.append(previous)
    return repaired
