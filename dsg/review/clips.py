"""The sound of one turn. A recording lies outside the folder under review, so the file itself is never served."""

import io
import math
import wave
from pathlib import Path

from .decisions import Refused

RATE = 24_000
# Turns' times are often rounded to whole seconds.
MARGIN_SECONDS = 0.4
LONGEST_SECONDS = 600


def clip(recording: Path, start: float, end: float | None) -> bytes:
    """As a mono WAV file, which every browser plays. Times count from the recording's first sound."""
    try:
        import av
    except ImportError:
        raise Refused("no_audio_extra", 501) from None

    end = min(end or math.inf, start + LONGEST_SECONDS) + MARGIN_SECONDS
    start = max(0, start - MARGIN_SECONDS)
    resampler, chunks, first = av.AudioResampler("s16", "mono", RATE), [], None
    try:
        # A playlist that poses as a recording must not make FFmpeg open other files or addresses.
        with recording.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            stream = container.streams.audio[0]
            zero = float((stream.start_time or 0) * (stream.time_base or 0))
            container.seek(int((zero + start) * av.time_base))
            for frame in container.decode(stream):
                if (begins := (frame.time or 0) - zero) > end:
                    break
                first = begins if first is None else first
                chunks += [resampled.to_ndarray().tobytes() for resampled in resampler.resample(frame)]
    except (av.FFmpegError, OSError, IndexError):
        raise Refused("no_sound", 404) from None
    begin, stop = (2 * max(0, round((time - (first or 0)) * RATE)) for time in (start, end))
    if not (samples := b"".join(chunks)[begin:stop]):
        raise Refused("no_sound", 404)
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples)
    return sound.getvalue()
