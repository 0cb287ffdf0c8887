"""The sound of a turn, for the page to play."""

import math
from importlib.util import find_spec
from pathlib import Path

from modeling_dsg.errors import DsgError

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
