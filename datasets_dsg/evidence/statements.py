"""Cuts turns into statements that are short enough to judge. Each is a verbatim slice of its turn."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..language import count_words
from ..summaries.validation import sentences

LONGEST_STATEMENT = 40
_FILLER = r"(?:um+|uh+m?|erm?|hm+|oh|ah)"
_NOISE = re.compile(rf"</?[A-Z_]+/?>|\b{_FILLER}\b[,.]?|[嗯呃]+[，。]", re.IGNORECASE)
_OPENER = rf"\W*(?:(?:{_FILLER}|well|honestly|so|i mean|actually|呃|这个|那个|其实|说实话)\W*)*"
_YES = re.compile(rf"{_OPENER}(?:(?:yes|yeah|yep|yup|definitely|absolutely)\b|是的|对的?\W|有的?\W|是\W|会\W)", re.I)
_NO = re.compile(
    rf"{_OPENER}(?:(?:no|nope|nah|never|not really|not at all)\b|(?:嗯\W*)?(?:没有?|不会|从来没|从不|不是))", re.I
)


@dataclass(frozen=True)
class Quote:
    # Counts the participant's turns from 1.
    turn: int
    text: str


@cache
def claims() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("claims.toml").read_text("utf-8"))


def cleaned(text: str) -> str:
    """Without hesitations and transcribers' tags, which mislead the models. Quotes keep them."""
    return " ".join(_NOISE.sub(" ", text).replace("’", "'").split())


def short_answer(text: str) -> bool | None:
    """True if the text opens with a yes, False with a no, and otherwise None."""
    text = cleaned(text) + "."
    return True if _YES.match(text) else False if _NO.match(text) else None


def statements(turns: Sequence[str]) -> list[Quote]:
    return [
        Quote(number, piece.strip())
        for number, turn in enumerate(turns, 1)
        for line in turn.split("\n")
        for sentence in sentences(line)
        for piece in _shortened(sentence)
        if count_words(cleaned(piece))
    ]


def _shortened(text: str) -> Iterator[str]:
    """Speech recognisers write no full stops, so a long sentence is cut at the joint nearest its middle."""
    if count_words(text) <= LONGEST_STATEMENT:
        yield text
        return
    for joint in (r"[;；]| (?=(?:but|and|so|because) I\b)", r"[,，]| (?=and |but )", r"\s", r"."):
        cuts = [match.end() for match in re.finditer(joint, text, re.I) if 0.2 < match.end() / len(text) < 0.8]
        if cuts:
            cut = min(cuts, key=lambda cut: abs(2 * cut - len(text)))
            yield from _shortened(text[:cut])
            yield from _shortened(text[cut:])
            return
