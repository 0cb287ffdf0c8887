"""How a language model would run on this machine, or why it is refused. This needs none of its weights."""

from functools import lru_cache

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM

from modeling_dsg.embedding import Pretrained
from modeling_dsg.errors import DsgError

from . import int8
from .chat import ChatFormat
from .decoding import TREE_ATTENTION, supports_trees
from .devices import best_device, best_dtype
from .options import PRECISIONS
from .pretrained import LOADING_OVERHEAD, require_memory
from .quantizing import supports_int8

# For the keys and values of recent prompts, and as much again for those being answered. A GPU gives an eighth.
CPU_MEMORY_BYTES = 2**29
# By model type. SmolLM3's built-in system prompt holds today's date, which would change its replies from day to day.
SYSTEM_PROMPTS = {"smollm3": "You are a careful assistant. /system_override"}
# In int8 the embedding stays as it was stored, beside the head that is made from it.
INT8_BYTES_PER_PARAMETER = 1.3
# Each step plans for itself, and a tokenizer can take a second to load.
_chat_format = lru_cache(maxsize=1)(ChatFormat)


class Plan:
    """Raises `DsgError` for a model that would not run rightly."""

    def __init__(self, source: Pretrained, precision: str | None) -> None:
        self.name = source.name
        stored = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        if type(stored) not in MODEL_FOR_CAUSAL_LM_MAPPING or stored.is_encoder_decoder:
            raise DsgError(
                f"{self.name} is of the type {stored.model_type}, which DSG cannot run. Choose a chat model for text, "
                "or run this one on a server and pass --llm openai:MODEL with --base-url."
            )
        self.config = stored.get_text_config()
        self.system_prompt = SYSTEM_PROMPTS.get(stored.model_type)
        self.chat = _chat_format(source, self.system_prompt)
        self.precision = self._checked(precision) if precision else self._quickest_precision()
        self.in_int8 = self.precision == "int8"
        self.device = torch.device("cpu") if self.in_int8 else best_device()
        # Only the int8 loader takes a language model out of one that also sees images.
        self.has_trees = supports_trees(self.config if self.in_int8 else stored)

    def _quickest_precision(self) -> str:
        if int8.is_quickest() and supports_int8(self.config):
            return "int8"
        return str(best_dtype()).removeprefix("torch.")

    def _checked(self, precision: str) -> str:
        if precision not in PRECISIONS:
            raise DsgError(f"Unknown precision {precision!r}. Choose one of: {', '.join(PRECISIONS)}.")
        if precision == "int8" and not (int8.has_kernels() and supports_int8(self.config)):
            raise DsgError(f"{self.name} cannot run in int8 on this machine. Leave --precision out.")
        return precision

    @property
    def attention(self) -> dict[str, str]:
        """Options for loading. The fused kernel would leave out a cap on attention's logits."""
        if self.has_trees:
            return {"attn_implementation": TREE_ATTENTION}
        return {"attn_implementation": "eager"} if getattr(self.config, "attn_logit_softcapping", None) else {}

    @property
    def bytes_per_token(self) -> int:
        """Of keys and values, which are in float32 beside int8 weights. 0 for a model without attention."""
        config = self.config
        if not (heads := getattr(config, "num_attention_heads", 0)):
            return 0
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        values = 2 * config.num_hidden_layers * (getattr(config, "num_key_value_heads", None) or heads) * head_size
        return int(values * (2 if self.precision.endswith("16") else 4))

    def require_memory(self, parameters: int, prompt_tokens: int = 0) -> None:
        """For the weights that are yet to load, and for a prompt's keys and values, once in use and once kept."""
        size = INT8_BYTES_PER_PARAMETER if self.in_int8 else LOADING_OVERHEAD * getattr(torch, self.precision).itemsize
        weights, prompt = size * parameters, prompt_tokens * self.bytes_per_token
        if parameters:
            require_memory(self.name, weights + 2 * CPU_MEMORY_BYTES * (self.device.type == "cpu"), self.device)
        if prompt > CPU_MEMORY_BYTES:
            remedy = f"A prompt has {prompt_tokens:,} tokens. Pass a smaller --context, to have it read in parts."
            require_memory(self.name, weights + 2 * prompt, self.device, remedy)


def check_before_download(source: Pretrained, precision: str | None) -> None:
    plan = Plan(source, precision)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(plan.config)
    plan.require_memory(model.num_parameters())
