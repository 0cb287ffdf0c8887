"""Tells a header, somebody's notes and a tool's own lines from speech. The first two may hold the label."""

import math
import re
from collections.abc import Sequence

from .cues import ends_sentence, is_question
from .layout import Layout, is_field, looks_like_name, reads_as_speech
from .lines import Line, undecorated
from .roles import identity, role_of
from .vocabulary import has_word, names_a_scale, pattern, words_of

LONGEST_LINE = 300
_RULE = re.compile(r"[-_=*~—#` ]{3,}")


def is_first_person(text: str) -> bool:
    return has_word(text, "first_person")


def is_rule(text: str) -> bool:
    return bool(_RULE.fullmatch(text))


def _matches(topic: str, text: str) -> bool:
    is_listed = len(text) < LONGEST_LINE and pattern(topic).fullmatch(undecorated(text).strip("*_[]()（）【】-=. "))
    return bool(is_listed) and not is_first_person(text)


def is_ending(text: str) -> bool:
    return _matches("endings", text)


def is_boilerplate(text: str) -> bool:
    """A tool writes "Orla Finch left the meeting", and a person says "She left the meeting."."""
    if is_ending(text) or _matches("notices", text):
        return True
    return _matches("events", text) and not (":" in text or ends_sentence(text) or reads_as_speech(text.split()[0]))


def field_label(line: Line) -> str:
    """The label of a line such as "PHQ-9: 17", or of a title such as "Interviewer's notes"."""
    if "colon" in line.labels:
        return name if is_field(name := line.labels["colon"].name) else ""
    title = line.labels["alone"].name if "alone" in line.labels else ""
    words = words_of(title) or [""]
    is_title = len(words) <= 4 and (names_a_scale(title) or (line.follows_blank and has_word(words[-1], "notes")))
    return title if is_title and not reads_as_speech(title) else ""


def is_surely_a_note(label: str) -> bool:
    """No participant says "PHQ-9 total:" or "Interviewer's notes:"."""
    return names_a_scale(label) or has_word(re.sub("['’]s", "", label), "interviewer")


def is_about_the_participant(text: str) -> bool:
    """As "The participant was tearful" is."""
    return (names_a_scale(text) or has_word(" ".join(text.split()[:2]), "participant")) and not is_first_person(text)


def is_bracketed_note(text: str) -> bool:
    label = text.partition(":")[0] if ":" in text else ""
    gives_score = names_a_scale(text) and any(map(str.isdigit, text[-4:]))
    return is_surely_a_note(label) or ((gives_score or has_word(label, "notes")) and not is_first_person(text))


def _says_who(text: str) -> bool:
    """As the values in "Participant: 014", "Interviewer: O.F." and "Patient: 34, PHQ-9 of 17." do."""
    if names_a_scale(text) and re.search(r"\d\W*$", text):
        return not (is_question(text) or has_word(text, "first_person", "second_person"))
    is_initials = bool(re.fullmatch(r"(?:[A-Z]\.?){2,4}", text))
    is_name = (looks_like_name(text) or bool(role_of(text)) or names_a_scale(text)) and not ends_sentence(text)
    return len(text) < 80 and not reads_as_speech(text) and (is_initials or is_name)


def header_length(lines: Sequence[Line], layout: Layout) -> int:
    """A header ends with the last line that is surely no speech, before anybody has clearly begun to speak."""
    if not layout.speakers:
        return _leading_fields(lines)
    sure = layout.speakers - layout.doubtful
    last_turns = {identity(line.speaker): index for index, line in enumerate(lines)}
    # Speakers' lines that could be either, such as "Participant: female" and "Interviewer: hello".
    open_lines: list[Line] = []
    length, seen = 0, set[str]()
    for index, line in enumerate(lines):
        who, label = identity(line.speaker), field_label(line)
        is_spoken = any(reads_as_speech(own.text) or not own.text for own in open_lines)
        if line.speaker and (who in sure or len(sure) < 2):
            says_who = _says_who(line.text)
            # The first line may describe the participant in a sentence.
            is_sentence = ends_sentence(line.text) and not says_who and (bool(seen) or is_question(line.text))
            if line.opens or who in seen or is_sentence or not math.isnan(line.start):
                # A blank line parts a block of bare values from a dialogue in sentences.
                is_parted = line.follows_blank and ends_sentence(line.text) and (length or len(open_lines) > 1)
                are_bare = not any(own.follows_blank or ends_sentence(own.text) for own in open_lines)
                return index if is_parted and are_bare and not is_spoken else length
            seen.add(who)
            if is_spoken or not says_who or not (last_turns[who] > index or len(sure) > 2):
                open_lines.append(line)
                continue
        elif not line.speaker and not label:
            if not line.text:
                continue
            is_said = is_question(line.text) or (is_first_person(line.text) and ends_sentence(line.text))
            if line.opens or open_lines or is_said:
                return length
        elif line.opens or (is_spoken and not is_surely_a_note(label)) or (open_lines and is_first_person(line.text)):
            return length
        length, open_lines = index + 1, []
    return length if length < len(lines) else 0


def _leading_fields(lines: Sequence[Line]) -> int:
    """Without speakers, only its fields show where a header ends."""
    length = 0
    for index, line in enumerate(lines[:-1]):
        if line.opens or is_first_person(line.text) or (ends_sentence(line.text) and not names_a_scale(line.text)):
            break
        length = index + 1 if field_label(line) else length
    return length
