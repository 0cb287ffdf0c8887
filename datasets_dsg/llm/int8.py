"""Runs a language model's linear layers in 8-bit integers on a CPU.

Weights are scaled for each output channel, and inputs for each token, so a token's result does not depend on its
batch. A few input channels are far larger than the rest, and would leave those no precision. So inputs and weights
are both rotated first, which spreads the large ones and leaves their product as it was (Ashkboos et al., QuaRot).
"""

import mmap
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from scipy.linalg import hadamard
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedConfig

ROTATED_CHANNELS = 32
_ZERO_POINT = 128
_VALUES_AT_ONCE = 2**17


def is_available() -> bool:
    return bool(torch.backends.mkldnn.is_available())


@cache
def _rotation() -> Tensor:
    return torch.tensor(hadamard(ROTATED_CHANNELS) / ROTATED_CHANNELS**0.5, dtype=torch.float32)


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
            # The cast rounds down.
            self._quantized = rotated.div_(steps).add_(_ZERO_POINT + 0.5).to(torch.uint8), steps
            self._inputs = inputs
        return self._quantized


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, quantize: InputQuantizer) -> None:
        super().__init__()
        # Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights would overflow.
        largest = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
        self.steps, self.zero_points = torch.empty(len(weight)), torch.zeros(len(weight), dtype=torch.long)
        # Mapped, since the heap would keep each layer's freed copy, and so hold the model nearly twice.
        integers = torch.frombuffer(mmap.mmap(-1, weight.numel()), dtype=torch.int8).view(weight.shape)
        rows_at_once = max(1, _VALUES_AT_ONCE // weight.shape[1])
        for start in range(0, len(weight), rows_at_once):
            rows = slice(start, start + rows_at_once)
            rotated, steps = _rotated(weight[rows], largest)
            integers[rows], self.steps[rows] = rotated.div_(steps).round_(), steps[:, 0]
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self.bias, self.quantize = bias, quantize

    def forward(self, inputs: Tensor) -> Tensor:
        integers, steps = self.quantize(inputs)
        # With no bias, and floats as output, so that each row can be scaled back first.
        outputs = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO_POINT, self.packed, self.steps, self.zero_points, None,
            1.0, 0, torch.float32, "none", [], ""
        ).mul_(steps)  # fmt: skip
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)


class Int8Head(nn.Module):
    """Keeps the stored weights, whose rows give a choice's logits exactly. Only writing needs the integers."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight
        self.linear: Int8Linear | None = None

    def forward(self, states: Tensor) -> Tensor:
        self.linear = self.linear or Int8Linear(self.weight, None, InputQuantizer())
        logits: Tensor = self.linear(states)
        return logits


def load_int8(folder: Path, config: PreTrainedConfig, **options: Any) -> Any:
    """Quantise one layer at a time, so that the stored weights are never all in memory."""
    files: dict[str, Path] = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            files |= dict.fromkeys(file.keys(), path)

    def stored(name: str) -> Tensor:
        with safe_open(files[name], "pt") as file:
            tensor: Tensor = file.get_tensor(name)
            return tensor

    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32, **options)
    quantize = InputQuantizer()
    for name, module in list(model.base_model.named_modules(prefix=model.base_model_prefix)):
        if isinstance(module, nn.Linear):
            bias = None if module.bias is None else stored(f"{name}.bias").float()
            model.set_submodule(name, Int8Linear(stored(f"{name}.weight"), bias, quantize))
        elif isinstance(module, nn.Embedding):
            module.weight = nn.Parameter(stored(f"{name}.weight"), requires_grad=False)
            module.register_forward_hook(lambda _module, _tokens, vectors: vectors.float())
        else:
            for own, _ in list(module.named_parameters(recurse=False)):
                setattr(module, own, nn.Parameter(stored(f"{name}.{own}").float(), requires_grad=False))
    tied = model.get_input_embeddings().weight.data
    model.lm_head = Int8Head(tied if config.tie_word_embeddings else stored("lm_head.weight"))
    return model.eval()
