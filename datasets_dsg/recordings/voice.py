"""Voice features at 100 frames a second, which are then pooled like any feature file."""

from collections.abc import Sequence

import librosa
import numpy as np
from numpy.typing import NDArray

from ..languages.identify import count_words
from ..read.frames import Frames, numbered
from ..record import Turn
from .files import EXTRACTOR
from .sound import RATE, Samples, as_floats
from .speech import Span

HOP, WINDOW, PITCH_WINDOW = 160, 400, 800
LOWEST_PITCH, HIGHEST_PITCH = 60, 500
# Voiced sound has little energy at high frequencies, and so crosses zero seldom.
MOST_VOICED_CROSSINGS = 0.15
NAMES = [*numbered("mfcc", 13), "loudness_db", "pitch_semitones", "pause", "words_per_second"]


def _acoustics(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """(frames, 15). Pitch is NaN where the sound is not voiced."""
    sound = np.pad(sound, (0, max(0, PITCH_WINDOW - len(sound))))
    mfcc = librosa.feature.mfcc(y=sound, sr=RATE, n_mfcc=13, n_fft=WINDOW, hop_length=HOP, n_mels=40)
    energy = librosa.feature.rms(y=sound, frame_length=WINDOW, hop_length=HOP)[0]
    crossings = librosa.feature.zero_crossing_rate(sound, frame_length=WINDOW, hop_length=HOP)[0]
    pitch = librosa.yin(
        sound, fmin=LOWEST_PITCH, fmax=HIGHEST_PITCH, sr=RATE, frame_length=PITCH_WINDOW, hop_length=HOP
    )
    voiced = (crossings < MOST_VOICED_CROSSINGS) & (energy > 0.2 * np.percentile(energy, 90))
    semitones = np.where(voiced, 12 * np.log2(pitch / LOWEST_PITCH), np.nan)
    return np.vstack([mfcc, 20 * np.log10(energy + 1e-5), semitones]).T.astype(np.float32)


def voice_frames(samples: Samples, speech: Sequence[Span], turns: Sequence[Turn]) -> Frames:
    """A pause counts towards `pause` and the speaking rate, and is left out of the acoustic ones."""
    times = np.arange(len(samples) // HOP + 1) * HOP / RATE
    values = np.full((len(times), len(NAMES)), np.nan, np.float32)
    acoustic, (pause, pace) = values[:, :-2], values[:, -2:].T
    pause[:] = 1
    for start, end in speech:
        frames = _acoustics(as_floats(samples[start:end]))[: end // HOP - start // HOP]
        acoustic[start // HOP : start // HOP + len(frames)] = frames
        pause[start // HOP : end // HOP] = 0
    for turn in (turn for turn in turns if turn.end > turn.start):
        during = slice(*np.searchsorted(times, [turn.start, turn.end]))
        pace[during] = count_words(turn.text) / (turn.end - turn.start)
    return Frames([f"{EXTRACTOR}/{name}" for name in NAMES], times, values)
