"""Decodes a recording, and tells the participant's sound from the interviewer's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from modeling_dsg.errors import DsgError

from .. import limits
from ..read.cues import Cue

RATE = 16_000
BLOCK = 512
# Sixteen bits a sample keep an hour in 115 MB.
Samples = NDArray[np.int16]


@dataclass(frozen=True)
class Voices:
    participant: Samples
    # None if the interviewer has no channel of their own.
    interviewer: Samples | None = None
    # Whether `participant` is known to hold nobody else.
    is_separate: bool = True


def as_floats(samples: Samples) -> NDArray[np.float32]:
    return np.divide(samples, 2**15, dtype=np.float32)


def decode(path: Path) -> Samples:
    """(channels, samples) at `RATE`."""
    resampler, chunks, length = av.AudioResampler("s16p", rate=RATE), [], 0
    try:
        # A playlist that poses as a recording must not make FFmpeg open other files or addresses.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise DsgError(f"{path} has no sound track.")
            _check_length(path, (container.duration or 0) / av.time_base)
            for frame in chain(container.decode(audio=0), [None]):
                for resampled in resampler.resample(frame):
                    chunks.append(resampled.to_ndarray())
                    _check_length(path, (length := length + resampled.samples) / RATE)
    except (av.FFmpegError, OSError) as error:
        raise DsgError(f"{path} is empty, damaged or no recording ({error.strerror}). Export it again.") from None
    if not chunks:
        raise DsgError(f"{path} is empty. Export it again.")
    return np.concatenate(chunks, axis=1)


def seconds_of(path: Path) -> float | None:
    """The length of a file's sound, or None if the decoder finds none in it."""
    try:
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            has_sound = container.streams.audio and next(container.decode(audio=0), None) is not None
            return (container.duration or 0) / av.time_base if has_sound else None
    except (av.FFmpegError, OSError):
        return None


def _check_length(path: Path, seconds: float) -> None:
    if seconds > limits.RECORDING_SECONDS:
        raise DsgError(f"{path} is longer than the limit of {limits.RECORDING_SECONDS // 3600} hours. Trim it.")


def _mixed(channels: Samples) -> Samples:
    return (channels // len(channels)).sum(0, dtype=np.int16)


def _summed(paths: Sequence[Path]) -> Samples:
    total = _mixed(decode(paths[0]))
    for path in paths[1:]:
        track = _mixed(decode(path))
        total, track = sorted((total, track), key=len, reverse=True)
        total[: len(track)] = np.clip(total[: len(track)].astype(np.int32) + track, -(2**15), 2**15 - 1)
    return total


def voices_of_tracks(own: Sequence[Path], others: Sequence[Path]) -> Voices:
    """From a file per speaker, all started together."""
    return _separated(_summed(own), _summed(others)) if others else Voices(_summed(own))


def voices_of_turns(path: Path, own: Sequence[Cue], others: Sequence[Cue]) -> tuple[Voices, float]:
    """From one recording and who spoke when. Also returns the seconds of the participant's that others talk over.

    Where two speak at once, the sound goes to whoever began first.
    """
    mixed = _mixed(decode(path))
    if max(cue.start for cue in (*own, *others)) * RATE > len(mixed) + RATE:
        raise DsgError(f"{path} is shorter than the turns in its RTTM file. Check that they belong together.")
    speaker = np.zeros(len(mixed), np.int8)
    turns = sorted([(cue.start, cue.end, 1) for cue in own] + [(cue.start, cue.end, 2) for cue in others], reverse=True)
    for start, end, who in turns:
        speaker[int(start * RATE) : int(end * RATE)] = who
    lost = sum(np.count_nonzero(speaker[int(cue.start * RATE) : int(cue.end * RATE)] == 2) for cue in own) / RATE
    return Voices(mixed * (speaker == 1), mixed * (speaker == 2) if others else None), lost


def voices_of_channels(path: Path, channel: int | None) -> Voices:
    """`channel` counts from 1."""
    channels = decode(path)
    if channel is None:
        return Voices(_mixed(channels), is_separate=False)
    if not channel <= len(channels) > 1:
        raise DsgError(
            f"{path} has {len(channels)} channel(s), so --participant-channel {channel} cannot pick out a speaker."
        )
    own, others = channels[channel - 1], _mixed(np.delete(channels, channel - 1, axis=0))
    if own.any() and others.any() and _are_alike(own, others):
        raise DsgError(
            f"{path} has the same sound on its channels, so none is the participant's own. "
            "Supply a transcript that names the speakers, or a file per speaker."
        )
    return _separated(own, others)


def _loudness(samples: Samples) -> NDArray[np.float64]:
    blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
    return np.sqrt(np.einsum("ij,ij->i", blocks, blocks, dtype=float) / BLOCK)


def _are_alike(first: Samples, second: Samples) -> bool:
    """Two microphones in one place rise and fall together."""
    return bool(np.corrcoef(_loudness(first), _loudness(second))[0, 1] > 0.9)


def _separated(participant: Samples, interviewer: Samples) -> Voices:
    """Silence what each microphone picked up of the other speaker. Speaking over each other is kept."""
    own, other = (uniform_filter1d(_loudness(samples), 3) for samples in (participant, interviewer))
    shared = min(len(own), len(other))
    for samples, near, far in (
        (participant, own[:shared], other[:shared]),
        (interviewer, other[:shared], own[:shared]),
    ):
        far_leads = (far > near) & (far > 0.2 * np.percentile(far, 95)) if shared else far > near
        if far_leads.any():
            leak = np.median(near[far_leads] / far[far_leads])
            samples[: shared * BLOCK].reshape(-1, BLOCK)[near < min(3 * leak, 1) * far] = 0
    return Voices(participant, interviewer)
