"""What direct calls and batch jobs share: the request body, and the checks on a completion."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any

import openai

from modeling_dsg.errors import DsgError

from ..languages.identify import HAN
from .cache import SERVED_MODEL, ReplyCache
from .connection import NO_CREDIT, OPENAI, TOO_LARGE, Endpoint
from .options import LLMOptions
from .request import BadReply, FinalBadReply, Request

# From this version on, OpenAI's models cache a prompt only up to a breakpoint, and charge more for writing it.
FIRST_WITH_BREAKPOINTS = (5, 6)
_POLICY_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|too long|input tokens", re.I)
# How a server's complaint may name each field.
_SPELLINGS = {
    "max_tokens": "max_(completion_)?tokens",
    "temperature": "temperature",
    "reasoning_effort": "reasoning_effort|thinking",
    "response_format": "response_format|json_schema",
    "store": r"\bstore\b",
}
# Some servers leave a reasoning model's thoughts in the content, and the template may have supplied the first tag.
_THOUGHTS = re.compile(r"^.*</think>|^\s*<think>.*", re.DOTALL)


def fewest_tokens(request: Request) -> int:
    """No tokenizer in use needs less than a token a word, or a token for three Chinese characters."""
    return len(HAN.sub("", request.prompt).split()) + len(HAN.findall(request.prompt)) // 3


def prompt_tokens(completion: Any) -> int:
    """0 if the server does not say."""
    match completion:
        case {"usage": {"prompt_tokens": int(count)}}:
            return count
    return 0


class Service:
    """A model behind OpenAI's API, or behind a compatible one."""

    is_capable = True
    reads_probabilities = False
    max_attempts = 3
    recall_limit = math.inf

    def __init__(self, model: str, options: LLMOptions) -> None:
        if not model:
            raise DsgError("Name the server's model, as in --llm openai:MODEL.")
        self.model, self.options, self.endpoint = model, options, Endpoint(options.base_url)
        self.provider, self.destination = self.endpoint.provider, self.endpoint.host
        self.context = options.context or self.provider.context
        version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model) if self.provider is OPENAI else None
        self.has_breakpoints = bool(version and (int(version[1]), int(version[2] or 0)) >= FIRST_WITH_BREAKPOINTS)
        # Of the provider's extras: those that the server still accepts, and those that it did when this round began.
        self.extras = self._extras_of_round = set(self.provider.extras)

        chosen = {name: getattr(options, name) for name in ("max_tokens", "temperature", "reasoning_effort")}
        self.parameters = {name: value for name, value in chosen.items() if value is not None}
        self.identity: dict[str, Any] = {"model": model, "url": self.endpoint.url} | self.parameters
        # Local servers name a model by the path of its file.
        public_name = PureWindowsPath(model).name if re.match(r"[/~.\\]|\w:[\\/]|\w+://", model) else model
        self.settings: dict[str, Any] = {"name": f"openai:{public_name}", "context": self.context} | self.parameters

    @property
    def prompt_limit(self) -> int:
        return self.context - (self.options.max_tokens or self.context // 4)

    def count_tokens(self, text: str) -> int:
        """A token for three bytes, but three tokens for four Chinese characters."""
        return math.ceil(len(text.encode()) / 3 - len(HAN.findall(text)) / 4)

    def free(self) -> None:
        """A server holds nothing here."""

    def begin_round(self) -> openai.OpenAI:
        self._extras_of_round = set(self.extras)
        return self.endpoint.connect(self.options.timeout)

    def worth_caching(self, requests: Iterable[Request]) -> set[str]:
        """The materials that get a breakpoint: those that several requests share."""
        uses = Counter(request.material for request in requests)
        return {material for material, count in uses.items() if count > 1 and self.has_breakpoints}

    def body(self, request: Request, is_retry: bool = False, has_breakpoint: bool = False) -> dict[str, Any]:
        content: str | list[dict[str, Any]] = request.prompt
        if has_breakpoint:
            shared = {"type": "text", "text": request.material, "prompt_cache_breakpoint": {"mode": "explicit"}}
            content = [shared, {"type": "text", "text": request.prompt.removeprefix(request.material)}]
        body: dict[str, Any] = {"model": self.model, "messages": [{"role": "user", "content": content}]}
        # OpenAI would keep the text of a request that does not say this.
        if "store" in self.extras or self.provider is OPENAI:
            body["store"] = False
        if self.has_breakpoints:
            body["prompt_cache_options"] = {"mode": "explicit"}
        # A greedy retry would repeat its failure.
        if "temperature" in self.extras and not is_retry:
            body["temperature"] = 0
        body |= self.parameters
        if "max_tokens" in body:
            body[self.provider.budget_field] = body.pop("max_tokens")
        if request.schema and "response_format" in self.extras:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def text_of(self, completion: Any, fewest: int, cache: ReplyCache) -> str | BadReply:
        """The reply in a chat completion, or what is wrong with it. Raises `DsgError` if all would be unfit."""
        try:
            choice = completion["choices"][0]
            text, refusal = _THOUGHTS.sub("", choice["message"].get("content") or ""), choice["message"].get("refusal")
        except (LookupError, TypeError, AttributeError):
            return BadReply("malformed reply: not a chat completion")
        if 0 < prompt_tokens(completion) < fewest:
            raise self.truncation(prompt_tokens(completion))
        self._check_same_model(completion.get("model"), cache)
        if refusal or choice.get("finish_reason") == "content_filter":
            return BadReply("refused")
        if choice.get("finish_reason") == "length" and not text.strip():
            return FinalBadReply("reasoning used up the budget; raise --max-tokens or lower --reasoning-effort")
        if choice.get("finish_reason") not in ("stop", None):
            return BadReply("cut-off reply; try a larger --max-tokens")
        return text

    def truncation(self, counted: int) -> DsgError:
        return DsgError(
            f"{self.destination} truncated a prompt: it read only {counted:,} tokens of it. Give the server a larger "
            f"context, or have long interviews read in parts: pass --context {counted} or, for Ollama, which keeps "
            f"half of its context, --context {2 * counted // 256 * 256}."
        )

    def _check_same_model(self, served: object, cache: ReplyCache) -> None:
        if (earlier := cache.recall(SERVED_MODEL)) is None:
            cache.remember(SERVED_MODEL, served)
        elif served not in (earlier, None):
            raise DsgError(
                f"{self.destination} now answers {self.model} with {served}, but the cached replies came from "
                f"{earlier}. Name one of the two exactly in --llm, so that their rows are not mixed."
            )

    def failure(self, status: int, error: Any) -> BadReply | None:
        """Why one request failed, or None if only for a field that DSG now leaves out. Raises `DsgError` if all would.

        The server's message is never passed on, since it may quote the prompt.
        """
        error = error.get("error", error) if isinstance(error, dict) else error
        details, message = error if isinstance(error, dict) else {}, str(error)
        code = re.sub(r"[^\w .-]", "", str(details.get("code") or details.get("type") or ""))[:40]
        said = f"{self.destination} answered {status} {code}".strip()
        if code in _POLICY_CODES:
            return BadReply("refused")
        if status == 402 or NO_CREDIT.search(f"{code} {details.get('type')}"):
            raise DsgError(f"{said}: the account is out of credit or at its spending limit. Finished replies are kept.")
        if status in (401, 403):
            raise DsgError(f"{said}. Check the key in {self.endpoint.key_variable}, and the account's access.")
        if status == 404 or 300 <= status < 400:
            raise DsgError(f"{said}. Check the model's name, {self.model}, and --base-url, which usually ends in /v1.")
        if status == 429 and TOO_LARGE.search(message):
            raise DsgError(f"{said}: one request is over the account's tokens a minute. Pass a smaller --context.")
        if status not in (400, 413, 422):
            return BadReply(said)
        if status == 413 or _TOO_LONG.search(message):
            raise DsgError(f"{said}: a prompt is too long. Pass the model's real context size as --context.")
        return self._rejection(said, f"{details.get('param')} {message}")

    def _rejection(self, said: str, message: str) -> BadReply | None:
        named = [field for field, pattern in _SPELLINGS.items() if re.search(pattern, message)]
        for field in named:
            if field in self.parameters:
                raise DsgError(f"{said}: {self.model} does not accept that --{field.replace('_', '-')}. Leave it out.")
        if self._extras_of_round.intersection(named):
            self.extras = self.extras.difference(named)
            return None
        return FinalBadReply(f"{said}, rejecting the request itself; the server's log should say why")

    def unreachable(self) -> DsgError:
        return DsgError(f"{self.destination} does not answer. Finished replies are kept; run again once it does.")
