"""Recordings for tests. Synthetic voices show that the parts work together, and nothing about accuracy."""

import shutil
import subprocess

import av
import numpy as np
import pytest
import torch
from scipy.io import wavfile
from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

from datasets_dsg import ReadOptions
from datasets_dsg.reading import read_interview
from datasets_dsg.recordings.sound import RATE, decode
from tests.support.helpers import SHARED

ASR = "openai/whisper-tiny"
INTERVIEWER, PARTICIPANT = "en-us+f5", "en-us"
TONE = 8000 * np.sin(2 * np.pi * 120 * np.arange(2 * RATE) / RATE) * np.linspace(0.5, 1, 2 * RATE)
needs_synthesiser = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on PATH")
needs_real_speech = pytest.mark.skipif(not SHARED.exists(), reason="needs the shared sample files")


def read(path, **options):
    return read_interview(path, ReadOptions(asr=ASR, **options))


def save(path, *channels):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, np.stack(channels, 1).astype(np.int16))
    return path


def encode(path, samples, codec="aac", layout="mono"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=44_100, layout=layout)
        stream.bit_rate = 128_000
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], layout="mono")
        frame.rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def voiced(folder, lines):
    """The interviewer's and the participant's channels, each with a little of the other, and the answers' times."""
    pieces, times, clock = [], [], 0
    for index, line in enumerate(lines):
        voice = PARTICIPANT if index % 2 else INTERVIEWER
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", folder / "line.wav", line], check=True)
        sound = np.concatenate([np.zeros(RATE), 0.8 * decode(folder / "line.wav", [])[0]])
        pieces.append(np.outer([0.1, 1] if index % 2 else [1, 0.1], sound))
        times += [clock + 1] * (index % 2)
        clock += len(sound) / RATE
    (folder / "line.wav").unlink()
    return *np.hstack(pieces), times


def random_encoder(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    Wav2Vec2Model(Wav2Vec2Config(**sizes, conv_dim=[8] * 7)).save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder
