"""The interface of every back end."""

from collections.abc import Sequence
from typing import Any, Protocol

from .cache import ReplyCache
from .request import Request


class Backend(Protocol):
    # What datasets and checkpoints record: names and settings, never a path or an address.
    settings: dict[str, Any]
    # Everything that can change a reply, for the cache key.
    identity: dict[str, Any]
    # Where the text goes, in words.
    destination: str
    # Whether it is large enough to follow instructions. A server's model is taken to be.
    is_capable: bool
    reads_probabilities: bool
    max_attempts: int

    @property
    def prompt_limit(self) -> int:
        """The tokens that a prompt may have, with room left for its reply."""

    @property
    def recall_limit(self) -> float:
        """The tokens of material that it can be given before it forgets the first, and would read them again."""

    def count_tokens(self, text: str) -> int:
        """Exact for a local model, and an overestimate for a server."""

    def answer(self, requests: Sequence[Request], cache: ReplyCache) -> None:
        """Try each request once, and enter every outcome in the cache as soon as it is known."""

    def free(self) -> None:
        """Give back its memory. It loads again when it is next needed."""
