"""Turns speech into timed words on this machine.

The stretches of speech are packed end to end into Whisper's windows. So no work goes on silence, in which Whisper would
invent words. Each window's words are cached as soon as they are known, and an interrupted run resumes.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import median_filter
from transformers import AutoConfig

from modeling_dsg.errors import DsgError

from ..read.cues import is_question
from ..runtime import int8
from ..runtime.batching import runs
from ..runtime.devices import best_dtype
from ..runtime.pretrained import find_pretrained
from ..runtime.store import Store, digest
from .activity import PAD_SECONDS
from .progress import progress
from .sound import RATE, Samples, Span
from .whisper import SAMPLES_PER_FRAME, WINDOW_SECONDS, Hypothesis, Whisper

# Raise it when the same sound would give other words or times.
VERSION = 1
WINDOWS_PER_BATCH = 12
UNSPACED_LANGUAGES = ("zh", "yue", "ja", "th", "lo", "my")
USUAL_WORD_SECONDS, LONGEST_WORD_SECONDS = 0.3, 1.0
# Whisper sometimes passes over a sentence, or stops early. Speech without a word is heard again if it is this long:
# between two pauses, and between two words.
UNHEARD_STRETCH_SECONDS, UNHEARD_GAP_SECONDS = 0.6, 2.0
# Below this mean, Whisper's authors take a reading to have failed.
LEAST_LOG_PROBABILITY = -1.0


@dataclass(frozen=True)
class Word:
    """Its text starts with a space, if one stands before it. Times are seconds."""

    text: str
    start: float
    end: float
    log_probability: float = 0


@dataclass(frozen=True)
class Track:
    samples: Samples
    speech: Sequence[Span]


@dataclass(frozen=True)
class Transcription:
    words: list[Word]
    # Speech in which no word was made out.
    unheard: list[Span]


@dataclass(frozen=True)
class _Window:
    """Stretches of one track, laid end to end."""

    track: int
    samples: Samples
    spans: Sequence[Span]

    @property
    def sound(self) -> Samples:
        return np.concatenate([self.samples[start:end] for start, end in self.spans])

    def on_the_clock(self, words: Sequence[Word]) -> Iterator[Word]:
        """A word that seems to straddle a cut belongs to the stretch that holds most of it."""
        starts, ends = np.array(self.spans).T / RATE
        packed_ends = np.cumsum(ends - starts)
        packed_starts = packed_ends - (ends - starts)

        def stretch_of(word: Word) -> int:
            # A word's time takes in the silence before it. One that closes a clause may run into the silence after it.
            start = max(word.start, word.end - USUAL_WORD_SECONDS) if word.text[-1].isalnum() else word.start
            return int(np.argmax(np.minimum(packed_ends, word.end) - np.maximum(packed_starts, start)))

        for index, run in groupby(words, stretch_of):
            inside, start, end = list(run), starts[index], ends[index]
            times = (np.array([(word.start, word.end) for word in inside]) + end - packed_ends[index]).clip(start, end)
            # The speech detector knows better than Whisper where speech begins and ends.
            if times[0, 0] - start < LONGEST_WORD_SECONDS:
                times[0, 0] = min(times[0, 0], start + PAD_SECONDS)
            if end - times[-1, 1] < LONGEST_WORD_SECONDS:
                times[-1, 1] = max(times[-1, 1], end - PAD_SECONDS)
            for word, (first, last) in zip(inside, times.round(2).tolist(), strict=True):
                yield replace(word, start=first, end=last)


def _packed(tracks: Sequence[Track]) -> list[_Window]:
    windows = [
        _Window(index, track.samples, track.speech[run])
        for index, track in enumerate(tracks)
        if track.speech
        for run in runs([end - start for start, end in track.speech], WINDOW_SECONDS * RATE)
    ]
    return sorted(windows, key=lambda window: window.spans[0])


def align(attention: NDArray[np.floating]) -> list[int]:
    """From (tokens, frames), the frame at which each token starts, along the path in time that gathers the most."""
    totals, entries = np.cumsum(attention[0]), []
    for row in attention[1:]:
        sums = np.cumsum(row)
        # The best total on entering this row at each frame, less the part of the row before that frame.
        entries.append(totals - sums + row)
        totals = np.maximum.accumulate(entries[-1]) + sums
    starts = [attention.shape[1] - 1]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return [0, *reversed(starts[1:])]


def _pieces(whisper: Whisper, tokens: list[int]) -> Iterator[tuple[str, slice]]:
    """The shortest runs of tokens that spell whole characters."""
    first = 0
    for stop in range(1, len(tokens) + 1):
        text = whisper.tokenizer.decode(tokens[first:stop], clean_up_tokenization_spaces=False)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield text, slice(first, stop)
            first = stop


def _words(whisper: Whisper, hypothesis: Hypothesis, attention: NDArray[np.float32], language: str) -> list[Word]:
    """With times inside the window. Punctuation joins the word before it, but the pause that it stands for does not."""
    times = np.array(align(median_filter(attention, (1, 7)))) * SAMPLES_PER_FRAME / RATE
    words: list[Word] = []
    for text, place in _pieces(whisper, hypothesis.tokens):
        is_spoken = any(map(str.isalnum, text))
        piece = Word(text, times[place.start], times[place.stop], min(hypothesis.log_probabilities[place]))
        if not words:
            words.append(piece if language in UNSPACED_LANGUAGES else replace(piece, text=f" {text.lstrip()}"))
        elif text.startswith(" ") or (language in UNSPACED_LANGUAGES and is_spoken and not text.isascii()):
            words.append(piece)
        else:
            words[-1] = replace(words[-1], text=words[-1].text + text, end=piece.end if is_spoken else words[-1].end)
    return [word for word in words if any(map(str.isalnum, word.text))]


def _unheard(speech: Sequence[Span], words: Sequence[Word]) -> list[Span]:
    """Speech without words, however short if it follows a question: a bare "yes" can be the gravest word of all."""
    starts = np.array([word.start for word in words]) * RATE
    unheard = []
    for start, end in speech:
        first, stop = np.searchsorted(starts, [start - RATE // 100, end - RATE // 100])
        follows_question = first > 0 and is_question(words[first - 1].text)
        if first == stop and (follows_question or end - start >= UNHEARD_STRETCH_SECONDS * RATE):
            unheard.append((start, end))
            continue
        begun = [round(word.start * RATE) for word in words[first:stop]]
        ended = [round(min(word.end, word.start + LONGEST_WORD_SECONDS) * RATE) for word in words[first:stop]]
        gaps = zip([start, *ended], [*begun, end], strict=True)
        unheard += [(after, before) for after, before in gaps if before - after >= UNHEARD_GAP_SECONDS * RATE]
    return unheard


class Transcriber:
    """For one recording, whose language it detects once unless it is given."""

    def __init__(self, name: str, language: str | None, cache: Store) -> None:
        self.source, self.cache = find_pretrained(name), cache
        if AutoConfig.from_pretrained(self.source.folder, trust_remote_code=False).model_type != "whisper":
            raise DsgError(f"{name} is not a Whisper model. Choose another --asr.")
        self.language, self.dtype = language, torch.int8 if int8.is_quickest() else best_dtype()
        self._method = digest(VERSION, self.source.revision, str(self.dtype), language)

    @cached_property
    def whisper(self) -> Whisper:
        return Whisper(self.source, self.dtype)

    def __call__(self, tracks: Sequence[Track]) -> list[Transcription]:
        first = self._hear(tracks)
        again = [
            Track(track.samples, _unheard(track.speech, words)) for track, words in zip(tracks, first, strict=True)
        ]
        transcriptions = []
        for words, track, more in zip(first, again, self._hear(again), strict=True):
            unheard = []
            for start, end in track.speech:
                found = [word for word in more if start <= (word.start + word.end) / 2 * RATE <= end]
                # What Whisper passed over may be a cough, for which it now makes up words.
                if found and np.mean([word.log_probability for word in found]) > LEAST_LOG_PROBABILITY:
                    words += found
                else:
                    unheard.append((start, end))
            transcriptions.append(Transcription(sorted(words, key=lambda word: word.start), unheard))
        return transcriptions

    def _hear(self, tracks: Sequence[Track]) -> list[list[Word]]:
        windows = _packed(tracks)
        words: list[list[Word]] = [[] for _ in tracks]
        if not windows:
            return words
        with progress("transcribing", max(len(track.samples) for track in tracks) / RATE) as reach:
            for run in runs([1] * len(windows), WINDOWS_PER_BATCH):
                for window, heard in zip(windows[run], self._cached(windows[run], reach), strict=True):
                    words[window.track] += window.on_the_clock(heard)
        return words

    def _cached(self, windows: Sequence[_Window], reach: Callable[[float], None]) -> list[list[Word]]:
        key = digest(self._method, [hashlib.sha256(window.sound.data).hexdigest() for window in windows])
        if (entry := self.cache.get(key)) is None:
            heard = [list(map(astuple, words)) for words in self._transcribe(windows, reach)]
            self.cache.put({key: (entry := json.dumps([self.language, heard], ensure_ascii=False).encode())})
        self.language, heard = json.loads(entry)
        return [[Word(*fields) for fields in words] for words in heard]

    def _transcribe(self, windows: Sequence[_Window], reach: Callable[[float], None]) -> Iterator[list[Word]]:
        encodings = []
        for window in windows:
            reach(window.spans[0][0] / RATE)
            encodings.append(self.whisper.encode(window.sound))
        self.language = self.language or self.whisper.language_of(encodings)
        for encoding, hypothesis in zip(encodings, self.whisper.decode(encodings, self.language), strict=True):
            yield _words(self.whisper, hypothesis, self.whisper.attention(encoding, hypothesis), self.language)
