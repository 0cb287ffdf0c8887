"""The back end for OpenAI's Batch API.

A job is written down before anything is sent, and crossed out once its replies are cached and its remote
files are deleted. So a restart at any moment picks the job up again, and never submits it a second time.
"""

import contextlib
import json
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import openai
from openai.types import Batch

from modeling_dsg.errors import DsgError

from .backend import OPEN_JOBS, Ledger, Request
from .service import SDK_RETRIES, Expectation, Service
from .validation import BadReply

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
ENDPOINT = "/v1/chat/completions"
ENDED = ("completed", "expired", "failed", "cancelled")
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
DAY = 24 * 3600


@dataclass
class Job:
    name: str
    created: float
    tokens: int
    batch_id: str | None = None
    collected: bool = False


class BatchLLM(Service):
    def answer(self, requests: Sequence[Request], ledger: Ledger) -> None:
        with self.connect() as client:
            try:
                BatchRun(self, client, ledger).run(requests)
            except openai.APIConnectionError:
                raise self.unreachable() from None
            except openai.APIStatusError as error:
                reason = self.failure(error.status_code, error.body)
                raise DsgError(f"{reason}. Open jobs go on, and the same command picks them up again.") from None


class BatchRun:
    def __init__(self, service: Service, client: openai.OpenAI, ledger: Ledger) -> None:
        self.service, self.client, self.ledger = service, client, ledger
        self.jobs = [Job(*fields) for fields in ledger.recall(OPEN_JOBS) or []]
        self.queue_limit = service.options.queue_tokens

    def run(self, requests: Sequence[Request]) -> None:
        for job in [job for job in self.jobs if job.batch_id is None]:
            job.batch_id = self._find(job)
            if job.batch_id is None:
                self._clear(job, [])
        self._save()
        by_key = {self.ledger.key(request): request for request in requests}
        submitted = {key for job in self.jobs for key in self._expectations(job)}
        waiting = deque(key for key in by_key if key not in submitted)
        pause = FIRST_WAIT
        while waiting or self.jobs:
            while self._submit_next(waiting, by_key):
                pause = FIRST_WAIT
            for job in list(self.jobs):
                waiting.extend(key for key in self._poll(job) if key in by_key)
            if self.jobs:
                time.sleep(pause)
                pause = min(1.5 * pause, LONGEST_WAIT)

    def _save(self) -> None:
        self.ledger.remember(OPEN_JOBS, [astuple(job) for job in self.jobs])

    def _expectations(self, job: Job) -> dict[str, Expectation]:
        return {key: Expectation(*fields) for key, fields in self.ledger.recall(job.name).items()}

    def _submit_next(self, waiting: deque[str], by_key: dict[str, Request]) -> bool:
        """Submit as many requests as one file and the account's queue can take, if any."""
        room = self.queue_limit - sum(job.tokens for job in self.jobs)
        lines: dict[str, bytes] = {}
        tokens = size = 0
        while waiting and len(lines) < MAX_REQUESTS:
            body = self.service.body(by_key[waiting[0]])
            line = json.dumps(
                {"custom_id": waiting[0], "method": "POST", "url": ENDPOINT, "body": body}, ensure_ascii=False
            ).encode()
            cost = self.service.count_tokens(json.dumps(body, ensure_ascii=False))
            if cost > self.queue_limit:
                raise DsgError(
                    f"One request of about {cost:,} tokens does not fit a batch queue of {self.queue_limit:,}. "
                    "Wait for the account's other jobs, raise --queue-tokens, or lower --context."
                )
            if tokens + cost > room or size + len(line) + 1 > MAX_BYTES:
                break
            lines[waiting.popleft()] = line
            tokens, size = tokens + cost, size + len(line) + 1
        if not lines:
            return False
        job = Job(f"dsg-{uuid.uuid4().hex}", time.time(), tokens)
        self.ledger.remember(job.name, {key: astuple(Expectation.of(by_key[key])) for key in lines})
        self.jobs.append(job)
        self._save()
        job.batch_id = self._create(job, b"\n".join(lines.values()) + b"\n")
        self._save()
        return True

    def _create(self, job: Job, content: bytes) -> str:
        file = self.client.files.create(file=(f"{job.name}.jsonl", content), purpose="batch")
        # A call that seems to fail may have gone through, so the SDK must not repeat it unchecked.
        create = self.client.with_options(max_retries=0).batches.create
        attempt = 0
        while True:
            try:
                return create(
                    input_file_id=file.id,
                    endpoint=ENDPOINT,  # type: ignore[arg-type]
                    completion_window="24h",
                    metadata={"dsg_job": job.name},
                ).id
            except (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError):
                time.sleep(FIRST_WAIT * 2**attempt)
                if found := self._find(job):
                    return found
                if (attempt := attempt + 1) > SDK_RETRIES:
                    raise
            except openai.APIStatusError:
                self._clear(job, [file.id])
                raise

    def _find(self, job: Job) -> str | None:
        for batch in self.client.batches.list(limit=100):
            if (batch.metadata or {}).get("dsg_job") == job.name:
                return batch.id
            # The list runs from new to old. A day allows for a wrong clock.
            if batch.created_at < job.created - DAY:
                break
        return None

    def _poll(self, job: Job) -> list[str]:
        """Collect the job if it has ended. Returns the requests that it never got to."""
        try:
            batch = self.client.batches.retrieve(job.batch_id or "")
        except openai.NotFoundError:
            raise DsgError(
                f"{self.service.destination} does not know the open job {job.batch_id}. "
                "Set OPENAI_API_KEY to a key of the project that submitted it."
            ) from None
        if batch.status not in ENDED:
            return []
        untried: list[str] = []
        fault = None
        if not job.collected:
            untried, fault = self._collect(job, batch)
            job.collected = True
            self._save()
        self._clear(job, [batch.input_file_id, batch.output_file_id, batch.error_file_id])
        if fault:
            raise fault
        return untried

    def _results(self, batch: Batch) -> Iterator[dict[str, Any]]:
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            # The service drops result files after 30 days.
            with contextlib.suppress(openai.NotFoundError):
                for line in self.client.files.content(file_id).content.splitlines():
                    with contextlib.suppress(json.JSONDecodeError):
                        yield json.loads(line)

    def _collect(self, job: Job, batch: Batch) -> tuple[list[str], DsgError | None]:
        """Keep every good reply, even beside a fault that ends the run."""
        unanswered = self._expectations(job)
        asked, replies, fault = len(unanswered), {}, None
        for result in self._results(batch):
            key, response = result.get("custom_id"), result.get("response")
            if key not in unanswered or not response:
                continue
            expected = unanswered.pop(key)
            try:
                if response["status_code"] != 200:
                    raise BadReply(self.service.failure(response["status_code"], response.get("body")))
                replies[key] = self.service.checked_reply(response.get("body"), expected, self.ledger)
            except BadReply as problem:
                self.ledger.reject(key, str(problem))
            except DsgError as error:
                fault = error
        self.ledger.accept(replies)

        codes = {error.code or "" for error in (batch.errors and batch.errors.data) or []}
        if "token_limit_exceeded" in codes:
            self.queue_limit = min(self.queue_limit, sum(job.tokens for job in self.jobs)) // 2
        elif batch.status in ("failed", "cancelled"):
            outcome = f"{batch.status} {', '.join(sorted(codes))}".strip()
            fault = DsgError(f"Batch job {batch.id} {outcome}. Finished replies are kept; run again for the rest.")
        elif len(unanswered) == asked or batch.status != "expired":
            # Only an expiry that made progress is no failed attempt. That bounds the resubmissions.
            for key in unanswered:
                self.ledger.reject(key, f"no reply in a batch job that {batch.status}")
            return [], fault
        return list(unanswered), fault

    def _clear(self, job: Job, file_ids: list[str | None]) -> None:
        # An upload that was cut short or repeated is known only by its name.
        strays = [file.id for file in self.client.files.list(purpose="batch") if file.filename == f"{job.name}.jsonl"]
        for file_id in filter(None, {*file_ids, *strays}):
            with contextlib.suppress(openai.NotFoundError):
                self.client.files.delete(file_id)
        self.jobs.remove(job)
        self._save()
        self.ledger.remember(job.name, None)
