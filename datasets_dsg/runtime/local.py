"""The back end that runs a transformers model in this process."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from modeling_dsg.errors import DsgError

from ..languages.sentences import sentence_ends
from . import int8
from .cache import ReplyCache
from .decoding import TREE_ATTENTION, Prompt, answer_alone, answer_together, supports_trees
from .devices import announce, best_dtype, free_memory, release_memory
from .options import PRECISIONS, LLMOptions
from .prefixes import PrefixCache, shared_length
from .pretrained import find_pretrained, load_weights
from .quantizing import load_int8
from .request import BadReply, Reply, Request

# Raise this when the same request would get another reply.
VERSION = 1
DEFAULT_MAX_TOKENS = 512
# Longer prompts fit some models' positions, but seldom one machine's memory.
DEFAULT_CONTEXT = 32768
TEMPLATE_ALLOWANCE = 96
CAPABLE_PARAMETERS = 2e9
# For the keys and values of recent prompts, and as much again for those being answered. A GPU gives an eighth.
CPU_MEMORY_BYTES = 2**29
# By model type. SmolLM3's own system prompt holds today's date, which would change its replies from day to day.
SYSTEM_PROMPTS = {"smollm3": "You are a careful assistant. /system_override"}
_PLACEHOLDER = "\0"


class LocalLLM:
    """Nothing leaves the machine, and the weights load only once a reply is missing from the cache."""

    destination = "this process"
    reads_probabilities = True
    max_attempts = 4

    def __init__(self, options: LLMOptions) -> None:
        self.source = find_pretrained(options.llm, options.revision)
        self.config = AutoConfig.from_pretrained(self.source.folder, trust_remote_code=False)
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT)
        self.max_tokens = options.max_tokens or DEFAULT_MAX_TOKENS
        self.context = min(options.context or DEFAULT_CONTEXT, positions)
        self.parameters = self._count_parameters()
        self.is_capable = self.parameters >= CAPABLE_PARAMETERS
        self.precision = self._checked_precision(options.precision or self._best_precision())
        self.system_prompt = SYSTEM_PROMPTS.get(self.config.model_type)

        named = {"name": self.source.name, "revision": self.source.revision, "max_tokens": self.max_tokens}
        # What is as it was in the first release is left out, so that its records and cache keys still match.
        if self.precision != "float32":
            named["precision"] = self.precision
        self.settings: dict[str, Any] = named | {"context": self.context}
        self.identity: dict[str, Any] = dict(named)
        if (VERSION, self.system_prompt) != (1, None):
            self.identity["method"] = (VERSION, self.system_prompt)

    def _count_parameters(self) -> int:
        count = 0
        for path in self.source.folder.glob("*.safetensors"):
            with safe_open(path, "np") as file:
                count += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
        return count

    @property
    def _can_use_int8(self) -> bool:
        return supports_trees(self.config) and not hasattr(self.config, "num_experts") and int8.fits(self.config)

    def _best_precision(self) -> str:
        if int8.is_quickest() and self._can_use_int8:
            return "int8"
        return str(best_dtype()).removeprefix("torch.")

    def _checked_precision(self, precision: str) -> str:
        if precision not in PRECISIONS:
            raise DsgError(f"Unknown precision {precision!r}. Choose one of: {', '.join(PRECISIONS)}.")
        if precision == "int8" and not self._can_use_int8:
            raise DsgError(f"{self.source.name} cannot run in int8. Choose another --precision.")
        return precision

    @property
    def prompt_limit(self) -> int:
        return self.context - self.max_tokens - TEMPLATE_ALLOWANCE

    @property
    def recall_limit(self) -> float:
        # A trunk holds the template and the task as well as the material.
        return 0.75 * self._prefixes.limit if supports_trees(self.config) else math.inf

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(
            self.source.folder, trust_remote_code=False, clean_up_tokenization_spaces=False
        )
        if not tokenizer.chat_template:
            raise DsgError(f"{self.source.name} has no chat template. Choose an instruction-tuned model.")
        return tokenizer

    @cached_property
    def model(self) -> Any:
        attention = {"attn_implementation": TREE_ATTENTION} if supports_trees(self.config) else {}
        if self.precision != "int8":
            return load_weights(AutoModelForCausalLM, self.source, getattr(torch, self.precision), **attention)
        needed, free = 1.3 * self.parameters + 2 * CPU_MEMORY_BYTES, free_memory(torch.device("cpu"))
        if needed > free:
            raise DsgError(
                f"{self.source.name} needs about {needed / 2**30:.1f} GiB and the CPU has {free / 2**30:.1f} GiB free. "
                "Choose a smaller model, for instance with --preset small."
            )
        announce(self.source.name, torch.device("cpu"), torch.int8)
        return load_int8(self.source.folder, self.config, **attention)

    @cached_property
    def _prefixes(self) -> PrefixCache:
        config, device = self.config, self.model.device
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        values = 2 * config.num_hidden_layers * config.num_key_value_heads * head_size
        memory = CPU_MEMORY_BYTES if device.type == "cpu" else free_memory(device) // 8
        return PrefixCache(memory // (values * (2 if self.precision.endswith("16") else 4)))

    def free(self) -> None:
        vars(self).pop("_prefixes", None)
        if vars(self).pop("model", None) is not None:
            release_memory()

    @cached_property
    def _template(self) -> list[list[int]]:
        """The chat template's tokens before and after the user's message."""
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        chat = self.tokenizer.apply_chat_template(
            [*system, {"role": "user", "content": _PLACEHOLDER}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="",
        )
        # Some templates always open a thought, and an answer must not be read inside it.
        if chat.rstrip().endswith("<think>"):
            chat = f"{chat.rstrip()}\n\n</think>\n\n"
        return [self.tokenizer.encode(side, add_special_tokens=False) for side in chat.split(_PLACEHOLDER)]

    @cached_property
    def _stop_tokens(self) -> set[int]:
        has_file = (self.source.folder / "generation_config.json").is_file()
        ends = (GenerationConfig.from_pretrained(self.source.folder) if has_file else self.config).eos_token_id
        return {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}

    def _encode(self, text: str) -> list[int]:
        # A transcript that spells out "<|im_end|>" must not end the message.
        tokens = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return list(tokens)

    def count_tokens(self, text: str) -> int:
        return len(self._encode(text))

    def _prompts(self, request: Request, asked: list[int], attempt: int) -> dict[Prompt, list[list[int]]]:
        """The prompts that answer a request. For a choice, each with the options behind each of its next tokens."""
        if request.kind == "choice":
            return {
                Prompt(asked + start, choices=list(fork)): list(fork.values())
                for start, fork in self._forks(request.opening, request.options)
            }
        prompt = Prompt(asked + self._encode(request.opening), repetition_penalty=request.repetition_penalty)
        if request.is_written:
            prompt.budget = request.max_tokens or self.max_tokens
            # Greedy decoding would repeat its failure, so later attempts sample, repeatably.
            if attempt:
                prompt.sampler = torch.Generator().manual_seed(int(request.digest[:8], 16) + attempt)
        return {prompt: []}

    def _forks(self, opening: str, options: tuple[str, ...]) -> Iterator[tuple[list[int], dict[int, list[int]]]]:
        """Each place at which the options' tokens part: the tokens before it, and the options by their next token."""
        space = "" if not opening or opening[-1].isspace() or opening[-1] in "[(" else " "
        answers = [self._encode(f"{opening}{space}{option}") for option in options]
        groups = [list(range(len(options)))]
        while groups:
            group = groups.pop()
            shared = shared_length([answers[option][:-1] for option in group])
            fork = defaultdict(list)
            for option in group:
                fork[answers[option][shared]].append(option)
            if len(fork) == 1 < len(group):
                raise DsgError(f"Of the answers {options}, one is the start of another. Reword them.")
            yield answers[group[0]][:shared], fork
            groups += [together for together in fork.values() if len(together) > 1]

    def _reply(self, request: Request, prompts: dict[Prompt, list[list[int]]]) -> Reply | BadReply:
        if not all(math.isfinite(value) for prompt in prompts for value in prompt.values):
            return BadReply("the model's outputs are not numbers")
        if request.kind == "choice":
            chances = [1.0] * len(request.options)
            for prompt, groups in prompts.items():
                for chance, group in zip(prompt.values, groups, strict=True):
                    for option in group:
                        chances[option] *= chance
            return chances
        (prompt,) = prompts
        if request.kind == "state":
            # A state has thousands of values, whose further digits would double the cache.
            return [round(value, 4) for value in prompt.values]
        if not any(map(str.isalnum, self.tokenizer.decode(prompt.generated, skip_special_tokens=True))):
            return BadReply("empty reply")
        text = self.tokenizer.decode(self._encode(request.opening) + prompt.generated, skip_special_tokens=True)
        return whole_sentences(text) if request.kind == "text" and len(prompt.generated) == prompt.budget else text

    def answer(self, requests: Sequence[Request], cache: ReplyCache) -> None:
        by_material = defaultdict(list)
        for request in requests:
            by_material[request.material].append(request)
        before, after = self._template
        requests_of: dict[Prompt, Request] = {}
        unanswered: dict[Request, dict[Prompt, list[list[int]]]] = {}

        def groups() -> Iterator[list[Prompt]]:
            for group in by_material.values():
                asked = {text: before + self._encode(text) + after for text in {own.prompt for own in group}}
                for own in group:
                    unanswered[own] = self._prompts(own, asked[own.prompt], int(cache.attempts_at(own)))
                    requests_of.update(dict.fromkeys(unanswered[own], own))
                yield [prompt for own in group for prompt in unanswered[own]]

        try:
            if supports_trees(self.config):
                passes = answer_together(self.model, groups(), self._stop_tokens, self._prefixes)
            else:
                passes = answer_alone(self.model, groups(), self._stop_tokens)
            for finished in passes:
                touched = {requests_of.pop(prompt) for prompt in finished}
                answered = [own for own in touched if all(prompt.finished for prompt in unanswered[own])]
                cache.enter([(own, self._reply(own, unanswered.pop(own))) for own in answered])
        except torch.OutOfMemoryError:
            raise DsgError(
                f"{self.source.name} ran out of memory. Finished replies are kept. "
                "Pass a smaller --context, or choose a smaller model."
            ) from None


def whole_sentences(text: str) -> str | BadReply:
    """A reply that ran out of budget, less what follows its last finished sentence."""
    # At the very end, "3." may be the first half of a decimal.
    ends = sentence_ends(text[:-1] if text[-2:-1].isdigit() and text.endswith(".") else text)
    return text[: ends[-1]] if ends else BadReply("no whole sentence within the token budget")
