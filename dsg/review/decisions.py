"""Checks what a browser sends against the report as it now stands, and makes corrections of it."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from datasets_dsg.finding import Level
from modeling_dsg.scales import ITEMS

from ..report.corrections import Change, Correction, Name, Remark, Signature, SpeakerChange, StatusChange, Undo, Verdict
from ..report.reviewed import SELF_HARM, ItemStatus, Quotation, Review, ReviewedItem, Step, claim_of, gravest
from .transcript import verbatim

# What a reviewer may say of self-harm: the item's status, with the level that goes with it.
JUDGEMENTS: dict[str, StatusChange] = {
    "urgent": StatusChange(item=SELF_HARM, status="reported", level="urgent"),
    "thoughts": StatusChange(item=SELF_HARM, status="reported", level="thoughts"),
    "possible": StatusChange(item=SELF_HARM, status="unclear", level="possible"),
    "past": StatusChange(item=SELF_HARM, status="denied", level="past"),
    "denied": StatusChange(item=SELF_HARM, status="denied", level="none"),
    "not discussed": StatusChange(item=SELF_HARM, status="not discussed", level="none"),
}
# The page answers this status by asking for a reason.
REASON_NEEDED = 428


class Refused(Exception):
    """`reason` is a key of the wording's `problems`, and `details` fill its gaps."""

    def __init__(self, reason: str, status: int = 409, **details: object) -> None:
        super().__init__(reason)
        self.reason, self.status, self.details = reason, status, details


class Decision(BaseModel):
    """One step of a reviewer's, which is saved and undone as a whole."""

    by: Name
    # A selection makes a change for each turn that it touches, and so does a correction of the speakers.
    changes: Annotated[list[Change], Field(min_length=1, max_length=200)]
    # What the page showed: the report's digest, and how many corrections it had.
    report: str
    corrections: int


def corrections_for(decision: Decision, review: Review) -> list[Correction]:
    if decision.report != review.report_digest:
        raise Refused("report_changed")
    unseen = review.corrections[decision.corrections :]
    if [(made.by, made.change) for made in unseen] == [(decision.by, change) for change in decision.changes]:
        # The same click has arrived twice.
        return []
    # Other decisions may pass one another, but nobody signs or closes what they have not seen.
    vouches = any(change.action in ("sign", "resolve") for change in decision.changes)
    if vouches and decision.corrections != len(review.corrections):
        raise Refused("changed_elsewhere")

    if changes_speakers(decision, review) and review.flag.state == "open":
        # Its words might go to the other speaker, and the flag with them.
        raise Refused("flag_open_speakers")

    now, after, waiting = datetime.now().astimezone(), review, list(decision.changes)
    while waiting:
        change = waiting.pop(0)
        _check(change, after)
        if isinstance(change, Verdict):
            change = change.model_copy(update={"words": after.words_at(change)})
            waiting[:0] = _status_that_follows(change, after.items[change.item])
        if isinstance(change, SpeakerChange):
            earlier = (
                made.change.voices for made in review.standing.values() if isinstance(made.change, SpeakerChange)
            )
            change = change.model_copy(update={"voices": next(earlier, review.report.voices)})
        correction = Correction(
            by=decision.by, at=now, change=change, basis=after.basis_of(change), raises=_raises(change, after)
        )
        after = Review(review.report, [*after.corrections, correction])
    _check_undos([change for change in decision.changes if isinstance(change, Undo)], review, after)
    return list(after.corrections[len(review.corrections) :])


def changes_speakers(decision: Decision, review: Review) -> bool:
    """Whether the recording has to be read again after it."""
    undone = [review.standing.get(change.number) for change in decision.changes if isinstance(change, Undo)]
    changes = [*decision.changes, *(correction.change for correction in undone if correction)]
    return any(change.action == "speakers" for change in changes)


def last_step(review: Review, reviewer: str) -> Step | None:
    """What this reviewer's Undo takes back."""
    return next((step for step in reversed(review.steps) if step.first.by == reviewer and not step.undo), None)


def verdict_on(quotation: Quotation, action: str) -> Verdict:
    fields = {name: getattr(quotation.finding, name) for name in Verdict.model_fields.keys() - {"action", "words"}}
    return Verdict.model_validate(fields | {"action": action, "words": quotation.words})


def settling(item: ReviewedItem, status: ItemStatus, shown: Quotation | None) -> list[Change]:
    """Gives an item its status. Of its quotations it judges only the one on the screen."""
    level = item.level if item.name == SELF_HARM else None
    changes: list[Change] = [StatusChange.model_validate({"item": item.name, "status": status, "level": level})]
    if shown is None or shown.state == "rejected":
        return changes
    said = shown.finding
    if (said.status == status and said.time == "now") or (said.time == "past" and status == item.status):
        return [*changes, verdict_on(shown, "confirm")]
    return [*changes, verdict_on(shown, "reject")] if (said.status, said.time) == (item.status, "now") else changes


def _check(change: Change, review: Review) -> None:
    match change:
        case Verdict(action="add") if not _is_sound(change, review):
            raise Refused("invalid", 422)
        case Verdict(action="confirm" | "reject") if not _quotation_of(change, review):
            raise Refused("changed_elsewhere")
        case StatusChange() if change.item not in ITEMS:
            raise Refused("invalid", 422)
        case StatusChange() if (change.level or change.status == "unclear") and change not in JUDGEMENTS.values():
            raise Refused("invalid", 422)
        case SpeakerChange() if not review.report.voices:
            raise Refused("invalid", 422)
        case Remark(action="resolve") if review.flag.state != "open":
            raise Refused("changed_elsewhere")
        case Signature() if review.flag.state == "open":
            raise Refused("flag_open")
        case Undo() if change.number not in review.standing:
            raise Refused("changed_elsewhere")


def _check_undos(undos: list[Undo], before: Review, after: Review) -> None:
    lifts_flag = after.flag.state not in ("open", before.flag.state)
    for undo in undos:
        if not undo.reason and (lifts_flag or before.standing[undo.number].raises != "none"):
            raise Refused("reason_needed", REASON_NEEDED)


def _is_sound(added: Verdict, review: Review) -> bool:
    """Whether it quotes the transcript, and has a level exactly if it reports self-harm."""
    if not (1 <= added.turn <= len(review.passages) and added.item in ITEMS and added.words.strip()):
        return False
    quotes = 0 <= added.start == added.end - len(added.words)
    quotes = quotes and verbatim(review.words_at(added)) == verbatim(added.words)
    flags = (added.item, added.status) == (SELF_HARM, "reported")
    if added.turn > len(review.report.transcript) and not flags:
        raise Refused("set_aside", 422)
    return quotes and added.status != "not discussed" and flags == (added.level != "none")


def _quotation_of(verdict: Verdict, review: Review) -> Quotation | None:
    return next((known for known in review.quotations if claim_of(known.finding) == claim_of(verdict)), None)


def _status_that_follows(verdict: Verdict, item: ReviewedItem) -> list[Change]:
    """An item that was settled takes the status of graver words that are added to it."""
    if verdict.action != "add" or not item.settlement:
        return []
    if verdict.level != "none":
        is_graver = gravest([item.level, verdict.level]) != item.level
        # Words about the past are no denial of the present.
        level = "possible" if verdict.level == "past" and item.status != "denied" else verdict.level
        return [JUDGEMENTS[level]] if is_graver else []
    is_outranked = item.status in ("reported", "unclear", verdict.status)
    return [] if is_outranked or verdict.time == "past" else [StatusChange(item=item.name, status=verdict.status)]


def _raises(change: Change, review: Review) -> Level:
    """The flag that a change raises: by new or restored words, or by a graver judgement."""
    if isinstance(change, Verdict) and change.action != "reject":
        known = _quotation_of(change, review)
        return change.level if known is None or known.state == "rejected" else "none"
    if isinstance(change, StatusChange) and change.item == SELF_HARM:
        now = review.items[SELF_HARM].level
        level = change.level or ("possible" if change.status == "reported" else "none")
        return level if gravest([now, level]) != now else "none"
    return "none"
