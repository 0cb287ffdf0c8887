"""The back end that runs a transformers model in this process."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from modeling_dsg.errors import DsgError
from modeling_dsg.pretrained import best_device, find_pretrained, load_weights

from .backend import Ledger, Reply, Request
from .decoding import TREE_ATTENTION, Job, answer_alone, answer_together, supports_trees
from .validation import BadReply, checked_summary, whole_sentences

DEFAULT_MAX_TOKENS = 512
# Longer prompts fit some models' positions, but seldom one machine's memory.
DEFAULT_CONTEXT = 32768
TEMPLATE_ALLOWANCE = 96
_PLACEHOLDER = "\0"


class LocalLLM:
    """Nothing leaves the machine, and the weights load only once a reply is missing from the cache."""

    destination = "this process"
    reads_probabilities = True
    max_attempts = 6

    def __init__(
        self, name: str, revision: str | None = None, max_tokens: int | None = None, context: int | None = None
    ) -> None:
        self.source = find_pretrained(name, revision)
        self.config = AutoConfig.from_pretrained(self.source.folder, trust_remote_code=False)
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT)
        self.max_tokens = max_tokens or DEFAULT_MAX_TOKENS
        self.context = min(context or DEFAULT_CONTEXT, positions)
        self.identity: dict[str, Any] = {
            "name": self.source.name,
            "revision": self.source.revision,
            "max_tokens": self.max_tokens,
        }
        self.settings = self.identity | {"context": self.context}

    @property
    def prompt_limit(self) -> int:
        return self.context - self.max_tokens - TEMPLATE_ALLOWANCE

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(self.source.folder, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise DsgError(f"{self.source.name} has no chat template. Choose an instruction-tuned model.")
        return tokenizer

    @cached_property
    def model(self) -> Any:
        on_gpu = best_device().type == "cuda" and torch.cuda.is_bf16_supported()
        attention = {"attn_implementation": TREE_ATTENTION} if supports_trees(self.config) else {}
        return load_weights(AutoModelForCausalLM, self.source, torch.bfloat16 if on_gpu else torch.float32, **attention)

    @cached_property
    def _template(self) -> list[list[int]]:
        """The chat template's tokens before and after the user's message."""
        chat = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": _PLACEHOLDER}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="",
        )
        return [self.tokenizer.encode(side, add_special_tokens=False) for side in chat.split(_PLACEHOLDER)]

    def _encode(self, text: str) -> list[int]:
        # A transcript that spells out "<|im_end|>" must not end the message.
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def count_tokens(self, text: str) -> int:
        return len(self._encode(text))

    def _job(self, request: Request, attempt: int) -> Job:
        before, after = self._template
        tokens = before + self._encode(request.prompt) + after + self._encode(request.opening)
        if request.kind != "summary":
            return Job(tokens, choices=self._first_tokens(request.opening, request.options))
        # Greedy decoding would repeat its failure, so later attempts sample, repeatably.
        sampler = torch.Generator().manual_seed(int(request.digest[:8], 16) + attempt) if attempt else None
        return Job(tokens, budget=math.ceil(self.max_tokens * request.length), sampler=sampler)

    def _first_tokens(self, opening: str, options: tuple[str, ...]) -> list[int]:
        position = len(self._encode(opening))
        tokens = [self._encode(f"{opening} {option}".lstrip())[position] for option in options]
        if len(set(tokens)) < len(tokens):
            raise DsgError(f"The answers {options} start with the same token. Reword them in the prompts file.")
        return tokens

    def _reply(self, request: Request, job: Job) -> Reply:
        if request.kind != "summary":
            if not all(map(math.isfinite, job.reading)):
                raise BadReply("the model's outputs are not numbers")
            # A state has thousands of values, whose further digits would double the cache.
            return job.reading if job.choices else [round(value, 4) for value in job.reading]
        opening = self._encode(request.opening)
        if not any(map(str.isalpha, self.tokenizer.decode(job.generated, skip_special_tokens=True))):
            raise BadReply("empty reply")
        text = self.tokenizer.decode(opening + job.generated, skip_special_tokens=True)
        return checked_summary(whole_sentences(text) if len(job.generated) == job.budget else text)

    def answer(self, requests: Sequence[Request], ledger: Ledger) -> None:
        asked: dict[Job, Request] = {}

        def groups() -> Iterator[list[Job]]:
            for _, group in groupby(requests, key=lambda request: request.material):
                jobs = {self._job(request, ledger.attempts[ledger.key(request)]): request for request in group}
                asked.update(jobs)
                yield list(jobs)

        ends = self.model.generation_config.eos_token_id
        stop_tokens = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        run = answer_together if supports_trees(self.config) else answer_alone
        try:
            for finished in run(self.model, groups(), stop_tokens):
                replies = {}
                for job in finished:
                    request = asked.pop(job)
                    try:
                        replies[ledger.key(request)] = self._reply(request, job)
                    except BadReply as problem:
                        ledger.reject(ledger.key(request), str(problem))
                ledger.accept(replies)
        except torch.OutOfMemoryError:
            raise DsgError(
                f"{self.source.name} ran out of memory. Finished replies are kept. "
                "Pass a smaller --context, or choose a smaller model."
            ) from None
