"""Which columns of a table hold words, speakers and times."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from modeling_dsg.errors import DsgError

from ..attribution import SeveralInterviews
from ..options import ReadOptions
from ..record import Aside
from .cells import as_number, is_blank, key, may_be_speech, name_parts, said_in, shown
from .cues import Cue, Transcript, is_question, word_count
from .dialogue import read_cells
from .labels import ID_NAMES
from .roles import LONGEST_NAME, Role, reads_as_speech, role_of
from .tables import Row, Table
from .times import TimeColumn, span_in, time_columns, time_kind
from .vocabulary import entries, has_word, is_first_person, keys, names_a_scale

_ROLES = (Role.PARTICIPANT, Role.INTERVIEWER)
# As in `text_length`, these say something about a text.
_ABOUT_A_TEXT = {"id", "length", "len", "count", "language", "lang", "source", "type", "date", "timestamp", "complete"}
_WORD = re.compile(r"[^\W\d_]{3}|[^\0-\u2e7f]")
_CODE = re.compile(r"[!-~]*[\d@/\\_][!-~]*")
_FILE_NAME = re.compile(r"\[document\]|[^\n.?!]{1,200}\.(txt|docx?|vtt|srt|json|pdf|wav|mp3|m4a|mp4)", re.IGNORECASE)


def is_transcript_column(name: str) -> bool:
    return key(name) in keys("text_columns", "speaker_columns") or bool(time_kind(name)) or role_of(name) in _ROLES


def _holds_words(table: Table, column: int) -> bool:
    cells = (row[column] for row in table.rows)
    return any(not is_blank(cell) and as_number(cell) is None and not span_in(cell) for cell in cells)


def named_text_columns(table: Table, options: ReadOptions) -> list[int]:
    """Those of --text-columns, or else those whose name starts with "text" and that hold words."""
    if options.text_columns:
        return [table.require(name, remedy="Check --text-columns.") for name in options.text_columns]
    found = [column for column, name in enumerate(table.header) if key(name).startswith("text")]
    worded = [
        column
        for column in found
        if _ABOUT_A_TEXT.isdisjoint(name_parts(table.header[column])[-1:]) and _holds_words(table, column)
    ]
    return worded or found[:1]


def find_speaker_column(
    table: Table, texts: Sequence[int], options: ReadOptions, interviews: Collection[Sequence[Row]]
) -> int | None:
    """A column of roles, or one named for speakers. A name that could mean something else must vary in an interview."""
    if options.speaker_column:
        return table.require(options.speaker_column, remedy="Check --speaker-column.")
    values: list[set[str]] = [set() for _ in table.header]
    for rows in (rows for rows in interviews if len(rows) > 1):
        for column, varying in enumerate(values):
            if len(cells := {row.worded(column) for row in rows} - {""}) > 1:
                varying |= cells
    by_role = [
        column
        for column, varying in enumerate(values)
        if column not in texts
        and not any(map(may_be_speech, varying))
        and sum(role_of(value) in _ROLES for value in varying) >= max(1, len(varying) / 2)
    ]
    named = [column for column in map(table.find, entries("speaker_columns")) if column is not None]
    named = [column for column in named if values[column] or "speaker" in key(table.header[column])]
    by_questions = (
        column for column in range(len(values)) if column not in texts and _divides_questions(interviews, column, texts)
    )
    return next(chain((column for column in named if column in by_role), by_role, named, by_questions), None)


def _divides_questions(interviews: Collection[Sequence[Row]], column: int, texts: Sequence[int]) -> bool:
    """Whether, in most interviews, the column has two values, of which one asks and the other answers."""
    dividing = 0
    for rows in interviews:
        sides: dict[str, list[bool]] = defaultdict(list)
        for row in rows:
            sides[row[column]].append(any(is_question(row[text]) for text in texts))
        shares = sorted(sum(asked) / len(asked) for asked in sides.values())
        is_named = len(rows) > 2 or has_word(" ".join(sides), "yes") or sides.keys() == {"0", "1"}
        dividing += len(shares) == 2 and is_named and "" not in sides and shares[0] < 0.25 and shares[1] >= 0.5
    return dividing > len(interviews) / 2


@dataclass(frozen=True)
class TranscriptColumns:
    # Each column of words, with the speaker that its name gives.
    texts: dict[int, str]
    speaker: int | None
    times: dict[str, TimeColumn]

    @classmethod
    def of(
        cls, table: Table, texts: Sequence[int], speaker: int | None, times: dict[str, TimeColumn]
    ) -> "TranscriptColumns":
        def role_in(column: int) -> Role | None:
            return role_of(re.sub(r"(?i)^text[\W_]*", "", table.header[column])) if speaker is None else None

        for column in texts:
            cells = [row for row in table.rows if row[column]]
            if cells and all(_FILE_NAME.fullmatch(row[column]) for row in cells):
                raise DsgError(
                    f"{cells[0].place}: the column {table.header[column]!r} names files, and DSG would score the "
                    "names. Make a study folder of those files, with this table as its labels."
                )
        # "text_question_1" alone is an answer to question 1.
        asks = [column for column in texts if role_in(column) is Role.INTERVIEWER]
        is_paired = any(role_in(column) is Role.PARTICIPANT for column in texts)
        asks = [column for column in asks if is_paired or "interviewer" in key(table.header[column])]
        names = {column: ("Interviewer" if column in asks else "Participant") if asks else "" for column in texts}
        return cls(names, speaker, times)

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "TranscriptColumns":
        """For a table that is one transcript."""
        texts = named_text_columns(table, options)
        speaker = find_speaker_column(table, texts, options, [table.rows])
        speaker = table.find(*entries("speaker_columns")) if speaker is None else speaker
        if not options.text_columns:
            others = [column for column, name in enumerate(table.header) if column not in (*texts, speaker)]
            others = [column for column in others if _holds_words(table, column)]
            alike = [
                column for column in others if key(table.header[column]).rstrip("0123456789") in keys("text_columns")
            ]
            if len(alike) + bool(texts) > 1:
                names = " and ".join(repr(table.header[column]) for column in (*texts, *alike))
                raise DsgError(f"{table.name} has words in {names}. Name the columns to read with --text-columns.")
            texts = texts or alike or [column for column in others if role_of(table.header[column]) in _ROLES]
        texts = texts or [table.require(*entries("text_columns"), remedy="Name it with --text-columns.")]
        return cls.of(table, texts, speaker, _times(table, [*texts, speaker]))

    @property
    def used(self) -> set[int | None]:
        return {*self.texts, self.speaker, *(column.index for column in self.times.values())}

    def cues(self, rows: Sequence[Row]) -> list[Cue]:
        cues = []
        for row in rows:
            row.check()
            speaker = "" if is_blank(row[self.speaker]) else row.worded(self.speaker)
            place = row.place.rpartition(", ")[2]
            if len(speaker) > LONGEST_NAME or (len(speaker.split()) > 3 and reads_as_speech(speaker)):
                raise DsgError(f"{row.place}: the speaker is {shown(speaker)}. Put the words in the text column.")
            # A spreadsheet saves speaker 1 as 1.0.
            speaker = re.sub(r"(?<=\d)\.0$", "", speaker).rstrip(":： ")
            span = self._span(row)
            cells = {column: said_in(row[column]) for column in self.texts}
            cues += [Cue(cells[column], name or speaker, *span, place) for column, name in self.texts.items()]
        return _in_seconds(cues)

    def _span(self, row: Row) -> tuple[float, float]:
        if "start" not in self.times:
            return math.nan, math.nan
        both = span_in(row[self.times["start"].index])
        read = {
            kind: column.read(row[column.index], row.place)
            for kind, column in self.times.items()
            if kind != "time" and not (both and kind == "start")
        }
        start, end = both or (read["start"], math.nan)
        return start, read.get("end", start + read["duration"] if "duration" in read else end)


def _times(table: Table, taken: Sequence[int | None]) -> dict[str, TimeColumn]:
    if "start" in (times := time_columns(table.header)):
        return times
    free = [
        column for column in range(len(table.header)) if column not in taken and any(row[column] for row in table.rows)
    ]
    clocks = [column for column in free if all(span_in(row[column]) for row in table.rows if row[column])]
    if len(clocks) == 1:
        return {"start": TimeColumn(clocks[0])}
    for column in free:
        telling = (part for part in name_parts(table.header[column]) if part not in ("in", "from", "t"))
        if column in clocks or not keys("start", "time").isdisjoint(telling):
            raise DsgError(
                f"{table.name}: the column {table.header[column]!r} seems to hold times, but it is not clear which. "
                "Name the turns' times start and end, in seconds, or delete the column."
            )
    return {}


def _in_seconds(cues: list[Cue]) -> list[Cue]:
    """Whisper's TSV counts milliseconds. Nobody takes a quarter of a minute a character."""
    ends = [
        cue.end if cue.end > cue.start else after.start for cue, after in zip(cues, cues[1:] + cues[-1:], strict=True)
    ]
    paces = [
        (end - cue.start) / len(cue.text) for cue, end in zip(cues, ends, strict=True) if cue.text and end > cue.start
    ]
    lengths = [end - cue.start for cue, end in zip(cues, ends, strict=True) if end > cue.start]
    is_whole = all(math.isnan(cue.start) or cue.start.is_integer() for cue in cues)
    if paces and is_whole and statistics.median(paces) > 15 and statistics.median(lengths) > 200:
        return [replace(cue, start=cue.start / 1000, end=cue.end / 1000) for cue in cues]
    return cues


def unread_words(table: Table, rows: Sequence[Row], column: int) -> Iterator[Aside]:
    """They may be a clinician's notes or the participant's answers. Names, addresses and codes are not copied."""
    name, parts = table.header[column], name_parts(table.header[column])
    question = "".join(table.descriptions[column : column + 1]) or name
    is_detail = len(parts) <= 4 and not keys("details").isdisjoint(parts)
    for cell in dict.fromkeys(said_in(row.worded(column)) for row in rows):
        is_said = is_first_person(cell) or (word_count(cell) > 2 and reads_as_speech(cell))
        if _WORD.search(cell) and not _CODE.fullmatch(cell) and (is_said or not is_detail):
            yield Aside(cell, "column", f"column {name or column + 1}", question if word_count(question) > 2 else "")


def _check_one_interview(table: Table) -> None:
    """In a dialogue, a column of ids may only count the rows."""
    ids = [cell for row in table.rows if (cell := row[table.find(*ID_NAMES)])]
    is_dialogue = "start" in time_columns(table.header) or table.find(*entries("speaker_columns")) is not None
    is_counter = len(set(ids)) == len(ids) and is_dialogue and not any(map(names_a_scale, table.header))
    if len(set(ids)) > 1 and not is_counter:
        raise SeveralInterviews(
            f"{table.name} holds the rows of {len(set(ids))} ids. Read them all with dsg screen, or give each "
            "interview a file."
        )


def read_rows(table: Table, transcript: Transcript, options: ReadOptions) -> None:
    _check_one_interview(table)
    columns = TranscriptColumns.find(table, options)
    transcript.put_aside("header", " ".join(table.title), "above the table")
    read_cells(columns.cues(table.rows), transcript, options)
    for column in sorted(set(range(len(table.header))) - columns.used):
        for aside in unread_words(table, table.rows, column):
            transcript.set_aside.append(aside)
            transcript.words_set_aside["other columns"] += word_count(aside.text)
