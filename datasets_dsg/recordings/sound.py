"""Decodes a recording onto its clock. Damaged sound becomes silence and is counted, or is refused with its place."""

import io
import wave
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from modeling_dsg.errors import DsgError

from .. import limits

RATE = 16_000
# Sixteen bits a sample keep an hour in 115 MB.
Samples = NDArray[np.int16]
# A stretch of a recording, in samples.
Span = tuple[int, int]
# Timestamps waver by less than this where nothing is missing.
JITTER_SECONDS = 0.1
MOST_DAMAGED_SHARE = 0.25
MOST_TIMES_LISTED = 5
# These state no length, and FFmpeg guesses one from the first frames.
_GUESSED_LENGTH = ("mp3", "aac", "ac3", "eac3", "amr", "mpeg")


def as_floats(samples: Samples) -> NDArray[np.float32]:
    return np.divide(samples, 2**15, dtype=np.float32)


def mono(channels: Samples) -> Samples:
    return (channels // len(channels)).sum(0, dtype=np.int16)


def clock_time(seconds: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(round(seconds, 2)), 60))


def listed_times(seconds: Sequence[float]) -> str:
    times = list(dict.fromkeys(map(clock_time, seconds)))
    more = len(times) - MOST_TIMES_LISTED
    return ", ".join(times[:MOST_TIMES_LISTED]) + (f" and {more} more" if more > 0 else "")


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    # A playlist that poses as a recording must not make FFmpeg open other files or addresses.
    options = {"protocol_whitelist": "none"}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise DsgError(f"{path} has no sound track. Choose a file with sound.")
            yield container
    except (av.FFmpegError, OSError) as error:
        raise DsgError(f"{path} is empty, damaged or no recording ({error.strerror}). Export it again.") from None


class _Timeline:
    """Lays the frames of a file's first sound track where their timestamps put them, with silence in the gaps."""

    def __init__(self, path: Path, container: InputContainer, start: float = 0, rate: int = RATE) -> None:
        self.path, self.container, self.rate = path, container, rate
        # Pictures, and the tools that read them, count from the file's start, which may be before the sound's.
        self.zero = (container.start_time or 0) / av.time_base
        # In seconds: where the next frame goes, and the start and length of what is damaged or missing.
        self.position = start
        self.damaged: list[tuple[float, float]] = []
        self.gaps: list[tuple[float, float]] = []

    def _frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self.container.demux(self.container.streams.audio[0]):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damaged.append((self.position, float((packet.duration or 0) * (packet.time_base or 0))))
        except av.FFmpegError as error:
            raise DsgError(
                f"{self.path} is damaged at {clock_time(self.position)} ({error.strerror}). "
                "Export it again, or cut it there."
            ) from None

    def pieces(self, earliest: float = 0) -> Iterator[Samples]:
        """Each is (channels, samples). Frames that start before `earliest` are passed over."""
        wanted = (frame for frame in self._frames() if not earliest or (frame.time or 0) - self.zero >= earliest)
        # A resampler takes one kind of frame, and a recording can change from mono to stereo.
        for _, frames in groupby(wanted, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("s16p", rate=self.rate)
            for frame in frames:
                yield from self._silence_before(frame)
                self.position += frame.samples / frame.rate
                _check_length(self.path, self.position)
                frame.pts = None
                yield from map(_samples_of, resampler.resample(frame))
            yield from map(_samples_of, resampler.resample(None))

    def _silence_before(self, frame: av.AudioFrame) -> Iterator[Samples]:
        late = 0 if frame.time is None else frame.time - self.zero - self.position
        if late > JITTER_SECONDS:
            _check_length(self.path, self.position + late)
            self.gaps.append((self.position, late))
            self.position += late
            yield np.zeros((1, round(late * self.rate)), np.int16)


def _samples_of(frame: av.AudioFrame) -> Samples:
    return np.asarray(frame.to_ndarray(), np.int16)


def _check_length(path: Path, seconds: float) -> None:
    if seconds > limits.RECORDING_SECONDS:
        raise DsgError(f"{path} is longer than the limit of {limits.RECORDING_SECONDS // 3600} hours. Trim it.")


def decode(path: Path, repairs: list[str]) -> Samples:
    """(channels, samples) at `RATE`."""
    with _opened(path) as container:
        _check_length(path, (container.duration or 0) / av.time_base)
        timeline = _Timeline(path, container)
        pieces = list(timeline.pieces())
        if not pieces:
            raise DsgError(f"{path} is empty, or damaged throughout. Export it again.")
        repairs += _losses(timeline)
    count = max(map(len, pieces))
    return np.concatenate([piece if len(piece) == count else np.tile(mono(piece), (count, 1)) for piece in pieces], 1)


def _losses(timeline: _Timeline) -> Iterator[str]:
    container, places = timeline.container, [start for start, _ in timeline.damaged]
    damaged = sum(seconds for _, seconds in timeline.damaged)
    if damaged > MOST_DAMAGED_SHARE * timeline.position:
        raise DsgError(f"{timeline.path} is damaged for {damaged:,.0f} s, at {listed_times(places)}. Export it again.")
    if places:
        yield f"{len(places):,} damaged piece(s) of sound, {damaged:,.1f} s in all, skipped at {listed_times(places)}"
    gaps = [(start, seconds) for start, seconds in timeline.gaps if start > 0 and start not in places]
    if gaps:
        missing = sum(seconds for _, seconds in gaps)
        yield f"the recording has no sound for {missing:,.1f} s, at {listed_times([start for start, _ in gaps])}"
    stated = (container.duration or 0) / av.time_base
    if container.format.name not in _GUESSED_LENGTH and stated - timeline.position > 2:
        yield f"the sound ends at {clock_time(timeline.position)}, though the file runs to {clock_time(stated)}"
    if (count := len(container.streams.audio)) > 1:
        yield f"the file has {count} sound tracks, and only the first was read"


def excerpt(path: Path, start: float, end: float, rate: int = 24_000) -> bytes:
    """The sound between two times, as a mono WAV file, which every browser plays."""
    with _opened(path) as container:
        timeline = _Timeline(path, container, start, rate)
        container.seek(int((timeline.zero + start) * av.time_base))
        sound, length = bytearray(), 2 * round((end - start) * rate)
        for piece in timeline.pieces(earliest=start):
            sound += mono(piece).tobytes()
            if len(sound) >= length:
                break
    if not sound:
        raise DsgError(f"{path} has no sound at {clock_time(start)}. Check that it is this interview's recording.")
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(sound[:length])
    return file.getvalue()


def seconds_of(path: Path) -> float | None:
    """The length of a file's sound, or None if the decoder finds none in it."""
    try:
        with _opened(path) as container:
            has_sound = next(_Timeline(path, container).pieces(), None) is not None
            return (container.duration or 0) / av.time_base if has_sound else None
    except DsgError:
        return None
