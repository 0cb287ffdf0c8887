"""Flags talk of self-harm. A missed mention is far worse than a false alarm, so any one sign raises the flag."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from ..language import count_words, language_of
from .examples import Classifier, read_examples
from .self_harm_phrases import PHRASES, QUALIFIED, SOMEONE_ELSES_ACT, STRONG_HINTS, WEAK_HINTS, has_undenied_phrase
from .statements import Quote, as_statement, clauses, cleaned, is_about_someone_else, short_answer, statements

RAISED, NOT_FOUND, NOT_CHECKED = "raised", "not found", "not checked"
LIKENESS_WITH_STRONG_HINT, LIKENESS_WITH_WEAK_HINT, LIKENESS_ALONE = 0.24, 0.35, 0.42
FEWEST_WORDS = 3
SHORT_STATEMENT = 6

_ABOUT_HOME = re.compile(r"\b(?:who|where) .*\bliv(?:e|ing)\b|\bliv(?:e|ing) (?:alone|at|in|near)\b", re.IGNORECASE)
_QUESTION = re.compile(r"[?？吗]|\b(?:have|do|did|are) you\b|有没有", re.IGNORECASE)


@dataclass(frozen=True)
class SelfHarmCheck:
    status: str
    quotes: list[Quote]


@cache
def _classifier(language: str) -> Classifier:
    return Classifier(read_examples("self_harm"), language, sharpness=5)


def _are_mentions(texts: Sequence[str], language: str) -> list[bool]:
    classifier = _classifier(language)
    likeness = classifier(texts)[:, classifier.classes.index("mentions")]
    return [
        count_words(text) >= FEWEST_WORDS and own >= _likeness_needed(text, language)
        for text, own in zip(texts, likeness, strict=True)
    ]


def _likeness_needed(text: str, language: str) -> float:
    # The hints are English and Chinese words, so other languages do without.
    if STRONG_HINTS.search(text):
        return LIKENESS_WITH_STRONG_HINT
    return LIKENESS_WITH_WEAK_HINT if language == "other" or WEAK_HINTS.search(text) else LIKENESS_ALONE


def _implied(quotes: Sequence[Quote], language: str) -> set[Quote]:
    parts = [([quote], clause) for quote in quotes for clause in clauses(cleaned(quote.text))]
    # A short statement may take its meaning from its neighbour.
    for pair in map(list, pairwise(quotes)):
        if pair[0].turn == pair[1].turn and min(count_words(quote.text) for quote in pair) <= SHORT_STATEMENT:
            parts.append((pair, cleaned(f"{pair[0].text} {pair[1].text}")))
    # An embedding hardly sees a "never", so a text whose phrase was plainly denied is settled.
    parts = [(own, text) for own, text in parts if not PHRASES.search(text)]
    found = _are_mentions([text for _, text in parts], language)
    return {quote for (own, _), is_mention in zip(parts, found, strict=True) if is_mention for quote in own}


def _answers(turns: Sequence[str], questions: Sequence[str], language: str) -> Iterator[Quote]:
    """Every answer to a question about self-harm that is not a plain no."""
    asked = [(question.turn, cleaned(question.text)) for question in statements(questions)]
    asked = [
        (turn, text)
        for turn, text in asked
        if PHRASES.search(text) or _likeness_needed(text, language) < LIKENESS_ALONE
    ]
    restated = [
        (as_statement(text) or text) if _QUESTION.search(text) and not _ABOUT_HOME.search(text) else ""
        for _, text in asked
    ]
    for (turn, text), is_mention in zip(asked, _are_mentions(restated, language), strict=True):
        answer = turns[turn - 1]
        is_plain_no = short_answer(answer) is False and not QUALIFIED.search(answer) and not _asks_if_safe(text)
        if (is_mention or PHRASES.search(text)) and not is_plain_no:
            yield Quote(turn, answer)


def _asks_if_safe(question: str) -> bool:
    """To "Is life worth living?" the worrying answer is no."""
    return bool(re.search(r"worth living|want to live", question, re.I)) and not re.search(r"n't|\bnot\b", question)


def _is_anothers_act(text: str) -> bool:
    return bool(SOMEONE_ELSES_ACT.search(text)) and is_about_someone_else(text)


def check_self_harm(turns: Sequence[str], questions: Sequence[str]) -> SelfHarmCheck:
    language = language_of(turns)
    said = [quote for quote in statements(turns) if not _is_anothers_act(cleaned(quote.text))]
    flagged = {quote for quote in said if has_undenied_phrase(cleaned(quote.text))}
    flagged |= _implied([quote for quote in said if quote not in flagged], language)
    quotes = [quote for quote in said if quote in flagged]
    quoted_turns = {quote.turn for quote in quotes}
    quotes += {answer for answer in _answers(turns, questions, language) if answer.turn not in quoted_turns}
    # A phrase may straddle the cut between two statements.
    quoted_turns = {quote.turn for quote in quotes}
    quotes += [Quote(n, turn) for n, turn in enumerate(turns, 1) if n not in quoted_turns and _straddles(turn)]
    # Only English and Chinese have been measured, so finding nothing in another language proves nothing.
    status = RAISED if quotes else NOT_CHECKED if language == "other" else NOT_FOUND
    return SelfHarmCheck(status, sorted(quotes, key=lambda quote: quote.turn))


def _straddles(turn: str) -> bool:
    within = sum(len(PHRASES.findall(cleaned(quote.text))) for quote in statements([turn]))
    return len(PHRASES.findall(cleaned(turn))) > within
