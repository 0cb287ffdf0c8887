"""The words on the screen: the transcript, cut where findings begin and end, and each quotation in its context."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from datasets_dsg.languages.sentences import without_tags

from ..assessment.record import TranscriptTurn
from ..report.reviewed import Quotation, Review

CONTEXT_CHARACTERS = 110


@dataclass(frozen=True)
class Span:
    text: str
    quotations: list[Quotation]

    @property
    def look(self) -> str:
        kept = [quotation.finding for quotation in self.quotations if quotation.state != "rejected"]
        if any(found.level != "none" for found in kept):
            return "grave"
        is_present = any((found.status, found.time) == ("reported", "now") for found in kept)
        return "present" if is_present else "absent" if kept else "struck"


@dataclass(frozen=True)
class MarkedTurn:
    turn: TranscriptTurn
    spans: list[Span]
    quotations: list[Quotation]


def verbatim(text: str) -> str:
    """HTML drops these characters, which would shift the places that a browser reports."""
    return text.replace("\r", " ").replace("\0", " ")


def marked_turns(review: Review) -> list[MarkedTurn]:
    """The transcript's turns, and then what was set aside."""
    by_turn = defaultdict(list)
    for quotation in review.quotations:
        by_turn[quotation.finding.turn].append(quotation)
    return [_marked(turn, by_turn[turn.turn]) for turn in review.passages]


def _marked(turn: TranscriptTurn, quotations: list[Quotation]) -> MarkedTurn:
    places = [(quotation.finding.start, quotation.finding.end, quotation) for quotation in quotations]
    edges = {0, len(turn.text), *(edge for start, end, _ in places for edge in (start, end))}
    spans = [
        Span(turn.text[left:right], [quotation for start, end, quotation in places if start <= left < end])
        for left, right in pairwise(sorted(edges))
    ]
    return MarkedTurn(turn, spans, quotations)


def surroundings(quotation: Quotation, review: Review) -> tuple[str, str]:
    """What was said just before it in its turn, and just after."""
    found = quotation.finding
    text = review.passages[found.turn - 1].text
    before, after = without_tags(text[: found.start]), without_tags(text[found.end :])
    if len(before) > CONTEXT_CHARACTERS:
        before = f"…{before[-CONTEXT_CHARACTERS:].split(' ', 1)[-1]}"
    if len(after) > CONTEXT_CHARACTERS:
        after = f"{after[:CONTEXT_CHARACTERS].rsplit(' ', 1)[0]}…"
    return before, after
