"""Recognises the interviews that a model has seen, however their table was copied, cut or renamed.

Whoever holds a transcript can test it against these digests, so their file is never pushed.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from datasets_dsg.record import Interview
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError

TRAINED_FILE = "trained-interviews.json"
# Different people give the same very short answers.
FEWEST_TELLING_CHARACTERS = 40
Role = Literal["trained", "calibrated"]


def people_digest(interviews: Sequence[Interview]) -> str:
    """Recognises a whole set of interviews again, and reveals nothing about any one of them."""
    return digest(sorted((interview.person, interview.texts) for interview in interviews))


def interview_digest(interview: Interview) -> str:
    """Of the letters alone, so that case, punctuation and the cuts between turns do not matter."""
    letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", "".join(interview.texts)).casefold())
    return digest(letters, interview.person if len(letters) < FEWEST_TELLING_CHARACTERS else "")


@dataclass(frozen=True)
class TrainedInterviews:
    trained: frozenset[str] = frozenset()
    # Those that only sized the interval.
    calibrated: frozenset[str] = frozenset()

    def adding(self, trained: Iterable[Interview], calibrated: Iterable[Interview]) -> "TrainedInterviews":
        return TrainedInterviews(
            self.trained.union(map(interview_digest, trained)), frozenset(map(interview_digest, calibrated))
        )

    def role_of(self, interview: Interview) -> Role | None:
        words = interview_digest(interview)
        return "trained" if words in self.trained else "calibrated" if words in self.calibrated else None

    def save(self, folder: Path) -> None:
        digests = {"trained": sorted(self.trained), "calibrated": sorted(self.calibrated)}
        (folder / TRAINED_FILE).write_text(json.dumps(digests), "ascii")

    @classmethod
    def read(cls, folder: Path) -> "TrainedInterviews | None":
        """None for a model that was downloaded, or made before this file existed."""
        path = folder / TRAINED_FILE
        if not path.is_file():
            return None
        try:
            digests = json.loads(path.read_bytes())
            return cls(frozenset(digests["trained"]), frozenset(digests["calibrated"]))
        except (ValueError, KeyError, TypeError):
            raise DsgError(f"{path} is damaged. Copy or train the model again.") from None
