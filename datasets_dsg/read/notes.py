"""Tells a header, a heading, somebody's notes and a tool's lines from speech. Headers and notes may hold the score."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from .cues import ends_sentence, is_question, word_count
from .lines import Cast, Line, undecorated
from .roles import ASKING, Role, identity, is_field, looks_like_name, reads_as_speech, role_of
from .vocabulary import has_word, is_first_person, names_a_scale, pattern, words_of

HEADER, HEADINGS, NOTES = "header", "headings", "notes"
NOTICES, MARKS = "the tool's lines", "transcriber's marks"
# The speaker of words that may be the participant's or somebody's notes.
UNKNOWN = "Unknown"
BRACKETS = re.compile(r" ?[\[(]([^\[\]()]{1,500})[\])]")
LONGEST_NOTICE = 300
LONGEST_TITLE = 7
_RULE = re.compile(r"[-_=*~—#` ]{3,}")
_FIELD = re.compile(r"(?:#+ )?([^:：=]{1,80})(?:[:：=](.*))?")


def _is_listed(topic: str, text: str) -> bool:
    found = len(text) < LONGEST_NOTICE and pattern(topic).fullmatch(undecorated(text).strip("#*_[]()（）【】-=. "))
    return bool(found) and not is_first_person(text)


def _is_notice(text: str) -> bool:
    """A tool writes "Orla Finch left the meeting", and a person says "She left the meeting."."""
    is_event = _is_listed("events", text) and not (
        ":" in text or ends_sentence(text) or reads_as_speech(text.split()[0])
    )
    return is_event or _is_listed("notices", text) or _is_listed("endings", text) or bool(_RULE.fullmatch(text))


def _is_title(text: str) -> bool:
    """As "Loss of appetite" is, and "Not really" is not."""
    text = undecorated(text).strip("-=*_ ")
    is_short = bool(text) and word_count(text) <= LONGEST_TITLE and not text[0].islower()
    is_filler = all(has_word(word, "speech", "sounds") for word in words_of(text))
    return is_short and not (is_filler or is_first_person(text) or ends_sentence(text) or text.endswith((",", "，")))


def field_of(line: Line) -> str:
    """The label of a line such as "PHQ-9: 17", or of a title such as "Interviewer's notes"."""
    if not (found := _FIELD.fullmatch(undecorated(line.text))):
        return ""
    is_titled = _is_title(found[1]) and (
        names_a_scale(found[1]) or (line.follows_blank and has_word(found[1], "notes"))
    )
    return found[1].strip() if is_field(found[1].strip()) and (found[2] is not None or is_titled) else ""


def is_surely_a_note(text: str) -> bool:
    """No participant says "PHQ-9 total: 17" or "Interviewer's notes:"."""
    if not (label := field_of(Line(text, follows_blank=True))):
        return False
    value = text.partition(label)[2]
    gives_score = has_word(label, "notes") or not words_of(value) or bool(re.search(r"\d", value))
    if names_a_scale(label):
        return gives_score and not is_first_person(text)
    return has_word(re.sub("['’]s", "", label), "interviewer")


def is_bracketed_note(text: str) -> bool:
    gives_score = names_a_scale(text) and any(map(str.isdigit, text[-4:]))
    is_labelled = has_word(field_of(Line(text)), "notes") or role_of(text.rpartition(":")[0]) is Role.INTERVIEWER
    return is_surely_a_note(text) or ((gives_score or is_labelled) and not is_first_person(text))


def _describes_speaker(text: str) -> bool:
    """As the values in "Participant: 014", "Interviewer: O.F." and "Patient: 34, PHQ-9 of 17." do."""
    is_name = looks_like_name(text) or role_of(text) is not None or any(map(str.isdigit, text))
    return (
        names_a_scale(text) or bool(re.fullmatch(r"(?:[A-Z]\.?){2,4}", text)) or (is_name and not ends_sentence(text))
    )


def _is_spoken(line: Line) -> bool:
    if line.speaker:
        return not line.text or is_question(line.text) or has_word(line.text, "first_person", "second_person")
    return is_question(line.text) or (is_first_person(line.text) and ends_sentence(line.text))


def _header_length(lines: Sequence[Line], cast: Cast) -> int:
    """A header ends with the last line that is surely no speech, before anybody has clearly begun to speak."""
    has_turns = any(line.speaker or line.opens for line in lines)
    starts = [line.start for line in lines if line.start >= 0][:2]
    # "Recorded 14:05" above the first turn is the time of day.
    time_of_day = starts[0] if len(starts) > 1 and starts[0] > starts[1] + 60 else None
    length, seen, counts = 0, set[str](), Counter(identity(line.speaker) for line in lines)
    for index, line in enumerate(lines):
        who, undecided = identity(line.speaker), lines[length:index]
        is_speaker = bool(who) and (who in cast.sure or len(cast.sure) < 2)
        is_timed = line.opens or (bool(who) and line.start >= 0)
        if line.start == time_of_day:
            length = index + 1
        elif is_timed or who in seen or ((is_speaker or not who) and _is_spoken(line)):
            # A blank line parts a block of bare values from a dialogue in sentences.
            are_bare = not any(above.follows_blank or ends_sentence(above.text) for above in undecided)
            return index if line.follows_blank and ends_sentence(line.text) and are_bare and len(seen) > 1 else length
        elif is_speaker:
            seen.add(who)
            is_only_here = len(cast.sure) > 2 and counts[who] == 1 and not ends_sentence(line.text)
            length = index + 1 if is_only_here or _describes_speaker(line.text) else length
        elif who or field_of(line) or _RULE.fullmatch(line.text) or (has_turns and not undecided):
            length = index + 1
        elif has_turns or ends_sentence(line.text):
            break
    return length if length < len(lines) else 0


def _reason(line: Line, cast: Cast, is_closing: bool) -> str:
    """Why a line is no speech, as far as it shows by itself."""
    text = line.text
    if cast.layout.noise.fullmatch(undecorated(text).strip("#. ")) or (not line.speaker and _is_notice(text)):
        return NOTICES
    if line.speaker:
        return HEADINGS if not text and identity(line.speaker) in cast.doubtful else ""
    if marked := BRACKETS.fullmatch(text):
        is_mark = (text[0] == "[" or has_word(text, "sounds")) and not is_first_person(text)
        return MARKS if is_mark or is_bracketed_note(marked[1]) else ""
    label, stands_apart = field_of(line), is_closing and line.follows_blank
    is_titled = has_word(label, "notes") and (is_closing or cast.layout.labels != "exact")
    is_about_them = names_a_scale(text) or has_word(" ".join(text.split()[:2]), "participant")
    is_likely = bool(cast.sure) and not line.opens and (is_titled or (stands_apart and (bool(label) or is_about_them)))
    if is_surely_a_note(text) or (is_likely and not is_first_person(text)):
        return NOTES
    return HEADINGS if re.match("#{1,6} ", text) and not is_first_person(text) else ""


def _is_heading(above: Line, line: Line, below: Line, cast: Cast) -> bool:
    """A title between two turns. Where people type without blank lines, every line stands alone."""
    is_typed = cast.layout.labels != "exact" and not below.opens and not below.follows_blank
    stands_alone = line.follows_blank or (is_typed and (ends_sentence(above.text) or line.text.isupper()))
    is_between = not (line.speaker or line.opens or is_question(above.text)) and identity(below.speaker) in cast.sure
    return stands_alone and is_between and role_of(above.speaker) not in ASKING and _is_title(line.text)


def reasons_to_set_aside(lines: Sequence[Line], cast: Cast) -> Iterator[str]:
    """For each line: nothing if it is speech, and `UNKNOWN` if it may be."""
    header = _header_length(lines, cast)
    yield from [HEADER] * header
    turns = {index for index, line in enumerate(lines) if line.opens or identity(line.speaker) in cast.sure}
    last = max(turns, default=len(lines))
    # The file's only paragraph without a label, at its end, may as well be somebody's note.
    has_paragraphs = any(
        line.follows_blank and ends_sentence(line.text) and not line.speaker for line in lines[header:last]
    )
    # The line with which notes have begun. They last until somebody speaks again.
    notes = ""
    for index, line in enumerate(lines[header:], header):
        if notes := "" if index in turns else notes:
            are_sure = is_surely_a_note(notes) or _is_listed("endings", notes)
            yield UNKNOWN if is_first_person(line.text) and not are_sure else NOTES
            continue
        reason = _reason(line, cast, is_closing := index > last)
        below = next((later for later in lines[index + 1 : index + 3] if not _RULE.fullmatch(later.text)), Line(""))
        is_ending = _is_listed("endings", line.text) or (is_closing and _RULE.fullmatch(line.text))
        if cast.sure and reason and (reason == NOTES or is_ending):
            notes = line.text
        if not reason and index > header and _is_heading(lines[index - 1], line, below, cast):
            reason = HEADINGS
        is_stray = is_closing and line.follows_blank and not (line.speaker or has_paragraphs or lines[last].opens)
        yield reason or (UNKNOWN if is_stray and not is_first_person(line.text) else "")
