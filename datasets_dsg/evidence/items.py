"""Finds the statements in which the participant reports or denies each PHQ item."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..language import count_words, language_of, prompt_language
from ..summaries.ratings import STATUSES
from .judge import judge_for
from .statements import Quote, claims, cleaned, short_answer, statements

REPORTED, DENIED, NOT_DISCUSSED = STATUSES
MIN_SIMILARITY = 0.3
MIN_ENTAILMENT = 0.8
CLAIMS_PER_STATEMENT = 5
# A statement counts for a second item only if it is nearly as much about that one.
SECOND_ITEM_MARGIN = 0.05
QUESTION_WEIGHT = 0.5
BARE_ANSWER_WORDS = 4

_OPEN_QUESTION = re.compile(r"\b(?:how|what|tell me)\b|怎么样|如何|什么", re.IGNORECASE)
_CLOSED_QUESTION = re.compile(r".*\b(have|are|do|did|can|were) you\b(.*)|.*\b(any .*)", re.IGNORECASE)
_FIRST_PERSON = {"are": "I am", "do": "I", "were": "I was", "your": "my", "yourself": "myself", "you": "I"}


@dataclass
class ItemEvidence:
    name: str
    status: str = NOT_DISCUSSED
    quotes: list[Quote] = field(default_factory=list)


@dataclass(frozen=True)
class Candidate:
    quote: Quote
    premise: str
    # The question that the statement answers, which hints at its topic.
    question: str = ""
    # The premise restates a question that the participant answered with no.
    negated: bool = False


def _as_statement(question: str) -> str | None:
    """ "Are you tired?" as "I am tired." """
    if question.endswith(("吗？", "吗?")):
        return re.sub("[你您]", "我", question[:-2]) + "。"
    if _OPEN_QUESTION.search(question) or not (match := _CLOSED_QUESTION.fullmatch(question)):
        return None
    verb = (match[1] or "have").lower()
    rest = re.sub(r"\b(?:your|yourself|you)\b", lambda word: _FIRST_PERSON[word[0]], match[2] or f" {match[3] or ''}")
    return _FIRST_PERSON.get(verb, f"I {verb}") + re.sub(r"\bany\b", "some", rest).rstrip("?. ") + "."


def _candidates(turns: Sequence[str], questions: Sequence[str]) -> list[Candidate]:
    candidates, previous_turn = [], 0
    for quote in statements(turns):
        words = cleaned(quote.text)
        asked = statements([questions[quote.turn - 1]]) if quote.turn != previous_turn else []
        question, previous_turn = cleaned(asked[-1].text) if asked else "", quote.turn
        answer = short_answer(words)
        if words.endswith(("?", "？")):
            continue
        if count_words(words) > BARE_ANSWER_WORDS or not question:
            candidates.append(Candidate(quote, words, question))
        elif answer is None:
            premise = f"{question} {words}" if _OPEN_QUESTION.search(question) else words
            candidates.append(Candidate(quote, premise, question))
        # A yes to "a cough, or tiredness?" does not say which.
        elif (premise := _as_statement(question)) and not (answer and re.search(r"\bor\b|或", premise)):
            candidates.append(Candidate(quote, premise, question, negated=not answer))
        else:
            candidates.append(Candidate(quote, words, question))
    return candidates


def find_item_evidence(turns: Sequence[str], questions: Sequence[str], items: Sequence[str]) -> list[ItemEvidence]:
    """A report outranks a denial, since people say "mostly fine" and then describe the symptom."""
    judge, wording = judge_for(language_of(turns)), claims()[prompt_language(turns)]
    known = [
        (item, status, claim) for item in items for status in (REPORTED, DENIED) for claim in wording[item][status]
    ]
    candidates = _candidates(turns, questions)
    texts = [claim for _, _, claim in known]
    own = judge.similarities([candidate.premise for candidate in candidates], texts)
    hinted = judge.similarities([candidate.question or candidate.premise for candidate in candidates], texts)
    topical = np.maximum(own, (own + QUESTION_WEIGHT * hinted) / (1 + QUESTION_WEIGHT))

    shortlist = [
        (row, int(column))
        for row in range(len(candidates))
        for column in np.argsort(-topical[row])[:CLAIMS_PER_STATEMENT]
        if topical[row, column] >= MIN_SIMILARITY
    ]
    chances = judge.entailments([(candidates[row].premise, texts[column]) for row, column in shortlist])
    found: dict[tuple[str, str], list[Quote]] = {}
    closest: dict[int, float] = {}
    for (row, column), chance in zip(shortlist, chances, strict=True):
        if (
            chance >= MIN_ENTAILMENT
            and topical[row, column] >= closest.setdefault(row, topical[row, column]) - SECOND_ITEM_MARGIN
        ):
            item, status, _ = known[column]
            if candidates[row].negated:
                status = DENIED if status == REPORTED else REPORTED
            found.setdefault((item, status), []).append(candidates[row].quote)

    evidence = []
    for item in items:
        status = next((status for status in (REPORTED, DENIED) if (item, status) in found), NOT_DISCUSSED)
        evidence.append(ItemEvidence(item, status, list(dict.fromkeys(found.get((item, status), [])))))
    return evidence
