"""Features of the voice, frame by frame, which are then pooled like any feature file."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel

from modeling_dsg.embedding import FOLDER_REVISION
from modeling_dsg.errors import DsgError

from ..languages.identify import count_words
from ..read.frames import Frames, numbered
from ..record import Turn
from ..runtime.pretrained import find_pretrained, load_weights
from .files import EXTRACTOR, names_encoder
from .progress import progress
from .sound import RATE, Span, as_floats
from .transcription import Track

Extractor = Callable[[Track, Sequence[Turn]], Frames]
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


def voice_frames(track: Track, turns: Sequence[Turn]) -> Frames:
    """A pause counts towards `pause` and the speaking rate, and is left out of the acoustic ones."""
    times = np.arange(len(track.samples) // HOP + 1) * HOP / RATE
    values = np.full((len(times), len(NAMES)), np.nan, np.float32)
    acoustic, (pause, pace) = values[:, :-2], values[:, -2:].T
    pause[:] = 1
    for start, end in track.speech:
        frames = _acoustics(as_floats(track.samples[start:end]))[: end // HOP - start // HOP]
        acoustic[start // HOP : start // HOP + len(frames)] = frames
        pause[start // HOP : end // HOP] = 0
    for turn in (turn for turn in turns if turn.end > turn.start):
        during = slice(*np.searchsorted(times, [turn.start, turn.end]))
        pace[during] = count_words(turn.text) / (turn.end - turn.start)
    return Frames([f"{EXTRACTOR}/{name}" for name in NAMES], times, values)


def _speech_during(speech: Sequence[Span], turns: Sequence[Turn]) -> list[Span]:
    """Cut at the turns' ends, so that an encoder hears nothing of the interviewer. Without times, all of it."""
    timed = [(int(turn.start * RATE), int(turn.end * RATE)) for turn in turns if turn.end > turn.start]
    overlaps = ((max(start, first), min(end, last)) for first, last in timed for start, end in speech)
    return [(start, end) for start, end in (overlaps if timed else speech) if end - start >= PITCH_WINDOW]


class SpeechEncoder:
    """The states of the middle layer of a model of wav2vec2's kind. Later layers keep the words, and lose the voice."""

    def __init__(self, name: str) -> None:
        """`name` may end in @revision, as a checkpoint records it."""
        model, _, revision = (name, "", "") if Path(name).expanduser().is_dir() else name.partition("@")
        if revision.startswith(FOLDER_REVISION):
            raise DsgError(f"The model was trained with the speech encoder in a folder {model}. Pass --audio FOLDER.")
        self.source = find_pretrained(model, revision or None)
        config = AutoConfig.from_pretrained(self.source.folder, trust_remote_code=False)
        if not hasattr(config, "conv_stride") or not (self.source.folder / "preprocessor_config.json").is_file():
            raise DsgError(
                f"--audio {name} is no speech encoder of wav2vec2's kind with its preprocessor_config.json. "
                "Name one such as facebook/wav2vec2-base-960h, a HuBERT or a WavLM."
            )
        self.prepare = AutoFeatureExtractor.from_pretrained(self.source.folder, trust_remote_code=False)
        self.names = [f"{self.source.name}@{self.source.revision}/{index}" for index in range(config.hidden_size)]

    @cached_property
    def model(self) -> Any:
        # In float32 everywhere, so that a checkpoint meets the same features on any machine. Masking is for training,
        # and some models were published without its weights.
        model = load_weights(AutoModel, self.source, torch.float32, mask_time_prob=0.0, mask_feature_prob=0.0)
        del model.encoder.layers[(len(model.encoder.layers) + 1) // 2 :]
        return model

    @torch.no_grad()
    def __call__(self, track: Track, turns: Sequence[Turn]) -> Frames:
        times, states = [np.zeros(0)], [np.zeros((0, len(self.names)), np.float32)]
        with progress("voice", len(track.samples) / RATE) as reach:
            for start, end in _speech_during(track.speech, turns):
                inputs = self.prepare(as_floats(track.samples[start:end]), sampling_rate=RATE, return_tensors="pt")
                states.append(self.model(inputs.input_values.to(self.model.device)).last_hidden_state[0].cpu().numpy())
                times.append(np.linspace(start, end, 2 * len(states[-1]) + 1)[1::2] / RATE)
                reach(end / RATE)
        return Frames(self.names, np.concatenate(times), np.concatenate(states))


def extractor_named(name: str | None) -> Extractor:
    return SpeechEncoder(name) if name and names_encoder(name) else voice_frames
