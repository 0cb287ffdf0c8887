"""What a language model is asked, what it answers, and the interface of every back end."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from modeling_dsg.store import Store, digest

Kind = Literal["summary", "ratings", "choice", "impression"]
# A summary is text, ratings are a JSON object, a choice is one probability per option, and an impression a vector.
Reply = Any
# The note that lists batch jobs which are not yet collected and cleared away.
OPEN_JOBS = "open-jobs"


@dataclass(frozen=True)
class Request:
    """One prompt: `material` (a transcript, or notes on one) and then a `task`."""

    kind: Kind
    material: str
    task: str
    # Local models only: the words that the reply starts with, and its share of the token budget.
    opening: str = ""
    length: float = 1.0
    options: tuple[str, ...] = ()
    # Ratings only: the items to rate, and the turn numbers that may be cited.
    items: tuple[str, ...] = ()
    turns: tuple[int, ...] = ()

    @property
    def prompt(self) -> str:
        return f"{self.material}\n\n{self.task}"

    @cached_property
    def digest(self) -> str:
        return digest(self.kind, self.prompt, self.opening, self.length, self.options, self.items)


class Ledger:
    """The fate of one model's requests, by key: good replies are on disk at once, and failures are counted."""

    def __init__(self, identity: dict[str, Any]) -> None:
        self.identity = digest(identity)
        self.on_outcomes: Callable[[int], object] = lambda count: None
        self.attempts: Counter[str] = Counter()
        self.failures: dict[str, str] = {}
        self._store = Store("replies")

    def key(self, request: Request) -> str:
        return digest(self.identity, request.digest)

    def reply(self, key: str) -> Reply | None:
        stored = self._store.get(key)
        return None if stored is None else json.loads(stored)

    def accept(self, replies: dict[str, Reply]) -> None:
        self._store.put({key: json.dumps(reply).encode() for key, reply in replies.items()})
        self.on_outcomes(len(replies))

    def reject(self, key: str, reason: str) -> None:
        self.attempts[key] += 1
        self.failures[key] = reason
        self.on_outcomes(1)

    def recall(self, note: str) -> Any:
        """A back end's own notes lie beside the replies, and outlive the process with them."""
        return self.reply(f"{self.identity}/{note}")

    def remember(self, note: str, value: object) -> None:
        self._store.put({f"{self.identity}/{note}": json.dumps(value).encode()})


class Backend(Protocol):
    # What datasets and checkpoints record: names and settings, never a path or an address.
    settings: dict[str, Any]
    # Everything that can change a reply, for the cache key.
    identity: dict[str, Any]
    # Where the text goes, in words.
    destination: str
    reads_probabilities: bool
    max_attempts: int

    @property
    def prompt_limit(self) -> int:
        """The tokens that a prompt may have, with room left for its reply."""

    def count_tokens(self, text: str) -> int:
        """Exact for a local model, and an overestimate for a server."""

    def answer(self, requests: Sequence[Request], ledger: Ledger) -> None:
        """Try each request once, and enter every outcome in the ledger as soon as it is known."""
