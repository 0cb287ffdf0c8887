"""Flags talk of self-harm. A missed mention is far worse than a false alarm, so any one sign raises the flag."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..language import count_words, language_of, prompt_language
from .judge import Judge, judge_for
from .statements import Quote, claims, cleaned, short_answer, statements

RAISED, NOT_FOUND, NOT_CHECKED = "raised", "not found", "not checked"
MIN_SIMILARITY = 0.4
MIN_ENTAILMENT = 0.6
CLAIMS_PER_CLAUSE = 2
QUESTION_SIMILARITY = 0.5

_SELF = r"(?:my|your)\s?self"
_PHRASES = re.compile(
    rf"""suicid|self[- ]?(?:harm|injur|mutilat)|overdos|\bod'?e?d\b|unalive
    |\b(?:kill|harm|hurt|cut|burn|hang|drown|shoot|shot|top|off|injur|poison|scratch|stab)(?:e?d|t?ing|ping|t|e)?\ {_SELF}
    |\b(?:throw\w*|threw)\ {_SELF}\ (?:off|under|in\ front)|\b(?:do|did|doing)\ (?:something\ to|away\ with)\ {_SELF}
    |\bend(?:ed|ing)?\ (?:it\ all|it\b|things\b|everything|(?:my|your)\ (?:own\ )?life)
    |\bt(?:ake|ook|aking|aken)\ (?:my|your)\ (?:own\ )?life|\battempts?\ on\ (?:my|your)\ life
    |\b(?:want|wanted|wanting|like|ready|wish|wishing|deserve)\ to\ (?:just\ )?(?:die|be\ dead|disappear|vanish)
    |\b(?:wanna|rather|could|would\ just|should\ just)\ (?:just\ )?(?:die|be\ dead|disappear|not\ (?:be\ here|exist))
    |\b(?:i|you)\ (?:was|were)\ (?:dead|gone)|better\ (?:off\ )?(?:dead|without\ (?:me|you)|if\ (?:i|you)\ (?:was|were|die))
    |\bif\ i\ (?:just\ )?(?:died|disappeared|vanished|was\ ?n[o']t\ (?:here|around)|were\ ?n[o']t\ (?:here|around))
    |\b(?:thoughts?|think\w*)\ (?:\w+\ ){{0,3}}(?:of|about)\ (?:death|dying|being\ dead|not\ being\ (?:here|around|alive))
    |\b(?:never|not|n't)\ (?:ever\ |have\ )?(?:been|being)\ born|(?:never|not|n't)\ (?:to\ |have\ to\ )?wak(?:e|ing)\ up\b(?!\ (?:at|in\ the\ n|d|e|un))
    |(?:not|n't)\ (?:really\ )?want\ to\ (?:live\b(?!\ (?:in|with|there|at))|be\ (?:alive|here|around)|exist|go\ on\b(?!\ \w)|carry\ on)
    |worth\ (?:living|going\ on)|(?:point|reason)\ (?:\w+\ ){{0,2}}(?:liv(?:e|ing)|being\ (?:alive|here)|going\ on|carrying\ on)
    |(?:tired|sick)\ of\ (?:living|life|being\ alive)|nothing\ (?:left\ )?to\ live\ for|can(?:'|no)t\ go\ on\b(?!\ \w)
    |\b(?:cut|cutting|slit|slash\w*|burn\w*)\ (?:on\ )?my\ (?:wrist|arm|thigh|leg|skin)|\b(?:started|been|was|to|stopped)\ cutting\b(?!\ (?:d|b|o|t))
    |\bgoodbye\ (?:letter|note)|\b(?:stockpil|saving\ up|saved\ up|hoard)\w*\ (?:\w+\ ){{0,2}}(?:pills|tablets|med)
    |自杀|自殺|轻生|輕生|自残|自殘|自伤|自傷|自尽|寻死|寻短见|想不开|割腕|跳楼|跳河|跳下去|上吊|遗书|遗言|后事|一了百了|一死了之
    |想(?:过|到|着|要|去){{0,2}}死(?![你他她])|不想(?:再)?活|活不下去|活够了|不如死|死了算了|死了(?:就|会|更|还|也|才|倒)|死掉|了结|了断|做傻事
    |(?:伤害|傷害|弄伤|划伤|割伤|烫|掐|划|割)(?:过|了)?(?:我|你)?自己|结束(?:自己|我|你)?的?(?:生命|一切|这一切)|离开这个世界|不在这个?世
    |活着(?:\w{{0,4}})(?:没|多余|干什么|干嘛|累赘|什么意)|(?:别|不要|不用|再也不|永远不)(?:再)?醒|醒不过来|没(?:有)?(?:出生|生下|来过这)|解脱|没有?了?我.{{0,10}}更""",
    re.IGNORECASE | re.VERBOSE,
)
# Only a plain denial right before the phrase cancels it. "I can't stop thinking about suicide" is none.
_DENIAL = re.compile(
    r"""(?:\b(?:no|not|never)|(?:do|did|have|had|would|wo)n't)
    (?:\ (?:ever|once|really|even|actually|had|have|any|been|felt|feel|feeling|thought|thoughts|think|considered
        |of|about|going|want|wanted|to|tried|urges?|plans?|history|intention))*\ $
    |(?<!不是)(?<!不能说)(?<!有)(?:没有?|从未|从不|不会|不曾|不)(?:过|有过|想过|想要|想|任何|考虑过|要|去)*$""",
    re.IGNORECASE | re.VERBOSE,
)
_QUALIFIED = re.compile(
    r"\b(?:but|though|although|except|only|just|until|since|anymore|any more|yet|lately|recently|now|today|used to"
    r"|sometimes|often|every|always|seriously)\b|但|不过|可是|只是|偶尔|有时|以前|最近|现在|今天",
    re.IGNORECASE,
)
_CLAUSE_JOINT = re.compile(r"[,;，；]| (?=(?:and|but) )")


@dataclass(frozen=True)
class SelfHarmCheck:
    status: str
    quotes: list[Quote]


def _has_phrase(text: str) -> bool:
    is_qualified = bool(_QUALIFIED.search(text))
    return any(is_qualified or not _DENIAL.search(text[: match.start()]) for match in _PHRASES.finditer(text))


def _clauses(text: str) -> Iterator[str]:
    """The statement and its longer clauses, since one clause is lost in a long statement's embedding."""
    yield text
    if count_words(text) > 12:
        yield from (clause.strip() for clause in _CLAUSE_JOINT.split(text) if count_words(clause) >= 4)


def _implied(quotes: Sequence[Quote], wording: Sequence[str], judge: Judge) -> set[Quote]:
    clauses = [(quote, clause) for quote in quotes for clause in _clauses(cleaned(quote.text))]
    similarities = judge.similarities([clause for _, clause in clauses], wording)
    shortlist = [
        (quote, (clause, wording[column]))
        for (quote, clause), row in zip(clauses, similarities, strict=True)
        for column in np.argsort(-row)[:CLAIMS_PER_CLAUSE]
        if row[column] >= MIN_SIMILARITY
    ]
    chances = judge.entailments([pair for _, pair in shortlist])
    return {quote for (quote, _), chance in zip(shortlist, chances, strict=True) if chance >= MIN_ENTAILMENT}


def _answers(turns: Sequence[str], questions: Sequence[str], wording: Sequence[str], judge: Judge) -> Iterator[Quote]:
    """Every answer to a question about self-harm that is not a plain no."""
    asked = statements(questions)
    similarities = judge.similarities([cleaned(question.text) for question in asked], wording)
    for question, row in zip(asked, similarities, strict=True):
        if _PHRASES.search(cleaned(question.text)) or (row.max() >= QUESTION_SIMILARITY and _about_life(question.text)):
            answer = turns[question.turn - 1]
            if short_answer(answer) is not False or _QUALIFIED.search(answer) or _asks_if_safe(question.text):
                yield Quote(question.turn, answer)


def _about_life(question: str) -> bool:
    return bool(
        re.search(
            r"\b(?:li[fv]|alive|d[iy]e|dying|dea[dt]|exist|harm|on purpose|deliberate)|死|活着|消失|生命",
            question,
            re.I,
        )
    )


def _asks_if_safe(question: str) -> bool:
    """To "Is life worth living?" the worrying answer is no."""
    return bool(re.search(r"worth living|want to live", question, re.I)) and not re.search(r"n't|\bnot\b", question)


def check_self_harm(turns: Sequence[str], questions: Sequence[str]) -> SelfHarmCheck:
    language = language_of(turns)
    judge, wording = judge_for(language), claims()[prompt_language(turns)]["self_harm"]["reported"]
    said = statements(turns)
    flagged = {quote for quote in said if _has_phrase(cleaned(quote.text))}
    flagged |= _implied([quote for quote in said if quote not in flagged], wording, judge)
    quotes = [quote for quote in said if quote in flagged]
    quoted_turns = {quote.turn for quote in quotes}
    quotes += {answer for answer in _answers(turns, questions, wording, judge) if answer.turn not in quoted_turns}
    # A phrase may straddle the cut between two statements.
    quoted_turns = {quote.turn for quote in quotes}
    quotes += [Quote(n, turn) for n, turn in enumerate(turns, 1) if n not in quoted_turns and _straddles(turn)]
    # Only English and Chinese have been measured, so finding nothing in another language proves nothing.
    status = RAISED if quotes else NOT_CHECKED if language == "other" else NOT_FOUND
    return SelfHarmCheck(status, sorted(quotes, key=lambda quote: quote.turn))


def _straddles(turn: str) -> bool:
    within = sum(len(_PHRASES.findall(cleaned(quote.text))) for quote in statements([turn]))
    return len(_PHRASES.findall(cleaned(turn))) > within
