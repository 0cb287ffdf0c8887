"""A reviewer's corrections to who spoke in a recording. Each returns the options with which to read it again.

They are tied to times, and not to turns or words, so they outlast a change of recogniser.
"""

from dataclasses import replace

from ..options import ReadOptions


def reassign(options: ReadOptions, start: float, end: float, *, to_participant: bool) -> ReadOptions:
    """Give the words between two times, in seconds, to the participant or to the other speaker."""
    return replace(options, reassigned=(*options.reassigned, (start, end, to_participant)))


def swap_speakers(options: ReadOptions) -> ReadOptions:
    """Exchange the participant and the other speaker, also in what was reassigned before."""
    reassigned = tuple((start, end, not to_participant) for start, end, to_participant in options.reassigned)
    return replace(options, speakers_swapped=not options.speakers_swapped, reassigned=reassigned)
