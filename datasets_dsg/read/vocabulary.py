"""The words by which files are read, from each language's `reading.toml`."""

import re
from functools import cache
from pathlib import Path

from modeling_dsg.scales import SCALES

from .. import languages
from ..languages.identify import HAN
from ..languages.wording import wording
from .cells import key

_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
# "phq" for PHQ-9, and so on.
_SCALE_STEMS = {name.rstrip("0123456789") for name, scale in SCALES.items() if not scale.is_binary}
_SCALE = re.compile(rf"(?<![a-z])(?:{'|'.join('-?'.join(stem) for stem in sorted(_SCALE_STEMS))})(?![a-z])", re.I)


@cache
def entries(topic: str) -> tuple[str, ...]:
    """English first."""
    found = [path.parent.name for path in sorted(Path(languages.__file__).parent.glob("*/reading.toml"))]
    ordered = sorted(found, key=lambda language: language != "en")
    return tuple(entry for language in ordered for entry in wording(language, "reading").get(topic, ()))


@cache
def keys(*topics: str) -> frozenset[str]:
    return frozenset(key(entry) for topic in topics for entry in entries(topic))


@cache
def pattern(topic: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{entry})" for entry in entries(topic)), re.IGNORECASE)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold().replace("’", "'"))


@cache
def _lookup(topics: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
    listed = [entry for topic in topics for entry in entries(topic)]
    return frozenset(listed), tuple(filter(HAN.match, listed))


def has_word(text: str, *topics: str) -> bool:
    """Chinese has no spaces, so its entries count anywhere."""
    words, unspaced = _lookup(topics)
    return not words.isdisjoint(words_of(text)) or (not text.isascii() and any(entry in text for entry in unspaced))


def is_first_person(text: str) -> bool:
    return has_word(text, "first_person")


def names_a_scale(text: str) -> bool:
    return bool(_SCALE.search(text))
