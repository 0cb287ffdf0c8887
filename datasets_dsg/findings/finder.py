"""Reads interviews for their findings: with the small model, to which a server's LLM may add."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace

from ..finding import Finding, Findings
from ..languages.identify import OTHER, language_of, likeliest_language
from ..record import Interview, Turn
from ..runtime.devices import release_memory
from ..runtime.options import LLMOptions
from ..runtime.rounds import run_conversations
from ..runtime.shared import shared_backend
from ..runtime.store import Store
from .server import ask_server
from .small import CACHE, Scores, shared_small_finder
from .statements import Statement, statements
from .verdicts import best_findings, item_probabilities, self_harm_findings, symptom_findings

# Raise this when the same models would give other findings: after a change of prompts, calibration or statements.
VERSION = 6

logger = logging.getLogger(__name__)


class Finder:
    """Args: llm: The LLM in use, if any. A server's model reads the interviews too; a local one does not."""

    def __init__(self, llm: LLMOptions | None = None) -> None:
        self._small = shared_small_finder()
        self._server = llm if llm and llm.is_remote else None
        record: dict[str, object] = {"version": VERSION, "small": self._small.revision}
        self._found_by_small = json.dumps(record)
        if self._server:
            record |= {"llm": shared_backend(self._server).settings, "questions": self._server.questions}
        # Equals `Findings.found_by` of findings that are up to date.
        self.found_by = json.dumps(record)

    def free(self) -> None:
        self._small.free()
        release_memory()

    def check(self, interviews: Sequence[Interview]) -> list[Findings]:
        """The small model's findings alone. This is local, and no LLM can make it fail."""
        spoken = [statements(interview.turns) for interview in interviews]
        asides = list(map(_aside_statements, interviews))
        dialogues = [said for pair in zip(spoken, asides, strict=True) for said in pair]
        owners = [interview.fingerprint for interview in interviews for _ in range(2)]
        Store(CACHE).file(zip(owners, map(self._small.key, dialogues), strict=True))

        scores = self._small.scores(dialogues)
        return list(map(self._decide, spoken, scores[::2], asides, scores[1::2]))

    def find(self, interviews: Sequence[Interview]) -> list[Findings]:
        """Where the server fails on an interview, that one keeps the small model's findings and `found_by`."""
        checked = self.check(interviews)
        if self._server is None:
            return checked
        llm = shared_backend(self._server)
        asked = [ask_server(llm, statements(interview.turns), self._server.questions) for interview in interviews]
        outcomes = run_conversations(asked, llm, "Finding", [interview.fingerprint for interview in interviews])
        for index, (interview, outcome) in enumerate(zip(interviews, outcomes, strict=True)):
            if outcome.value is None:
                problems = "; ".join(outcome.problems)
                logger.warning("%s: the LLM failed (%s), so the small model's findings stand.", interview.id, problems)
            else:
                checked[index] = _adding(replace(checked[index], found_by=self.found_by), outcome.value)
        return checked

    def _decide(self, said: list[Statement], scores: Scores, aside: list[Statement], aside_scores: Scores) -> Findings:
        texts = [statement.text for statement in said]
        # Short statements do not show their language, so in a foreign interview none counts as checked.
        is_foreign = language_of(texts) == OTHER
        harm_aside = self_harm_findings(aside, aside_scores, len(said))
        findings = Findings(
            unchecked=tuple(part.place for part in said if is_foreign or language_of([part.text]) == OTHER),
            item_chances=item_probabilities(scores),
            found_by=self._found_by_small,
            aside_flags=tuple(finding for finding in harm_aside if finding.level != "none"),
            foreign_language=likeliest_language(texts) if is_foreign else "",
        )
        return _adding(findings, [*symptom_findings(said, scores), *self_harm_findings(said, scores, len(said))])


def _aside_statements(interview: Interview) -> list[Statement]:
    return statements([Turn(aside.text, aside.question) for aside in interview.set_aside])


def _adding(findings: Findings, more: Sequence[Finding]) -> Findings:
    """Words in a language that has not been measured can raise the flag, and give no item a status."""
    unchecked = {(place.turn, place.start) for place in findings.unchecked}
    more = [finding for finding in more if finding.level != "none" or (finding.turn, finding.start) not in unchecked]
    return replace(findings, found=best_findings([*findings.found, *more]))
