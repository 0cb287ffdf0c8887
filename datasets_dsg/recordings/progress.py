"""Tells the terminal, and whoever listens, how many minutes of a recording are done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from tqdm.auto import tqdm

Stage = Literal["transcribing", "speakers", "voice"]
# Takes the stage, the minutes of sound that are done, and the minutes in all.
Listener = Callable[[Stage, float, float], object]

_TITLES = {"transcribing": "Transcribing", "speakers": "Telling the voices apart", "voice": "Measuring the voice"}
_BAR = "{desc}: {bar} {n:.1f} of {total:.1f} minutes of sound, {remaining} left"
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Report on the recordings that this thread reads inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(stage: Stage, seconds: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the second which the work has reached."""
    with tqdm(desc=_TITLES[stage], total=seconds / 60, bar_format=_BAR, delay=2, leave=False) as bar:

        def reach(second: float) -> None:
            minutes = min(second, seconds) / 60
            bar.update(minutes - bar.n)
            if listener := _listener.get():
                listener(stage, minutes, seconds / 60)

        reach(0)
        yield reach
        reach(seconds)
