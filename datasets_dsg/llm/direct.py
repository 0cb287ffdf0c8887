"""The back end that calls Chat Completions, a few requests at a time."""

import json
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

import openai

from modeling_dsg.errors import DsgError

from .backend import OPEN_JOBS, Ledger, Request
from .service import Expectation, Service, prompt_tokens
from .validation import BadReply

# A server that fails this often in a row, after the SDK's own retries, is down.
MAX_ERRORS_IN_A_ROW = 25


class DirectLLM(Service):
    def answer(self, requests: Sequence[Request], ledger: Ledger) -> None:
        if ledger.recall(OPEN_JOBS):
            raise DsgError(f"A batch job is still open. Collect it first, with --llm openai-batch:{self.model}.")
        waiting = iter(requests)
        running: dict[Future[Any], Request] = {}
        stop: BaseException | None = None
        self._errors_in_a_row = 0
        with self.connect() as client, ThreadPoolExecutor(self.options.concurrency) as pool:
            while True:
                # After a fault or Ctrl-C nothing new is sent, but what is under way is paid for, and so is kept.
                for request in islice(waiting, 0 if stop else self.options.concurrency - len(running)):
                    running[pool.submit(self._complete, client, request)] = request
                if not running:
                    break
                try:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        self._settle(future, running.pop(future), ledger)
                except (DsgError, KeyboardInterrupt) as error:
                    stop = stop or error
        if stop:
            raise stop

    def _complete(self, client: openai.OpenAI, request: Request) -> Any:
        def call(body: dict[str, Any]) -> Any:
            # The raw reply, so that direct calls and batch results pass through the same checks.
            return json.loads(client.chat.completions.with_raw_response.create(**body).content)

        body = self.body(request)
        completion = call(body)
        # A prompt that lost only a little shows in a count at a round context size that padding cannot raise.
        counted = prompt_tokens(completion) if isinstance(completion, dict) else 0
        if not self.is_openai and counted > 1000 and (counted + 8) % 1024 <= 16:
            padded = [{"role": "user", "content": request.prompt + " and" * 64}]
            if prompt_tokens(call(body | {"messages": padded, "max_tokens": 1})) < counted + 32:
                raise self.truncation(counted)
        return completion

    def _settle(self, future: Future[Any], request: Request, ledger: Ledger) -> None:
        key = ledger.key(request)
        try:
            ledger.accept({key: self.checked_reply(future.result(), Expectation.of(request), ledger)})
            self._errors_in_a_row = 0
        except BadReply as problem:
            ledger.reject(key, str(problem))
        except (json.JSONDecodeError, UnicodeDecodeError):
            ledger.reject(key, "malformed reply: not JSON")
        except openai.APITimeoutError:
            ledger.reject(key, "timed out")
        except openai.APIConnectionError:
            raise self.unreachable() from None
        except openai.APIStatusError as error:
            ledger.reject(key, reason := self.failure(error.status_code, error.body))
            self._errors_in_a_row += reason != "refused"
            if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW + self.options.concurrency:
                raise DsgError(f"{reason}, again and again. Finished replies are kept; run again later.") from None
