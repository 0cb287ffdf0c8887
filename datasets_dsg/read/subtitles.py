"""WebVTT, SRT and SBV. Only a line of times ends a cue, so no word is lost at a stray blank line."""

import html
import re
from dataclasses import replace
from itertools import pairwise

from modeling_dsg.errors import DsgError

from ..options import ReadOptions
from .cues import Transcript, ends_sentence, word_count
from .dialogue import read_lines
from .lines import Line, split_lines
from .notes import HEADER, NOTES
from .times import STAMP, seconds

_TIMING = re.compile(rf"({STAMP}) *-{{1,3}}> *({STAMP})(?:\s+[\w-]+:\S+)*|(\d+:\d\d:\d\d\.\d+),(\d+:\d\d:\d\d\.\d+)")
_BROKEN_TIMING = re.compile(r"[\d:.,]{1,20} *-+>")
_TAG = re.compile(r"</?(?:(?:[vcibu]|ruby|rt)(?:\.\S{0,200}?)?|(?:lang|font)\b[^<>]{0,200})>|<[\d:.]{1,20}>|\{\\an\d\}")
_VOICE = re.compile(r"<v[^\s<>]{0,80} ([^<>]{0,200})>")
# A cue's number or code. Webex adds the speaker to it.
_IDENTIFIER = re.compile(r'\d+ "(.*)" \(\d+\)|\d+|[\w/-]*\d[\w/-]*')
_PREAMBLE = re.compile(r"^(?:WEBVTT|Kind: \w+|Language: \S+|NOTE)\s*")
_NOT_A_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")


def has_cues(text: str) -> bool:
    return any(_TIMING.fullmatch(line.strip()) for line in text.split("\n", 40)[:40])


def read_subtitles(text: str, transcript: Transcript, options: ReadOptions) -> None:
    # Each line of times, with the lines below it. The first has the file's header.
    cues: list[tuple[Line, list[Line]]] = [(Line(""), [])]
    for line in split_lines(text):
        if timing := _TIMING.fullmatch(line.text):
            speaker = "" if line.follows_blank else _take_identifier(cues[-1][1], len(cues) == 1, transcript)
            start, end = map(seconds, filter(None, timing.groups()))
            cues.append((Line("", line.place, speaker, start, end, opens=True), []))
        elif _BROKEN_TIMING.match(line.text):
            raise DsgError(f"{transcript.name}, {line.place}: the cue's times are malformed. Mend them.")
        else:
            cues[-1][1].append(line)
    for line in cues.pop(0)[1]:
        transcript.put_aside(HEADER, _PREAMBLE.sub("", line.text), line.place)
    if not cues:
        raise DsgError(f"{transcript.name} is empty, or has no cue with a line of times. Export it again.")
    spoken = [_spoken(timing, block, transcript) for timing, block in cues]
    read_lines([line for cue in _without_repeats(spoken, transcript) for line in cue], transcript, options)


def _take_identifier(above: list[Line], is_first: bool, transcript: Transcript) -> str:
    """Removes it from the lines above a cue's times, and returns the speaker that it names."""
    last = above[-1] if above else Line("")
    if (code := _IDENTIFIER.fullmatch(last.text)) and (
        last.follows_blank or (last.text.isdigit() and (is_first or above[1:]))
    ):
        above.pop()
        return code[1] or ""
    if last.follows_blank and len(above) > 1 and not ends_sentence(last.text):
        transcript.put_aside(NOTES, above.pop().text, last.place)
    return ""


def _spoken(timing: Line, block: list[Line], transcript: Transcript) -> list[Line]:
    """A cue's lines without markup and comments, and split where a voice begins. The first has the times."""
    lines, voice, is_comment = list[Line](), timing.speaker, False
    for line in block:
        if is_comment := is_comment or (line.follows_blank and bool(_NOT_A_CUE.match(line.text))):
            transcript.put_aside(NOTES, line.text, line.place)
            continue
        for index, part in enumerate(_VOICE.split(line.text)):
            if index % 2:
                voice = html.unescape(part).strip()
            elif words := " ".join(html.unescape(_TAG.sub("", part)).split()):
                lines.append(Line(words, timing.place, voice) if lines else replace(timing, text=words, speaker=voice))
                voice = ""
    return lines


def _text(lines: list[Line]) -> str:
    return "".join(
        f"{line.speaker}: {line.text} " if line.speaker and not line.opens else f"{line.text} " for line in lines
    )


def _repeated(before: list[Line], cue: list[Line]) -> str:
    """The words at the cue's start that were on screen at the end of the one before."""
    runs_on = before[0].speaker == cue[0].speaker and cue[0].start - before[0].end < 0.1
    return next(filter(_text(cue).startswith, (_text(before[-count:]) for count in (4, 3, 2, 1) if runs_on)), "")


def _without_repeats(cues: list[list[Line]], transcript: Transcript) -> list[list[Line]]:
    """Live captions roll: each cue shows the last one's words again."""
    cues = list(filter(None, cues))
    repeats = ["", *(_repeated(*pair) for pair in pairwise(cues))]
    if sum(map(bool, repeats)) < max(2, len(cues) / 3):
        return cues
    transcript.words_set_aside["repeated captions"] += sum(map(word_count, repeats))
    new = (replace(cue[0], text=_text(cue)[len(shown) :].strip()) for cue, shown in zip(cues, repeats, strict=True))
    return [[line] for line in new if line.text]
