"""A recording on the page: the sound of a turn, and the reviewers' corrections to who spoke."""

import math
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from datasets_dsg.options import ReadOptions
from datasets_dsg.recordings.corrections import reassign, swap_speakers
from modeling_dsg.errors import DsgError

from ..report.corrections import SpeakerChange
from ..report.reviewed import Review
from .decisions import Refused

# Turns' times are often rounded to whole seconds.
MARGIN_SECONDS = 0.4
LONGEST_SECONDS = 600


def clip(recording: Path, start: float, end: float | None) -> bytes:
    """As a WAV file. A recording may lie outside the folder under review, so the file itself is never served."""
    if not find_spec("av"):
        raise Refused("no_audio_extra", 501)
    from datasets_dsg.recordings.sound import excerpt

    end = min(end or math.inf, start + LONGEST_SECONDS)
    try:
        return excerpt(recording, max(0, start - MARGIN_SECONDS), end + MARGIN_SECONDS)
    except DsgError:
        raise Refused("no_sound", 404) from None


def corrected_reading(options: ReadOptions, review: Review) -> ReadOptions:
    """The speakers as DSG first took them, with the corrections that stand."""
    *_, first_heard = (made.change.voices for made in review.corrections if isinstance(made.change, SpeakerChange))
    assert first_heard
    # Told to find two, DSG would force a passing third voice on one of them.
    speakers = None if first_heard.count == 2 else first_heard.count
    options = replace(options, participant=first_heard.participant, speakers=speakers)
    for change in (made.change for made in review.standing.values()):
        if isinstance(change, SpeakerChange) and change.seconds:
            options = reassign(options, *change.seconds, to_participant=change.to_participant)
        elif isinstance(change, SpeakerChange):
            options = swap_speakers(options)
    return options
