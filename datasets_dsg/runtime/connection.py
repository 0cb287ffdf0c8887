"""Who is behind an address, which key it may be given, and which failed calls are worth repeating."""

import ipaddress
import logging
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from modeling_dsg.errors import DsgError

OPENAI_URL = "https://api.openai.com/v1"
SDK_RETRIES = 5
# Both come with status 429, as a passing rate limit does, but waiting mends neither.
TOO_LARGE = re.compile("Request too large")
NO_CREDIT = re.compile(r"insufficient_quota|credit_balance|billing_(not_active|hard_limit)|(spend|usage)_limit_")


@dataclass(frozen=True)
class Provider:
    domains: tuple[str, ...]
    key_variable: str
    # In tokens, unless the user says otherwise.
    context: int
    # What it calls the limit on a reply's tokens.
    budget_field: str
    # Fields that DSG adds unasked, and does without if the server rejects them.
    extras: tuple[str, ...]


OPENAI = Provider(("api.openai.com",), "OPENAI_API_KEY", 128_000, "max_completion_tokens", ("response_format",))
AZURE = Provider(
    ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "openai.azure.us", "openai.azure.cn"),
    "AZURE_OPENAI_API_KEY",
    128_000,
    "max_completion_tokens",
    ("response_format", "store"),
)
# Unless it is told otherwise, Ollama cuts a prompt at 4,096 tokens without a word, and samples at temperature 1.
OTHER = Provider((), "DSG_API_KEY", 4096, "max_tokens", ("response_format", "store", "temperature"))


class Endpoint:
    """A server's address. `base_url` defaults to `OPENAI_BASE_URL`, and that to OpenAI's."""

    def __init__(self, base_url: str | None) -> None:
        configured = (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self.url = (base_url or configured).rstrip("/")
        try:
            address = urlsplit(self.url)
            is_valid = address.scheme in ("http", "https") and address.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not address.hostname:
            raise DsgError("Give the server's address as --base-url http://HOST:PORT/v1, or with https.")
        self.host = address.netloc.rpartition("@")[2]
        self.is_loopback = _is_loopback(address.hostname)
        self.provider = _provider_of(address.hostname) if address.scheme == "https" else OTHER
        self.key_variable = self.provider.key_variable
        # OpenAI's variables belong together: the key is for the address beside it, which may be a gateway's.
        if self.url == configured and not os.environ.get(self.key_variable):
            self.key_variable = OPENAI.key_variable

    def connect(self, timeout: float) -> openai.OpenAI:
        key = os.environ.get(self.key_variable)
        if not key and self.provider is not OTHER:
            raise DsgError(f"{self.host} needs a key. Set {self.key_variable}.")
        key = key or "none"
        # At debug level the SDK logs whole requests.
        logging.getLogger("openai").setLevel(logging.WARNING)
        return openai.OpenAI(
            api_key=key,
            base_url=self.url,
            default_headers=None if self.key_variable == OPENAI.key_variable else _headers_with_only(key),
            max_retries=SDK_RETRIES,
            timeout=timeout,
            # Neither a proxy nor a redirect may carry text that was meant for this machine, or this host, elsewhere.
            http_client=_HttpClient(trust_env=not self.is_loopback, follow_redirects=False),
        )


def _provider_of(host: str) -> Provider:
    for provider in (OPENAI, AZURE):
        if any(f".{host}".endswith(f".{domain}") for domain in provider.domains):
            return provider
    return OTHER


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _headers_with_only(key: str) -> dict[str, Any]:
    """The SDK would send any address the headers that OpenAI's variables hold."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    omitted = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], openai.omit)
    return omitted | {"Authorization": f"Bearer {key}"}


class _HttpClient(openai.DefaultHttpxClient):
    """Keeps the SDK from repeating a call that would fail again."""

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = super().send(request, **options)
        except httpx2.TimeoutException as error:
            # The SDK repeats the HTTP library's errors, but passes on one of its kind.
            raise openai.APITimeoutError(request) from error
        if response.status_code == 429:
            response.read()
            if TOO_LARGE.search(response.text) or NO_CREDIT.search(response.text):
                response.headers["x-should-retry"] = "false"
        return response
