"""Finds the stretches of a recording in which somebody speaks, with Silero VAD."""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn

from .sound import RATE, Samples, Span, as_floats

_threads = torch.get_num_threads()
import silero_vad  # noqa: E402

# Importing it limits PyTorch to one thread, for the whole process.
torch.set_num_threads(_threads)

FRAME, CONTEXT = 512, 64
FRAMES_AT_ONCE = 1024
# Short enough for several to fill one of Whisper's windows.
LONGEST_SPAN_SECONDS = 15
PAUSE_MILLISECONDS = 300
# What a span keeps of the silence on each side.
PAD_SECONDS = 0.1


class _Silero(nn.Module):
    """The package's network, over many frames at once. Its one call a frame takes several times as long."""

    def __init__(self) -> None:
        super().__init__()
        self.stft_conv = nn.Conv1d(1, 258, 256, stride=128, bias=False)
        self.conv1, self.conv2 = nn.Conv1d(129, 128, 3, padding=1), nn.Conv1d(128, 64, 3, stride=2, padding=1)
        self.conv3, self.conv4 = nn.Conv1d(64, 64, 3, stride=2, padding=1), nn.Conv1d(64, 128, 3, padding=1)
        self.lstm_cell, self.final_conv = nn.LSTM(128, 128), nn.Conv1d(128, 1, 1)
        weights = load(files("silero_vad.data").joinpath("silero_vad_16k.safetensors").read_bytes())
        self.load_state_dict({name + "_l0" * name.startswith("lstm"): value for name, value in weights.items()})

    def forward(self, frames: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """From (frames, CONTEXT + FRAME) samples to each frame's probability of speech."""
        spectra = self.stft_conv(nn.functional.pad(frames[:, None], (0, CONTEXT), "reflect"))
        features = torch.hypot(*spectra.chunk(2, dim=1))
        for convolution in (self.conv1, self.conv2, self.conv3, self.conv4):
            features = convolution(features).relu()
        outputs, after = self.lstm_cell(features[..., 0], state)
        return self.final_conv(outputs.relu()[..., None]).sigmoid().flatten(), after


@torch.inference_mode()
def speech_probabilities(samples: Samples) -> Iterator[float]:
    """One for every `FRAME` samples."""
    network, state = _Silero(), None
    padded = np.pad(samples, (CONTEXT, -len(samples) % FRAME))
    for start in range(0, len(samples), FRAME * FRAMES_AT_ONCE):
        sound = torch.from_numpy(as_floats(padded[start : start + CONTEXT + FRAME * FRAMES_AT_ONCE]))
        probabilities, state = network(sound.unfold(0, CONTEXT + FRAME, FRAME), state)
        yield from probabilities.tolist()


def speech_spans(samples: Samples) -> list[Span]:
    found = silero_vad.get_speech_timestamps_from_probs(
        list(speech_probabilities(samples)),
        RATE,
        max_speech_duration_s=LONGEST_SPAN_SECONDS,
        min_speech_duration_ms=100,
        min_silence_duration_ms=PAUSE_MILLISECONDS,
        speech_pad_ms=round(1000 * PAD_SECONDS),
        audio_length_samples=len(samples),
    )
    return [(span["start"], span["end"]) for span in found]
