"""A transcript in any of its formats, as the participant's turns."""

import html
import io
import json
import re
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from modeling_dsg.errors import DsgError

from ..interview import Turn, checked_turns
from ..options import ReadOptions
from .cells import check_duration, key, seconds
from .files import File, tidy
from .speaker_lines import with_speakers, without_heading
from .speakers import to_turns
from .tables import DELIMITERS, read_table
from .times import Cue, repair_times

TEXT_NAMES = ("text", "value", "utterance", "transcript", "transcription", "content", "speech", "文本", "内容")
SPEAKER_NAMES = ("speaker", "speaker_name", "speaker_label", "speaker_id", "role", "who", "name", "说话人")
START_NAMES = ("start", "start_time", "start_s", "begin", "onset", "time", "timestamp", "开始时间")
END_NAMES = ("end", "end_time", "end_s", "stop", "stop_time", "offset", "结束时间")
_COLUMN_KEYS = set(map(key, (*TEXT_NAMES, *SPEAKER_NAMES, *START_NAMES, *END_NAMES)))

_SUBTITLE_TAG = re.compile(r"</?(?:[vcibu]|lang|ruby|rt|font)(?:[ .][^<>]*)?>|<[\d:.]+>")


def read_transcript(file: File, options: ReadOptions, repairs: list[str]) -> list[Turn]:
    if file.suffix in (".vtt", ".srt"):
        cues = _subtitle_cues(file, options)
    elif file.suffix == ".json":
        cues = _whisper_cues(file)
    elif file.suffix in (".txt", ".md", "") and not _has_table_header(text := file.text()):
        cues = with_speakers([Cue(line.strip()) for line in text.split("\n") if line.strip()], options)
        cues = without_heading(cues, options, repairs)
    else:
        cues = table_cues(file, options)
    cues = _in_spoken_order(cues, file.name)
    return checked_turns(to_turns(repair_times(cues, repairs), options, file.name), file.name)


def _has_table_header(text: str) -> bool:
    """Excel's "Unicode Text" is a table in a .txt file."""
    rows = ([key(cell) for cell in line.split(mark)] for line in text.split("\n", 5)[:5] for mark in DELIMITERS)
    return any(len(_COLUMN_KEYS.intersection(row)) > 1 for row in rows)


def table_cues(file: File, options: ReadOptions) -> list[Cue]:
    named = {key(name) for name in (*options.text_columns, options.speaker_column) if name}
    table = read_table(file, (_COLUMN_KEYS | named).__contains__, "a text column")
    text = table.require(*(options.text_columns or TEXT_NAMES), remedy="Name it with --text-columns.")
    speaker = table.optional(options.speaker_column, *SPEAKER_NAMES)
    start, end = table.find(*START_NAMES), table.find(*END_NAMES)
    cues = [
        Cue(row[text], row[speaker], seconds(row[start], row.place), seconds(row[end], row.place)) for row in table.rows
    ]
    # Whisper's TSV counts milliseconds. Nobody takes half a minute a character.
    paces = [(cue.end - cue.start) / len(cue.text) for cue in cues if cue.text and cue.end > cue.start]
    if paces and statistics.median(paces) > 15 and all(cue.start.is_integer() for cue in cues):
        cues = [replace(cue, start=cue.start / 1000, end=cue.end / 1000) for cue in cues]
    return cues if speaker is not None else with_speakers(cues, options, roles_only=True)


def _subtitle_cues(file: File, options: ReadOptions) -> list[Cue]:
    text = "\n".join(line.strip() for line in file.text().strip().split("\n"))
    try:
        captions = webvtt.from_buffer(io.StringIO(text), format=file.suffix[1:]).captions
    except (MalformedFileError, MalformedCaptionError):
        raise DsgError(f"{file.name} is empty or is not valid {file.suffix[1:].upper()}. Export it again.") from None
    # The parser passes over a cue that it cannot read.
    if lost := len(re.findall(r"^[\d:.,]+ *-+>", text, re.MULTILINE)) - len(captions):
        raise DsgError(f"{file.name}: {abs(lost)} cues have malformed times or no blank line before them. Mend them.")
    cues = []
    for caption in captions:
        start, end = seconds(caption.start, file.name), seconds(caption.end, file.name)
        # One cue may hold several voices.
        for part in filter(str.strip, re.split(r"(?=<v[ .])", caption.raw_text)):
            voice = re.match(r"<v\S* ([^>]*)>", part)
            words = " ".join(html.unescape(_SUBTITLE_TAG.sub("", part)).split())
            cues.append(Cue(words, html.unescape(voice[1]) if voice else "", start, end))
    return cues if any(cue.speaker for cue in cues) else with_speakers(cues, options)


def _whisper_cues(file: File) -> list[Cue]:
    text = file.text()
    try:
        result = json.loads(text)
        segments = result if isinstance(result, list) else result.get("segments") or result["chunks"]
        return [
            Cue(
                tidy(segment["text"]).strip(),
                str(segment.get("speaker") or ""),
                *(seconds(str(time).replace("None", ""), file.name) for time in _segment_times(segment)),
            )
            for segment in segments
        ]
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise DsgError(
            f'{file.name} is empty or is not Whisper JSON, which has "segments" with "start", "end" and "text".'
        ) from None


def _segment_times(segment: dict[str, object]) -> Sequence[object]:
    times = segment.get("timestamp")
    return times if isinstance(times, list) else (segment.get("start"), segment.get("end"))


def _in_spoken_order(cues: list[Cue], place: str) -> list[Cue]:
    timed = [cue for cue in cues if cue.start >= 0]
    check_duration(max((time for cue in cues for time in (cue.start, cue.end) if time >= 0), default=0), place)
    # Tools with a tier per speaker export one speaker after the other.
    tiers = [speaker for speaker, _ in groupby(cue.speaker for cue in cues)]
    if len(timed) == len(cues) and len(tiers) == len(set(tiers)) > 1:
        return sorted(cues, key=lambda cue: cue.start)
    for before, cue, after in zip(timed, timed[1:], timed[2:], strict=False):
        if max(cue.start, after.start) < min(before.start / 2, before.start - 60):
            raise DsgError(
                f"{place}: the times start again after {before.start:g} s. Put each interview in its own file, "
                "or prepare this file as a table with an id column."
            )
    return cues
