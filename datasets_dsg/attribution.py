"""Where each word of a transcript went. It holds people's names, so it is for the terminal and is never stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modeling_dsg.errors import DsgError

MOST_SPEAKERS_LISTED = 12


@dataclass(frozen=True)
class Speaker:
    # As the file spells it; empty for words under no name.
    name: str
    words: int
    is_participant: bool = False

    def __str__(self) -> str:
        return f"{repr(self.name) if self.name else 'unnamed'} ({self.words:,} word{'s' * (self.words != 1)})"


def listed(speakers: Sequence[Speaker]) -> str:
    more = len(speakers) - MOST_SPEAKERS_LISTED
    return ", ".join(map(str, speakers[:MOST_SPEAKERS_LISTED])) + (f" and {more} more" if more > 0 else "")


@dataclass(frozen=True)
class Attribution:
    speakers: tuple[Speaker, ...]
    # Words that are nobody's speech, by reason.
    set_aside: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = {
            "participant": listed([speaker for speaker in self.speakers if speaker.is_participant]),
            "others": listed([speaker for speaker in self.speakers if not speaker.is_participant]),
            "set aside": ", ".join(f"{reason} ({words:,} words)" for reason, words in self.set_aside.items()),
        }
        return "; ".join(f"{title}: {text}" for title, text in parts.items() if text)


class UnclearSpeakers(DsgError):
    """The file does not say who the participant is. `speakers` is empty if it names nobody."""

    def __init__(self, message: str, speakers: Sequence[Speaker] = ()) -> None:
        super().__init__(message)
        self.speakers = tuple(speakers)
