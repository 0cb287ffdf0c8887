"""The back end that calls Chat Completions, a few requests at a time."""

import contextlib
import json
import time
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import openai

from modeling_dsg.errors import DsgError

from .cache import OPEN_JOBS, ReplyCache
from .connection import OTHER
from .request import BadReply, FinalBadReply, Request
from .service import Service, fewest_tokens, prompt_tokens

# A server that fails this often in a row, after the SDK's retries, is down.
MAX_ERRORS_IN_A_ROW = 25
# So many failures in a row that no retry can mend are the fault of a setting, and not of one prompt.
MAX_FINAL_IN_A_ROW = 8
# How long Ctrl-C waits for the replies that are under way, and paid for.
GRACE_SECONDS = 2.0
_NOT_JSON = (json.JSONDecodeError, UnicodeDecodeError, RecursionError)


class DirectLLM(Service):
    def answer(self, requests: Sequence[Request], cache: ReplyCache) -> None:
        if cache.recall(OPEN_JOBS):
            raise DsgError(f"A batch job is still open. Collect it first, with --llm openai-batch:{self.model}.")
        with self.begin_round() as client:
            run = DirectRun(self, client, cache, self.worth_caching(requests))
            # One request writes a shared material to the server's cache, before the others read it there.
            writers = {request.material: request for request in requests if request.material in run.cached}
            run.send(list(writers.values()))
            run.send([request for request in requests if writers.get(request.material) is not request])


class DirectRun:
    def __init__(self, service: Service, client: openai.OpenAI, cache: ReplyCache, cached: set[str]) -> None:
        self.service, self.client, self.cache, self.cached = service, client, cache, cached
        self.arrivals: SimpleQueue[tuple[Request, Future[Any]]] = SimpleQueue()
        self.under_way = self.errors_in_a_row = self.final_in_a_row = 0

    def send(self, requests: Sequence[Request]) -> None:
        waiting = iter(requests)
        fault: DsgError | None = None
        try:
            while True:
                # After a fault nothing new is sent, but what is under way is paid for, and so is kept.
                for request in islice(waiting, 0 if fault else self.service.options.concurrency - self.under_way):
                    self._start(request)
                if not self.under_way:
                    break
                try:
                    # On Windows, Ctrl-C cannot end a wait that has no time limit.
                    self._receive(1.0)
                except DsgError as error:
                    fault = fault or error
        except KeyboardInterrupt:
            deadline = time.monotonic() + GRACE_SECONDS
            while self.under_way and time.monotonic() < deadline:
                with contextlib.suppress(DsgError):
                    self._receive(0.1)
            raise
        if fault:
            raise fault

    def _start(self, request: Request) -> None:
        body = self.service.body(request, self.cache.attempts_at(request) > 0, request.material in self.cached)

        def work() -> None:
            outcome: Future[Any] = Future()
            try:
                outcome.set_result(self._complete(request, body))
            except Exception as error:  # It is raised again in the main thread.
                outcome.set_exception(error)
            self.arrivals.put((request, outcome))

        self.under_way += 1
        # A pool's threads would keep the process alive for as long as a server hangs.
        Thread(target=work, daemon=True).start()

    def _call(self, body: dict[str, Any]) -> Any:
        # The raw reply, so that direct calls and batch results pass through the same checks.
        return json.loads(self.client.chat.completions.with_raw_response.create(**body).content)

    def _complete(self, request: Request, body: dict[str, Any]) -> Any:
        completion = self._call(body)
        # A prompt that lost only a little shows in a count at a round context size that padding cannot raise.
        counted = prompt_tokens(completion)
        if self.service.provider is OTHER and counted > 1000 and (counted + 8) % 1024 <= 16:
            padded = [{"role": "user", "content": request.prompt + " and" * 64}]
            # A server that rejects the probe does not cut in silence, and the reply is paid for.
            with contextlib.suppress(openai.APIError, *_NOT_JSON):
                if prompt_tokens(self._call(body | {"messages": padded, "max_tokens": 1})) < counted + 32:
                    raise self.service.truncation(counted)
        return completion

    def _receive(self, seconds: float) -> None:
        try:
            request, outcome = self.arrivals.get(timeout=seconds)
        except Empty:
            return
        self.under_way -= 1
        if (reply := self._reply(request, outcome)) is None:
            return
        self.cache.enter([(request, reply)])
        self.final_in_a_row = self.final_in_a_row + 1 if isinstance(reply, FinalBadReply) else 0
        if self.final_in_a_row >= MAX_FINAL_IN_A_ROW:
            raise DsgError(f"Request after request failed: {reply}. Finished replies are kept.")
        if self.errors_in_a_row >= MAX_ERRORS_IN_A_ROW + self.service.options.concurrency:
            raise DsgError(f"{reply}, again and again. Finished replies are kept; run again later.")

    def _reply(self, request: Request, outcome: Future[Any]) -> str | BadReply | None:
        try:
            completion = outcome.result()
        except _NOT_JSON:
            return BadReply("malformed reply: not JSON")
        except openai.APITimeoutError:
            return FinalBadReply(f"no reply in {self.service.options.timeout:g} seconds; raise --timeout")
        except openai.APIConnectionError:
            raise self.service.unreachable() from None
        except openai.APIStatusError as error:
            self.errors_in_a_row += error.status_code not in (400, 422)
            return self.service.failure(error.status_code, error.body)
        self.errors_in_a_row = 0
        return self.service.text_of(completion, fewest_tokens(request), self.cache)
