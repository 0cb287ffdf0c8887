"""The back end that runs a transformers model in this process."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM, GenerationConfig

from modeling_dsg.errors import DsgError

from ..languages.sentences import sentence_ends
from .cache import ReplyCache
from .decoding import Prompt, answer_alone, answer_together
from .devices import announce, free_memory, release_memory
from .options import LLMOptions
from .plan import CPU_MEMORY_BYTES, Plan, check_before_download
from .prefixes import PrefixCache, shared_length
from .pretrained import count_parameters, find_pretrained, load_weights
from .quantizing import load_int8
from .request import BadReply, Reply, Request

# Raise this when the same request would get another reply.
VERSION = 1
DEFAULT_MAX_TOKENS = 512
# Longer prompts fit some models' positions, but seldom one machine's memory.
DEFAULT_CONTEXT = 32768
TEMPLATE_ALLOWANCE = 96
CAPABLE_PARAMETERS = 2e9


class LocalLLM:
    """Nothing leaves the machine, and the weights load only once a reply is missing from the cache."""

    destination = "this process"
    reads_probabilities = True
    max_attempts = 4

    def __init__(self, options: LLMOptions) -> None:
        check = partial(check_before_download, precision=options.precision)
        self.source = find_pretrained(options.llm, options.revision, check=check)
        self.plan = Plan(self.source, options.precision)
        self.chat = self.plan.chat
        positions = getattr(self.plan.config, "max_position_embeddings", DEFAULT_CONTEXT)
        self.max_tokens = options.max_tokens or DEFAULT_MAX_TOKENS
        self.context = min(options.context or DEFAULT_CONTEXT, positions)
        self.parameters = count_parameters(self.source)
        self.is_capable = self.parameters >= CAPABLE_PARAMETERS

        named = {"name": self.source.name, "revision": self.source.revision, "max_tokens": self.max_tokens}
        # What is as it was in the first release is left out, so that its records and cache keys still match.
        if self.plan.precision != "float32":
            named["precision"] = self.plan.precision
        self.settings: dict[str, Any] = named | {"context": self.context}
        self.identity: dict[str, Any] = dict(named)
        if (VERSION, self.plan.system_prompt) != (1, None):
            self.identity["method"] = (VERSION, self.plan.system_prompt)

    @property
    def prompt_limit(self) -> int:
        return self.context - self.max_tokens - TEMPLATE_ALLOWANCE

    @property
    def recall_limit(self) -> float:
        # A trunk holds the template and the task as well as the material.
        return 0.75 * self._prefixes.limit if self.plan.has_trees else math.inf

    @cached_property
    def model(self) -> Any:
        plan = self.plan
        if not plan.in_int8:
            return load_weights(AutoModelForCausalLM, self.source, getattr(torch, plan.precision), **plan.attention)
        plan.require_memory(self.parameters)
        announce(self.source.name, plan.device, torch.int8)
        return load_int8(self.source, plan.config, **plan.attention)

    @cached_property
    def _prefixes(self) -> PrefixCache:
        device = self.model.device
        memory = CPU_MEMORY_BYTES if device.type == "cpu" else free_memory(device) // 8
        return PrefixCache(memory // self.plan.bytes_per_token)

    def free(self) -> None:
        vars(self).pop("_prefixes", None)
        if vars(self).pop("model", None) is not None:
            release_memory()

    @cached_property
    def _stop_tokens(self) -> set[int]:
        has_file = (self.source.folder / "generation_config.json").is_file()
        ends = (GenerationConfig.from_pretrained(self.source.folder) if has_file else self.plan.config).eos_token_id
        return {self.chat.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}

    def count_tokens(self, text: str) -> int:
        return len(self.chat.encode(text))

    def _prompts(self, request: Request, asked: list[int], attempt: int) -> dict[Prompt, list[list[int]]]:
        """The prompts that answer a request. For a choice, each with the options behind each of its next tokens."""
        if request.kind == "choice":
            return {
                Prompt(asked + start, choices=list(fork)): list(fork.values())
                for start, fork in self._forks(request.opening, request.options)
            }
        prompt = Prompt(asked + self.chat.encode(request.opening), repetition_penalty=request.repetition_penalty)
        if request.is_written:
            prompt.budget = request.max_tokens or self.max_tokens
            # Greedy decoding would repeat its failure, so later attempts sample, repeatably.
            if attempt:
                prompt.sampler = torch.Generator().manual_seed(int(request.digest[:8], 16) + attempt)
        return {prompt: []}

    def _forks(self, opening: str, options: tuple[str, ...]) -> Iterator[tuple[list[int], dict[int, list[int]]]]:
        """Each place at which the options' tokens part: the tokens before it, and the options by their next token."""
        space = "" if not opening or opening[-1].isspace() or opening[-1] in "[(" else " "
        answers = [self.chat.encode(f"{opening}{space}{option}") for option in options]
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
            probabilities = [1.0] * len(request.options)
            for prompt, groups in prompts.items():
                for probability, group in zip(prompt.values, groups, strict=True):
                    for option in group:
                        probabilities[option] *= probability
            return probabilities
        (prompt,) = prompts
        if request.kind == "state":
            # A state has thousands of values, whose further digits would double the cache.
            return [round(value, 4) for value in prompt.values]
        if not any(map(str.isalnum, self.chat.decode(prompt.generated))):
            return BadReply("empty reply")
        text = self.chat.decode(self.chat.encode(request.opening) + prompt.generated)
        return whole_sentences(text) if request.kind == "text" and len(prompt.generated) == prompt.budget else text

    def answer(self, requests: Sequence[Request], cache: ReplyCache) -> None:
        by_material = defaultdict(list)
        for request in requests:
            by_material[request.material].append(request)
        longest = max(map(self.count_tokens, by_material), default=0)
        self.plan.require_memory(0 if "model" in vars(self) else self.parameters, longest)
        requests_of: dict[Prompt, Request] = {}
        unanswered: dict[Request, dict[Prompt, list[list[int]]]] = {}

        def groups() -> Iterator[list[Prompt]]:
            for group in by_material.values():
                asked = {text: self.chat.ask(text) for text in {request.prompt for request in group}}
                for request in group:
                    unanswered[request] = self._prompts(request, asked[request.prompt], int(cache.attempts_at(request)))
                    requests_of.update(dict.fromkeys(unanswered[request], request))
                yield [prompt for request in group for prompt in unanswered[request]]

        try:
            if self.plan.has_trees:
                passes = answer_together(self.model, groups(), self._stop_tokens, self._prefixes)
            else:
                passes = answer_alone(self.model, groups(), self._stop_tokens)
            for finished in passes:
                touched = {requests_of.pop(prompt) for prompt in finished}
                answered = [request for request in touched if all(prompt.finished for prompt in unanswered[request])]
                cache.enter([(request, self._reply(request, unanswered.pop(request))) for request in answered])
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
