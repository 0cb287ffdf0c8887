"""Checks each sentence of an LLM's summary against the transcript."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..evidence.judge import judge_for
from ..evidence.people import names_someone_else, own_part
from ..evidence.statements import Quote, cleaned, statements
from ..languages.identify import language_of, prompt_language
from ..languages.sentences import sentences
from ..readers.cells import key

STATEMENTS_PER_SENTENCE = 3
MIN_ENTAILMENT = 0.8
_SAID = {"en": 'The participant said: "{}"', "zh": "受访者说：“{}”"}
_QUOTATION = re.compile(r'["“「]([^"”」]*)["”」]?|(?<!\w)[\'‘](.+?)[\'’](?!\w)')
_NUMBER = re.compile(r"(?<!PHQ-)(?<!PHQ)\d+(?:\.\d+)?")
# A line of dialogue is a quotation without the marks.
_DIALOGUE = re.compile(
    r"\W*(?:\d+\W*)?(?:participant|interviewer|受访者|访谈者)\s*[:：]|\W*(?:(?:I|my)\b|我)", re.IGNORECASE
)
# The NLI model accepts any link between two things that were both said.
_CAUSE = re.compile(
    r"\b(?:because|due to|caus\w+|le[a]?d(?:s|ing)? to|result\w*|stem\w*)\b|因|由于|导致|所以", re.IGNORECASE
)
_MARKUP = re.compile(r"^\s*(?:\d+[.)]|[-*#]+)\s+|\*\*")


@dataclass(frozen=True)
class SummarySentence:
    text: str
    # The turns that bear it out; none if the transcript does not.
    turns: list[int]


def _invents(sentence: str, transcript: str) -> bool:
    """Whether it holds a quotation or a number that the participant never said."""
    quotations = ("".join(groups) for groups in _QUOTATION.findall(sentence))
    has_new_number = not set(_NUMBER.findall(sentence)) <= set(_NUMBER.findall(transcript))
    return has_new_number or any(key(quotation) not in key(transcript) for quotation in quotations)


def _grounds(sentence: str, quotes: Sequence[Quote]) -> str:
    """The NLI model takes a relative's trouble for the speaker's, and sees it only if the sentence names one."""
    said = [cleaned(quote.text) for quote in quotes]
    return " ".join(said if names_someone_else(sentence) else filter(None, map(own_part, said)))


def check_summary(summary: str, turns: Sequence[str]) -> list[SummarySentence]:
    """The summary's sentences, less those with invented quotations or numbers."""
    lines = (line for line in summary.split("\n") if not _DIALOGUE.match(line))
    pieces = (_MARKUP.sub("", piece).strip() for line in lines for piece in sentences(line))
    written = [piece for piece in dict.fromkeys(pieces) if key(piece) and not _invents(piece, " ".join(turns))]
    judge, said = judge_for(language_of(turns)), statements(turns)
    similarities = judge.similarities(written, [cleaned(quote.text) for quote in said])
    nearest = [[said[index] for index in sorted(np.argsort(-row)[:STATEMENTS_PER_SENTENCE])] for row in similarities]
    frame = _SAID[prompt_language(turns)]
    premises = [frame.format(_grounds(text, quotes)) for text, quotes in zip(written, nearest, strict=True)]
    chances = [follows for follows, _ in judge.inferences(list(zip(premises, written, strict=True)))]
    checked = []
    for text, quotes, premise, chance in zip(written, nearest, premises, chances, strict=True):
        is_supported = chance >= MIN_ENTAILMENT and (_CAUSE.search(premise) or not _CAUSE.search(text))
        checked.append(SummarySentence(text, sorted({quote.turn for quote in quotes}) if is_supported else []))
    return checked
