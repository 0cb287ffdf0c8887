"""Drives many interviews through a back end, asking only for what the cache lacks."""

import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from modeling_dsg.store import cache_folder

from ..summaries.reading import Reading
from .backend import OPEN_JOBS, Backend, Ledger, Reply, Request


@dataclass
class Progress:
    """Where one interview stands: waiting for a round of `requests`, or finished with a `reading`."""

    steps: Generator[list[Request], list[Reply | None], Reading]
    requests: list[Request] = field(init=False)
    reading: Reading | None = None
    problems: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.requests = next(self.steps)

    def missing(self, ledger: Ledger, max_attempts: int) -> list[Request]:
        """Go as far as the cache allows, and return the requests that are still worth an attempt."""
        while self.reading is None:
            keys = list(map(ledger.key, self.requests))
            replies = list(map(ledger.reply, keys))
            unanswered = {
                k: request for k, request, reply in zip(keys, self.requests, replies, strict=True) if reply is None
            }
            if worth_trying := [request for key, request in unanswered.items() if ledger.attempts[key] < max_attempts]:
                return worth_trying
            self.problems |= {ledger.failures[key] for key in unanswered}
            try:
                self.requests = self.steps.send(replies)
            except StopIteration as finished:
                self.requests, self.reading = [], finished.value
        return []


def missing_requests(interviews: Sequence[Progress], llm: Backend, ledger: Ledger) -> list[Request]:
    wanted = (request for interview in interviews for request in interview.missing(ledger, llm.max_attempts))
    return list({request.digest: request for request in wanted}.values())


def describe(requests: Sequence[Request], llm: Backend) -> str:
    sizes = {text: llm.count_tokens(text) for text in {t for r in requests for t in (r.material, r.task)}}
    tokens = sum(sizes[request.material] + sizes[request.task] for request in requests)
    return (
        f"{len(requests):,} requests, about {tokens:,} prompt tokens, for {llm.settings['name']} at {llm.destination}"
    )


def finish(interviews: Sequence[Progress], llm: Backend) -> None:
    """Run until every interview has a reading. Replies are saved as they come, so a kill loses none."""
    ledger = Ledger(llm.identity)
    if not missing_requests(interviews, llm, ledger) and not ledger.recall(OPEN_JOBS):
        return
    with _only_copy(ledger):
        while (requests := missing_requests(interviews, llm, ledger)) or ledger.recall(OPEN_JOBS):
            print(describe(requests, llm), file=sys.stderr)
            with tqdm(total=len(requests), desc="Summarising", unit="reply", smoothing=0, mininterval=1) as bar:
                ledger.on_outcomes = bar.update
                llm.answer(requests, ledger)


def _only_copy(ledger: Ledger) -> FileLock:
    """A second copy of the command waits its turn, and then finds the first one's replies in the cache."""
    lock = FileLock(cache_folder() / f"{ledger.identity}.lock")
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        print("Another command is using this model and cache. Waiting for it to finish.", file=sys.stderr)
    return lock
