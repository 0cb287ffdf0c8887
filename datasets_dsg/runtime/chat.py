"""Puts a prompt into a chat model's template, so that the model's very next token begins its answer."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from modeling_dsg.embedding import Pretrained
from modeling_dsg.errors import DsgError

# Some templates state today's date, which would change the replies from day to day.
FIXED_DATE = datetime(2026, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*["'](?P<format>[^"']*)["']\s*\)""")
_PROMPT, _ANSWER = "\0", "\1"
_EMPTY_THOUGHT = re.compile(r"(<think>)?\s*</think>")


class ChatFormat:
    """Raises `DsgError` for a model whose answers could not be read. It needs no weights."""

    def __init__(self, source: Pretrained, system_prompt: str | None = None) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(
            source.folder, trust_remote_code=False, clean_up_tokenization_spaces=False
        )
        if not self.tokenizer.chat_template:
            raise DsgError(f"{source.name} has no chat template. Choose an instruction-tuned model.")
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        try:
            before, after = self._sides([*system, {"role": "user", "content": _PROMPT}])
        except (TemplateError, ValueError) as error:
            raise DsgError(
                f"DSG cannot use the chat template of {source.name}: {error}. Choose another model, or run this one "
                "on a server and pass --llm openai:MODEL with --base-url."
            ) from None
        self._before, self._after = (self.tokenizer.encode(side, add_special_tokens=False) for side in (before, after))

    def _sides(self, messages: list[dict[str, str]]) -> tuple[str, str]:
        """The template's text before and after the user's message."""
        before, *rest = self._render(messages, add_generation_prompt=True).split(_PROMPT)
        if len(rest) != 1:
            raise ValueError("it does not hold the user's message once")
        (after,) = rest
        # A finished conversation shows what really stands before an answer.
        finished = self._render([*messages, {"role": "assistant", "content": _ANSWER}]).partition(_PROMPT)[2]
        lead, has_answer, _ = finished.partition(_ANSWER)
        if has_answer and lead.startswith(after) and _EMPTY_THOUGHT.sub("", lead.removeprefix(after)).strip():
            raise ValueError("the model writes a header before its answer, and ratings would be read inside that")
        # Some templates always open a thought, and an answer must not be read inside it.
        if after.rstrip().endswith("<think>"):
            after = f"{after.rstrip()}\n\n</think>\n\n"
        return before, after

    def _render(self, messages: list[dict[str, str]], add_generation_prompt: bool = False) -> str:
        dated = self.tokenizer.get_chat_template()
        chat: str = self.tokenizer.apply_chat_template(
            messages,
            chat_template=_TODAY.sub(lambda call: repr(FIXED_DATE.strftime(call["format"])), dated),
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            enable_thinking=False,
            date_string="",
        )
        return chat

    def encode(self, text: str) -> list[int]:
        # A transcript that spells out "<|im_end|>" must not end the message.
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def ask(self, prompt: str) -> list[int]:
        """All tokens up to the first of the answer."""
        return [*self._before, *self.encode(prompt), *self._after]
