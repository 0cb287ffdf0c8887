"""Reads the speakers and times that are written into a transcript's text, as in `Ann: words`."""

import re
from collections import Counter
from dataclasses import replace

from ..options import ReadOptions
from .cells import seconds
from .speakers import has_role
from .times import Cue

_TIME = r"[\[(]?(?P<time>\d+:\d\d(?::\d\d)?(?:[.,]\d+)?)[\])]?"
_NAME = r"[\[*]*(?P<name>[^\W\d_][^:：\[\]*!?。，]{0,60}?)[\]*]*"
# "Ann: words", "[0:05] Ann: words", "Ann (0:05): words", and "Ann  0:05" alone above the words.
_SPEAKER_LINES = [
    re.compile(rf"{_NAME}\s+{_TIME}(?:\s*[:：]\s*(?P<words>.*))?"),
    re.compile(rf"(?:{_TIME}\s*)?{_NAME}\s*[:：](?!//|\d\d\b(?<=\d:\d\d))\**\s*(?P<words>.*)"),
]
_TIMED_LINE = re.compile(rf"(?=[\[(]){_TIME}\s*(?P<words>.*)")


def _speaker_line(cue: Cue, options: ReadOptions) -> Cue:
    """The cue with any leading name and time moved out of its text."""
    for pattern in (*_SPEAKER_LINES, _TIMED_LINE):
        if not (match := pattern.fullmatch(cue.text)):
            continue
        name = (match.groupdict().get("name") or "").strip()
        capitals = [word[0].isupper() or not word[0].islower() for word in name.split()]
        # "The thing is: ..." opens a sentence, not a turn.
        if not name or has_role(name, options) or (len(capitals) <= 6 and capitals[0] == capitals[-1]):
            start = seconds(match["time"], "") if match["time"] else cue.start
            return Cue(match["words"] or "", name, start, cue.end)
    return cue


def with_speakers(cues: list[Cue], options: ReadOptions, roles_only: bool = False) -> list[Cue]:
    """Read `Name:` prefixes, unless they are so rare that they must be part of what was said."""
    parsed = [_speaker_line(cue, options) for cue in cues]
    counts = Counter(cue.speaker for cue in parsed if cue.speaker)
    has_roles = any(has_role(name, options) for name in counts)
    recurring = sum(count > 1 for count in counts.values())
    if not has_roles and (roles_only or (recurring < 2 and counts.total() < max(2, len(cues) / 2))):
        return [cue if line.speaker else line for cue, line in zip(cues, parsed, strict=True)]
    joined: list[Cue] = []
    for cue in parsed:
        if joined and not joined[-1].text and not cue.speaker:
            joined[-1] = replace(joined[-1], text=cue.text)
        else:
            joined.append(cue)
    return joined


def without_heading(lines: list[Cue], options: ReadOptions, repairs: list[str]) -> list[Cue]:
    """A title, "Date:" or "PHQ-9:" above the dialogue is nobody's speech, and must stay out of the prompts."""
    counts = Counter(line.speaker for line in lines)
    for index, line in enumerate(lines):
        # Someone who speaks only once is told from a heading by ending a sentence.
        speaks = counts[line.speaker] > 1 or has_role(line.speaker, options) or line.text.endswith(tuple(".?!。？！"))
        if line.speaker and speaks:
            repairs += [f"{index} lines above the first speaker were read as a heading"] * bool(index)
            return lines[index:]
    return lines
