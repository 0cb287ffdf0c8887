"""Loads a causal language model with its linear layers in int8."""

from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedConfig

from modeling_dsg.embedding import Pretrained

from .int8 import InputQuantizer, Int8Linear, fits
from .pretrained import missing_weight, weight_files

# Their weights are all in linear layers, norms and one embedding, and are stored under the modules' names.
INT8_FAMILIES = {"gemma", "gemma2", "gemma3_text", "granite", "llama", "mistral", "phi3", "qwen2", "qwen3", "smollm3"}


def supports_int8(config: PreTrainedConfig) -> bool:
    return config.model_type in INT8_FAMILIES and fits(config)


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


def load_int8(source: Pretrained, config: PreTrainedConfig, **options: Any) -> Any:
    """Quantise one layer at a time, so that the stored weights are never all in memory."""
    places: dict[str, tuple[Path, str]] = {}
    for path in weight_files(source.folder):
        with safe_open(path, "pt") as file:
            # A model that also sees images keeps its language model under this name.
            places |= {key.replace("language_model.", ""): (path, key) for key in file.keys()}  # noqa: SIM118

    def stored(name: str) -> Tensor:
        if name not in places:
            raise missing_weight(source.name, name)
        path, key = places[name]
        with safe_open(path, "pt") as file:
            tensor: Tensor = file.get_tensor(key)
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
            for parameter, _ in list(module.named_parameters(recurse=False)):
                setattr(module, parameter, nn.Parameter(stored(f"{name}.{parameter}").float(), requires_grad=False))
    tied = model.get_input_embeddings().weight.data
    model.lm_head = Int8Head(tied if config.tie_word_embeddings else stored("lm_head.weight"))
    return model.eval()
