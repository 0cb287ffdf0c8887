"""Linear layers in 8-bit integers on a CPU.

Weights are scaled for each output channel, and inputs for each token, so a token's result does not depend on its
batch. A few input channels are far larger than the rest, and would leave those no precision. So inputs and weights
are both rotated first, which spreads the large ones and leaves their product as it was (Ashkboos et al., QuaRot).
"""

import mmap
import os
import platform
from collections.abc import Sequence
from functools import cache, reduce

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from .devices import best_device

ROTATED_CHANNELS = 32
_ZERO_POINT = 128
_VALUES_AT_ONCE = 2**17


def has_kernels() -> bool:
    return bool(torch.backends.mkldnn.is_available()) and platform.machine().lower() in ("x86_64", "amd64")


def is_quickest() -> bool:
    """Whether models should run in int8 here, unless the user has chosen a precision."""
    return has_kernels() and best_device().type == "cpu" and not os.environ.get("DSG_PRECISION")


def fits(config: PreTrainedConfig) -> bool:
    attended = (getattr(config, "head_dim", None) or 0) * config.num_attention_heads
    return all(size % ROTATED_CHANNELS == 0 for size in (config.hidden_size, config.intermediate_size, attended))


@cache
def _rotation() -> Tensor:
    """A Hadamard matrix."""
    signs = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * (ROTATED_CHANNELS.bit_length() - 1))
    return signs / ROTATED_CHANNELS**0.5


def _rotated(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """The rotated rows, and for each the step at which `largest` steps reach its extreme."""
    rotated = (rows.float().reshape(-1, ROTATED_CHANNELS) @ _rotation()).view(-1, rows.shape[-1])
    extremes = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    return rotated, extremes.clamp_(min=1e-20) / largest


class InputQuantizer:
    """Layers that follow one another with the same input, as query, key and value do, share the work."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if inputs is not self._inputs:
            rotated, steps = _rotated(inputs, 127)
            signed = rotated.mul_(steps.reciprocal()).round_().to(torch.int8)
            # Flipping the top bit adds the zero point, and a cast straight to unsigned takes twice as long.
            self._quantized = signed.view(torch.uint8).bitwise_xor_(_ZERO_POINT), steps
            self._inputs = inputs
        return self._quantized


class Int8Linear(nn.Module):
    """`weight` may be several, whose outputs then lie side by side."""

    def __init__(self, weight: Tensor | Sequence[Tensor], bias: Tensor | None, quantize: InputQuantizer) -> None:
        super().__init__()
        weights = [weight] if isinstance(weight, Tensor) else weight
        outputs, inputs = sum(map(len, weights)), weights[0].shape[1]
        # Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights would overflow.
        largest = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
        self.steps, self.zero_points = torch.empty(outputs), torch.zeros(outputs, dtype=torch.long)
        # Mapped, since the heap would keep each layer's freed copy, and so hold the model nearly twice.
        integers = torch.frombuffer(mmap.mmap(-1, outputs * inputs), dtype=torch.int8).view(outputs, inputs)
        rows = slice(0, 0)
        for piece in (piece for whole in weights for piece in whole.split(max(1, _VALUES_AT_ONCE // inputs))):
            rows = slice(rows.stop, rows.stop + len(piece))
            rotated, steps = _rotated(piece, largest)
            integers[rows], self.steps[rows] = rotated.div_(steps).round_(), steps[:, 0]
        self.integers = torch.ops.onednn.qlinear_prepack(integers, None)
        self.bias, self.quantize = bias, quantize

    def forward(self, inputs: Tensor) -> Tensor:
        integers, steps = self.quantize(inputs)
        outputs = self._product(integers)
        outputs = outputs.mul_(steps) if self.bias is None else torch.addcmul(self.bias, outputs, steps, out=outputs)
        return outputs.view(*inputs.shape[:-1], -1)

    def _product(self, integers: Tensor) -> Tensor:
        # With no bias, and floats as output, so that each row can be scaled back first.
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO_POINT, self.integers, self.steps, self.zero_points, None,
            1.0, 0, torch.float32, "none", [], ""
        )  # fmt: skip
        return product
