"""An interview's language, and its length in words."""

import re
from collections.abc import Iterable

HAN = re.compile(r"[\u3400-\u9fff]")
CHARACTERS_PER_CHINESE_WORD = 1.5
_KANA = re.compile(r"[\u3040-\u30ff]")
_SPACED_WORD = re.compile(r"[^\W\u3400-\u9fff]+(?:['’]\w+)?")
# Frequent in English, and not words of its neighbours.
_ENGLISH = re.compile(
    r"\b(?:i['’]\w+|\w+n['’]t|the|and|my|it|you|that|have|been|with|not|but|this|of|to|at|for|is|are|just|yes|yeah"
    r"|if|would|be|had|when|what|like|feel|very|really|well|fine|good|bad|\w{3,}(?:ing|ly|ed|ness))\b|(?-i:\bI\b)",
    re.IGNORECASE,
)
ENGLISH_SHARE = 0.1


def count_words(text: str) -> float:
    return len(_SPACED_WORD.findall(text)) + len(HAN.findall(text)) / CHARACTERS_PER_CHINESE_WORD


def language_of(turns: Iterable[str]) -> str:
    """One of "en", "zh" and "other"."""
    text = " ".join(turns)
    han, words = len(HAN.findall(text)), count_words(text)
    if han / CHARACTERS_PER_CHINESE_WORD > words / 2:
        return "other" if len(_KANA.findall(text)) > han / 5 else "zh"
    too_short_to_tell = words < 10 and text.isascii()
    return "en" if too_short_to_tell or len(_ENGLISH.findall(text)) >= ENGLISH_SHARE * words else "other"


def prompt_language(turns: Iterable[str]) -> str:
    """Other languages get the English prompts, which ask for a reply in the participant's language."""
    return "zh" if language_of(turns) == "zh" else "en"
