"""A transcript as its file has it, before anyone is taken as the participant."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from ..languages.identify import HAN, count_words
from ..record import Aside

_CLOSING = "\"'”’」)）] "


@dataclass(frozen=True)
class Cue:
    """One speaker's stretch of words. Times are seconds, or NaN. `place` is a line or a row, for messages."""

    text: str
    speaker: str = ""
    start: float = math.nan
    end: float = math.nan
    place: str = field(default="", compare=False)
    # Whether the words may be the participant's, though they stand under another name.
    in_doubt: bool = False


@dataclass
class Transcript:
    name: str
    cues: list[Cue] = field(default_factory=list)
    set_aside: list[Aside] = field(default_factory=list)
    # How many words are nobody's speech, by the reason that the terminal gives.
    words_set_aside: Counter[str] = field(default_factory=Counter)
    # Labels that may be a speaker's name, or else the start of a sentence.
    doubtful: set[str] = field(default_factory=set)
    # Whether a cue without a name is one whose speaker the tool could not tell.
    names_every_cue: bool = False
    repairs: list[str] = field(default_factory=list)
    # Its first lines, for a question about its layout.
    beginning: list[str] = field(default_factory=list)

    def put_aside(
        self, reason: str, text: str, where: str, question: str = "", kind: Literal["note", "speaker"] = "note"
    ) -> None:
        if not (words := word_count(text)):
            return
        self.words_set_aside[reason] += words
        last = self.set_aside[-1] if self.set_aside else Aside("", kind)
        # A sentence that runs over two lines must be checked whole.
        runs_on = not ends_sentence(last.text) and (text[0].islower() or HAN.match(text))
        if last.text and last.reason == kind and runs_on:
            self.set_aside[-1] = replace(last, text=join_texts([last.text, text]))
        else:
            self.set_aside.append(Aside(text, kind, where, question))


def word_count(text: str) -> int:
    return math.ceil(count_words(text))


def join_texts(texts: Iterable[str], space: str = " ") -> str:
    """Chinese runs on without a space."""
    pieces: list[str] = []
    for text in filter(None, texts):
        if pieces and not (space == " " and HAN.match(text) and not pieces[-1][-1].isascii()):
            pieces.append(space)
        pieces.append(text)
    return "".join(pieces)


def ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSING).endswith(tuple(".?!…。？！"))


def is_question(text: str) -> bool:
    return text.rstrip(_CLOSING).endswith(("?", "？"))
