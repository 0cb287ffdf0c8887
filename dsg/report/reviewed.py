"""A report as its reviewers left it: the model's assessment, with their corrections laid over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from datasets_dsg.finding import LEVELS, Finding, Findings, Level, Place, Status
from datasets_dsg.runtime.store import digest

from ..assessment.record import Assessment
from .corrections import Change, Correction, Remark, Signature, StatusChange, Undo, Verdict

Progress = Literal["unreviewed", "in progress", "signed"]
_Claim = tuple[int, int, int, str, str, str, str]


@dataclass(frozen=True)
class ReviewedFinding:
    finding: Finding
    words: str
    by_model: bool
    verdict: Correction | None = None

    @property
    def state(self) -> Literal["unchecked", "confirmed", "rejected", "added"]:
        if self.verdict is None:
            return "unchecked"
        if self.verdict.change.action == "reject":
            return "rejected"
        return "confirmed" if self.by_model else "added"


def claim_of(own: Finding | Verdict, turn: int | None = None) -> _Claim:
    """A verdict holds only for a finding that says just the same of just the same words."""
    return (turn or own.turn, own.start, own.end, own.item, own.status, own.time, own.level)


class Review:
    """Corrections are numbered from 1. One *stands* until it is undone, and is *outdated* once its words change."""

    def __init__(self, report: Assessment, corrections: Sequence[Correction] = ()) -> None:
        self.report, self.corrections = report, tuple(corrections)
        undone = {own.change.number for own in corrections if isinstance(own.change, Undo)}
        self.standing = {
            number: own
            for number, own in enumerate(corrections, 1)
            if number not in undone and not isinstance(own.change, Undo)
        }

    @cached_property
    def findings(self) -> list[ReviewedFinding]:
        """The model's and the reviewers', in the transcript's order."""
        found = {claim_of(own): ReviewedFinding(own, self.words_at(own), True) for own in self.report.findings}
        for correction in self.standing.values():
            verdict = correction.change
            if not isinstance(verdict, Verdict) or not (turn := self._turn_now(verdict, correction)):
                continue
            claim = claim_of(verdict, turn)
            if claim in found and found[claim].by_model:
                found[claim] = ReviewedFinding(found[claim].finding, verdict.words, True, correction)
            elif verdict.action == "reject":
                found.pop(claim, None)
            else:
                # So what a person confirmed stays, even if a later model no longer finds it.
                own = Finding(
                    turn, verdict.start, verdict.end, verdict.item, verdict.status, verdict.time, 1, verdict.level
                )
                found[claim] = ReviewedFinding(own, verdict.words, False, correction)
        return [found[claim] for claim in sorted(found)]

    def words_at(self, place: Place | Verdict) -> str:
        return self.report.transcript[place.turn - 1].text[place.start : place.end]

    def findings_of(self, item: str) -> list[ReviewedFinding]:
        return [own for own in self.findings if own.finding.item == item]

    def model_status(self, item: str) -> Status:
        return next(own.status for own in self.report.items if own.name == item)

    def status(self, item: str) -> Status:
        correction = self.status_correction(item)
        if correction is None:
            return self.model_status(item)
        return correction.change.status if isinstance(correction.change, StatusChange) else self._kept.status(item)

    def status_correction(self, item: str) -> Correction | None:
        """What decides the item's status, if not the model. A status that was set outranks one that is inferred."""
        for own in reversed(self._statuses_and_notes):
            if isinstance(own.change, StatusChange) and own.change.item == item:
                return own
        altered = [own.verdict for own in self.findings_of(item) if own.verdict and own.state != "confirmed"]
        return max(altered, key=lambda own: own.at, default=None)

    @property
    def changed_items(self) -> list[str]:
        return [item.name for item in self.report.items if self.status(item.name) != item.status]

    @property
    def flagged(self) -> list[ReviewedFinding]:
        """Talk of self-harm, gravest first, with what was rejected."""
        raised = (own for own in self.findings if own.finding.level != "none")
        return sorted(raised, key=lambda own: LEVELS.index(own.finding.level))

    @property
    def level(self) -> Level:
        """Of self-harm, after the corrections."""
        reported = self._kept.level == "none" and self.status("self_harm") == "reported"
        return "possible" if reported and self.status_correction("self_harm") else self._kept.level

    @property
    def gravest_level(self) -> Level:
        """The model's or the reviewers'. Rejecting words does not move an open flag down the queue."""
        return min(self.report.self_harm_level, self.level, key=LEVELS.index)

    @property
    def gravity(self) -> str:
        """As `Assessment.gravity`, from `gravest_level`."""
        if self.gravest_level != "none":
            return self.gravest_level
        return "not checked" if self.has_flag else "not found"

    @property
    def has_flag(self) -> bool:
        """Whether the model or a reviewer raised it, or the check could not read everything."""
        return bool(self._concerns)

    @property
    def resolution(self) -> Correction | None:
        return self._latest("resolve") if self.has_flag else None

    @property
    def flag_is_open(self) -> bool:
        return self.has_flag and self.resolution is None

    @property
    def notes(self) -> list[Correction]:
        return [own for own in self._statuses_and_notes if own.change.action == "note"]

    @property
    def signature(self) -> Correction | None:
        """It holds for the report and the decisions as they were signed. Notes may follow it."""
        latest = self._latest("sign")
        return latest if latest and latest.basis == self.basis_of(latest.change) else None

    @property
    def progress(self) -> Progress:
        return "signed" if self.signature else "in progress" if self.standing else "unreviewed"

    @cached_property
    def outdated(self) -> dict[int, Correction]:
        """Those that no longer apply. One that has been made again since is left out."""
        renewed = {"sign": self.signature, "resolve": self.resolution or not self.has_flag}
        return {
            number: own
            for number, own in self.standing.items()
            if not self.applies(own) and not renewed.get(own.change.action)
        }

    def applies(self, correction: Correction) -> bool:
        match correction.change:
            case Verdict():
                return self._turn_now(correction.change, correction) is not None
            case Remark(action="resolve"):
                return self._concerns <= set(correction.basis)
            case Signature():
                return correction.basis[:1] == (self.report_digest,)
        return correction.basis == self.basis_of(correction.change)

    def basis_of(self, change: Change) -> tuple[str, ...]:
        """Digests of what a change is about, if it is made now."""
        match change:
            case Verdict():
                return (self._turn_digests[change.turn - 1],)
            case Remark(action="resolve"):
                return tuple(sorted(self._concerns))
            case Signature():
                decisions = [
                    number for number, own in self.standing.items() if own.change.action not in ("note", "sign")
                ]
                return (self.report_digest, digest(decisions))
            case Undo():
                return ()
        return (self._transcript_digest,)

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

    def columns(self) -> dict[str, str | int]:
        """For screen.csv, beside the model's columns. A cell is empty where no person has said anything."""
        signature = self.signature
        last = signature or next(reversed(self.standing.values()), None)
        judged = [item.name for item in self.report.items if signature or self.status_correction(item.name)]
        return {
            "review": self.progress,
            "reviewer": last.by if last else "",
            "reviewed_at": last.at.isoformat(timespec="seconds") if last else "",
            "flag": "open" if self.flag_is_open else "resolved" if self.has_flag else "",
            "reviewer_self_harm_level": self.level if "self_harm" in judged else "",
            **{
                f"reviewer_item_{own.name}": self.status(own.name) if own.name in judged else ""
                for own in self.report.items
            },
            "outdated_corrections": len(self.outdated),
        }

    @cached_property
    def _statuses_and_notes(self) -> list[Correction]:
        return [own for own in self.standing.values() if own.change.action in ("status", "note") and self.applies(own)]

    def _latest(self, action: str) -> Correction | None:
        made = (own for own in reversed(self.standing.values()) if own.change.action == action)
        return next(filter(self.applies, made), None)

    @cached_property
    def _kept(self) -> Findings:
        return Findings(tuple(own.finding for own in self.findings if own.state != "rejected"))

    @cached_property
    def _concerns(self) -> set[str]:
        """What closing the flag answers. Any new one opens it again."""
        flagged = (own.finding for own in self.flagged)
        concerns = {digest(self._turn_digests[own.turn - 1], own.start, own.end, own.level) for own in flagged}
        if self.report.self_harm == "not checked" or self.report.unchecked:
            concerns.add(digest("not checked", self._transcript_digest))
        if self.level != "none" and not self._kept.flagged:
            concerns.add(digest("reported", self._transcript_digest))
        return concerns

    @cached_property
    def _turn_digests(self) -> list[str]:
        # With the question, which gives a bare "yes" its meaning.
        return [digest(turn.question, turn.text) for turn in self.report.transcript]

    @cached_property
    def _transcript_digest(self) -> str:
        return digest(self._turn_digests)

    def _turn_now(self, verdict: Verdict, correction: Correction) -> int | None:
        """The turn that it was about, which a change elsewhere in the transcript may have renumbered."""
        same = [number for number, own in enumerate(self._turn_digests, 1) if (own,) == correction.basis]
        return verdict.turn if verdict.turn in same else same[0] if len(same) == 1 else None
