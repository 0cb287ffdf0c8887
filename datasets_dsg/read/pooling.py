"""Frames become one step a turn: the mean and the standard deviation of each feature."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from ..record import Steps, Turn
from .frames import Frames

WINDOW_SECONDS = 10.0
# As frames timed in milliseconds are.
MOST_TIMES_LONGER = 300
STATISTICS = ("mean", "std")


def statistics(frames: NDArray[np.floating]) -> NDArray[np.float64]:
    """(2, features) over the finite values. A feature without any is NaN."""
    known = np.isfinite(frames)
    values = np.where(known, frames, 0).astype(np.float64)
    with np.errstate(invalid="ignore"):
        mean = values.sum(0) / known.sum(0)
        return np.stack([mean, np.sqrt((((values - mean) * known) ** 2).sum(0) / known.sum(0))])


def pool(streams: Sequence[Frames], turns: Sequence[Turn], modality: str, repairs: list[str]) -> Steps:
    """Pool streams of one modality side by side, over the turns or, if they have no times, over fixed windows."""
    spans = [(turn.start, turn.end) for turn in turns if not math.isnan(turn.start)]
    if not spans:
        last = max(np.nanmax(stream.times, initial=0) for stream in streams)
        spans = [(start, start + WINDOW_SECONDS) for start in np.arange(0, last + 1e-9, WINDOW_SECONDS)]
    pooled = np.concatenate([_pool_stream(stream, np.array(spans)) for stream in streams], axis=2)
    return to_steps(pooled, [name for stream in streams for name in stream.names], modality, repairs)


def share_a_clock(frames: Frames, turns: Sequence[Turn]) -> bool:
    """Frames that no turn meets, or that run far longer, are on another clock, and would be pooled wrongly."""
    timed = [turn for turn in turns if not math.isnan(turn.start)]
    if not timed or not np.isfinite(frames.times).any():
        return True
    first, last, ended = np.nanmin(frames.times), np.nanmax(frames.times), max(turn.end for turn in timed)
    return any(turn.start <= last and turn.end > first for turn in timed) and bool(last <= MOST_TIMES_LONGER * ended)


def check_same_clock(frames: Frames, turns: Sequence[Turn], name: str) -> None:
    if not share_a_clock(frames, turns):
        times = [time for turn in turns for time in (turn.start, turn.end)]
        raise DsgError(
            f"{name} runs from {np.nanmin(frames.times):,.0f} to {np.nanmax(frames.times):,.0f} s, but the turns from "
            f"{np.nanmin(times):,.0f} to {np.nanmax(times):,.0f} s. "
            "One has times of day, another unit, or no frames. Give both their times in seconds "
            "from the start of the recording, or pass --audio none and --video none."
        )


def _pool_stream(stream: Frames, spans: NDArray[np.float64]) -> NDArray[np.float64]:
    order = np.argsort(stream.times, kind="stable")
    bounds = np.searchsorted(stream.times[order], spans)
    return np.stack([statistics(stream.values[order[first:last]]) for first, last in bounds])


def to_steps(pooled: NDArray[np.float64], names: Sequence[str], modality: str, repairs: list[str]) -> Steps:
    """From (steps, statistics, features). An empty step is left out, and a gap takes the interview's mean."""
    columns = [f"{name} {statistic}" for statistic in STATISTICS[: pooled.shape[1]] for name in names]
    values = pooled.reshape(len(pooled), -1)
    values = values[np.isfinite(values).any(1)]
    if len(values) < len(pooled):
        repairs.append(f"{len(pooled) - len(values)} of {len(pooled)} steps have no usable {modality} frames")
    return Steps(columns, np.where(np.isfinite(values), values, statistics(values)[0]).astype(np.float32))
