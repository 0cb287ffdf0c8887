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

from .cache import OPEN_JOBS, ReplyCache
from .connection import NO_CREDIT, SDK_RETRIES
from .request import BadReply, Request
from .service import Service, fewest_tokens

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
ENDPOINT = "/v1/chat/completions"
ENDED = ("completed", "expired", "failed", "cancelled")
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
DAY = 24 * 3600
# The service deletes an abandoned job's files by itself. A job has a day to run, and its replies a week to be fetched.
INPUT_LIFETIME, OUTPUT_LIFETIME = 2 * DAY, 7 * DAY


@dataclass
class Job:
    name: str
    created: float
    tokens: int
    batch_id: str | None = None
    collected: bool = False


class BatchLLM(Service):
    def answer(self, requests: Sequence[Request], cache: ReplyCache) -> None:
        with self.begin_round() as client:
            try:
                BatchRun(self, client, cache, requests).run()
            except openai.APIConnectionError:
                raise self.unreachable() from None
            except openai.APIStatusError as error:
                reason = self.failure(error.status_code, error.body) or f"{self.destination} rejected the job"
                raise DsgError(f"{reason}. Open jobs go on, and the same command picks them up again.") from None


class BatchRun:
    def __init__(self, service: Service, client: openai.OpenAI, cache: ReplyCache, requests: Sequence[Request]) -> None:
        self.service, self.client, self.cache = service, client, cache
        self.requests = {cache.key(request): request for request in requests}
        self.cached = service.worth_caching(requests)
        self.jobs = [Job(*fields) for fields in cache.recall(OPEN_JOBS) or []]
        self.queue_limit = service.options.queue_tokens

    def run(self) -> None:
        for job in [job for job in self.jobs if job.batch_id is None]:
            job.batch_id = self._find(job)
            if job.batch_id is None:
                self._clear(job, [])
        self._save()
        submitted = {key for job in self.jobs for key in self._fewest_tokens(job)}
        waiting = deque(key for key in self.requests if key not in submitted)
        pause = FIRST_WAIT
        while waiting or self.jobs:
            while self._submit_next(waiting):
                pause = FIRST_WAIT
            for job in list(self.jobs):
                waiting.extend(key for key in self._poll(job) if key in self.requests)
            if self.jobs:
                time.sleep(pause)
                pause = min(1.5 * pause, LONGEST_WAIT)

    def _save(self) -> None:
        self.cache.remember(OPEN_JOBS, [astuple(job) for job in self.jobs])

    def _fewest_tokens(self, job: Job) -> dict[str, int]:
        """By the key of each of the job's requests. The first release noted more fields before this one."""
        return {key: fields[-1] for key, fields in self.cache.recall(job.name).items()}

    def _submit_next(self, waiting: deque[str]) -> bool:
        """Submit as many requests as one file and the account's queue can take, if any."""
        room = self.queue_limit - sum(job.tokens for job in self.jobs)
        lines: dict[str, bytes] = {}
        tokens = size = 0
        while waiting and len(lines) < MAX_REQUESTS:
            request = self.requests[waiting[0]]
            body = self.service.body(request, self.cache.attempts_at(request) > 0, request.material in self.cached)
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
        self.cache.remember(job.name, {key: [fewest_tokens(self.requests[key])] for key in lines})
        self.jobs.append(job)
        self._save()
        job.batch_id = self._create(job, b"\n".join(lines.values()) + b"\n")
        self._save()
        return True

    def _create(self, job: Job, content: bytes) -> str:
        file = self.client.files.create(
            file=(f"{job.name}.jsonl", content),
            purpose="batch",
            expires_after={"anchor": "created_at", "seconds": INPUT_LIFETIME},
        )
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
                    output_expires_after={"anchor": "created_at", "seconds": OUTPUT_LIFETIME},
                ).id
            except (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError) as error:
                if NO_CREDIT.search(str(error)):
                    self._clear(job, [file.id])
                    raise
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
                f"Set {self.service.endpoint.key_variable} to a key of the project that submitted it."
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
            # The files may have expired.
            with contextlib.suppress(openai.NotFoundError):
                for line in self.client.files.content(file_id).content.splitlines():
                    with contextlib.suppress(ValueError, RecursionError):
                        yield json.loads(line)

    def _collect(self, job: Job, batch: Batch) -> tuple[list[str], DsgError | None]:
        """Keep every good reply, even beside a fault that ends the run."""
        unanswered = self._fewest_tokens(job)
        asked, replies, fault = len(unanswered), {}, None
        for result in self._results(batch):
            key, response = result.get("custom_id"), result.get("response")
            if key not in unanswered or not response:
                continue
            fewest = unanswered.pop(key)
            try:
                if response["status_code"] == 200:
                    replies[key] = self.service.text_of(response.get("body"), fewest, self.cache)
                elif failure := self.service.failure(response["status_code"], response.get("body")):
                    replies[key] = failure
            except DsgError as error:
                fault = error
        self.cache.enter((self.requests[key], reply) for key, reply in replies.items() if key in self.requests)
        # Another command's replies are checked when it reads them.
        self.cache.save({k: reply for k, reply in replies.items() if k not in self.requests and isinstance(reply, str)})

        codes = {error.code or "" for error in (batch.errors and batch.errors.data) or []}
        if "token_limit_exceeded" in codes:
            self.queue_limit = min(self.queue_limit, sum(job.tokens for job in self.jobs)) // 2
        elif batch.status in ("failed", "cancelled"):
            outcome = f"{batch.status} {', '.join(sorted(codes))}".strip()
            fault = DsgError(f"Batch job {batch.id} {outcome}. Finished replies are kept; run again for the rest.")
        elif len(unanswered) == asked or batch.status != "expired":
            # Only an expiry that made progress is no failed attempt. That bounds the resubmissions.
            for key in unanswered:
                self.cache.reject(key, BadReply(f"no reply in a batch job that {batch.status}"))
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
        self.cache.remember(job.name, None)
