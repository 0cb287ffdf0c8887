"""Tells whether two texts are the words of the same interview."""

import hashlib
import json
import string
import zlib
from collections.abc import Iterable

from .languages.sentences import sentences

# Different people give the same shorter answers.
FEWEST_TELLING_BYTES = 40
PHRASE_CHARACTERS = 16
# Of a sentence that is searched for, and how many of an interview's are.
FEWEST_LETTERS, MOST_LETTERS, MOST_SENTENCES = 30, 80, 100
_NOT_LETTERS = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))


def fingerprint(dialogue: Iterable[str]) -> str:
    """The same for the same words, however they were spaced or cut into turns."""
    return hashlib.sha256("".join("".join(dialogue).split()).encode("utf-8", "replace")).hexdigest()[:32]


def is_telling(answers: Iterable[str]) -> bool:
    """Whether there is so much that nobody else would say just the same."""
    return sum(len(answer.encode("utf-8", "replace")) for answer in answers) >= FEWEST_TELLING_BYTES


def phrases(texts: Iterable[str]) -> set[str]:
    """Every run of a few characters. Most of them outlast a correction or a redaction."""
    text = " ".join(texts)
    return {text[start : start + PHRASE_CHARACTERS] for start in range(max(1, len(text) - PHRASE_CHARACTERS + 1))}


def resembles(answers: list[str], earlier_answers: list[str], earlier_questions: Iterable[str] = ()) -> bool:
    """Mostly the same words, as after a correction. With another --participant, they were the questions."""
    now, before = phrases(answers), phrases(earlier_answers)
    return 2 * len(now & (before | phrases(earlier_questions))) > min(len(now), len(before))


def checksum(phrase: str) -> int:
    """So short that countless phrases share each: it recognises words, and cannot give them back."""
    return zlib.crc32(phrase.encode("utf-8", "replace")) % 2**24


class Quotations:
    """Finds, as text or as JSON, the sentences that some people said and no others did."""

    def __init__(self, answers_by_interview: Iterable[list[str]], others: Iterable[list[str]]) -> None:
        common = _letters(" ".join(text for dialogue in others for text in dialogue).encode())
        self._sought: set[bytes] = set()
        for answers in answers_by_interview:
            said = {sentence for answer in answers for sentence in sentences(answer)}
            for sentence in sorted(said, key=lambda text: (-len(text), text))[:MOST_SENTENCES]:
                plain, escaped = (_letters(form.encode())[:MOST_LETTERS] for form in (sentence, json.dumps(sentence)))
                if len(plain) >= FEWEST_LETTERS and plain not in common:
                    self._sought |= {plain, escaped}

    def are_in(self, content: bytes) -> bool:
        letters = _letters(content)
        return any(sentence in letters for sentence in self._sought)


def _letters(content: bytes) -> bytes:
    return content.translate(None, _NOT_LETTERS).lower()
