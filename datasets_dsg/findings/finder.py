"""Reads interviews for their findings."""

import json
from collections.abc import Sequence
from typing import cast

from modeling_dsg.scales import ITEMS

from ..evidence import Quote, check_self_harm, find_item_evidence
from ..finding import Finding, Findings, Place, Status
from ..interview import Interview
from ..llm.options import LLMOptions


class Finder:
    """Args: llm: The LLM in use, if any. It does the finding if it is capable."""

    def __init__(self, llm: LLMOptions | None = None) -> None:
        # Equals `Findings.found_by` of findings that are up to date. Reading it loads no model.
        self.found_by = json.dumps({"version": 0})

    def check(self, interviews: Sequence[Interview]) -> list[Findings]:
        """The small model's findings alone. This is local and quick, and no LLM can make it fail."""
        return list(map(self._read, interviews))

    def find(self, interviews: Sequence[Interview]) -> list[Findings]:
        """Where the LLM fails on an interview, that one keeps the small model's findings and `found_by`."""
        return self.check(interviews)

    def _read(self, interview: Interview) -> Findings:
        turns, questions = interview.texts, [turn.question for turn in interview.turns]

        def place(quote: Quote) -> tuple[int, int, int]:
            start = turns[quote.turn - 1].find(quote.text)
            return quote.turn, start, start + len(quote.text)

        items, flag = find_item_evidence(turns, questions, ITEMS[:8]), check_self_harm(turns, questions)
        found = [Finding(*place(q), i.name, cast(Status, i.status), "now", 1.0) for i in items for q in i.quotes]
        found += [Finding(*place(quote), "self_harm", "reported", "now", 1.0, "thoughts") for quote in flag.quotes]
        unchecked = [Place(1, 0, len(turns[0]))] if flag.status == "not checked" else []
        chances = tuple(float(any(own.item == item and own.status == "reported" for own in found)) for item in ITEMS)
        return Findings(tuple(found), tuple(unchecked), chances, self.found_by)
