"""Checks each sentence of a summary against the turns that it cites, and nothing else."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..languages.identify import count_words
from ..languages.sentences import sentences
from ..runtime.backend import Backend
from ..runtime.batching import runs
from ..runtime.request import BadReply, Request
from ..runtime.rounds import Conversation
from ..runtime.transcript import Passage
from ..summary import Sentence, Verdict
from .prompts import Prompts, fill
from .schemas import closed_object

# A local model's chance of "yes". It leans to that answer, so the bar is high.
MIN_SUPPORT = 0.8
FEWEST_WORDS = 2
_QUOTATION = re.compile(r'["“「]([^"“”「」]*)["”」]|(?<!\w)[\'‘](.+?)[\'’](?!\w)')
_NUMBER = re.compile(r"(?<!PHQ-)(?<!PHQ)\d+(?:\.\d+)?")
_HEADING = re.compile(r"\s*#|.*[:：]\W*$|\s*\*\*[^*]*\*\*\s*$")
_MARKUP = re.compile(r"^\s*(?:\d+[.)]|[-*]+)\s+|\*\*|\s*\[\d+\]")


def split_sentences(text: str, said: str) -> list[str]:
    """Without headings and markup. What was not `said` word for word loses its quotation marks."""

    def verbatim_or_plain(quotation: re.Match[str]) -> str:
        words = quotation[1] or quotation[2] or ""
        return quotation[0] if _letters(words) in _letters(said) else words

    lines = (_MARKUP.sub("", line) for line in text.splitlines() if not _HEADING.match(line))
    pieces = (piece.strip() for line in lines for piece in sentences(_QUOTATION.sub(verbatim_or_plain, line)))
    return [piece for piece in pieces if count_words(piece) >= FEWEST_WORDS]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _has_new_number(sentence: Sentence, cited: Passage) -> bool:
    return not set(_NUMBER.findall(sentence.text)) <= set(_NUMBER.findall(_MARKUP.sub("", cited.text)))


def check_sentences(
    claims: Sequence[tuple[Sentence, Passage]], prompts: Prompts, llm: Backend
) -> Conversation[list[Sentence]]:
    """Each sentence, with its verdict. It comes with the excerpt that it cites."""
    # An LLM overlooks a wrong figure more easily than code does.
    asked = {
        (claim.text, cited.text): None for claim, cited in claims if cited.turns and not _has_new_number(claim, cited)
    }
    ask = _ask_each if llm.reads_probabilities else _ask_together
    answers = dict(zip(asked, (yield from ask(list(asked), prompts["check"], llm)), strict=True))
    verdicts: dict[bool | None, Verdict] = {True: "supported", False: "unsupported", None: "unchecked"}
    return [replace(claim, verdict=verdicts[answers.get((claim.text, cited.text), False)]) for claim, cited in claims]


def _ask_each(claims: list[tuple[str, str]], words: Mapping[str, str], _: Backend) -> Conversation[list[bool | None]]:
    replies = yield [
        Request("choice", cited, fill(words["sentence"], sentence=text), options=("Yes", "No"))
        for text, cited in claims
    ]
    return [None if chances is None else chances[0] >= MIN_SUPPORT for chances in replies]


def _ask_together(
    claims: list[tuple[str, str]], words: Mapping[str, str], llm: Backend
) -> Conversation[list[bool | None]]:
    if not claims:
        return []
    numbers = [str(number) for number in range(1, len(claims) + 1)]
    blocks = [
        f"{cited}\n{fill(words['claim'], number=number, sentence=text)}"
        for number, (text, cited) in zip(numbers, claims, strict=True)
    ]
    groups = runs(
        [llm.count_tokens(block) + 1 for block in blocks], llm.prompt_limit - llm.count_tokens(words["sentences"])
    )
    replies = yield [_request(numbers[group], "\n\n".join(blocks[group]), words["sentences"]) for group in groups]
    answers = {number: answer for reply in replies for number, answer in (reply or {}).items()}
    return list(map(answers.get, numbers))


def _request(numbers: list[str], material: str, task: str) -> Request:
    def check(reply: Any) -> dict[str, bool]:
        if any(type(reply[number]) is not bool for number in numbers):
            raise BadReply("malformed reply: a verdict that is neither true nor false")
        return {number: reply[number] for number in numbers}

    schema = closed_object({number: {"type": "boolean"} for number in numbers})
    return Request("json", material, task, schema=schema, check=check)
