"""A transcript in any of its formats."""

from collections.abc import Sequence
from itertools import groupby

from .. import limits
from ..attribution import SeveralInterviews
from ..options import ReadOptions
from ..record import Interview
from .cells import key
from .cues import Cue, Transcript
from .dialogue import read_text
from .files import File
from .formats import check_format
from .labels import ID_NAMES
from .rttm import add_speakers
from .segments import parse_json, segment_table
from .subtitles import has_cues, read_subtitles
from .tables import DELIMITERS, TABLE_SUFFIXES, read_table
from .transcript_columns import is_transcript_column, read_rows
from .turns import to_interview
from .vocabulary import keys
from .word import document_notes, document_text

SUBTITLE_SUFFIXES = (".vtt", ".srt", ".sbv")
TRANSCRIPT_SUFFIXES = (*SUBTITLE_SUFFIXES, ".json", ".docx", ".txt", ".md", *TABLE_SUFFIXES)


def read_transcript(file: File, options: ReadOptions, speaker_turns: Sequence[Cue] = ()) -> Interview:
    """`speaker_turns` say who spoke when, for a transcript that does not."""
    transcript = read_cues(file, options)
    if speaker_turns and not any(cue.speaker for cue in transcript.cues):
        add_speakers(transcript, speaker_turns)
    transcript.cues = _in_spoken_order(transcript.cues, file.name)
    return to_interview(transcript, options)


def read_cues(file: File, options: ReadOptions) -> Transcript:
    check_format(file)
    if file.suffix != ".json":
        # Before any parsing. A subtitle takes four lines.
        limits.check_lines(file.name, file.content.count(b"\n"), 4 * limits.LINES)
    transcript = Transcript(file.name)
    named = {key(name) for name in (*options.text_columns, options.speaker_column) if name}

    def recognises(name: str) -> bool:
        return key(name) in named or is_transcript_column(name) or key(name) in map(key, ID_NAMES)

    if file.suffix in TABLE_SUFFIXES:
        read_rows(read_table(file, recognises, "a text column", options.sheet), transcript, options)
        return transcript
    text = document_text(file) if file.suffix == ".docx" else file.text()
    if file.suffix == ".json":
        transcript.names_every_cue = True
        read_rows(segment_table(parse_json(text, file.name), file.name), transcript, options)
    elif file.suffix in SUBTITLE_SUFFIXES or has_cues(text):
        read_subtitles(text, transcript, options)
    elif not options.layout and _has_table_header(text, named):
        read_rows(read_table(File(file.name, text.encode(), "utf-8"), recognises, "a text column"), transcript, options)
    else:
        read_text(text, transcript, options)
    for note, where in document_notes(file) if file.suffix == ".docx" else ():
        transcript.put_aside("comments and footnotes", note, where)
    return transcript


def _has_table_header(text: str, named: set[str]) -> bool:
    """Excel's "Unicode Text" is a table in a .txt file, and a Word document can hold one."""
    rows = (line.split(mark) for line in text.split("\n", 20)[:20] if len(line) < 500 for mark in DELIMITERS)
    return any(
        sum(map(is_transcript_column, row)) > 1 and not (keys("text_columns") | named).isdisjoint(map(key, row))
        for row in rows
    )


def _in_spoken_order(cues: list[Cue], place: str) -> list[Cue]:
    timed = [cue for cue in cues if cue.start >= 0]
    # Tools with a tier per speaker export one speaker after the other.
    tiers = [speaker for speaker, _ in groupby(cue.speaker for cue in cues)]
    if len(timed) == len(cues) and len(tiers) == len(set(tiers)) > 1:
        return sorted(cues, key=lambda cue: cue.start)
    for before, cue, after in zip(timed, timed[1:], timed[2:], strict=False):
        if max(cue.start, after.start) < min(before.start / 2, before.start - 60):
            raise SeveralInterviews(
                f"{place}: the times start again after {before.start:g} s. Give each interview a file, "
                "or prepare this file as a table with an id column."
            )
    return cues
