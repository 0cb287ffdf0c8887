"""Lines of text become cues. Headers, notes and a tool's own lines are set aside, since they may hold the label."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..options import ReadOptions
from .cues import Cue, Transcript, ends_sentence, join_texts
from .layout import Layout, find_layout, is_field, labelled, reads_as_speech
from .lines import Line, drop_line_numbers, labels_in, split_lines, take_times, undecorated, without_markers
from .roles import identity, role_of
from .vocabulary import has_word, names_a_scale, pattern

HEADER, NOTES, BOILERPLATE, MARKS = "header", "notes", "the tool's own lines", "transcriber's marks"
_RULE = re.compile(r"[-_=*~—#` ]{3,}")
_BRACKETS = re.compile(r" ?[\[(]([^\[\]()]{1,500})[\])]")
_CODE = re.compile(r"(?:(?:[^\W\d_a-z]|\d|[(#])\S* ?){1,6}")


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


def read_cells(cues: Sequence[Cue], transcript: Transcript, options: ReadOptions) -> None:
    """A table's cells stay as they are, unless they hold a dialogue or a score."""
    lines: list[Line] = []
    for cue in cues if any(mark in cue.text for cue in cues for mark in ":：") else ():
        own = list(split_lines(cue.text))
        take_times(own if len(own) > 1 else [])
        for index, line in enumerate(own):
            times = (line.start, line.end) if index or math.isnan(cue.start) else (cue.start, cue.end)
            speaker = "" if index else cue.speaker
            lines.append(Line(line.text, cue.place, speaker, *times, not index, line.follows_blank))
    layout = _layout(lines, options)
    given = [line.speaker for line in lines]
    found = [line.speaker for line in labelled(lines, layout)]
    # In a written answer, "Sleep: bad" and "Work: worse" are no speakers.
    is_dialogue = found != given and (len(set(filter(None, found))) > 1 or any(map(role_of, filter(None, found))))
    is_dialogue = is_dialogue and bool(layout.speakers - layout.doubtful) and layout.name != "alone"
    if is_dialogue or any(names_a_scale(_field(line)) for line in lines):
        _Reader(transcript, layout if is_dialogue or any(given) else Layout(), "\n").read(lines)
    else:
        transcript.cues = list(cues)


def read_lines(lines: list[Line], transcript: Transcript, options: ReadOptions) -> None:
    _Reader(transcript, _layout(lines, options)).read(lines)


def _layout(lines: list[Line], options: ReadOptions) -> Layout:
    for line in lines:
        line.labels = {} if _is_tools_own(line.text) else labels_in(line.text)
    return find_layout([line for line in lines if line.text or line.speaker], options)


def _bare(text: str) -> str:
    return undecorated(text).strip("*_[]()（）【】-=. ")


def _is_ending(text: str) -> bool:
    return len(text) < 300 and bool(pattern("endings").fullmatch(_bare(text)))


def _is_tools_own(text: str) -> bool:
    if len(text) > 300 or not pattern("boilerplate").fullmatch(_bare(text)):
        return _is_ending(text)
    is_spoken = has_word(text, "first_person") or reads_as_speech(text.split()[0]) or ends_sentence(text)
    return ":" not in text and (not is_spoken or "computer generated" in text)


def _field(line: Line) -> str:
    """The label of a line such as "PHQ-9: 17", or of a title such as "Interviewer's notes"."""
    if "colon" in line.labels:
        return name if is_field(name := line.labels["colon"].name) else ""
    title = line.labels["alone"].name if "alone" in line.labels else ""
    is_title = len(title.split()) <= 4 and (has_word(title, "notes") or names_a_scale(title))
    return title if is_title and not reads_as_speech(title) else ""


def _is_about_the_interview(text: str) -> bool:
    return (names_a_scale(text) or has_word(text, "participant", "notes")) and not has_word(text, "first_person")


def _is_code(line: Line) -> bool:
    """As in "Participant: 014" and "Interviewer: Orla Finch", which say who took part."""
    is_sentence = ends_sentence(line.text) and "." not in line.text[:-1]
    return len(line.text) < 80 and bool(_CODE.fullmatch(line.text)) and not (is_sentence or reads_as_speech(line.text))


def _header_length(lines: Sequence[Line], layout: Layout) -> int:
    """The header ends with the last line that is surely not speech, before anyone has clearly begun to speak."""
    sure = layout.speakers - layout.doubtful
    last_turns = {identity(line.speaker): index for index, line in enumerate(lines)}
    length, seen, is_speaking = 0, set[str](), False
    for index, line in enumerate(lines):
        who = identity(line.speaker)
        if line.opens or who in seen or (line.speaker and not math.isnan(line.start)):
            break
        if line.speaker and (who in sure or len(sure) < 2):
            seen.add(who)
            speaks_later = last_turns[who] > index or len(sure) > 2
            if speaks_later and not is_speaking and line.text.isascii() and _is_code(line):
                length = index + 1
            elif ends_sentence(line.text):
                break
            else:
                is_speaking = True
        elif line.speaker or _field(line):
            length, is_speaking = index + 1, False
        elif not line.text:
            continue
        elif is_speaking or (has_word(line.text, "first_person") and ends_sentence(line.text)):
            break
        elif layout.speakers:
            length = index + 1
        elif not _is_tools_own(line.text) and ends_sentence(line.text):
            break
        else:
            is_speaking = length > 0 and line.follows_blank
    # Without speakers, nothing else shows where a header ends.
    spoken = any(has_word(line.text, "first_person") for line in lines[:length])
    return 0 if length == len(lines) or (spoken and not layout.speakers) else length


@dataclass
class _Draft:
    first: Line
    texts: list[str]
    end: float


class _Reader:
    def __init__(self, transcript: Transcript, layout: Layout, space: str = " ") -> None:
        self.transcript, self.layout, self.space = transcript, layout, space
        self.drafts: list[_Draft] = []
        # The reason for which lines are being set aside, until somebody speaks again.
        self.aside = ""
        # A time on a line of its own, which belongs to what follows.
        self.stamp: Line | None = None

    def read(self, lines: Sequence[Line]) -> None:
        lines = list(labelled(lines, self.layout))
        header = _header_length(lines, self.layout)
        for line in lines[:header]:
            self.transcript.put_aside(HEADER, f"{line.speaker} {line.text}")
        spoken = [
            index
            for index, line in enumerate(lines)
            if line.speaker and identity(line.speaker) not in self.layout.doubtful
        ]
        last = max(spoken + [index for index, line in enumerate(lines) if line.opens], default=len(lines))
        for index in range(header, len(lines)):
            self._add(lines[index], is_closing=index > last)
        self.transcript.doubtful |= self.layout.doubtful
        self.transcript.cues += [
            Cue(join_texts(own.texts, self.space), own.first.speaker, own.first.start, own.end, own.first.place)
            for own in self.drafts
        ]

    @property
    def _awaits_words(self) -> bool:
        return bool(self.drafts) and not self.drafts[-1].texts and not self.aside

    def _add(self, line: Line, is_closing: bool) -> None:
        if line.opens or (line.speaker and not (self.aside and identity(line.speaker) in self.layout.doubtful)):
            self.aside = ""
        if line.speaker and not self.aside:
            self._open(line)
        elif not line.text and not math.isnan(line.start):
            if self._awaits_words and math.isnan(self.drafts[-1].first.start):
                self.drafts[-1].first, self.drafts[-1].end = (
                    replace(line, speaker=self.drafts[-1].first.speaker),
                    line.end,
                )
            else:
                self.stamp = line
        elif reason := self._reason_to_set_aside(line, is_closing):
            self.transcript.put_aside(reason, f"{line.speaker} {line.text}")
        elif not line.opens and not self._awaits_words and self.layout.name == "colon" and _field(line):
            # Either the participant's "Note: ..." or somebody's note about them.
            label = line.labels.get("colon") or line.labels["alone"]
            self.transcript.doubtful.add(identity(label.name))
            self._open(replace(line, speaker=label.name, text=label.words))
        elif self._continues(line):
            self._extend(line)
        else:
            self._open(line)

    def _continues(self, line: Line) -> bool:
        if line.opens or not self.drafts:
            return False
        # Otter writes a time without a name where it does not know the speaker.
        if self.stamp and self.layout.name in ("", "spaced time") and not self._awaits_words:
            return False
        return bool(self.layout.speakers) or self.drafts[-1].first.opens or self.drafts[-1].first.start >= 0

    def _reason_to_set_aside(self, line: Line, is_closing: bool) -> str:
        text, label = line.text, _field(line)
        if self.aside:
            return self.aside
        if _is_ending(text) or (_RULE.fullmatch(text) and is_closing):
            self.aside = NOTES
        if _is_tools_own(text) or _RULE.fullmatch(text):
            return BOILERPLATE
        if (marked := _BRACKETS.fullmatch(text)) and not has_word(text, "first_person"):
            is_mark = text.startswith("[") or has_word(marked[1], "sounds")
            return NOTES if _is_about_the_interview(text) else MARKS if is_mark else ""
        if self._awaits_words:
            return ""
        is_own = (
            has_word(text, "first_person") and not has_word(label, "interviewer") and "interviewer" not in label.lower()
        )
        is_note = has_word(label, "notes") and bool(self.layout.speakers) and not line.opens
        if names_a_scale(label) and not self.layout.speakers:
            return NOTES
        if (
            names_a_scale(label)
            or (not is_own and (is_note or (label and is_closing and line.follows_blank)))
            or (is_closing and line.follows_blank and _is_about_the_interview(text))
        ):
            self.aside = NOTES
        return self.aside

    def _open(self, line: Line) -> None:
        if self.stamp and math.isnan(line.start):
            line = replace(line, start=self.stamp.start, end=self.stamp.end)
        self.drafts.append(_Draft(line, [], line.end))
        self._extend(line)

    def _extend(self, line: Line) -> None:
        draft, self.stamp = self.drafts[-1], None
        if text := without_markers(_BRACKETS.sub(self._without_note, line.text)):
            draft.texts.append(text)
        if not math.isnan(line.end):
            draft.end = line.end
            draft.first = draft.first if draft.first.start >= 0 else replace(draft.first, start=line.start)

    def _without_note(self, bracketed: re.Match[str]) -> str:
        label = bracketed[1].partition(":")[0] if ":" in bracketed[1] else ""
        is_note = has_word(label, "notes") or (names_a_scale(bracketed[1]) and any(map(str.isdigit, bracketed[1][-4:])))
        if not is_note or has_word(bracketed[1], "first_person"):
            return bracketed[0]
        self.transcript.put_aside(NOTES, bracketed[1])
        return ""
