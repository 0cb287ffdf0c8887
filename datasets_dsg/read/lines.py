"""Finds the layout of a text, and moves each line's speaker and times out of its words."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from ..options import ReadOptions
from .cues import ends_sentence, is_question
from .layouts import TextLayout, captured, chosen_layout, known_layouts
from .roles import INITIALS, LONGEST_NAME, Role, identity, is_among, is_field, looks_like_name, reads_as_speech, role_of
from .times import seconds, span_in
from .vocabulary import has_word, names_a_scale

LINES_THAT_SHOW_A_LAYOUT = 1000
_MARKDOWN = re.compile(r"^(?:>{1,3} ?|[-–•] ?(?![\d-]))+|\*\*|(?<!_)__(?!_)| \{#[^{}]*\}$|\\(?=[-_.*#!\[\]()])")
_COLON = re.compile(r"[:：](?!\d\d|//)")
_WORD_START = re.compile(r"(?<=[\s。？！])\S")
_LABEL_AFTER_SENTENCE = re.compile(
    r"(?:[.?!\]] {1,9}|[。？！])((?:[A-Z]\w?\. )?[^\sa-z:：.?!。？！\[][^:：.?!。？！,，\]]{0,40})[:：](?!\d\d)"
)


@dataclass
class Line:
    text: str
    place: str = ""
    speaker: str = ""
    start: float = math.nan
    end: float = math.nan
    # Whether a subtitle, a cell or a time begins here.
    opens: bool = False
    follows_blank: bool = False
    # Whether its label stood somewhere unusual, so that the words may be another speaker's.
    in_doubt: bool = False
    # How many of the file's lines its label takes.
    length: int = 1
    # What others said within the line, after which its speaker went on.
    interjections: list["Line"] = field(default_factory=list)


@dataclass
class Cast:
    """A layout, with the identities of the labels that are speakers, and of those that may be."""

    layout: TextLayout
    sure: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)

    def knows(self, label: str) -> bool:
        """Whether the label is a speaker wherever it stands. "Mother" may be an answer, and "Speaker 3" may not."""
        role = role_of(label)
        is_numbered = role is not None and label[-1].isdigit()
        return identity(label) in self.sure or is_numbered or role in (Role.PARTICIPANT, Role.INTERVIEWER, Role.UNKNOWN)


def split_lines(text: str) -> list[Line]:
    pairs = enumerate(pairwise(["-", *map(str.strip, text.split("\n"))]), 1)
    return [Line(line, f"line {number}", follows_blank=not above) for number, (above, line) in pairs if line]


def undecorated(text: str) -> str:
    return _MARKDOWN.sub("", text).strip()


class _Page:
    """The lines as one text, since a turn's opening may take several."""

    def __init__(self, lines: Sequence[Line]) -> None:
        texts = [undecorated(line.text) for line in lines]
        self.text = "\n".join(texts) + "\n"
        self.offsets = list(accumulate((len(text) + 1 for text in texts), initial=0))[:-1]

    def opening(self, index: int, layout: TextLayout) -> Line | None:
        if not (found := layout.turn.match(self.text, self.offsets[index])):
            return None
        parts, matched = captured(found), found[0].removesuffix("\n")
        speaker, end = parts.get("speaker", layout.speaker).strip("* "), found.start() + len(matched)
        if speaker[:1] + speaker[-1:] in ("[]", "()", "（）", "【】", "<>"):
            speaker = speaker[1:-1].strip()
        words = parts.get("words", "") + self.text[end : self.text.index("\n", end)]
        times = (seconds(parts.get(which, "")) for which in ("start", "end"))
        return Line(words.strip(), "", speaker, next(times), next(times), length=matched.count("\n") + 1)

    def labels(self, layout: TextLayout) -> list[str]:
        openings = (self.opening(index, layout) for index in range(len(self.offsets)))
        labels = [opening.speaker for opening in openings if opening and opening.speaker]
        # A whole dialogue may stand on one line.
        inner = _LABEL_AFTER_SENTENCE.findall(self.text) if layout.name == "typed" else []
        usual = set(labels)
        if len(inner) >= len(labels):
            usual |= {label for label, count in Counter(inner).items() if count > 1 or role_of(label) in INITIALS}
        return labels + [label for label in inner if label in usual]


def _weigh_labels(layout: TextLayout, labels: Sequence[str], named: Sequence[str], lines: int) -> Cast:
    counts, spellings = Counter(map(identity, labels)), {identity(label): label for label in labels}
    is_loose, is_exact = layout.labels == "loose", layout.labels == "exact"
    often = max(2, lines / 20 if is_loose else 0)
    roles = {who: role for who, label in spellings.items() if (role := role_of(label))}
    stated = {who for who, role in roles.items() if role not in INITIALS or (len(counts) > 1 and not is_loose)}
    cast, unlikely = Cast(layout, stated | {who for who, label in spellings.items() if is_among(label, named)}), []
    # A dialogue needs two speakers, so the first two labels that recur are taken at their word.
    regulars = sum(counts[who] > 1 for who in cast.sure)
    are_lower_case = any(spellings[who][0].islower() for who in cast.sure)
    for who, count in counts.most_common():
        label = spellings[who]
        is_name = (looks_like_name(label) and (not is_loose or len(cast.sure) == 1)) or (is_exact and " " not in label)
        if who in cast.sure or names_a_scale(label) or (is_field(label) and has_word(label, "notes")):
            continue
        if is_field(label) or reads_as_speech(label):
            unlikely.append(who)
        elif is_name or (count >= often and (regulars < 2 or is_exact)):
            cast.sure.add(who)
            regulars += count > 1
        elif not is_loose or count >= often or are_lower_case or not label[0].islower():
            cast.doubtful.add(who)
    # "my iPad" and "Study phone" are speakers only where the dialogue would otherwise lack one.
    for who in unlikely:
        if counts[who] >= often and (len(cast.sure) < 2 or is_exact):
            cast.sure.add(who)
        elif is_exact and not is_field(spellings[who]):
            cast.doubtful.add(who)
    return cast


def _fit(cast: Cast, labels: Sequence[str], named: Sequence[str], lines: int) -> float:
    """Nothing unless the labels make a dialogue or a monologue, and else about their number."""
    sure = [label for label in labels if identity(label) in cast.sure]
    taken = len(sure) + sum(identity(label) in cast.doubtful for label in labels)
    if cast.layout.labels == "loose":
        holds = len(cast.sure) > 1 and len(sure) >= min(lines / 4, len(cast.sure) + 2)
    else:
        has_company = len(cast.sure | cast.doubtful) > 1 or cast.layout.labels == "exact"
        holds = (bool(sure) and has_company) or taken >= max(2, lines / 2)
    is_stated = any(is_among(label, named) or role_of(label) not in (None, *INITIALS) for label in set(sure))
    return len(sure) + taken / (lines + 1) if holds or is_stated else 0


def _best_layout(head: _Page, text: str, named: Sequence[str]) -> TextLayout | None:
    """The one that gives the most lines to speakers. Among equals, one that the text is recognised as."""
    best, most, lines = None, (0.0, False), len(head.offsets)
    for layout in known_layouts().values():
        if layout.recognised_by is None or layout.recognised_by.search(text):
            labels = head.labels(layout)
            fit = _fit(_weigh_labels(layout, labels, named, lines), labels, named, lines)
            if (merit := (fit, layout.recognised_by is not None)) > most:
                best, most = layout, merit
    return best


def find_cast(lines: Sequence[Line], options: ReadOptions) -> Cast:
    given = {line.speaker for line in lines} - {""}
    named, page = [*given, *options.participant_names, *options.interviewer], _Page(lines)
    if options.layout:
        layout: TextLayout | None = chosen_layout(options.layout)
    else:
        layout = _best_layout(_Page(lines[:LINES_THAT_SHOW_A_LAYOUT]), page.text, named) if len(given) < 2 else None
    cast = _weigh_labels(layout, page.labels(layout), named, len(lines)) if layout else Cast(known_layouts()["typed"])
    cast.sure |= set(map(identity, given))
    # "Mornings: awful" and "Nights: worse" are no dialogue if only one person speaks and nobody asks.
    if options.participant_only and not cast.sure and not any(is_question(line.text) for line in lines):
        cast.doubtful.clear()
    return cast


def labelled(lines: Sequence[Line], cast: Cast) -> list[Line]:
    """A label or a time that stands alone joins the line below, and a line of several speakers becomes several."""
    page, result, index = _Page(lines), list[Line](), 0
    has_begun = any(line.speaker for line in lines)
    while index < len(lines):
        given, line = lines[index], replace(lines[index])
        # The line above, if it has no words yet.
        above = result[-1] if result and not result[-1].text and not result[-1].interjections else None
        label = above if above and above.speaker and not given.opens else None
        opening = None if given.speaker else _opening_at(page, index, cast, is_awaited=label is not None)
        # A header may list those present, a name to a line.
        if opening and (has_begun := has_begun or bool(opening.text) or not opening.in_doubt):
            line = _timed_like(given, opening)
            line.place, line.follows_blank, line.opens = (
                given.place,
                given.follows_blank,
                given.opens or not line.speaker,
            )
        index += line.length
        # Below a label that has its time, "3:30" is an answer.
        _take_times(line, cast.layout, may_be_a_time=not (label and label.start >= 0))
        if label and not line.speaker:
            line = replace(_timed_like(line, result.pop()), text=line.text)
        elif above and not above.speaker:
            starts_a_cue = above.opens or (above.start >= 0 and not cast.sure)
            line = replace(_timed_like(result.pop(), line), opens=line.opens or (starts_a_cue and not line.speaker))
            line.follows_blank = False
        result += _split_at_speakers(_without_interjections(line, cast), cast)
    return result


def _timed_like(other: Line, line: Line) -> Line:
    """The line, with the other's start and end where it has none."""
    start, end = (ours if ours >= 0 else theirs for ours, theirs in ((line.start, other.start), (line.end, other.end)))
    return replace(line, start=start, end=end)


def _opening_at(page: _Page, index: int, cast: Cast, is_awaited: bool) -> Line | None:
    """A label in another layout than the file's is in doubt. Right below a label, speech is likelier."""
    if opening := page.opening(index, cast.layout):
        who = identity(opening.speaker)
        if who in cast.sure or (not is_awaited and (who in cast.doubtful or not who)):
            return replace(opening, in_doubt=is_awaited or bool(cast.layout.speaker))
    for layout in known_layouts().values() if cast.sure and not is_awaited else ():
        if not (opening := page.opening(index, layout)) or not (label := opening.speaker):
            continue
        is_person = role_of(label) is Role.SOMEONE or (looks_like_name(label) and label.replace(" ", "").isalpha())
        if is_person and cast.layout.labels != "exact" and not is_field(label) and not cast.knows(label):
            cast.doubtful.add(identity(label))
        if cast.knows(label) or identity(label) in cast.doubtful:
            return replace(opening, in_doubt=True)
    return None


def _take_times(line: Line, layout: TextLayout, may_be_a_time: bool) -> None:
    text = undecorated(line.text)
    if stamps := list(map(captured, layout.stamps.finditer(text))):
        line.text = layout.stamps.sub("", text).strip()
        if "start" in stamps[0] and math.isnan(line.start):
            line.start = seconds(stamps[0]["start"])
            # Where a tool names every change of speaker, a time alone is none.
            line.opens |= bool(line.text) and not line.speaker and layout.labels != "exact"
        line.end = next((seconds(stamp["end"]) for stamp in reversed(stamps) if "end" in stamp), line.end)
    elif may_be_a_time and not (line.opens or line.speaker) and (span := span_in(text.lstrip("# "))):
        line.text, (line.start, line.end) = "", span


def _without_interjections(line: Line, cast: Cast) -> Line:
    def take(found: re.Match[str]) -> str:
        parts = captured(found)
        name = parts["speaker"].strip()
        is_new = cast.layout.labels == "exact" and looks_like_name(name) and not is_field(name)
        if identity(name) not in cast.sure and not is_new:
            return found[0]
        said.append(Line(parts["words"].strip(), line.place, name, in_doubt=True))
        return ""

    said: list[Line] = []
    line.text, line.interjections = cast.layout.interjections.sub(take, line.text).strip(), said
    return line


def _split_at_speakers(line: Line, cast: Cast) -> list[Line]:
    pieces, text, taken = [line], line.text, 0
    for colon in _COLON.finditer(text) if cast.sure else ():
        start = _label_before(text, max(taken, colon.start() - LONGEST_NAME), colon.start(), cast)
        if start is not None:
            pieces[-1].text, taken = text[taken:start].strip("* "), colon.end()
            pieces.append(Line("", line.place, text[start : colon.start()].strip("*[] "), in_doubt=True))
    if taken:
        pieces[-1].text = text[taken:].strip("* ")
    return pieces


def _label_before(text: str, first: int, colon: int, cast: Cast) -> int | None:
    """Where a speaker's label starts, if one ends at the colon."""
    for start in (found.start() for found in _WORD_START.finditer(text, first, colon)):
        label, before = text[start:colon].strip("*[] "), text[first:start]
        if not label or not before.strip() or ends_sentence(label):
            continue
        if (ends_sentence(before) or before.endswith(("  ", "\t"))) and cast.knows(label):
            return start
        # Recognisers leave out full stops, but "I told Orla: no" is one sentence.
        is_name = identity(label) in cast.sure and len(label) > 2 and not label[0].islower()
        if is_name and not reads_as_speech(before.split()[-1]):
            return start
    return None
