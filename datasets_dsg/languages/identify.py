"""A text's language, and its length in words."""

import re
from collections.abc import Iterable
from functools import cache
from string import punctuation

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from .wording import LANGUAGES

OTHER = "other"
HAN = re.compile(r"[\u3400-\u9fff]")
CHARACTERS_PER_CHINESE_WORD = 1.5
_SPACED_WORD = re.compile(r"[^\W\u3400-\u9fff]+(?:['’]\w+)?")
# The identifier takes short Mandarin for Wu or Cantonese, and spoken English for Pidgin or Scots.
_CLOSE_TO = {"wuu": "zh", "yue": "zh", "pcm": "en", "sco": "en"}
# A text is in another language if all of ours together have less than this chance. Few words seldom get there.
_LEAST_CHANCE = 0.002
_CHARACTERS_READ = 5000


def count_words(text: str) -> float:
    return len(_SPACED_WORD.findall(text)) + len(HAN.findall(text)) / CHARACTERS_PER_CHINESE_WORD


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _sample(turns: Iterable[str]) -> str:
    start = " ".join(turns)[:_CHARACTERS_READ].encode(errors="replace").decode().lower()
    # Each word once, or "bye bye" would be twice the evidence of another language.
    return " ".join(dict.fromkeys(word.strip(punctuation) for word in start.split()))


def likeliest_language(turns: Iterable[str]) -> str:
    """The ISO 639 code of any language that the identifier knows."""
    return str(_identifier().classify(_sample(turns))[0])


def language_of(turns: Iterable[str]) -> str:
    """One of `LANGUAGES`, or `OTHER`."""
    text, chances = _sample(turns), dict.fromkeys(LANGUAGES, 0.0)
    for code, chance in _identifier().rank(text):
        if (language := _CLOSE_TO.get(code, code)) in chances and (language != "zh" or HAN.search(text)):
            chances[language] += chance
    return max(chances, key=chances.__getitem__) if sum(chances.values()) >= _LEAST_CHANCE else OTHER


def prompt_language(turns: Iterable[str]) -> str:
    """Other languages get the English prompts, which ask for a reply in the participant's language."""
    return "en" if (language := language_of(turns)) == OTHER else language
