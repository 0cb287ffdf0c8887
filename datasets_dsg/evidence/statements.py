"""Cuts turns into statements that are short enough to judge. Each is a verbatim slice of its turn."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opencc import OpenCC

from ..languages.identify import HAN, count_words
from ..languages.sentences import sentences

LONGEST_STATEMENT = 40
_SIMPLIFIED = OpenCC("tw2s")
_FILLER = r"(?:um+|uh+m?|erm?|hm+|oh|ah)"
_NOISE = re.compile(rf"</?[A-Z_]+/?>|\b{_FILLER}\b[,.]?|[嗯呃]+[，。]", re.IGNORECASE)
_STUMBLE = re.compile(r"\b([\w']+), \1\b|(?:, |\bor )like\b", re.IGNORECASE)
_OPENER = (
    rf"\W*(?:(?:{_FILLER}|well|honestly|god|gosh|goodness|heavens|so|i mean|actually|呃|这个|那个|其实|说实话)\W*)*"
)
_YES = re.compile(rf"{_OPENER}(?:(?:yes|yeah|yep|yup|definitely|absolutely)\b|是的|对的?\W|有的?\W|是\W|会\W)", re.I)
_NO = re.compile(
    rf"{_OPENER}(?:(?:no|nope|nah|never|not really|not at all|none at all|neither one"
    r"|(?:none|neither|can't say i (?:have|do))(?=[.!])|i (?:haven't|don't|have not|do not)(?=\W*$))\b"
    r"|(?:嗯\W*)?(?:没有?|不会|从来没|从不|不是))",
    re.I,
)
OPEN_QUESTION = re.compile(r"\b(?:how|what|tell me)\b|怎么样|如何|什么", re.IGNORECASE)
_CLOSED_QUESTION = re.compile(r".*\b(have|are|do|did|can|were) you\b(.*)|.*\b(any .*)", re.IGNORECASE)
_FIRST_PERSON = {"are": "I am", "do": "I", "were": "I was", "your": "my", "yourself": "myself", "you": "I"}
# Chinese speech recognisers mark a pause with a space.
_CLAUSE_END = re.compile(rf"[,;，；]| (?=(?:and|but) )|(?<={HAN.pattern}) (?={HAN.pattern})")


@dataclass(frozen=True)
class Quote:
    # Counts the participant's turns from 1.
    turn: int
    text: str


def cleaned(text: str) -> str:
    """Without hesitations and transcribers' tags, which mislead the models, and in simplified characters."""
    text = _SIMPLIFIED.convert(text) if HAN.search(text) else text
    return " ".join(_NOISE.sub(" ", text).replace("’", "'").split())


def is_fluent(text: str) -> bool:
    return len(_NOISE.findall(text)) + len(_STUMBLE.findall(text)) < 2


def short_answer(text: str) -> bool | None:
    """True if the text opens with a yes, False with a no, and otherwise None."""
    text = cleaned(text) + "."
    return True if _YES.match(text) else False if _NO.match(text) else None


def as_statement(question: str) -> str | None:
    """What a yes to this question says, such as "I am tired." None if it is no yes-or-no question."""
    if question.endswith(("吗？", "吗?")) or "有没有" in question:
        return re.sub("[你您]", "我", question.replace("有没有", "有").rstrip("吗？?")) + "。"
    if OPEN_QUESTION.search(question) or not (match := _CLOSED_QUESTION.fullmatch(question)):
        return None
    verb = (match[1] or "have").lower()
    rest = re.sub(r"\b(?:your|yourself|you)\b", lambda word: _FIRST_PERSON[word[0]], match[2] or f" {match[3] or ''}")
    return _FIRST_PERSON.get(verb, f"I {verb}") + re.sub(r"\bany\b", "some", rest).rstrip("?. ") + "."


def statements(turns: Sequence[str]) -> list[Quote]:
    return [
        Quote(number, piece.strip())
        for number, turn in enumerate(turns, 1)
        for line in turn.split("\n")
        for sentence in sentences(line)
        for piece in _shortened(sentence)
        if count_words(cleaned(piece))
    ]


def clauses(text: str) -> list[str]:
    """The statement and its longer clauses, since one clause gets lost in a whole statement's embedding."""
    parts = [part.strip() for part in _CLAUSE_END.split(text) if count_words(part) >= 4]
    return [text] if count_words(text) <= 7 else list(dict.fromkeys([text, *parts]))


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
