"""Resemblyzer's speaker encoder (Resemble AI, after Wan et al. 2018): a vector for the voice in a second of sound."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank

from ..runtime.batching import runs
from .progress import progress
from .sound import RATE, Samples, Span, as_floats

HOP, WINDOW, MELS, SIZE = 160, 400, 40, 256
# The level that it was trained at, -30 dBFS.
LEVEL = 10 ** (-30 / 20)
SAMPLES_PER_BATCH = 64 * RATE


class _SpeakerEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.linear = nn.LSTM(MELS, SIZE, num_layers=3, batch_first=True), nn.Linear(SIZE, SIZE)
        # Importing the package would need webrtcvad, which installs only with a compiler.
        path = str(distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt"))
        weights = torch.load(path, map_location="cpu", weights_only=True)["model_state"]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        filters = mel_filter_bank(WINDOW // 2 + 1, MELS, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
        self.filters = torch.from_numpy(filters).float()

    def _mel_powers(self, samples: Samples) -> Tensor:
        """(frames, MELS). Each piece is levelled by itself, so that leaning back does not make a new voice."""
        sound = torch.from_numpy(as_floats(samples))
        sound = sound * LEVEL / sound.square().mean().sqrt().clamp(min=1e-6)
        spectra = torch.stft(
            sound, WINDOW, HOP, window=torch.hann_window(WINDOW), pad_mode="constant", return_complex=True
        )
        return torch.view_as_real(spectra).square().sum(-1).T @ self.filters

    def forward(self, pieces: Sequence[Samples]) -> Tensor:
        powers = list(map(self._mel_powers, pieces))
        states, _ = self.lstm(nn.utils.rnn.pad_sequence(powers, batch_first=True))
        last = states[range(len(powers)), [len(frames) - 1 for frames in powers]]
        return nn.functional.normalize(self.linear(last).relu())


@torch.inference_mode()
def embed_voices(samples: Samples, spans: Sequence[Span]) -> NDArray[np.float32]:
    """(spans, SIZE), each of length 1."""

    def batches() -> Iterator[Tensor]:
        encoder = _SpeakerEncoder()
        with progress("speakers", len(samples) / RATE) as reach:
            for run in runs([end - start for start, end in spans], SAMPLES_PER_BATCH):
                yield encoder([samples[start:end] for start, end in spans[run]])
                reach(spans[run][-1][1] / RATE)

    return torch.cat(list(batches())).numpy()
