"""Which language model is used, and how. Each field is an option of `dsg summarize`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REMOTE_PREFIXES = ("openai:", "openai-batch:")
PRECISIONS = ("int8", "float32", "bfloat16", "float16")


@dataclass(frozen=True)
class LLMOptions:
    # A Hub name or folder, "openai:MODEL" or "openai-batch:MODEL".
    llm: str
    revision: str | None = None
    base_url: str | None = None
    context: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    concurrency: int = 8
    queue_tokens: int = 2_000_000
    # A prompts file, or the table read from one.
    prompts: str | Path | Mapping[str, Any] | None = None
    # Whether the LLM sees the interviewer's questions.
    questions: bool = True
    # For a model in this process, one of `PRECISIONS`. None chooses by the device and the model's size.
    precision: str | None = None
    # The seconds that a server may take over one call.
    timeout: float = 600.0

    @property
    def is_remote(self) -> bool:
        return self.llm.startswith(REMOTE_PREFIXES)
