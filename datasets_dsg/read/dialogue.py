"""Lines become cues. Each line goes to a speaker, or is set aside with a reason."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from .. import limits
from ..options import ReadOptions
from .cues import Cue, Transcript, ends_sentence, is_question, join_texts
from .lines import Cast, Line, find_cast, labelled, split_lines
from .notes import BRACKETS, NOTES, UNKNOWN, field_of, is_bracketed_note, is_surely_a_note, reasons_to_set_aside
from .roles import Role, identity, is_among, looks_like_name, role_of
from .vocabulary import is_first_person, keys, names_a_scale

LINES_SHOWN = 4
_LINE_NUMBER = re.compile(r"(\d{1,5})[.)]?(?:\s+|$)")


def read_text(text: str, transcript: Transcript, options: ReadOptions) -> None:
    lines = split_lines(text)
    numbered = [(line, found) for line in lines if (found := _LINE_NUMBER.match(line.text))]
    if sum(int(found[1]) == count for count, (_, found) in enumerate(numbered, 1)) > max(2, len(lines) * 0.7):
        for line, found in numbered:
            line.text = line.text[found.end() :]
    read_lines(lines, transcript, options)
    cues = transcript.cues
    # f4 writes only where each turn ends.
    if not any(cue.start >= 0 for cue in cues):
        cues[:] = [
            replace(cue, start=last.end) if cue.end >= 0 else cue for last, cue in pairwise([Cue("", end=0), *cues])
        ]
    if 0 < sum(cue.start >= 0 for cue in cues) < sum(cue.start >= 0 or not cue.in_doubt for cue in cues) / 2:
        cues[:] = [replace(cue, start=math.nan, end=math.nan) for cue in cues]
        transcript.repairs.append("too few turns have a time, so the times are not used")


def read_lines(lines: list[Line], transcript: Transcript, options: ReadOptions) -> None:
    limits.check_lines(transcript.name, len(lines))
    transcript.beginning = [line.text for line in lines[:LINES_SHOWN]]
    cast = find_cast(lines, options)
    transcript.cues = _cues(labelled(lines, cast), cast, transcript, " ")


def read_cells(cues: Sequence[Cue], transcript: Transcript, options: ReadOptions) -> None:
    """A table's cells stay as they are, unless they hold a dialogue or a score."""
    transcript.cues = list(cues)
    if not any(re.search(r"[:：\n]|^[\[(<]", cue.text) or names_a_scale(cue.text[:20]) for cue in cues):
        return
    lines = [
        replace(line, place=cue.place) if index else Line(line.text, cue.place, cue.speaker, cue.start, cue.end, True)
        for cue in cues
        for index, line in enumerate(split_lines(cue.text))
    ]
    limits.check_lines(transcript.name, len(lines))
    cast, given = find_cast(lines, options), [line.speaker for line in lines]
    found = labelled(lines, cast)
    labels = [line.speaker for line in found]
    if labels != given and cast.layout.name != "name-above" and _is_dialogue(labels, options):
        # A cell that holds a whole transcript may begin with its header.
        found[0].opens = any(given) or sum(line.opens for line in lines) > 1
        transcript.cues = _cues(found, cast, transcript, "\n")
    elif any(is_surely_a_note(line.text) for line in lines):
        transcript.cues = _cues(lines, Cast(cast.layout, set(map(identity, filter(None, given)))), transcript, "\n")


def _is_dialogue(labels: Sequence[str], options: ReadOptions) -> bool:
    """In a written answer, "Sleep: bad" and "Mother: ill" are no speakers."""
    counts = Counter(filter(None, labels))
    roles = {role_of(label) for label in counts}
    is_named = any(is_among(label, [*options.participant_names, *options.interviewer]) for label in counts)
    are_people = bool(roles - {None, Role.SOMEONE}) or all(map(looks_like_name, counts))
    take_turns = len(counts) > 1 and (are_people or sorted(counts.values())[-2] > 1)
    return Role.PARTICIPANT in roles or is_named or take_turns


def _cues(lines: Sequence[Line], cast: Cast, transcript: Transcript, space: str) -> list[Cue]:
    reasons = list(reasons_to_set_aside(lines, cast))
    labels = {line.speaker for line, reason in zip(lines, reasons, strict=True) if not reason} - {""}
    turns: list[list[Line]] = []
    for line, reason in zip(lines, reasons, strict=True):
        if reason and reason != UNKNOWN:
            asked = turns[-1][-1].text if turns and reason == NOTES and is_question(turns[-1][-1].text) else ""
            for said in (line, *line.interjections):
                text = join_texts([said.speaker and f"{said.speaker}:", said.text.lstrip("# ")])
                transcript.put_aside(reason, text, line.place, asked)
        elif reason or line.speaker or line.opens or not turns:
            turns.append([replace(line, speaker=reason or line.speaker)])
        elif begun := _new_turn(line, turns[-1][0], labels, cast):
            turns.append([begun])
        else:
            turns[-1].append(line)
    transcript.doubtful |= cast.doubtful
    return [cue for turn in turns for cue in _joined(turn, cast, transcript, space)]


def _new_turn(line: Line, opening: Line, labels: set[str], cast: Cast) -> Line | None:
    """A line without a label goes on with the turn that `opening` began, or begins this one."""
    if not labels:
        return None if opening.opens else line
    # Where only the interviewer has a label, the lines below are the answers.
    if opening.speaker in labels and not (line.text[:1].islower() and is_question(line.text)):
        if all(identity(label).rstrip("0123456789") in keys("question") for label in labels):
            return replace(line, speaker="Answer")
        if all(role_of(label) is Role.INTERVIEWER for label in labels):
            return replace(line, speaker=UNKNOWN)
    # Either the participant's "Note: ..." or somebody's note about them.
    label, _, words = line.text.partition(":")
    if cast.layout.labels == "exact" or not words or not field_of(line):
        return None
    cast.doubtful.add(identity(label))
    return replace(line, speaker=label, text=words.strip())


def _joined(turn: Sequence[Line], cast: Cast, transcript: Transcript, space: str) -> list[Cue]:
    """The turn, and then what others said within it, so that they cut no sentence in two."""

    def without_note(bracketed: re.Match[str]) -> str:
        if not is_bracketed_note(bracketed[1]):
            return bracketed[0]
        transcript.put_aside(NOTES, bracketed[1], first.place)
        return ""

    first, end = turn[0], max((line.end for line in turn if line.end >= 0), default=math.nan)
    text = join_texts((BRACKETS.sub(without_note, line.text).strip() for line in turn), space)
    # Where people type the labels, an answer may have lost its label.
    may_hold_answer = cast.layout.labels != "exact" and any(
        is_question(above.text) or (ends_sentence(above.text) and is_first_person(line.text))
        for above, line in pairwise(turn)
    )
    within = (
        Cue(said.text, said.speaker, place=said.place, in_doubt=True) for line in turn for said in line.interjections
    )
    return [Cue(text, first.speaker, first.start, end, first.place, first.in_doubt or may_hold_answer), *within]
