"""Times: how they are written, which columns hold them, and their repair. Rows never move, and no words are lost."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import is_blank, key, name_parts, number
from .cues import Cue, word_count
from .vocabulary import keys

_DATE = r"(?:(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4},?)[ T])"
STAMP = rf"{_DATE}?\d{{1,3}}:\d\d?(?::\d\d?(?:[:;]\d\d)?)?(?:[.,]\d{{1,9}})?(?: ?[AP]M\b)?"
TO = r" {0,3}(?:-{1,3}>|[-–—~→]) {0,3}"
_CLOCK = re.compile(
    rf"(0 days |{_DATE})?(\d{{1,5}})[:;](\d\d?)(?:[:;](\d\d?)(?:[:;](\d\d))?)?(?:[-.,](\d{{1,9}}))?( ?[AP]M)?"
    r"(?(1)(?:Z|[+-]\d\d:?\d\d)?)"
)
_SPOKEN = re.compile(
    r"(?=\d)(?:(\d+) ?(?:h|stunde|小时)[a-z]*,? ?)?(?:(\d+) ?(?:min|分钟)[a-z]*,? ?)?(?:(\d+) ?(?:se[ckg]|秒)[a-z]*)?",
    re.I,
)
_SPAN = re.compile(rf"[\[(]?({STAMP})(?:{TO}({STAMP}))?[\])]?")
# Editors count a second's frames, and do not say at what rate. Any usual rate is within a fifth of a second.
TIMECODE_RATE = 30
WORDS_PER_SECOND = 2.5
_SECONDS_PER = {"ms": 0.001, "msec": 0.001, "millis": 0.001, "milliseconds": 0.001, "min": 60.0, "minutes": 60.0}
_UNITS = {*_SECONDS_PER, "s", "sec", "secs", "second", "seconds", "hh", "mm", "ss", "h", "m"}
_FILLERS = {"frame", "segment", "seg", "turn", "utterance", "utt", "at", "approx", "video"}


def seconds(cell: str, place: str = "", unit: float = 1.0) -> float:
    """From a number in `unit` seconds, MM:SS, HH:MM:SS or "1 minute 4 seconds". NaN for a blank."""
    if not cell:
        return math.nan
    if clock := _CLOCK.fullmatch(cell.strip()):
        date, first, second, third, frames, fraction, half = clock.groups()
        hours, minutes, rest = (first, second, third or 0) if third or half or date else (0, first, second)
        hours = int(hours) % 12 + 12 * ("P" in half) if half else int(hours)
        part = float(f"0.{fraction or 0}") + int(frames or 0) / TIMECODE_RATE
        return round(3600 * hours + 60 * int(minutes) + int(rest) + part, 6)
    if spoken := _SPOKEN.fullmatch(cell.strip()):
        return float(
            sum(int(count or 0) * length for count, length in zip(spoken.groups(), (3600, 60, 1), strict=True))
        )
    value = number(re.sub(r"(?<=\d) ?s$", "", cell), place, "the time")
    return math.nan if value is None else round(value * unit, 6)


def span_in(cell: str) -> tuple[float, float] | None:
    """The times of a cell such as `0:05` or `[0:05 - 0:09]`."""
    found = _SPAN.fullmatch(cell)
    return (seconds(found[1]), seconds(found[2] or "")) if found else None


def check_duration(latest: float, place: str) -> None:
    if latest > limits.SECONDS:
        raise DsgError(
            f"{place}: a time of {latest:,.0f} is past the limit of {limits.SECONDS // 3600} hours. "
            "Give times in seconds from the start of the recording."
        )


@dataclass(frozen=True)
class TimeColumn:
    index: int
    # In seconds.
    unit: float = 1.0

    def read(self, cell: str, place: str) -> float:
        return math.nan if is_blank(cell) else seconds(cell, place, self.unit)


def time_kind(name: str) -> str:
    """Whether a column's name says "start", "end", "duration" or just "time"; else empty."""
    parts = {key(name)} if key(name) in keys("start", "end") else set(name_parts(name))
    kinds = {"duration": {"duration", "dur"}, "start": keys("start"), "end": keys("end"), "time": keys("time")}
    # "in seconds" gives a unit, and `frametime` is two words.
    parts = {word for part in parts for word in re.sub(r"(?<=[a-z])(?=time)", " ", part).split()}
    parts -= {"in"} if parts & _UNITS else set()
    if not parts <= _UNITS.union(_FILLERS, *kinds.values()) or ("frame" in parts and not parts & kinds["time"]):
        return ""
    return next((kind for kind, words in kinds.items() if parts & words), "")


def time_columns(header: Sequence[str]) -> dict[str, TimeColumn]:
    """The first column of each kind. A column that only says "time" is the start, if no other is."""
    found: dict[str, TimeColumn] = {}
    for index, name in enumerate(header):
        parts = name_parts(name)
        units = [] if "ss" in parts else [_SECONDS_PER[part] for part in parts if part in _SECONDS_PER]
        if kind := time_kind(name):
            found.setdefault(kind, TimeColumn(index, *units[:1]))
    if "start" not in found and "time" in found:
        found["start"] = found["time"]
    elif (
        "start" not in found and {"end", "duration"} <= found.keys() and "offset" in header[found["end"].index].lower()
    ):
        found["start"] = found.pop("end")
    return found


def _sound(cues: Sequence[Cue], repairs: list[str]) -> list[Cue]:
    """Afterwards a row has no times, no end, or 0 <= start < end."""
    repaired: list[Cue] = []
    previous = Cue("", start=0.0, end=0.0)
    for row, cue in enumerate(cues, 1):
        start, end = cue.start, cue.end
        if math.isnan(start):
            repaired.append(replace(cue, end=math.nan))
            continue
        reached = previous.start if math.isnan(previous.end) else previous.end
        if start < 0:
            repairs.append(f"transcript row {row} started before 0 s")
            start = 0.0
        if end < start:
            repairs.append(f"transcript row {row} ended before it started")
            start, end = (end, start) if end >= reached else (start, math.nan)
        if start < previous.start and end > reached:
            repairs.append(f"transcript row {row} spanned earlier rows, and now starts where they end")
            start = reached
        previous = replace(cue, start=start, end=end if end > start else math.nan)
        repaired.append(previous)
    return repaired


def repair_times(cues: Sequence[Cue], repairs: list[str]) -> list[Cue]:
    """Afterwards a row has no times, or 0 <= start < end. Sound rows are untouched.

    A row without an end lasts until the next starts. Where that is not known, it lasts as long as its words take.
    """
    repaired = _sound(cues, repairs)
    following, is_adjacent = math.nan, False
    for index in reversed(range(len(repaired))):
        cue = repaired[index]
        if not math.isnan(cue.start) and math.isnan(cue.end):
            spoken = round(cue.start + max(1.0, word_count(cue.text) / WORDS_PER_SECOND), 6)
            is_known = is_adjacent and cues[index].end != cue.start
            end = (following if is_known else min(spoken, following)) if following > cue.start else spoken
            repaired[index] = replace(cue, end=end)
        is_adjacent = not math.isnan(cue.start)
        following = cue.start if is_adjacent else following
    return repaired
