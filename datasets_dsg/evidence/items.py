"""Finds the statements in which the participant reports or denies each PHQ item."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from modeling_dsg.scales import ITEMS

from ..language import count_words, language_of
from ..summaries.ratings import STATUSES
from .examples import Classifier, read_examples
from .judge import judge_for
from .statements import OPEN_QUESTION, Quote, as_statement, clauses, cleaned, short_answer, statements

REPORTED, DENIED, NOT_DISCUSSED = STATUSES
MIN_TOPIC = 0.6
# The question adds to a statement's topic, but only if the statement has some of that topic itself.
MIN_OWN_TOPIC = 0.2
# A statement counts for a second item only if it is nearly as much about that one.
SECOND_ITEM_SHARE = 0.75
CLAIMS_PER_STATUS = 2
MIN_LEAN = 0.4
MIN_ASKED = 0.4
MIN_ENTAILMENT = 0.6
BARE_ANSWER_WORDS = 4

_SOMEONE_ELSE = re.compile(
    r"\b(?:s?he|(?:my|our) (?:\w+ ){0,2}?(?:m[ou]m|mother|dad|father|parent|sister|brother|son|daughter|wife|husband"
    r"|partner|\w*friend|\w*mate|colleague|boss|neighbou?r|aunt|uncle|cousin|niece|nephew|gran\w*|nan|kid|child|baby"
    r"|dog|cat)s?)\b|[他她]|我的?(?:们家?)?(?:[爸妈哥姐弟妹爷奶姑舅姨]|父|母|老[公婆伴]|爱人|丈夫|妻子|儿子|女儿|孩子"
    r"|朋友|同[事学]|室友|邻居|外[公婆]|表[哥姐弟妹]|有?一?个(?:朋友|同[事学]))",
    re.IGNORECASE,
)
_ONESELF = re.compile(r"\b(?:I|me|myself)\b|我|自己", re.IGNORECASE)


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


@cache
def _classifier(language: str) -> Classifier:
    """The classes are each item reported and then denied, and last the unrelated."""
    examples = read_examples("item")
    classes = {(item, status): examples[item][status] for item in ITEMS for status in (REPORTED, DENIED)}
    return Classifier(classes | {"unrelated": examples["unrelated"]}, language, sharpness=2)


def _is_about_someone_else(text: str) -> bool:
    other = _SOMEONE_ELSE.search(text)
    return bool(other) and not _ONESELF.search(_SOMEONE_ELSE.sub("", text))


@dataclass(frozen=True)
class Topic:
    """A clause that is about an item."""

    candidate: Candidate
    clause: str
    item: str
    # From -1, like the denials, to 1, like the reports.
    resemblance: float
    was_asked: bool


def _topics(candidates: Sequence[Candidate], classifier: Classifier) -> Iterator[Topic]:
    parts = [[part for part in clauses(own.premise) if not _is_about_someone_else(part)] for own in candidates]
    scores = np.split(classifier([part for own in parts for part in own]), np.cumsum(list(map(len, parts))))
    for candidate, own_parts, own in zip(candidates, parts, scores, strict=False):
        likeness, unrelated = own[:, :-1].reshape(-1, len(ITEMS), 2), own[:, -1:]
        topics = likeness.sum(2)
        if topics.max(initial=0) < MIN_OWN_TOPIC:
            continue
        asked = np.zeros(len(ITEMS))
        if candidate.question:
            asked = classifier([candidate.question])[0, :-1].reshape(-1, 2).sum(1).clip(0, MIN_TOPIC)
        topical = np.where((topics >= MIN_OWN_TOPIC) & (topics + asked > unrelated), topics + asked, 0)
        for item in np.flatnonzero(topical.max(0) >= max(MIN_TOPIC, SECOND_ITEM_SHARE * topical.max())):
            part = topical[:, item].argmax()
            reported, denied = likeness[part, item]
            resemblance = float(np.clip((reported - denied) / (reported + denied), -1, 1))
            yield Topic(candidate, own_parts[part], ITEMS[item], resemblance, asked[item] >= MIN_ASKED)


def _findings(candidates: Sequence[Candidate], language: str) -> Iterator[tuple[str, str, Quote]]:
    """The examples say which item a statement is about. They and the NLI model say whether it is reported."""
    classifier, judge = _classifier(language), judge_for(language)
    topics = list(_topics(candidates, classifier))
    pairs = []
    for topic in topics:
        for status in (REPORTED, DENIED):
            claims = [text for text in classifier.examples[topic.item, status] if text.isascii() != (language == "zh")]
            nearest = np.argsort(-judge.similarities([topic.clause], claims)[0])[:CLAIMS_PER_STATUS]
            pairs += [(topic.clause, claims[index]) for index in nearest]
    inferred = np.array(judge.inferences(pairs)).reshape(len(topics), 2, CLAIMS_PER_STATUS, 2)
    for topic, chances in zip(topics, inferred, strict=True):
        follows, contradicted = chances[..., 0].max(1), chances[..., 1].min(1)
        support = follows - contradicted / 2
        lean = topic.resemblance + support[0] - support[1]
        # A statement that nobody asked for, and a bare yes or no, must clearly imply the claim.
        is_answer = topic.was_asked and topic.candidate.premise == cleaned(topic.candidate.quote.text)
        if abs(lean) >= MIN_LEAN and (is_answer or follows[int(lean < 0)] >= MIN_ENTAILMENT):
            yield topic.item, REPORTED if (lean > 0) != topic.candidate.negated else DENIED, topic.candidate.quote


def find_item_evidence(turns: Sequence[str], questions: Sequence[str], items: Sequence[str]) -> list[ItemEvidence]:
    """A report outranks a denial, since people say "mostly fine" and then describe the symptom."""
    candidates = [c for c in _candidates(turns, questions) if not _is_about_someone_else(c.premise)]
    found: dict[tuple[str, str], list[Quote]] = {}
    for item, status, quote in _findings(candidates, language_of(turns)):
        found.setdefault((item, status), []).append(quote)
    evidence = []
    for item in items:
        status = next((status for status in (REPORTED, DENIED) if (item, status) in found), NOT_DISCUSSED)
        evidence.append(ItemEvidence(item, status, found.get((item, status), [])))
    return evidence
