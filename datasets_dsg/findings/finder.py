"""Reads interviews for their findings: with the small model, and then with the LLM if that is capable."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace

from tqdm.auto import tqdm

from modeling_dsg.errors import DsgError

from ..finding import Findings
from ..record import Interview, Turn
from ..runtime.backend import Backend
from ..runtime.devices import release_memory
from ..runtime.options import LLMOptions
from ..runtime.owners import claim, owner_of
from ..runtime.rounds import Conversation, run_conversations
from ..runtime.shared import shared_backend
from .local import ask_local
from .passages import passages
from .server import ask_server
from .small import Chances, shared_small_finder
from .statements import Statement, statements
from .verdicts import findings_from, item_chances, with_flags_of, without_stray_items

# Raise this when the same models would give other findings: after a change of prompts, thresholds or statements.
VERSION = 4
# For the instructions around a passage.
INSTRUCTION_TOKENS = 500
MIN_PASSAGE_TOKENS = 128

logger = logging.getLogger(__name__)


class Finder:
    """Args: llm: The LLM in use, if any. It does the finding if it is capable."""

    def __init__(self, llm: LLMOptions | None = None) -> None:
        self._small = shared_small_finder()
        self._shows_questions = llm is None or llm.questions
        backend = llm and shared_backend(llm)
        self._llm = backend if backend and backend.is_capable else None
        record: dict[str, object] = {"version": VERSION, "small": self._small.revision}
        self._found_by_small = json.dumps(record)
        if self._llm:
            record |= {"llm": self._llm.settings, "questions": self._shows_questions}
        # Equals `Findings.found_by` of findings that are up to date.
        self.found_by = json.dumps(record)

    def free(self) -> None:
        self._small.free()
        release_memory()

    def check(self, interviews: Sequence[Interview]) -> list[Findings]:
        """The small model's findings alone. This is local and quick, and no LLM can make it fail."""
        return self._with_asides(interviews, [self._small_findings(*read) for read in self._read(interviews)])

    def _with_asides(self, interviews: Sequence[Interview], findings: list[Findings]) -> list[Findings]:
        for index, interview in enumerate(interviews):
            if said := statements([Turn(aside.text, aside.question) for aside in interview.set_aside]):
                flagged = self._small_findings(said, next(self._small.chances([said]))).flagged
                findings[index] = replace(findings[index], aside_flags=tuple(flagged))
        return findings

    def find(self, interviews: Sequence[Interview]) -> list[Findings]:
        """Where the LLM fails on an interview, that one keeps the small model's findings and `found_by`."""
        if self._llm is None:
            return self.check(interviews)
        read = self._read(interviews)
        if self._llm.reads_probabilities:
            self.free()
        asked = [self._ask(self._llm, own, *small) for own, small in zip(interviews, read, strict=True)]
        outcomes = run_conversations(asked, self._llm, "Finding", [owner_of(own.texts) for own in interviews])
        for interview, outcome in zip(interviews, outcomes, strict=True):
            if outcome.problems:
                problems = "; ".join(outcome.problems)
                logger.warning("%s: the LLM failed (%s), so the small model's findings stand.", interview.id, problems)
        return self._with_asides(interviews, [outcome.value for outcome in outcomes])

    def _read(self, interviews: Sequence[Interview]) -> list[tuple[list[Statement], Chances]]:
        is_quiet = not logger.isEnabledFor(logging.INFO)
        cut = [statements(own.turns) for own in interviews]
        claim([(owner_of(own.texts), self._small.key(said)) for own, said in zip(interviews, cut, strict=True)])
        chances = tqdm(self._small.chances(cut), "Screening", len(cut), unit="interview", delay=2, disable=is_quiet)
        return list(zip(cut, chances, strict=True))

    def _small_findings(self, said: Sequence[Statement], chances: Chances) -> Findings:
        found = findings_from(said, without_stray_items(chances), self._small.flag_thresholds, self._found_by_small)
        # The trained score weighs faint signs too.
        return replace(found, item_chances=item_chances(chances))

    def _ask(self, llm: Backend, interview: Interview, said: list[Statement], small: Chances) -> Conversation[Findings]:
        if (room := llm.prompt_limit - INSTRUCTION_TOKENS) < MIN_PASSAGE_TOKENS:
            raise DsgError("The context leaves no room for a transcript. Raise --context or lower --max-tokens.")
        shown = passages(interview.turns, said, self._shows_questions, llm.count_tokens, room)
        ask = ask_local if llm.reads_probabilities else ask_server
        chances = yield from ask(shown, small)
        checked = self._small_findings(said, small)
        if chances is None:
            return checked
        return with_flags_of(checked, findings_from(said, chances, self._small.flag_thresholds, self.found_by))
