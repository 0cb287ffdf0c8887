"""The one account of a review: the model's assessment, with the reviewers' corrections replayed over it.

The screen, the printed and static reports, screen.csv and the human labels all show this, and work out nothing more.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

from datasets_dsg.finding import LEVELS, Finding, Findings, Level, Place, Status
from datasets_dsg.options import NOBODY_NAMED, ReadOptions
from datasets_dsg.recordings.corrections import reassign, swap_speakers
from datasets_dsg.runtime.store import digest

from ..assessment.record import Assessment, Item
from .corrections import Change, Correction, Remark, Signature, SpeakerChange, StatusChange, Undo, Verdict

Progress = Literal["unreviewed", "in progress", "signed", "damaged"]
ItemStatus = Status | Literal["unclear", "not checked"]
SELF_HARM = "self_harm"
QUOTATIONS_SHOWN = 3
_Claim = tuple[int, int, int, str, str, str, str]


def claim_of(found: Finding | Verdict, turn: int | None = None) -> _Claim:
    """A verdict holds only for a finding that says just the same of just the same words."""
    return (turn or found.turn, found.start, found.end, found.item, found.status, found.time, found.level)


def gravest(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index, default="none")


@dataclass(frozen=True)
class Quotation:
    """A finding with its words, and what reviewers made of it."""

    finding: Finding
    words: str
    by_model: bool
    addition: Correction | None = None
    # The latest confirmation or rejection.
    verdict: Correction | None = None

    @property
    def state(self) -> Literal["unchecked", "confirmed", "rejected", "added"]:
        if self.verdict:
            return "rejected" if self.verdict.change.action == "reject" else "confirmed"
        return "added" if self.addition else "unchecked"

    @property
    def is_flagged(self) -> bool:
        return self.finding.level != "none"


@dataclass(frozen=True)
class ReviewedItem:
    name: str
    model_status: ItemStatus
    status: ItemStatus
    # Of self-harm, as the reviewers left it.
    level: Level
    # The best first.
    quotations: tuple[Quotation, ...]
    # What made the status differ from the model's.
    change: Correction | None = None
    # What last set or confirmed the status. It outranks the quotations.
    settlement: Correction | None = None

    @property
    def decision(self) -> Correction | None:
        return self.settlement or self.change

    @property
    def shown(self) -> list[Quotation]:
        """The best few, and all that are flagged or that a reviewer has judged."""
        return [
            quotation
            for rank, quotation in enumerate(self.quotations)
            if rank < QUOTATIONS_SHOWN or quotation.is_flagged or quotation.state != "unchecked"
        ]

    @property
    def is_only_past(self) -> bool:
        had_it = (
            (quotation.finding.status, quotation.finding.time) == ("reported", "past")
            for quotation in self.quotations
            if quotation.state != "rejected"
        )
        is_dismissed = self.name == SELF_HARM and self.level == "none"
        return any(had_it) and self.status not in ("reported", "unclear") and not is_dismissed


@dataclass(frozen=True)
class Step:
    """The corrections that one action made, by their numbers. They are undone together."""

    corrections: dict[int, Correction]
    undo: Correction | None

    @property
    def first(self) -> Correction:
        return next(iter(self.corrections.values()))

    @property
    def raises(self) -> Level:
        return gravest(correction.raises for correction in self.corrections.values())


@dataclass(frozen=True)
class ReviewedFlag:
    state: Literal["open", "resolved", ""]
    # The gravest that anybody gave it, or else "not checked" or "not found". No later judgement lowers it.
    level: str
    # Gravest first, with those that were rejected.
    quotations: list[Quotation]
    resolution: Correction | None


class Review:
    """Corrections are numbered from 1. One *stands* until it is undone, and is *outdated* once its words change.

    Args:
        damaged: The corrections' file cannot be read, so nothing is known of the review.
    """

    def __init__(self, report: Assessment, corrections: Sequence[Correction] = (), damaged: bool = False) -> None:
        self.report, self.corrections, self.damaged = report, tuple(corrections), damaged
        self.passages = report.passages
        self._undos = {undo.change.number: undo for undo in corrections if isinstance(undo.change, Undo)}
        self._made = {number: made for number, made in enumerate(corrections, 1) if not isinstance(made.change, Undo)}
        self.standing = {number: made for number, made in self._made.items() if number not in self._undos}

    @cached_property
    def items(self) -> dict[str, ReviewedItem]:
        return {item.name: self._replay(item) for item in self.report.items}

    @property
    def quotations(self) -> list[Quotation]:
        """In the transcript's order."""
        found = (quotation for item in self.items.values() for quotation in item.quotations)
        return sorted(found, key=lambda quotation: claim_of(quotation.finding))

    @property
    def changed_items(self) -> list[ReviewedItem]:
        return [item for item in self.items.values() if item.change]

    @property
    def judged_items(self) -> dict[str, Correction]:
        """Who answers for each item's status. A signature vouches for all that were checked."""
        deciders = {name: item.decision or self.signature for name, item in self.items.items()}
        return {name: by for name, by in deciders.items() if by and self.items[name].status != "not checked"}

    @cached_property
    def flag(self) -> ReviewedFlag:
        """Only a reason that was given after the flag was last raised closes it."""
        item = self.items[SELF_HARM]
        flagged = [quotation for quotation in item.quotations if quotation.is_flagged]
        raised = {number: made for number, made in self.standing.items() if made.raises != "none"}
        if not (self._concerns or raised):
            return ReviewedFlag("", "not found", [], None)
        levels = [quotation.finding.level for quotation in flagged] + [made.raises for made in raised.values()]
        level = gravest([self.report.self_harm_level, item.level, *levels])
        resolution = self._latest("resolve", after=max(raised, default=0))
        shown = "not checked" if level == "none" else level
        return ReviewedFlag("resolved" if resolution else "open", shown, flagged, resolution)

    @property
    def notes(self) -> list[Correction]:
        return [made for made in self.standing.values() if made.change.action == "note" and self.applies(made)]

    @property
    def speaker_changes(self) -> list[Correction]:
        return [made for made in self.standing.values() if made.change.action == "speakers"]

    @property
    def earlier_resolutions(self) -> list[Correction]:
        """Of flags that have since been raised again, or whose words a new reading no longer has."""
        resolutions = (made for made in self.standing.values() if made.change.action == "resolve")
        return [made for made in resolutions if made is not self.flag.resolution]

    @cached_property
    def signature(self) -> Correction | None:
        """It holds for the report and the decisions as they were signed. Notes may follow it."""
        basis = self.basis_of(Signature())
        signed = (made for made in reversed(self.standing.values()) if made.change.action == "sign")
        return next((made for made in signed if made.basis == basis), None)

    @property
    def progress(self) -> Progress:
        if self.damaged:
            return "damaged"
        return "signed" if self.signature else "in progress" if self.standing else "unreviewed"

    @cached_property
    def steps(self) -> list[Step]:
        """The history, oldest first."""

        def action(number: int) -> tuple[object, ...]:
            return self._made[number].by, self._made[number].at, number in self._undos

        grouped = (list(numbers) for _, numbers in groupby(self._made, action))
        return [Step({n: self._made[n] for n in numbers}, self._undos.get(numbers[0])) for numbers in grouped]

    @property
    def withdrawn_flags(self) -> list[Step]:
        """Steps that were undone with a reason, because they had raised a flag."""
        return [step for step in self.steps if step.undo and getattr(step.undo.change, "reason", None)]

    @cached_property
    def outdated(self) -> dict[int, Correction]:
        """Those that a change to the report has voided. One that has been made again since is left out."""
        renewed = {"sign": self.signature, "resolve": self.flag.state != "open"}
        return {
            number: made
            for number, made in self.standing.items()
            if not self.applies(made) and not renewed.get(made.change.action)
        }

    def is_void(self, correction: Correction) -> bool:
        """Whether a signature or a resolution has been overtaken, by a rerun or by a later correction."""
        if correction.change.action == "sign":
            return correction.basis != self.basis_of(correction.change)
        return correction.change.action == "resolve" and self.flag.state == "open"

    def applies(self, correction: Correction) -> bool:
        match correction.change:
            case Verdict():
                return self._turn_now(correction.change, correction) is not None
            case Remark(action="resolve"):
                return self._concerns <= set(correction.basis)
            case Signature():
                return correction.basis[:1] == (self.report_digest,)
            case SpeakerChange():
                # They have taken effect if the transcript is no longer the one on which the last was made.
                return self.speaker_changes[-1].basis != (self._transcript_digest,)
        return correction.basis == self.basis_of(correction.change)

    def basis_of(self, change: Change) -> tuple[str, ...]:
        """Digests of what a change is about, if it is made now."""
        match change:
            case Verdict():
                return (self._passage_digests[change.turn - 1],)
            case Remark(action="resolve"):
                return tuple(sorted(self._concerns))
            case Signature():
                decisions = [n for n, made in self.standing.items() if made.change.action not in ("note", "sign")]
                return (self.report_digest, digest(decisions))
            case StatusChange() | Remark() | SpeakerChange():
                return (self._transcript_digest,)
        return ()

    @cached_property
    def report_digest(self) -> str:
        """Of what a reviewer reads, so that a rerun which changes only far decimals keeps a signature."""
        report = self.report
        return digest(
            self._transcript_digest,
            sorted(map(claim_of, report.findings)),
            report.self_harm,
            None if report.prediction is None else round(report.prediction, 1),
            [[sentence.text for sentence in stage] for stage in report.summaries.values()],
        )

    def words_at(self, place: Place | Verdict) -> str:
        return self.passages[place.turn - 1].text[place.start : place.end]

    def _replay(self, stored: Item) -> ReviewedItem:
        name = stored.name
        found = {
            claim_of(finding): Quotation(finding, self.words_at(finding), by_model=True)
            for finding in self.report.findings
            if finding.item == name
        }
        model_level = self.report.self_harm_level if name == SELF_HARM else "none"
        model_status = _shown_status(stored.status, model_level)
        item = as_found = ReviewedItem(name, model_status, model_status, model_level, ())
        for correction in self.standing.values():
            change = correction.change
            if not (isinstance(change, Verdict | StatusChange) and change.item == name and self.applies(correction)):
                continue
            if isinstance(change, Verdict):
                self._apply(change, correction, found)
            else:
                item = replace(item, settlement=correction)
            status, level = self._outcome(as_found, item.settlement, list(found.values()))
            if status != item.status:
                item = replace(item, status=status, change=None if status == model_status else correction)
            item = replace(item, level=level)
        return replace(item, quotations=_best_first(found.values(), item.status))

    def _apply(self, verdict: Verdict, correction: Correction, found: dict[_Claim, Quotation]) -> None:
        claim = claim_of(verdict, self._turn_now(verdict, correction))
        known = found.get(claim)
        if known and not (verdict.action == "add" and known.state == "rejected" and not known.by_model):
            found[claim] = replace(known, verdict=correction)
            return
        finding = Finding(
            claim[0], verdict.start, verdict.end, verdict.item, verdict.status, verdict.time, 1, verdict.level
        )
        if verdict.action == "add":
            found[claim] = Quotation(finding, verdict.words, by_model=False, addition=correction)
        elif verdict.action == "confirm" and claim not in self._undone_additions:
            # What a person confirmed stays, even if a later model no longer finds it.
            found[claim] = Quotation(finding, verdict.words, by_model=False, verdict=correction)

    def _outcome(
        self, as_found: ReviewedItem, settlement: Correction | None, quotations: list[Quotation]
    ) -> tuple[ItemStatus, Level]:
        kept = [quotation.finding for quotation in quotations if quotation.state != "rejected"]
        turns = len(self.report.transcript)
        findings = Findings(
            tuple(finding for finding in kept if finding.turn <= turns),
            aside_flags=tuple(finding for finding in kept if finding.turn > turns),
        )
        if settlement and isinstance(change := settlement.change, StatusChange):
            return change.status, _settled_level(change, findings)
        if all(quotation.by_model and quotation.state != "rejected" for quotation in quotations):
            return as_found.status, as_found.level
        status: ItemStatus = findings.status(as_found.name)
        if not self.report.is_supported and status == "not discussed":
            status = "not checked"
        return _shown_status(status, findings.level), findings.level

    def _latest(self, action: str, after: int) -> Correction | None:
        later = (made for number, made in reversed(self.standing.items()) if number > after)
        return next((made for made in later if made.change.action == action and self.applies(made)), None)

    @cached_property
    def _undone_additions(self) -> set[_Claim]:
        return {
            claim_of(made.change, self._turn_now(made.change, made))
            for number, made in self._made.items()
            if number in self._undos and isinstance(made.change, Verdict) and made.change.action == "add"
        }

    @cached_property
    def _concerns(self) -> set[str]:
        """What closing the flag answers. Any new one opens it again."""
        flagged = [quotation for quotation in self.items[SELF_HARM].quotations if quotation.is_flagged]
        places = (quotation.finding for quotation in flagged)
        concerns = {digest(self._passage_digests[at.turn - 1], at.start, at.end, at.level) for at in places}
        if self.report.self_harm == "not checked" or self.report.unchecked:
            concerns.add(digest("not checked", self._transcript_digest))
        reported = StatusChange(item=SELF_HARM, status="reported")
        is_reported = any(made.change == reported and self.applies(made) for made in self.standing.values())
        if is_reported and all(quotation.state == "rejected" for quotation in flagged):
            concerns.add(digest("reported", self._transcript_digest))
        return concerns

    @cached_property
    def _passage_digests(self) -> list[str]:
        # With the question, which gives a bare "yes" its meaning.
        return [digest(passage.question, passage.text) for passage in self.passages]

    @cached_property
    def _transcript_digest(self) -> str:
        return digest(self._passage_digests[: len(self.report.transcript)])

    def _turn_now(self, verdict: Verdict, correction: Correction) -> int | None:
        """The turn that it was about, which a change elsewhere in the transcript may have renumbered."""
        same = [number for number, words in enumerate(self._passage_digests, 1) if (words,) == correction.basis]
        return verdict.turn if verdict.turn in same else same[0] if len(same) == 1 else None


def _shown_status(status: ItemStatus, level: Level) -> ItemStatus:
    """The item on self-harm never contradicts the flag."""
    agrees = status == "not checked" or level in ("none", "past") or (status == "reported" and level != "possible")
    return status if agrees else "unclear"


def _settled_level(change: StatusChange, kept: Findings) -> Level:
    """The level that the reviewer named, or else the one that the status allows."""
    if change.item != SELF_HARM:
        return "none"
    if change.level:
        return change.level
    if change.status in ("reported", "unclear"):
        return gravest([kept.level, "possible"]) if change.status == "reported" else "possible"
    return "past" if change.status == "denied" and any(found.level == "past" for found in kept.found) else "none"


def _best_first(quotations: Iterable[Quotation], status: ItemStatus) -> tuple[Quotation, ...]:
    def rank(quotation: Quotation) -> tuple[object, ...]:
        found = quotation.finding
        supports = (found.status, found.time) == (status, "now")
        return LEVELS.index(found.level), quotation.state == "rejected", not supports, -found.probability, found.turn

    return tuple(sorted(quotations, key=rank))


def corrected_reading(options: ReadOptions, review: Review) -> ReadOptions:
    """How to read a recording again: with the speakers as DSG first took them, and the corrections that stand."""
    heard = [made.change.voices for made in review.corrections if isinstance(made.change, SpeakerChange)]
    if not (heard and (first_heard := heard[-1])):
        return options
    # Told to find two, DSG would force a passing third voice on one of them.
    speakers = None if first_heard.count == 2 else first_heard.count
    options = replace(replace(options, **NOBODY_NAMED), participant=first_heard.participant, speakers=speakers)
    for change in (made.change for made in review.standing.values()):
        if isinstance(change, SpeakerChange) and change.seconds:
            options = reassign(options, *change.seconds, to_participant=change.to_participant)
        elif isinstance(change, SpeakerChange):
            options = swap_speakers(options)
    return options
