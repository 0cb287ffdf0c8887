"""Lines of text become cues. Each word goes to a speaker, or to a count of what is set aside."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..options import ReadOptions
from . import non_speech
from .cues import Cue, Transcript, join_texts
from .layout import Layout, find_layout, labelled, looks_like_name
from .lines import Line, drop_line_numbers, labels_in, split_lines, take_times, without_markers
from .non_speech import field_label, is_first_person
from .roles import Role, identity, role_of
from .vocabulary import has_word, names_a_scale

HEADER, HEADINGS, NOTES = "header", "headings", "notes"
BOILERPLATE, MARKS = "the tool's own lines", "transcriber's marks"
# The speaker of words that may be the participant's or somebody's notes. DSG asks about them.
UNKNOWN = "Unknown"
_BRACKETS = re.compile(r" ?[\[(]([^\[\]()]{1,500})[\])]")


def read_text(text: str, transcript: Transcript, options: ReadOptions) -> None:
    lines = list(split_lines(text))
    drop_line_numbers(lines)
    take_times(lines)
    read_lines(lines, transcript, options)
    # Meet writes a time every few minutes, which places no turn.
    timed = sum(not math.isnan(cue.start) for cue in transcript.cues)
    if 0 < timed < len(transcript.cues) / 2:
        transcript.cues = [replace(cue, start=math.nan, end=math.nan) for cue in transcript.cues]
        transcript.repairs.append("too few turns have a time, so the times are not used")


def read_lines(lines: list[Line], transcript: Transcript, options: ReadOptions) -> None:
    _Reader(transcript, _layout(lines, options)).read(lines)


def read_cells(cues: Sequence[Cue], transcript: Transcript, options: ReadOptions) -> None:
    """A table's cells stay as they are, unless they hold a dialogue or a score."""
    lines: list[Line] = []
    may_have_labels = any(re.search(r"[:：\n]|^[\[(<]", cue.text) or names_a_scale(cue.text[:20]) for cue in cues)
    for cue in cues if may_have_labels else ():
        own = list(split_lines(cue.text))
        take_times(own if len(own) > 1 else [])
        for index, line in enumerate(own):
            times = (line.start, line.end) if index or math.isnan(cue.start) else (cue.start, cue.end)
            lines.append(
                Line(line.text, cue.place, "" if index else cue.speaker, *times, not index, line.follows_blank)
            )
    layout = _layout(lines, options)
    given, found = ([line.speaker for line in own] for own in (lines, labelled(lines, layout)))
    if found != given and layout.name != "alone" and _is_dialogue(found, options):
        # A cell that holds a whole transcript may begin with its header.
        lines[0].opens = any(given) or sum(line.opens for line in lines) > 1
        _Reader(transcript, layout, "\n").read(lines)
    elif any(names_a_scale(field_label(line)) for line in lines):
        _Reader(transcript, Layout("", set(map(identity, filter(None, given)))), "\n").read(lines)
    else:
        transcript.cues = list(cues)


def _is_dialogue(labels: Sequence[str], options: ReadOptions) -> bool:
    """In a written answer, "Sleep: bad" and "Mother: ill" are no speakers."""
    counts = Counter(filter(None, labels))
    roles = {role_of(label) for label in counts}
    is_named = bool(set(map(identity, counts)) & set(map(identity, (*options.participant_names, *options.interviewer))))
    are_people = bool(roles - {None, Role.SOMEONE}) or all(map(looks_like_name, counts))
    return (
        Role.PARTICIPANT in roles or is_named or (len(counts) > 1 and (are_people or sorted(counts.values())[-2] > 1))
    )


def _layout(lines: list[Line], options: ReadOptions) -> Layout:
    for line in lines:
        line.labels = {} if non_speech.is_boilerplate(line.text) else labels_in(line.text)
    return find_layout([line for line in lines if line.text or line.speaker], options)


@dataclass
class _Draft:
    """A cue whose lines are still being read."""

    speaker: str
    start: float
    end: float
    place: str
    # Whether it is a cell or a subtitle, whose lines surely belong together.
    is_unit: bool
    texts: list[str]


class _Reader:
    def __init__(self, transcript: Transcript, layout: Layout, space: str = " ") -> None:
        self.transcript, self.layout, self.space = transcript, layout, space
        self.drafts: list[_Draft] = []
        self.interjections: list[_Draft] = []
        # Whether notes have begun, which last until somebody speaks again, and whether they cannot be speech.
        self.in_notes = self.notes_are_sure = False
        # Whether a turn has had a second paragraph.
        self.has_paragraphs = False
        # A time on a line of its own, which belongs to what follows.
        self.stamp: Line | None = None

    def read(self, lines: Sequence[Line]) -> None:
        lines = list(labelled(lines, self.layout))
        header = non_speech.header_length(lines, self.layout)
        for line in lines[:header]:
            self.transcript.put_aside(HEADER, f"{line.speaker} {line.text}")
        last = max((index for index, line in enumerate(lines) if self._starts_speech(line)), default=len(lines))
        for index in range(header, len(lines)):
            self._add(lines[index], is_closing=index > last)
        self.drafts += self.interjections
        self.transcript.doubtful |= self.layout.doubtful
        self.transcript.cues += [
            Cue(join_texts(own.texts, self.space), own.speaker, own.start, own.end, own.place) for own in self.drafts
        ]

    def _starts_speech(self, line: Line) -> bool:
        return line.opens or (bool(line.speaker) and identity(line.speaker) not in self.layout.doubtful)

    @property
    def _awaits_words(self) -> bool:
        return bool(self.drafts) and not self.drafts[-1].texts and not self.in_notes

    def _add(self, line: Line, is_closing: bool) -> None:
        if line.is_interjection:
            self.interjections.append(_Draft(line.speaker, math.nan, math.nan, "", False, [line.text]))
            return
        self.in_notes = self.in_notes and not self._starts_speech(line)
        if self.in_notes and (self.notes_are_sure or not is_first_person(line.text)):
            self.transcript.put_aside(NOTES, f"{line.speaker} {line.text}")
        elif self.in_notes:
            self._open(replace(line, speaker=UNKNOWN))
        elif line.speaker:
            self._open(line)
        elif not line.text:
            self._take_time(line)
        elif reason := self._reason_to_set_aside(line, is_closing):
            self.transcript.put_aside(reason, line.text)
        elif not self._continues(line):
            self._open(line)
        elif self.layout.name == "colon" and not self._awaits_words and "colon" in line.labels and field_label(line):
            # Either the participant's "Note: ..." or somebody's note about them.
            self.transcript.doubtful.add(identity(line.labels["colon"].name))
            self._open(replace(line, speaker=line.labels["colon"].name, text=line.labels["colon"].words))
        elif not line.follows_blank or not self.layout.speakers or self._awaits_words or self.drafts[-1].is_unit:
            self._extend(line)
        elif is_closing and not (self.has_paragraphs or self.stamp or is_first_person(line.text)):
            # The file's only paragraph without a label, at its end.
            self._open(replace(line, speaker=UNKNOWN))
        else:
            self.has_paragraphs = True
            self._extend(line)

    def _take_time(self, line: Line) -> None:
        if math.isnan(line.start):
            return
        if self._awaits_words and math.isnan(self.drafts[-1].start):
            self.drafts[-1].start, self.drafts[-1].end = line.start, line.end
        else:
            self.stamp = line

    def _continues(self, line: Line) -> bool:
        if line.opens or not self.drafts:
            return False
        # Otter writes a time without a name where it does not know the speaker.
        if self.stamp and self.layout.name in ("", "spaced time") and not self._awaits_words:
            return False
        return bool(self.layout.speakers) or self.drafts[-1].is_unit or self.drafts[-1].start >= 0

    def _reason_to_set_aside(self, line: Line, is_closing: bool) -> str:
        text, label = line.text, field_label(line)
        if non_speech.is_boilerplate(text) or non_speech.is_rule(text):
            if non_speech.is_ending(text) or (is_closing and non_speech.is_rule(text)):
                self.in_notes, self.notes_are_sure = True, non_speech.is_ending(text) and bool(self.layout.speakers)
            return BOILERPLATE
        if marked := _BRACKETS.fullmatch(text):
            if non_speech.is_bracketed_note(marked[1]):
                return NOTES
            return MARKS if (text[0] == "[" or has_word(text, "sounds")) and not is_first_person(text) else ""
        if self._awaits_words:
            return ""
        if not self.layout.speakers or line.opens:
            return NOTES if non_speech.is_surely_a_note(label) else ""
        stands_apart = is_closing and line.follows_blank
        is_titled = has_word(label, "notes") and (is_closing or self.layout.name == "colon")
        is_likely = is_titled or (stands_apart and (bool(label) or non_speech.is_about_the_participant(text)))
        self.notes_are_sure = non_speech.is_surely_a_note(label)
        self.in_notes = self.notes_are_sure or (is_likely and not is_first_person(text))
        return NOTES if self.in_notes else HEADINGS if re.match(r"#{1,6} ", text) and not is_first_person(text) else ""

    def _open(self, line: Line) -> None:
        timed = self.stamp if self.stamp and math.isnan(line.start) else line
        self.drafts += [*self.interjections, _Draft(line.speaker, timed.start, timed.end, line.place, line.opens, [])]
        self.interjections = []
        self._extend(line)

    def _extend(self, line: Line) -> None:
        draft, self.stamp = self.drafts[-1], None
        if text := without_markers(_BRACKETS.sub(self._without_note, line.text)):
            draft.texts.append(text)
        if not math.isnan(line.end):
            draft.start, draft.end = line.start if math.isnan(draft.start) else draft.start, line.end

    def _without_note(self, bracketed: re.Match[str]) -> str:
        if not non_speech.is_bracketed_note(bracketed[1]):
            return bracketed[0]
        self.transcript.put_aside(NOTES, bracketed[1])
        return ""
