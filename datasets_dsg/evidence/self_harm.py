"""Flags talk of self-harm. A missed mention is far worse than a false alarm, so any one sign raises the flag."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..languages.identify import count_words, language_of
from .classifier import load_classifier
from .people import is_about_someone_else
from .self_harm_phrases import PHRASES, QUALIFIED, SOMEONE_ELSES_ACT, has_undenied_phrase, hint_features
from .statements import Quote, as_statement, clauses, cleaned, short_answer, statements

RAISED, NOT_FOUND, NOT_CHECKED = "raised", "not found", "not checked"
# With a strong hint, a weak one or none. The hints are English and Chinese words, so other languages do without.
LIKENESS_NEEDED = {"en": (0.28, 0.38, 0.48), "zh": (0.22, 0.3, 0.36), "other": (0.22, 0.3, 0.3)}
FEWEST_WORDS = 3
SHORT_STATEMENT = 6

_ABOUT_HOME = re.compile(r"\b(?:who|where) .*\bliv(?:e|ing)\b|\bliv(?:e|ing) (?:alone|at|in|near)\b", re.IGNORECASE)
_QUESTION = re.compile(r"[?？吗]|\b(?:have|do|did|are) you\b|有没有", re.IGNORECASE)


@dataclass(frozen=True)
class SelfHarmCheck:
    status: str
    quotes: list[Quote]


def _are_mentions(texts: Sequence[str], language: str) -> list[bool]:
    hints = hint_features(texts)
    likeness = (load_classifier("self_harm", language)(texts) * hints).sum(1)
    with_strong_hint, with_weak_hint, alone = LIKENESS_NEEDED[language]
    needed = np.select([hints[:, 1] > 0, hints[:, 2] > 0], [with_strong_hint, with_weak_hint], alone)
    return [
        count_words(text) >= FEWEST_WORDS and is_alike for text, is_alike in zip(texts, likeness >= needed, strict=True)
    ]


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
        if PHRASES.search(text) or language == "other" or hint_features([text])[0, 1:].any()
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
