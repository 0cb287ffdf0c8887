"""Divides work of uneven sizes into batches."""

from collections.abc import Iterator, Sequence

import torch

TOKENS_PER_BATCH = 2048
# On a CPU, one more call costs about as much as this many tokens.
MAX_PADDING = 64


def runs(sizes: Sequence[int], room: int) -> list[slice]:
    """Group consecutive sizes into runs that each fit the room."""
    starts, used = [0], 0
    for index, size in enumerate(sizes):
        if used and used + size > room:
            starts.append(index)
            used = 0
        used += size
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=True)]


def batches_by_length(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Indices in batches of like length, longest first."""
    batch: list[int] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        longest = lengths[batch[0] if batch else index]
        padding += longest - lengths[index]
        if batch and (
            (len(batch) + 1) * longest > TOKENS_PER_BATCH or (padding > MAX_PADDING and device.type == "cpu")
        ):
            yield batch
            batch, padding = [], 0
        batch.append(index)
    if batch:
        yield batch
