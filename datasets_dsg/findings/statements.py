"""Cuts a dialogue into the statements that a finder judges. Each is a verbatim slice of its turn."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from opencc import OpenCC

from ..finding import Place
from ..languages.identify import HAN
from ..languages.sentences import sentences
from ..record import Turn

# In units: a spaced word, or two Chinese characters.
LONGEST_SENTENCE = 34
WINDOW = 22
QUESTION_UNITS = 36
LEAD_IN_UNITS = 24
_UNIT = re.compile(rf"{HAN.pattern}{{1,2}}[^\w\s]*|[^\s\u3400-\u9fff]{{1,24}}")
_TRANSCRIBERS_TAG = re.compile(r"</?[A-Z_]+/?>")


@dataclass(frozen=True)
class Statement:
    place: Place
    # As a model reads them. Only a turn's first statement has the question.
    text: str
    question: str = ""


@cache
def _simplifier() -> OpenCC:
    return OpenCC("tw2s")


def readable(text: str) -> str:
    """Without transcribers' tags, and in simplified characters."""
    text = text.encode(errors="replace").decode()
    text = _simplifier().convert(text) if HAN.search(text) else text
    return " ".join(_TRANSCRIBERS_TAG.sub(" ", text).replace("’", "'").split())


def last_words(question: str) -> str:
    """What is answered is the end of a long question."""
    starts = [unit.start() for unit in _UNIT.finditer(question)]
    return question[starts[-QUESTION_UNITS] :] if len(starts) > QUESTION_UNITS else question


def without_lead_in(question: str) -> str:
    """From the last sentence that asks, and as many before it as are short."""
    pieces = sentences(question)
    first = max((n for n, piece in enumerate(pieces) if piece.rstrip().endswith(("?", "？"))), default=0)
    while first and len(_UNIT.findall("".join(pieces[first - 1 :]))) <= LEAD_IN_UNITS:
        first -= 1
    return "".join(pieces[first:])


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Sentences. A recogniser writes no full stops, so a long one is read in windows that overlap by half or more."""
    offset = 0
    for sentence in sentences(text):
        units = [(offset + unit.start(), offset + unit.end()) for unit in _UNIT.finditer(sentence)]
        offset += len(sentence)
        if len(units) > LONGEST_SENTENCE:
            spare = len(units) - WINDOW
            steps = math.ceil(2 * spare / WINDOW)
            firsts = (step * spare // steps for step in range(steps + 1))
            yield from ((units[first][0], units[first + WINDOW - 1][1]) for first in firsts)
        elif units:
            yield units[0][0], units[-1][1]


def statements(turns: Sequence[Turn]) -> list[Statement]:
    found = []
    for number, turn in enumerate(turns, 1):
        question = last_words(readable(turn.question))
        for start, end in _spans(turn.text):
            if any(map(str.isalnum, text := readable(turn.text[start:end]))):
                found.append(Statement(Place(number, start, end), text, question))
                question = ""
    return found
