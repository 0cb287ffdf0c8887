"""The transcript, cut where findings begin and end, so that it can be marked."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from ..assessment.record import TranscriptTurn
from ..report.reviewed import Review, ReviewedFinding


@dataclass(frozen=True)
class Span:
    text: str
    findings: list[ReviewedFinding]


@dataclass(frozen=True)
class MarkedTurn:
    turn: TranscriptTurn
    spans: list[Span]
    findings: list[ReviewedFinding]


def verbatim(text: str) -> str:
    """HTML drops these characters, which would shift the places that a browser reports."""
    return text.replace("\r", " ").replace("\0", " ")


def marked_turns(review: Review) -> list[MarkedTurn]:
    by_turn = defaultdict(list)
    for own in review.findings:
        by_turn[own.finding.turn].append(own)
    return [_marked(turn, by_turn[turn.turn]) for turn in review.report.transcript]


def _marked(turn: TranscriptTurn, findings: list[ReviewedFinding]) -> MarkedTurn:
    edges = {0, len(turn.text), *(edge for own in findings for edge in (own.finding.start, own.finding.end))}
    spans = [
        Span(turn.text[start:end], [own for own in findings if own.finding.start <= start < own.finding.end])
        for start, end in pairwise(sorted(edges))
    ]
    return MarkedTurn(turn, spans, findings)
