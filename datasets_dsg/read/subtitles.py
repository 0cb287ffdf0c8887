"""WebVTT, SRT and SBV. Only a line of times ends a cue, so no word is lost at a stray blank line."""

import html
import re
from dataclasses import replace
from itertools import pairwise

from modeling_dsg.errors import DsgError

from ..options import ReadOptions
from .cues import Transcript, ends_sentence
from .dialogue import HEADER, NOTES, read_lines
from .lines import Line, split_lines
from .times import STAMP, seconds

_TIMING = re.compile(rf"({STAMP}) *-{{1,3}}> *({STAMP})(?:\s+[\w-]+:\S+)*|(\d+:\d\d:\d\d\.\d+),(\d+:\d\d:\d\d\.\d+)")
_BROKEN_TIMING = re.compile(r"[\d:.,]{1,20} *-+>")
_TAG = re.compile(r"</?(?:[vcibu]|lang|ruby|rt|font)(?:[ .][^<>]{0,200})?>|<[\d:.]{1,20}>|\{\\an\d\}")
_VOICE = re.compile(r"<v[^\s<>]{0,80} ([^<>]{0,200})>")
# Webex puts the speaker in the cue's identifier.
_WEBEX_IDENTIFIER = re.compile(r'\d+ "(.*)" \(\d+\)')
_NOT_A_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")


def has_cues(text: str) -> bool:
    return any(_TIMING.fullmatch(line.strip()) for line in text.split("\n", 40)[:40])


def read_subtitles(text: str, transcript: Transcript, options: ReadOptions) -> None:
    lines = list(split_lines(text))
    timings = [index for index, line in enumerate(lines) if _TIMING.fullmatch(line.text)]
    if broken := [own for own in lines if _BROKEN_TIMING.match(own.text) and not _TIMING.fullmatch(own.text)]:
        raise DsgError(f"{transcript.name}, {broken[0].place}: the cue's times are malformed. Mend them.")
    if not timings:
        raise DsgError(f"{transcript.name} is empty, or has no cue with a line of times. Export it again.")
    blocks = [lines[first + 1 : last] for first, last in pairwise([-1, *timings, len(lines)])]
    identifiers = [
        block.pop().text if _ends_with_identifier(block, lines[at]) else ""
        for block, at in zip(blocks, timings, strict=False)
    ]
    for line in blocks[0]:
        transcript.put_aside(HEADER, "" if re.match(r"WEBVTT|Kind:|Language:|NOTE", line.text) else line.text)
    cues = []
    for at, identifier, block in zip(timings, identifiers, blocks[1:], strict=True):
        start, end = map(seconds, filter(None, _TIMING.findall(lines[at].text)[0]))
        webex = _WEBEX_IDENTIFIER.fullmatch(identifier)
        opening = Line("", lines[at].place, webex[1] if webex else "", start, end, opens=True)
        cues.append((opening, _voices(_without_comments(block, transcript))))
    _drop_repeats(cues, transcript)
    spoken = []
    for opening, block in cues:
        for index, line in enumerate(block):
            first = replace(opening, text=line.text, speaker=line.speaker or opening.speaker)
            spoken.append(replace(line, place=opening.place, follows_blank=False) if index else first)
    read_lines(spoken, transcript, options)


def _ends_with_identifier(block: list[Line], timing: Line) -> bool:
    if not block or timing.follows_blank:
        return False
    last = block[-1]
    is_code = last.text.isdigit() or (last.follows_blank and " " not in last.text and any(map(str.isdigit, last.text)))
    return (is_code and (last.follows_blank or len(block) > 1 or last.place == "line 1")) or (
        last.follows_blank and len(block) > 1 and not ends_sentence(last.text)
    )


def _without_comments(block: list[Line], transcript: Transcript) -> list[Line]:
    comments = (index for index, line in enumerate(block) if line.follows_blank and _NOT_A_CUE.match(line.text))
    first = next(comments, len(block))
    for line in block[first:]:
        transcript.put_aside(NOTES, line.text)
    return block[:first]


def _voices(block: list[Line]) -> list[Line]:
    """The lines without markup, and split where a voice begins."""
    lines, voice = [], ""
    for line in block:
        for index, part in enumerate(_VOICE.split(line.text)):
            if index % 2:
                voice = html.unescape(part).strip()
            elif words := " ".join(html.unescape(_TAG.sub("", part)).split()):
                lines.append(replace(line, text=words, speaker=voice))
                voice = ""
    return lines


def _repeated(before: list[Line], block: list[Line]) -> int:
    """How many characters at the cue's start were on screen at the end of the one before."""
    text = " ".join(line.text for line in block) + " "
    if not before or not block or before[0].speaker != block[0].speaker:
        return 0
    tails = (
        " ".join(line.text for line in before[first:]) + " " for first in range(max(0, len(before) - 4), len(before))
    )
    return next((len(tail) for tail in tails if text.startswith(tail)), 0)


def _drop_repeats(cues: list[tuple[Line, list[Line]]], transcript: Transcript) -> None:
    """Live captions roll: each cue shows the last one's words again."""
    repeats = [
        _repeated(before, block) if opening.start - earlier.end < 0.1 else 0
        for (earlier, before), (opening, block) in pairwise(cues)
    ]
    count = sum(map(bool, repeats))
    if count < 2 or count < len(cues) / 3:
        return
    for (_, block), length in zip(cues[1:], repeats, strict=True):
        speaker = block[0].speaker if block else ""
        while length > 0:
            line = block[0]
            transcript.put_aside("repeated captions", line.text[:length])
            line.text, length = line.text[length:], length - len(line.text) - 1
            if not line.text:
                del block[0]
        if block:
            block[0].speaker = block[0].speaker or speaker
