"""Who is to be forgotten, and how their data is told from everybody else's."""

import json
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from datasets_dsg.languages.sentences import sentences
from datasets_dsg.record import Interview, Turn
from datasets_dsg.runtime.owners import claimed_by, owner_of, study_member

from ..assessment.record import Assessment

# Shorter sentences are said by many people.
FEWEST_TELLING_BYTES, MOST_BYTES, MOST_PHRASES = 30, 80, 100
_NOT_LETTERS = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))


def _letters(content: bytes) -> bytes:
    return content.translate(None, _NOT_LETTERS).lower()


def interview_in(report: Assessment) -> Interview:
    return Interview([Turn(turn.text, turn.question) for turn in report.transcript], id=report.id, person=report.person)


@dataclass(frozen=True)
class People:
    """`interviews` are theirs, from rows and from reports, and `others` are the rest of the run's."""

    names: Sequence[str]
    origin: str
    interviews: Sequence[Interview]
    others: Sequence[Interview]

    @property
    def ids(self) -> list[str]:
        return sorted({interview.id for interview in self.interviews})

    def cache_keys(self) -> tuple[set[str], set[str]]:
        """What was claimed for them, and what must be spared because the others need it."""
        own, others = (claimed_by(owner_of(one.texts) for one in side) for side in (self.interviews, self.others))
        earlier, others_earlier = (
            claimed_by(study_member(self.origin, name) for name in names)
            for names in (self.names, {interview.person for interview in self.others})
        )
        # Their interview may once have been filed under somebody else.
        return own | earlier, others | (others_earlier - own)

    def are_quoted_in(self, content: bytes) -> bool:
        """Whether it holds a sentence that nobody else in the run said, as text or as JSON."""
        letters = _letters(content)
        return any(phrase in letters for phrase in self._phrases)

    @cached_property
    def _phrases(self) -> set[bytes]:
        common = _letters(" ".join(f"{t.question} {t.text}" for own in self.others for t in own.turns).encode())
        phrases: set[bytes] = set()
        for interview in self.interviews:
            said = {sentence for text in interview.texts for sentence in sentences(text)}
            for sentence in sorted(said, key=lambda own: (-len(own), own))[:MOST_PHRASES]:
                plain, escaped = (_letters(form.encode())[:MOST_BYTES] for form in (sentence, json.dumps(sentence)))
                if len(plain) >= FEWEST_TELLING_BYTES and plain not in common:
                    phrases |= {plain, escaped}
        return phrases
