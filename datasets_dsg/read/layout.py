"""Works out from a whole transcript how it labels its speakers, and which labels are speakers at all."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ..options import ReadOptions
from .cues import ends_sentence, is_question
from .lines import COLON, LAYOUTS, LONGEST_NAME, TIMED_LAYOUTS, WEAK_LAYOUTS, Line, labels_in
from .roles import Role, identity, role_of
from .vocabulary import has_word, keys, names_a_scale, words_of

_INITIALS = (Role.PARTICIPANT_INITIALS, Role.INTERVIEWER_INITIALS)
_COLON = re.compile(COLON)
# "(I: mhm)" and "//S00: mhm//", within another speaker's turn.
_INTERJECTION = re.compile(r" ?(?:[\[(]|//)([^:：\[\]()/]{1,40})[:：]([^\[\]()/]{1,300})(?:[\])]|//)")
_WORD_START = re.compile(r"(?<=[\s。？！])\S")
# A label after a sentence's end, or after a time.
_INNER_LABEL = re.compile(
    r"(?:[.?!\]] {1,9}|[。？！])((?:[A-Z]\w?\. )?[^\sa-z:：.?!。？！\[][^:：.?!。？！,，\]]{0,40})[:：](?!\d\d)"
)


@dataclass
class Layout:
    """`name` is a key of `LAYOUTS`, or empty where the labels stand apart from the text or there are none."""

    name: str = ""
    # Identities.
    speakers: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)


@lru_cache(maxsize=4096)
def looks_like_name(label: str) -> bool:
    """Two or more capitalised words, a code, or an address."""
    is_code = len(label.split()) <= 2 and any(map(str.isdigit, label)) and not has_word(label, "speech")
    is_code = is_code or bool(re.fullmatch(r"\S+@\S+", label))
    words = label.split()
    are_capitalised = 2 <= len(words) <= 5 and all(word[0].isupper() or word[0] == "(" for word in words)
    return is_code or (are_capitalised and not _is_spoken(label, 2))


def _is_spoken(label: str, at_least: int) -> bool:
    return sum(has_word(word, "first_person", "speech", "sounds") for word in words_of(label)) >= at_least


@lru_cache(maxsize=4096)
def reads_as_speech(label: str) -> bool:
    """As "Honestly" and "I told her" do."""
    name = re.sub(r"\([^()]*\)$", "", label)
    if re.search(r"[!?。？！，]", name) or not keys("titles").issuperset(
        re.findall(r"([^\W\d_]{2,})\. ", name.lower())
    ):
        return not role_of(label)
    return not role_of(label) and not looks_like_name(name) and (_is_spoken(name, 1) or len(name.split()) > 6)


@lru_cache(maxsize=4096)
def is_field(label: str) -> bool:
    """As "Date of visit" and "PHQ-9 total" are."""
    words = words_of(label) or [""]
    is_listed = has_word(f"{words[0]} {words[-1]}", "notes", "fields")
    return not role_of(label) and (names_a_scale(label) or (is_listed and not reads_as_speech(label)))


def _is_stated(label: str, named: set[str]) -> bool:
    return identity(label) in named or role_of(label) not in (None, *_INITIALS)


def _speakers(layout: str, labels: Sequence[str], lines: int, named: set[str]) -> Layout:
    """Those of the labels that would be speakers if the file had this layout."""
    counts, spellings = Counter(map(identity, labels)), {identity(label): label for label in labels}
    is_weak, is_timed = layout in WEAK_LAYOUTS, layout in TIMED_LAYOUTS[:2]
    recurring = max(2, lines / 20 if is_weak else 0)
    sure = {own for own, label in spellings.items() if _is_stated(label, named)}
    sure |= {own for own, label in spellings.items() if role_of(label) and not is_weak and len(counts) > 1}
    doubtful, unlikely = set(), []
    for own, count in counts.most_common():
        # A dialogue needs two speakers, so the first two labels that recur are taken at their word.
        label, is_wanted = spellings[own], len(sure) < 2
        if own in sure or (is_field(label) and (has_word(label, "notes") or names_a_scale(label))):
            continue
        is_name = looks_like_name(label) and (is_wanted or count > 1 or not is_weak)
        if is_field(label) or (reads_as_speech(label) and not (is_timed and len(label.split()) <= 3)):
            unlikely.append(own)
        elif is_timed or is_name or (is_wanted and count >= recurring):
            sure.add(own)
        elif not is_weak or count >= recurring or not label[0].islower():
            doubtful.add(own)
    # "my iPad" and "Study phone" are speakers only where the dialogue would otherwise lack one.
    for own in unlikely:
        usual = max((counts[who] for who in sure), default=0)
        if len(sure) < 2 and counts[own] >= max(2, usual / 2 if is_weak else 0) and (sure or not is_weak):
            sure.add(own)
    return Layout(layout, sure | doubtful, doubtful)


def _weight(found: Layout, labels: Sequence[str], lines: int, named: set[str]) -> float:
    """How much speaks for a layout: nothing unless its labels make a dialogue or a monologue, else their number."""
    taken = [label for label in labels if identity(label) in found.speakers]
    sure = [label for label in taken if identity(label) not in found.doubtful]
    people, sure_people = len(set(map(identity, taken))), len(set(map(identity, sure)))
    if found.name in WEAK_LAYOUTS:
        holds = sure_people > 1 and len(sure) >= min(lines / 4, sure_people + 2)
    else:
        holds = (people > 1 and bool(sure)) or len(taken) >= max(2, lines / 2)
        holds = holds or (bool(sure) and found.name in TIMED_LAYOUTS)
    holds = holds or any(_is_stated(label, named) for label in sure)
    return len(sure) + len(taken) / (lines + 1) if holds else 0


def _inner_labels(lines: Sequence[Line], leading: Sequence[str], named: set[str]) -> list[str]:
    """Those within a line that recur or have a part in an interview. A whole dialogue may stand on one line."""
    inner = [label for line in lines for label in _INNER_LABEL.findall(line.text) if not reads_as_speech(label)]
    counts = Counter(map(identity, (*leading, *inner)))
    is_cramped = len(inner) > len(leading)
    return [
        label
        for label in inner
        if identity(label) in named
        or (counts[identity(label)] > 1 and (is_cramped or identity(label) in map(identity, leading[:20])))
        or (role_of(label) not in (None, Role.SOMEONE) and len(set(leading)) == 1)
    ]


def find_layout(lines: Sequence[Line], options: ReadOptions) -> Layout:
    """The layout that labels the most lines with speakers. Labels in another count only where it lacks speakers."""
    named = set(map(identity, (*options.participant_names, *options.interviewer)))
    weighed = []
    for layout in LAYOUTS:
        labels = [line.labels[layout].name for line in lines if layout in line.labels]
        if layout == "colon":
            labels += _inner_labels(lines, labels, named)
        found = _speakers(layout, labels, len(lines), named)
        if weight := _weight(found, labels, len(lines), named):
            weighed.append((weight, found))
    weighed.sort(key=lambda pair: -pair[0])
    given = {identity(line.speaker) for line in lines if line.speaker}
    best, *others = ([Layout("", given)] if given else []) + [found for _, found in weighed] or [Layout()]
    for other in others:
        if len(best.speakers - best.doubtful) < 2 and other.name not in WEAK_LAYOUTS:
            best.speakers |= other.speakers - other.doubtful
    # "Mornings: awful" and "Nights: worse" are no dialogue if only one person speaks and nobody asks.
    is_monologue = options.participant_only and not any(is_question(line.text) for line in lines)
    return Layout() if is_monologue and best.speakers == best.doubtful else best


def labelled(lines: Sequence[Line], layout: Layout) -> Iterator[Line]:
    """The lines with their speakers moved out of the text. A line that holds several speakers becomes several."""
    awaits_words = False
    for line in lines:
        usual = [layout.name] if layout.name in line.labels else []
        for own in usual + [own for own in line.labels if own not in WEAK_LAYOUTS and not awaits_words]:
            label = line.labels[own]
            who = identity(label.name)
            if who in layout.speakers and not (who in layout.doubtful and (awaits_words or own != layout.name)):
                times = (line.start, line.end) if math.isnan(label.start) else (label.start, label.end)
                line = replace(line, text=label.words, speaker=label.name, start=times[0], end=times[1], labels={})
                break
        awaits_words = not line.text and (awaits_words or bool(line.speaker))
        yield from _split_interjections(line, layout)


def _label_before(text: str, layout: Layout) -> int | None:
    """Where a speaker's label starts, if the text ends with one."""
    for start in (found.start() for found in _WORD_START.finditer(text)):
        label, before = text[start:].strip("*[]"), text[:start]
        is_speaker = identity(label) in layout.speakers and identity(label) not in layout.doubtful
        if ends_sentence(before) or before.endswith(("  ", "\t", "] ")):
            if is_speaker and not ends_sentence(label):
                return start
        # Recognisers leave out full stops, but "I told Orla: no" is one sentence.
        elif is_speaker and len(label) > 2 and not label[0].islower() and not _is_spoken(before.split()[-1], 1):
            return start
    return None


def _split_interjections(line: Line, layout: Layout) -> Iterator[Line]:
    """They follow the line, so that they cut no sentence in two."""
    named = ((own, identity(own[0])) for own in _INTERJECTION.findall(line.text))
    found = [own for own, who in named if who in layout.speakers and who not in layout.doubtful]
    taken = set(found)
    text = _INTERJECTION.sub(lambda own: "" if own.groups() in taken else own[0], line.text) if found else line.text
    yield from _split_at_speakers(replace(line, text=text), layout)
    yield from (Line(words.strip(), line.place, name, is_interjection=True) for name, words in found)


def _split_at_speakers(line: Line, layout: Layout) -> Iterator[Line]:
    pieces, speaker, taken = [], line.speaker, 0
    for colon in _COLON.finditer(line.text) if layout.speakers else ():
        window = max(taken, colon.start() - LONGEST_NAME)
        before = line.text[window : colon.start()]
        if before.strip() and (start := _label_before(before.lstrip(), layout)) is not None:
            start += window + len(before) - len(before.lstrip())
            pieces.append((speaker, line.text[taken:start]))
            speaker, taken = line.text[start : colon.start()].strip("*[] "), colon.end()
    for index, (who, text) in enumerate([*pieces, (speaker, line.text[taken:])]):
        if not index:
            yield replace(line, text=text.strip(), labels=labels_in(text) if pieces and not who else line.labels)
        else:
            yield Line(text.strip("* "), line.place, who)
