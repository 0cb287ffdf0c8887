"""What a language model is asked, and the check that every reply must pass."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from .store import digest

Kind = Literal["text", "json", "choice", "state"]
# By kind: a string, a JSON value, one probability for each option, or the model's last hidden state.
Reply = Any


class BadReply(Exception):
    """Says what is wrong with a reply. It never quotes the reply."""


class FinalBadReply(BadReply):
    """Asking again would fail in the same way."""


@dataclass(frozen=True)
class Request:
    """One prompt: `material`, which several requests may share, and then a `task`.

    Only a back end that `reads_probabilities` answers the kinds "choice" and "state".
    """

    kind: Kind
    material: str
    task: str
    # The words that a local model's reply starts with. A text reply includes them.
    opening: str = ""
    # For a choice: what may follow the opening. None may be the start of another, so write "1]" and "12]".
    options: tuple[str, ...] = ()
    # For JSON: a server is held to this schema if it can be.
    schema: Mapping[str, Any] | None = field(default=None, hash=False)
    # Turns the reply into what the caller receives, or raises `BadReply` to have it asked for again.
    check: Callable[[Any], Any] | None = field(default=None, compare=False)
    # For a local model that writes. The budget defaults to the back end's.
    max_tokens: int | None = None
    repetition_penalty: float = 1.0
    # The digest under which an earlier release cached this very request.
    cached_as: str = ""

    @property
    def prompt(self) -> str:
        return f"{self.material}\n\n{self.task}"

    @property
    def is_written(self) -> bool:
        return self.kind in ("text", "json")

    @cached_property
    def digest(self) -> str:
        decoding = (self.max_tokens, self.repetition_penalty)
        return self.cached_as or digest(self.kind, self.prompt, self.opening, self.options, self.schema, decoding)

    def checked(self, reply: Reply) -> Reply:
        try:
            if isinstance(reply, str):
                reply = _checked_text(reply)
                if self.kind == "json":
                    # Servers that ignore the schema tend to wrap the object in a code fence.
                    reply = json.loads(reply.removeprefix("```json").strip("`"))
                    # An escape can spell half a character, too.
                    json.dumps(reply, ensure_ascii=False).encode()
            return self.check(reply) if self.check else reply
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise BadReply(f"malformed reply: not the {'JSON' if self.kind == 'json' else 'text'} asked for") from None


def _checked_text(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise BadReply("empty reply")
    # Half a character could be written to no file.
    text.encode()
    return text.strip()
