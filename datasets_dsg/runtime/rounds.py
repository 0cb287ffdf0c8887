"""Drives many conversations through a back end, asking only for what the cache lacks."""

import logging
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from .backend import Backend
from .cache import OPEN_JOBS, ReplyCache, served_identities
from .request import Reply, Request
from .store import cache_folder, digest

logger = logging.getLogger(__name__)
T = TypeVar("T")
# Yields each round of requests, and receives their replies, with None for any that failed.
Conversation = Generator[list[Request], list[Reply | None], T]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    value: T
    # Why replies were None, if any were.
    problems: tuple[str, ...]


class _Progress(Generic[T]):
    """Where one conversation stands: waiting for a round of requests, or finished with an outcome."""

    def __init__(self, conversation: Conversation[T], cache: ReplyCache, max_attempts: int) -> None:
        self.conversation, self.cache, self.max_attempts = conversation, cache, max_attempts
        self.unfiled: list[str] = []
        self.outcome: Outcome[T] | None = None
        self.problems: set[str] = set()
        self._send(None)

    def _send(self, replies: list[Reply | None] | None) -> None:
        try:
            self.requests = next(self.conversation) if replies is None else self.conversation.send(replies)
            self.unfiled += map(self.cache.key, self.requests)
        except StopIteration as finished:
            self.outcome = Outcome(finished.value, tuple(sorted(self.problems)))

    def _has_attempts(self, request: Request) -> bool:
        return self.cache.attempts_at(request) < self.max_attempts

    def missing(self) -> list[Request]:
        """Go as far as the cache allows, and return the requests that are still worth an attempt."""
        while self.outcome is None:
            replies = list(map(self.cache.reply, self.requests))
            unanswered = [request for request, reply in zip(self.requests, replies, strict=True) if reply is None]
            if worth_trying := [request for request in unanswered if self._has_attempts(request)]:
                return worth_trying
            self.problems |= {self.cache.failures[self.cache.key(request)] for request in unanswered}
            self._send(replies)
        return []


def together(conversations: Sequence[Conversation[Any]]) -> Conversation[list[Any]]:
    """One conversation that holds these side by side, with their requests in the same rounds."""
    values: dict[int, Any] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(conversations)))
    while True:
        rounds = {}
        for index, received in replies.items():
            try:
                rounds[index] = conversations[index].send(received)
            except StopIteration as finished:
                values[index] = finished.value
        if not rounds:
            return [values[index] for index in range(len(conversations))]
        answers = iter((yield [request for requests in rounds.values() for request in requests]))
        replies = {index: [next(answers) for _ in requests] for index, requests in rounds.items()}


def run_conversations(
    conversations: Iterable[Conversation[T]], llm: Backend, doing: str, owners: Sequence[str] = ()
) -> list[Outcome[T]]:
    """Run each to its end. Replies are saved as they come, so a kill loses none.

    Args:
        doing: Labels the progress bar.
        owners: The fingerprint of each conversation's interview, under which its replies are filed.
    """
    cache = ReplyCache(digest(llm.identity))
    everyone = [_Progress(conversation, cache, llm.max_attempts) for conversation in conversations]

    def advance(limit: float = math.inf) -> list[Request]:
        requests = _missing(everyone, llm, limit)
        _file(everyone, owners, cache)
        return requests

    if advance() or cache.recall(OPEN_JOBS):
        with _only_copy(cache):
            logger.info(_describe(requests := advance(), llm))
            wanted, is_quiet = {request.digest for request in requests}, not logger.isEnabledFor(logging.INFO)
            with tqdm(total=len(wanted), desc=doing, unit="reply", smoothing=0, mininterval=1, disable=is_quiet) as bar:
                cache.on_saved = bar.update
                while (requests := advance(llm.recall_limit)) or cache.recall(OPEN_JOBS):
                    wanted |= {request.digest for request in requests}
                    bar.total = len(wanted)
                    llm.answer(requests, cache)
    return [progress.outcome for progress in everyone if progress.outcome]


def preview(conversations: Iterable[Conversation[T]], llm: Backend) -> str:
    """Go as far as the cache allows, and describe what would be sent next. Nothing is sent."""
    cache = ReplyCache(digest(llm.identity))
    everyone = [_Progress(conversation, cache, llm.max_attempts) for conversation in conversations]
    return _describe(_missing(everyone, llm), llm)


def file_served(start: Callable[[], Iterable[Conversation[T]]], owners: Sequence[str]) -> None:
    """File the conversations' replies from every server that the cache has heard from. Nothing is sent."""
    for identity in served_identities():
        cache = ReplyCache(identity)
        everyone = [_Progress(conversation, cache, max_attempts=1) for conversation in start()]
        for progress in everyone:
            progress.missing()
        _file(everyone, owners, cache)


def _file(everyone: Sequence[_Progress[T]], owners: Sequence[str], cache: ReplyCache) -> None:
    if owners:
        pairs = zip(owners, everyone, strict=True)
        cache.file((owner, key) for owner, progress in pairs for key in progress.unfiled)
    for progress in everyone:
        progress.unfiled = []


def _missing(everyone: Sequence[_Progress[T]], llm: Backend, limit: float = math.inf) -> list[Request]:
    """With a limit, only the first few conversations go on, so that their next round finds the material still read."""
    requests: dict[str, Request] = {}
    tokens = 0
    for progress in everyone:
        missing = progress.missing()
        if limit < math.inf:
            tokens += sum(map(llm.count_tokens, {request.material for request in missing}))
        if requests and tokens > limit:
            break
        requests |= {request.digest: request for request in missing}
    return list(requests.values())


def _describe(requests: Sequence[Request], llm: Backend) -> str:
    sizes = {text: llm.count_tokens(text) for text in {t for r in requests for t in (r.material, r.task)}}
    tokens = sum(sizes[request.material] + sizes[request.task] for request in requests)
    return (
        f"{len(requests):,} requests, about {tokens:,} prompt tokens, for {llm.settings['name']} at {llm.destination}"
    )


def _only_copy(cache: ReplyCache) -> FileLock:
    """A second copy of the command waits its turn, and then finds the first one's replies in the cache."""
    lock = FileLock(cache_folder() / f"{cache.identity}.lock")
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        logger.warning("Another command is using this model and cache. Waiting for it to finish.")
    return lock
