"""The sound of speakers who have a microphone each, as a file or as a channel."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from modeling_dsg.errors import DsgError

from .sound import Samples, decode, mono

BLOCK = 512


def from_files(participant: Sequence[Path], others: Sequence[Path], repairs: list[str]) -> list[Samples]:
    """The participant's sound, and then the others' if there are any. The files were all started together."""
    sounds = [_summed(paths, repairs) for paths in (participant, others) if paths]
    return _without_leaks(*sounds) if others else sounds


def from_channel(path: Path, channel: int, repairs: list[str]) -> list[Samples]:
    """The participant's sound and the others'. `channel` counts from 1."""
    channels = decode(path, repairs)
    if not channel <= len(channels) > 1:
        raise DsgError(
            f"{path} has {len(channels)} channel(s), so --participant-channel {channel} cannot pick out a speaker. "
            "Leave that option out, and DSG tells the voices apart."
        )
    participant, others = channels[channel - 1], mono(np.delete(channels, channel - 1, axis=0))
    if participant.any() and others.any() and _are_alike(participant, others):
        raise DsgError(
            f"{path} has the same sound on its channels, so none is the participant's alone. "
            "Leave --participant-channel out, and DSG tells the voices apart."
        )
    return _without_leaks(participant, others)


def _summed(paths: Sequence[Path], repairs: list[str]) -> Samples:
    total = mono(decode(paths[0], repairs))
    for path in paths[1:]:
        total, track = sorted((total, mono(decode(path, repairs))), key=len, reverse=True)
        total[: len(track)] = np.clip(total[: len(track)].astype(np.int32) + track, -(2**15), 2**15 - 1)
    return total


def _loudness(samples: Samples) -> NDArray[np.float64]:
    blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
    return np.sqrt(np.einsum("ij,ij->i", blocks, blocks, dtype=float) / BLOCK)


def _are_alike(first: Samples, second: Samples) -> bool:
    """Two microphones in one place rise and fall together."""
    return bool(np.corrcoef(_loudness(first), _loudness(second))[0, 1] > 0.9)


def _without_leaks(participant: Samples, others: Samples) -> list[Samples]:
    """Silence what each microphone picked up of the other speaker. Speaking over each other is kept."""
    shared = min(len(participant), len(others)) // BLOCK
    first, second = (uniform_filter1d(_loudness(samples), 3)[:shared] for samples in (participant, others))
    for samples, near, far in ((participant, first, second), (others, second, first)):
        far_leads = (far > near) & (far > 0.2 * np.percentile(far, 95)) if shared else far > near
        if far_leads.any():
            leak = np.median(near[far_leads] / far[far_leads])
            samples[: shared * BLOCK].reshape(-1, BLOCK)[near < min(3 * leak, 1) * far] = 0
    return [participant, others]
