"""Where each word of a transcript went. It holds people's names, so it is for the terminal and is in no output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modeling_dsg.errors import DsgError

MOST_SPEAKERS_LISTED = 12


@dataclass(frozen=True)
class Sample:
    """A sentence by which to recognise a speaker of a recording. Times are seconds."""

    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Speaker:
    # As the file spells it; empty for words under no name.
    name: str
    words: int
    is_participant: bool = False
    # In place of words, for a recording that is not transcribed yet.
    seconds: float | None = None
    # Only for the voices of a recording, whose names say nothing.
    samples: tuple[Sample, ...] = ()

    def __str__(self) -> str:
        amount = _words(self.words) if self.seconds is None else f"{self.seconds:,.0f} s"
        return f"{repr(self.name) if self.name else 'unnamed'} ({amount})"


def _words(count: int) -> str:
    return "1 word" if count == 1 else f"{count:,} words"


def listed(speakers: Sequence[Speaker]) -> str:
    more = len(speakers) - MOST_SPEAKERS_LISTED
    return ", ".join(map(str, speakers[:MOST_SPEAKERS_LISTED])) + (f" and {more} more" if more > 0 else "")


def describe_samples(speakers: Sequence[Speaker]) -> str:
    """A few sentences of each voice in a recording, with their times. Empty for a transcript."""
    return "\n".join(
        f'    {speaker.name} at {sample.start // 60:02.0f}:{int(sample.start % 60):02}: "{sample.text}"'
        for speaker in speakers
        for sample in speaker.samples
    )


def listed_reasons(set_aside: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({_words(words)})" for reason, words in set_aside.items())


@dataclass(frozen=True)
class Attribution:
    speakers: tuple[Speaker, ...]
    # Words that are nobody's speech, by reason.
    set_aside: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = {
            "participant": listed([speaker for speaker in self.speakers if speaker.is_participant]),
            "others": listed([speaker for speaker in self.speakers if not speaker.is_participant]),
            "set aside": listed_reasons(self.set_aside),
        }
        return "; ".join(f"{title}: {text}" for title, text in parts.items() if text)


class SeveralInterviews(DsgError):
    """A file that was given as one interview holds several."""


class UnclearSpeakers(DsgError):
    """The file does not say whose words are whose.

    Attributes:
        speakers: Empty if the file names nobody.
        option: The field of `ReadOptions` that settles it: participant, interviewer, participant_only or unnamed.
        about: For "interviewer", the name that may or may not be the participant's.
    """

    def __init__(
        self, message: str, speakers: Sequence[Speaker] = (), option: str = "participant", about: str = ""
    ) -> None:
        super().__init__(message)
        self.speakers, self.option, self.about = tuple(speakers), option, about
