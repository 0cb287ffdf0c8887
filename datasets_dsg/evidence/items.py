"""Finds the statements in which the participant reports or denies each PHQ item."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from heapq import nlargest

import numpy as np

from modeling_dsg.scales import ITEMS

from ..languages.identify import count_words, language_of
from ..summaries.ratings import STATUSES
from .classifier import Floats, load_classifier, read_examples, readable
from .judge import judge_for
from .people import is_about_someone_else
from .statements import (
    OPEN_QUESTION,
    Quote,
    as_statement,
    clauses,
    cleaned,
    is_fluent,
    short_answer,
    statements,
)

REPORTED, DENIED, NOT_DISCUSSED = STATUSES
MIN_TOPIC = 0.6
# The question adds to a statement's topic, but only if the statement has some of that topic itself.
MIN_OWN_TOPIC = 0.12
# A statement counts for a second item only if it is nearly as much about that one.
SECOND_ITEM_SHARE = 0.75
CLAIMS_PER_STATUS = 2
MIN_LEAN = 0.25
MIN_ASKED = 0.35
MAX_ASKED = 0.6
MIN_ENTAILMENT = 0.6
BARE_ANSWER_WORDS = 4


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
            premise = f"{question} {words}" if OPEN_QUESTION.search(question) else words
            candidates.append(Candidate(quote, premise, question))
        # A yes to "a cough, or tiredness?" does not say which.
        elif (restated := as_statement(question)) and not (answer and re.search(r"\bor\b|或", restated)):
            candidates.append(Candidate(quote, restated, question, negated=not answer))
        else:
            candidates.append(Candidate(quote, words, question))
    return candidates


def item_examples(language: str) -> dict[tuple[str, str], list[str]]:
    """The item classifier's classes: each item reported and then denied, and last the unrelated."""
    examples = read_examples("item")
    classes = {(item, status): examples[item][status] for item in ITEMS for status in (REPORTED, DENIED)}
    classes["unrelated", NOT_DISCUSSED] = examples["unrelated"]
    return {label: readable(texts, language) for label, texts in classes.items()}


@cache
def _claims(language: str) -> dict[tuple[str, str], dict[str, Floats]]:
    """Each class's examples in the interview's language, with their embeddings."""
    vectors = iter(load_classifier("item", language).known)
    embedded = {label: [(text, next(vectors)) for text in texts] for label, texts in item_examples(language).items()}
    return {
        label: {text: vector for text, vector in own if text.isascii() != (language == "zh")}
        for label, own in embedded.items()
    }


@dataclass(frozen=True)
class Topic:
    """A clause that is about an item."""

    candidate: Candidate
    clause: str
    item: str
    # From -1, like the denials, to 1, like the reports.
    resemblance: float
    was_asked: bool


def _topics(candidates: Sequence[Candidate], language: str) -> Iterator[Topic]:
    classifier = load_classifier("item", language)
    parts = [[part for part in clauses(own.premise) if not is_about_someone_else(part)] for own in candidates]
    scores = np.split(classifier([part for own in parts for part in own]), np.cumsum(list(map(len, parts))))
    for candidate, own_parts, own in zip(candidates, parts, scores, strict=False):
        likeness, unrelated = own[:, :-1].reshape(-1, len(ITEMS), 2), own[:, -1:]
        topics = likeness.sum(2)
        if topics.max(initial=0) < MIN_OWN_TOPIC:
            continue
        asked = np.zeros(len(ITEMS))
        if candidate.question:
            asked = load_classifier("question", language)([candidate.question])[0, :-1].clip(0, MAX_ASKED)
        topical = np.where((topics >= MIN_OWN_TOPIC) & (topics + asked > unrelated), topics + asked, 0)
        for item in np.flatnonzero(topical.max(0) >= max(MIN_TOPIC, SECOND_ITEM_SHARE * topical.max())):
            part = topical[:, item].argmax()
            # The other items lend their sense of what sounds bad or good.
            reported, denied = likeness[part, item].clip(0) + likeness[part].sum(0).clip(0) / 2
            resemblance = float((reported - denied) / (reported + denied))
            yield Topic(candidate, own_parts[part], ITEMS[item], resemblance, asked[item] >= MIN_ASKED)


def _findings(candidates: Sequence[Candidate], language: str) -> Iterator[tuple[str, str, Quote]]:
    """The examples say which item a statement is about. They and the NLI model say whether it is reported."""
    judge = judge_for(language)
    topics = list(_topics(candidates, language))
    pairs = []
    for topic, vector in zip(topics, judge.embedder([topic.clause for topic in topics]), strict=True):
        for status in (REPORTED, DENIED):
            likeness = {claim: known @ vector for claim, known in _claims(language)[topic.item, status].items()}
            pairs += [(topic.clause, claim) for claim in nlargest(CLAIMS_PER_STATUS, likeness, likeness.__getitem__)]
    inferred = np.array(judge.inferences(pairs)).reshape(len(topics), 2, CLAIMS_PER_STATUS, 2)
    for topic, chances in zip(topics, inferred, strict=True):
        follows, contradicted = chances[..., 0].max(1), chances[..., 1].min(1)
        support = follows - contradicted / 2
        lean = topic.resemblance + support[0] - support[1]
        # A fluent answer may be idiomatic. Anything else, and a bare yes or no, must clearly imply the claim.
        said = topic.candidate.quote.text
        is_answer = topic.was_asked and topic.candidate.premise == cleaned(said) and is_fluent(said)
        if abs(lean) >= MIN_LEAN and (is_answer or follows[int(lean < 0)] >= MIN_ENTAILMENT):
            yield topic.item, REPORTED if (lean > 0) != topic.candidate.negated else DENIED, topic.candidate.quote


def find_item_evidence(turns: Sequence[str], questions: Sequence[str], items: Sequence[str]) -> list[ItemEvidence]:
    """A report outranks a denial, since people say "mostly fine" and then describe the symptom."""
    candidates = [c for c in _candidates(turns, questions) if not is_about_someone_else(c.premise)]
    found: dict[tuple[str, str], list[Quote]] = {}
    for item, status, quote in _findings(candidates, language_of(turns)):
        found.setdefault((item, status), []).append(quote)
    evidence = []
    for item in items:
        status = next((status for status in (REPORTED, DENIED) if (item, status) in found), NOT_DISCUSSED)
        evidence.append(ItemEvidence(item, status, found.get((item, status), [])))
    return evidence
