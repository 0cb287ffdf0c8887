"""One model's replies on disk, and the count of its failures in this run."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .request import BadReply, FinalBadReply, Reply, Request
from .store import REPLIES, Store, digest

# The note that lists batch jobs which are not yet collected and cleared away.
OPEN_JOBS = "open-jobs"
# The note that names the model with which a server answered.
SERVED_MODEL = "served-model"


class ReplyCache:
    """Replies are stored as they came and checked whenever they are read, so a stricter check reaches old ones."""

    def __init__(self, identity: str) -> None:
        # The digest of a back end's `identity`.
        self.identity = identity
        self.on_saved: Callable[[int], object] = lambda count: None
        self.attempts: dict[str, float] = {}
        self.failures: dict[str, str] = {}
        self._store = Store(REPLIES)

    def key(self, request: Request) -> str:
        return digest(self.identity, request.digest)

    def reply(self, request: Request) -> Reply | None:
        stored = self._load(self.key(request))
        try:
            return None if stored is None else request.checked(stored)
        except BadReply:
            return None

    def enter(self, answers: Iterable[tuple[Request, Reply | BadReply]]) -> None:
        """Save the replies that pass their check, and count the others."""
        good = {}
        for request, reply in answers:
            try:
                if isinstance(reply, BadReply):
                    raise reply
                request.checked(reply)
                good[self.key(request)] = reply
            except BadReply as problem:
                self.reject(self.key(request), problem)
        self.save(good)

    def save(self, replies: Mapping[str, Reply]) -> None:
        if replies:
            self._store.put({key: json.dumps(reply).encode() for key, reply in replies.items()})
            self.on_saved(len(replies))

    def file(self, filings: Iterable[tuple[str, str]]) -> None:
        self._store.file(filings)

    def reject(self, key: str, problem: BadReply) -> None:
        self.attempts[key] = math.inf if isinstance(problem, FinalBadReply) else self.attempts.get(key, 0) + 1
        self.failures[key] = str(problem)

    def attempts_at(self, request: Request) -> float:
        return self.attempts.get(self.key(request), 0)

    def recall(self, note: str) -> Any:
        """A back end's notes lie beside the replies, and outlive the process with them."""
        return self._load(f"{self.identity}/{note}")

    def remember(self, note: str, value: object) -> None:
        self._store.put({f"{self.identity}/{note}": json.dumps(value).encode()})

    def _load(self, key: str) -> Any:
        stored = self._store.get(key)
        return None if stored is None else json.loads(stored)


def _notes() -> dict[str, Any]:
    """Every model's."""
    store = Store(REPLIES)
    return {key: json.loads(value) for key, value in store.items() if "/" in key}


def served_identities() -> list[str]:
    return [note.partition("/")[0] for note in _notes() if note.endswith(SERVED_MODEL)]


def open_job_keys() -> set[str]:
    """The keys of the requests in batch jobs that are not yet cleared away, for any model."""
    notes = _notes()
    jobs = [(note.removesuffix(OPEN_JOBS), job[0]) for note in notes if note.endswith(OPEN_JOBS) for job in notes[note]]
    return {key for identity, name in jobs for key in notes[identity + name]}
