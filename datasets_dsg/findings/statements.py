"""Cuts a dialogue into the statements that a finder judges. Each is a sentence or a clause, verbatim from its turn."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from opencc import OpenCC

from ..finding import Place
from ..languages.identify import HAN
from ..languages.sentences import sentences, without_tags
from ..record import Turn

# In words. Two Chinese characters count as one, and a link or a row of emoji as several.
LONGEST_STATEMENT = 44
LONGEST_QUESTION = 150
CHARACTERS_PER_WORD = 6
_WORD = re.compile(rf"{HAN.pattern}{{1,2}}[^\w\s]{{0,4}}|[^\s\u3400-\u9fff]{{1,24}}")
# A recogniser writes no commas, so only such words show where a clause begins.
_CONJUNCTION = re.compile(r"(and|but|so|because|'?cause|although|anyway)\b|但是|可是|然后|因为|所以|而且|不过", re.I)
_SUBJECT = re.compile(r"(i|im|ive|he|she|we|they)\b|我", re.I)
_ROW_OF_SYMBOLS = re.compile(r"([^\w\s<>\[\]()]{6})[^\w\s<>\[\]()]+")
Span = tuple[int, int]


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
    """As a model reads it: without tags, in simplified characters, and with long rows of symbols cut short."""
    text = _ROW_OF_SYMBOLS.sub(r"\1", text.encode(errors="replace").decode())
    return without_tags(_simplifier().convert(text) if HAN.search(text) else text).replace("’", "'")


def _length(word: str) -> float:
    return max(1, len(unicodedata.normalize("NFKC", word)) / CHARACTERS_PER_WORD)


def _break_strength(text: str, before: re.Match[str], after: re.Match[str]) -> int:
    """How likely it is that a clause ends between two words."""
    is_punctuated = before[0][-1] in ",;:—–…，；："
    has_chinese_gap = bool(HAN.match(after[0])) and before.end() < after.start()
    if _CONJUNCTION.fullmatch(before[0].rstrip(",")):
        return 0
    opening = 3 if _CONJUNCTION.match(text, after.start()) else 1 if _SUBJECT.match(after[0]) else 0
    is_new_subject = opening == 3 and bool(_SUBJECT.match(text, after.end() + 1))
    return 2 * (is_punctuated or has_chinese_gap) + opening + is_new_subject


def _clauses(sentence: str) -> Iterator[Span]:
    """The whole sentence, unless it runs on. Then it is cut where a clause most likely ends."""
    words = list(_WORD.finditer(sentence))
    reached = list(accumulate((_length(word[0]) for word in words), initial=0.0))
    first = 0
    while first < len(words):
        stop = len(words)
        if reached[-1] - reached[first] > LONGEST_STATEMENT:
            ahead = range(first + 1, min(len(words), first + LONGEST_STATEMENT + 1))
            cuts = [cut for cut in ahead if reached[cut] - reached[first] <= LONGEST_STATEMENT] or [first + 1]
            # A cut near either end would leave a stump.
            cuts = [cut for cut in cuts if first + 8 <= cut <= len(words) - 6] or cuts[-1:]
            if cuts != [len(words)]:
                stop = max(reversed(cuts), key=lambda cut: _break_strength(sentence, words[cut - 1], words[cut]))
        yield words[first].start(), words[stop - 1].end()
        first = stop


def _spans(text: str) -> Iterator[Span]:
    offset = 0
    for sentence in sentences(text):
        yield from ((offset + start, offset + end) for start, end in _clauses(sentence))
        offset += len(sentence)


def shortened(question: str, longest: int = LONGEST_QUESTION) -> str:
    """A monologue keeps the sentences that ask, then its beginning, and then as much of its end as fits."""
    pieces = [question[start:end] for start, end in _spans(question)]
    order = sorted(range(len(pieces)), key=lambda index: (pieces[index][-1] not in "?？", index > 0, -index))
    lengths = accumulate(sum(map(_length, _WORD.findall(pieces[index]))) for index in order)
    kept = [index for index, length in zip(order, lengths, strict=True) if length <= longest] or order[:1]
    return question if len(kept) == len(pieces) else " ".join(pieces[index] for index in sorted(kept))


def statements(turns: Sequence[Turn]) -> list[Statement]:
    found = []
    for number, turn in enumerate(turns, 1):
        question = shortened(readable(turn.question))
        for start, end in _spans(turn.text):
            if any(map(str.isalnum, text := readable(turn.text[start:end]))):
                found.append(Statement(Place(number, start, end), text, question))
                question = ""
    return found
