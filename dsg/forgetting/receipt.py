"""The record of a removal, for an ethics board. It names people by their ids, and quotes nobody."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version

from .people import People
from .removal import Removal

RECEIPTS = "receipts"
_OUT_OF_REACH = (
    "Other runs, datasets and reports from the same source. Each needs its own `dsg forget`.",
    "Models and results that were written outside this folder. Delete them, or make them again.",
    "Whatever was copied, exported, backed up, or pushed to the Hub, and the cache of any other machine or user.",
    "The Hugging Face cache, if the dataset was opened with `load_dataset`.",
    "Blocks of the disk that held the deleted files, until the system overwrites them.",
)


def _as_text(text: str) -> str:
    return "`{}`".format(" ".join(text.replace("`", "'").split()))


def _bullets(lines: Iterable[str], indent: str = "") -> str:
    return "\n".join(f"{indent}- {line}" for line in lines)


@dataclass(frozen=True)
class Receipt:
    people: People
    removals: Sequence[Removal]
    # Files of the run that still hold their words or a row of theirs.
    left: Sequence[str]
    servers: Sequence[str]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def source_note(self) -> str:
        """Reports from `assess` have no source that DSG reads by itself."""
        later = ", and later runs leave these people out" if self.people.origin else ""
        return f"The source files are unchanged{later}."

    @property
    def name(self) -> str:
        return f"{RECEIPTS}/forgotten-{self.time:%Y%m%d-%H%M%S-%f}.md"

    def markdown(self) -> str:
        removed = [f"{own.what}\n{_bullets(map(_as_text, own.details), '  ')}" for own in self.removals if own.details]
        sent = [f"What the server of {_as_text(name)} has kept of the text that it was sent." for name in self.servers]
        paragraphs = [
            "# Receipt: withdrawal of consent",
            _bullets(
                [
                    f"People: {', '.join(map(_as_text, self.people.names))}",
                    f"Interviews: {len(self.people.ids)}",
                    f"Time: {self.time:%Y-%m-%d %H:%M:%S} UTC",
                    f"By: dsg forget, version {version('dsg')}",
                ]
            ),
            "## Removed",
            _bullets(removed) or "Nothing of theirs was left to remove.",
            "The cache's databases were rebuilt, so that their free pages hold nothing. Other people's reports stay. "
            "Their estimates, and any table of ablations, rest on the earlier models until they are made again.",
            "## Search afterwards",
            "These files still hold their words or a row of theirs. DSG did not write them, or they were edited:\n\n"
            + _bullets(map(_as_text, self.left))
            if self.left
            else "No file in the folder holds a row of theirs, or in plain text a sentence that only they said.",
            "## Beyond this command's reach",
            _bullets([self.source_note, *sent, *_OUT_OF_REACH]),
        ]
        return "\n\n".join(paragraphs) + "\n"
