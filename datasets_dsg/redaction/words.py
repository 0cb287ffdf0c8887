"""A text as words, each with what the model and the word lists make of it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..languages.wording import wording
from .entities import LABELS

# A possessive's ending is left out, so that it stays behind the placeholder.
_WORD = re.compile(r"(?<!\w['’])[^\W_]+(?:['’](?!s\b)[^\W_]+)?", re.IGNORECASE)
_FIGURES = re.compile(r"\d+(?P<ordinal>st|nd|rd|th)?")
_SENTENCE_END = re.compile(r"[.?!:\n]")


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    lower: str
    # The list in redaction.toml that holds it, or "".
    group: str
    opens_sentence: bool
    # In the middle of a sentence, where that says something.
    capitalised: bool
    # That it is part of a name of any kind, and the likeliest kind.
    probability: float
    kind: str

    @property
    def is_number(self) -> bool:
        return self.group in ("digit", "number", "ordinal")


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(wording("en", "redaction")["patterns"][name], re.IGNORECASE)


@cache
def _groups() -> dict[str, str]:
    lists = wording("en", "redaction")["words"]
    return {word: group for group, words in reversed(lists.items()) for word in words.split()}


def _group_of(lower: str) -> str:
    if figures := _FIGURES.fullmatch(lower):
        return "ordinal" if figures["ordinal"] else "number"
    return _groups().get(lower) or ("clinical" if pattern("medicine").fullmatch(lower) else "")


def words_of(text: str, tokens: NDArray[np.float32]) -> list[Word]:
    """`tokens` are `EntityTagger`'s. The model was trained on each word's first token alone."""
    by_start: dict[int, list[float]] = {}
    for start, *by_kind in tokens.tolist():
        by_start[int(start)] = max(by_kind, by_start.get(int(start), by_kind), key=sum)
    words: list[Word] = []
    has_case = not text.isupper()
    for match in _WORD.finditer(text):
        lower, by_kind = match[0].casefold().replace("’", "'"), by_start.get(match.start(), [0.0])
        opens = not words or bool(_SENTENCE_END.search(text, words[-1].end, match.start()))
        capitalised = match[0][0].isupper() and not opens and has_case
        group = "clinical" if pattern("compound_medicine").match(text, match.start()) else _group_of(lower)
        kind = list(LABELS)[by_kind.index(max(by_kind))]
        words.append(Word(*match.span(), lower, group, opens, capitalised, sum(by_kind), kind))
    return words


def runs(
    words: Sequence[Word], belongs: Callable[[Word], bool], bridges: Sequence[str] = ()
) -> Iterator[tuple[list[Word], Word | None]]:
    """Each stretch of words that belong, across hesitations and `bridges`, with the word right after it."""
    run: list[Word] = []
    after = None
    for word in words:
        if belongs(word):
            run.append(word)
            after = None
        elif word.group != "filler":
            after = after or word
            if word.lower not in bridges:
                if run:
                    yield run, after
                run = []
    if run:
        yield run, after
