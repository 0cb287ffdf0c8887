"""Checks what a browser sends against the report as it now stands, and makes corrections of it."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from modeling_dsg.scales import ITEMS

from ..report.corrections import Change, Correction, Name, Remark, Signature, StatusChange, Undo, Verdict
from ..report.reviewed import Review, claim_of
from .transcript import verbatim


class Refused(Exception):
    """`reason` is a key of the wording's `problems`, and `details` fill its gaps."""

    def __init__(self, reason: str, status: int = 409, **details: object) -> None:
        super().__init__(reason)
        self.reason, self.status, self.details = reason, status, details


class Decision(BaseModel):
    """One step of a reviewer's, which is saved and undone as a whole."""

    by: Name
    changes: Annotated[list[Change], Field(min_length=1, max_length=2)]
    # What the page showed: the report's digest, and how many corrections it had.
    report: str
    corrections: int


def corrections_for(decision: Decision, review: Review) -> list[Correction]:
    if decision.report != review.report_digest:
        raise Refused("report_changed")
    # Other decisions may pass one another, but nobody signs or closes what they have not seen.
    vouches = any(change.action in ("sign", "resolve") for change in decision.changes)
    if vouches and decision.corrections != len(review.corrections):
        raise Refused("changed_elsewhere")
    now = datetime.now().astimezone()
    made: list[Correction] = []
    for change in decision.changes:
        so_far = Review(review.report, [*review.corrections, *made])
        _check(change, so_far)
        if isinstance(change, Verdict):
            change = change.model_copy(update={"words": so_far.words_at(change)})
        made.append(Correction(by=decision.by, at=now, change=change, basis=so_far.basis_of(change)))
    return made


def last_step(review: Review, reviewer: str) -> list[int]:
    """The numbers of the corrections that this reviewer's Undo takes back."""
    own = {number: correction.at for number, correction in review.standing.items() if correction.by == reviewer}
    return [number for number, at in own.items() if at == own[max(own)]][-2:]


def _check(change: Change, review: Review) -> None:
    match change:
        case Verdict(action="add") if not _is_sound(change, review):
            raise Refused("invalid", 422)
        case Verdict(action="confirm" | "reject"):
            if claim_of(change) not in {claim_of(own.finding) for own in review.findings}:
                raise Refused("changed_elsewhere")
        case StatusChange() if change.item not in ITEMS:
            raise Refused("invalid", 422)
        case Remark(action="resolve") if not review.flag_is_open:
            raise Refused("changed_elsewhere")
        case Signature() if review.flag_is_open:
            raise Refused("flag_open")
        case Undo() if change.number not in review.standing:
            raise Refused("changed_elsewhere")


def _is_sound(added: Verdict, review: Review) -> bool:
    """Whether it quotes the transcript, and has a level exactly if it reports self-harm."""
    if not (1 <= added.turn <= len(review.report.transcript) and added.item in ITEMS and added.words.strip()):
        return False
    quotes = 0 <= added.start == added.end - len(added.words) and verbatim(review.words_at(added)) == added.words
    flags = (added.item, added.status) == ("self_harm", "reported")
    return quotes and added.status != "not discussed" and flags == (added.level != "none")
