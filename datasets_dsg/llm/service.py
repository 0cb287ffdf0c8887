"""What direct calls and batch jobs share: the client, the request body, and the checks on a completion."""

import ipaddress
import logging
import math
import os
import re
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

import openai

from modeling_dsg.errors import DsgError

from ..languages.identify import HAN
from .backend import Kind, Ledger, Reply, Request
from .options import LLMOptions
from .validation import BadReply, checked_ratings, checked_summary, ratings_schema

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_CONTEXT = 128_000
# What Ollama allows by default. It cuts a longer prompt without a word.
SERVER_CONTEXT = 4096
SDK_RETRIES = 5
_POLICY_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


@dataclass(frozen=True)
class Expectation:
    """All that is needed to check a request's reply. It holds no text."""

    kind: Kind
    items: tuple[str, ...]
    turns: tuple[int, ...]
    fewest_tokens: int

    @classmethod
    def of(cls, request: Request) -> "Expectation":
        # No tokenizer in use needs less than a token a word, or a token for three Chinese characters.
        fewest = len(HAN.sub("", request.prompt).split()) + len(HAN.findall(request.prompt)) // 3
        return cls(request.kind, request.items, request.turns, fewest)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Service:
    """A model behind OpenAI's API, or behind a compatible one."""

    reads_probabilities = False
    max_attempts = 3

    def __init__(self, model: str, options: LLMOptions) -> None:
        self.model, self.options = model, options
        self.url = (options.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        address = urlsplit(self.url)
        if not model or address.scheme not in ("http", "https") or not address.hostname:
            raise DsgError("Name a server's model as --llm openai:MODEL, and its address as --base-url http(s)://...")
        self.is_openai = self.url == OPENAI_URL
        self.is_loopback = _is_loopback(address.hostname)
        self.destination = address.netloc.rpartition("@")[2]
        self.context = options.context or (OPENAI_CONTEXT if self.is_openai else SERVER_CONTEXT)
        self.uses_schema = True

        chosen = {name: getattr(options, name) for name in ("max_tokens", "temperature", "reasoning_effort")}
        self.parameters = {name: value for name, value in chosen.items() if value is not None}
        self.identity: dict[str, Any] = {"model": model, "url": self.url} | self.parameters
        # Local servers name a model by the path of its file.
        public_name = PureWindowsPath(model).name if re.match(r"[/~.\\]|\w:[\\/]|\w+://", model) else model
        self.settings: dict[str, Any] = {"name": f"openai:{public_name}", "context": self.context} | self.parameters

    @property
    def prompt_limit(self) -> int:
        return self.context - (self.options.max_tokens or self.context // 4)

    def count_tokens(self, text: str) -> int:
        return math.ceil(len(text.encode()) / 3 + len(HAN.findall(text)) / 2)

    def connect(self) -> openai.OpenAI:
        key = os.environ.get("OPENAI_API_KEY")
        if self.is_openai and not key:
            raise DsgError(f"--llm openai:{self.model} needs a key. Set OPENAI_API_KEY.")
        # At debug level the SDK logs whole requests.
        logging.getLogger("openai").setLevel(logging.WARNING)
        # Neither a proxy nor a redirect may carry text that was meant for this machine, or this host, elsewhere.
        transport = openai.DefaultHttpxClient(trust_env=not self.is_loopback, follow_redirects=False)
        return openai.OpenAI(api_key=key or "none", base_url=self.url, max_retries=SDK_RETRIES, http_client=transport)

    def body(self, request: Request) -> dict[str, Any]:
        body = {"model": self.model, "messages": [{"role": "user", "content": request.prompt}], "store": False}
        body |= self.parameters
        if self.is_openai and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if request.kind == "ratings" and self.uses_schema:
            schema = {"name": "ratings", "strict": True, "schema": ratings_schema(request.items, request.turns)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def checked_reply(self, completion: Any, expected: Expectation, ledger: Ledger) -> Reply:
        """The reply in a chat completion. Raises `BadReply` if it is unfit, and `DsgError` if all would be."""
        try:
            choice = completion["choices"][0]
            text, refusal = choice["message"].get("content") or "", choice["message"].get("refusal")
            # Some servers leave a reasoning model's thoughts in the content.
            text = re.sub(r"^\s*<think>.*?(</think>|$)", "", text, flags=re.DOTALL)
            counted = prompt_tokens(completion)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise BadReply("malformed reply: not a chat completion") from None
        if 0 < counted < expected.fewest_tokens:
            raise self.truncation(counted)
        self._check_same_model(completion.get("model"), ledger)
        if refusal or choice.get("finish_reason") == "content_filter":
            raise BadReply("refused")
        if choice.get("finish_reason") not in ("stop", None):
            raise BadReply("cut-off reply; try a larger --max-tokens")
        if expected.kind == "ratings":
            return checked_ratings(text, expected.items, expected.turns)
        return checked_summary(text)

    def truncation(self, counted: int) -> DsgError:
        return DsgError(
            f"{self.destination} truncated a prompt: it read only {counted:,} tokens of it. Give the server a "
            f"larger context, or pass --context {counted} so that long interviews are read in parts."
        )

    def _check_same_model(self, served: str | None, ledger: Ledger) -> None:
        if (earlier := ledger.recall("served-model")) is None:
            ledger.remember("served-model", served)
        elif served not in (earlier, None):
            raise DsgError(
                f"{self.destination} now answers {self.model} with {served}, but the cached replies came from "
                f"{earlier}. Name one of the two exactly in --llm, so that their rows are not mixed."
            )

    def failure(self, status: int, error: Any) -> str:
        """Why one request failed. Raises `DsgError` if all would. A server's own message may quote the prompt."""
        error = error.get("error", error) if isinstance(error, dict) else error
        details = error if isinstance(error, dict) else {}
        code = re.sub(r"[^\w .-]", "", str(details.get("code") or details.get("type") or ""))[:40]
        said = f"{self.destination} answered {status} {code}".strip()
        if code in _POLICY_CODES:
            return "refused"
        if status in (400, 422) and self.uses_schema and re.search("response_format|json_schema", str(error)):
            self.uses_schema = False
        elif status in (400, 413) and re.search(r"context[ _](length|size|window)", str(error)):
            raise DsgError(f"{said}: a prompt is too long. Pass the model's real context size as --context.")
        elif status in (401, 403) or code == "insufficient_quota":
            raise DsgError(f"{said}. Check OPENAI_API_KEY, and the account's access and credit.")
        elif status == 404 or 300 <= status < 400:
            raise DsgError(f"{said}. Check the model's name, {self.model}, and --base-url, which usually ends in /v1.")
        elif details.get("param") in (*self.parameters, "max_completion_tokens"):
            raise DsgError(f"{said}: {self.model} does not accept that {details['param']}. Leave the option out.")
        return said

    def unreachable(self) -> DsgError:
        return DsgError(f"{self.destination} does not answer. Finished replies are kept; run again once it does.")


def prompt_tokens(completion: Any) -> int:
    """0 if the server does not say."""
    return int((completion.get("usage") or {}).get("prompt_tokens") or 0)
