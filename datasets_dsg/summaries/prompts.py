"""Turns a prompts file and a transcript into requests. No label, id or file name is within reach here."""

import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import Scale
from modeling_dsg.store import digest

from ..llm import Request
from .validation import checked_ratings, checked_summary, ratings_schema

BUILT_IN = Path(__file__).with_name("prompts.toml")
# Each stage's summary may be longer than the one before.
LENGTHS = dict(zip(SUMMARY_COLUMNS, (0.6, 0.75, 0.75, 1.0), strict=True))


@dataclass(frozen=True)
class Passage:
    """Consecutive turns of a transcript, as a prompt shows them."""

    text: str
    turns: tuple[int, ...]


def load_prompts(source: str | Path | Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Read the built-in prompts, a file, or the table that a checkpoint holds."""
    built_in = tomllib.loads(BUILT_IN.read_text("utf-8"))
    if source is None:
        return built_in
    if isinstance(source, Mapping):
        return dict(source)
    try:
        table = tomllib.loads(Path(source).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DsgError(f"{source} could not be read as TOML ({error}). Start from a copy of {BUILT_IN}.") from None
    if problems := list(_differences(table, built_in, "")):
        raise DsgError(f"{source}: {'; '.join(problems)}. Compare it with {BUILT_IN}.")
    return table


def _differences(given: Any, expected: Any, key: str) -> Iterator[str]:
    if type(given) is not type(expected):
        yield f"{key} is missing or of the wrong type"
    elif isinstance(expected, dict):
        for name, value in expected.items():
            yield from _differences(given.get(name), value, f"{key}.{name}".lstrip("."))
        yield from (f"{key}.{name} is not a prompt".lstrip(".") for name in given.keys() - expected.keys())
    elif isinstance(expected, list):
        if len(given) != len(expected) or not all(isinstance(word, str) and word for word in given):
            yield f"{key} needs {len(expected)} strings"
    else:
        known = {"scale", *Template(expected).get_identifiers()}
        if not Template(given).is_valid() or not known.issuperset(Template(given).get_identifiers()):
            yield f"{key} can fill in only {', '.join('$' + name for name in sorted(known))}"


def _keyed(request: Request, kind: str, length: float = 1.0, items: Sequence[str] = ()) -> Request:
    """With the cache key that the first release gave it."""
    return replace(request, cached_as=digest(kind, request.prompt, request.opening, length, request.options, items))


class Prompter:
    """The requests for interviews of one language and scale."""

    def __init__(self, prompts: Mapping[str, Any], language: str, scale: Scale, max_tokens: int) -> None:
        self.max_tokens = max_tokens
        self.words = prompts[language]
        self.ratings = prompts["ratings"]
        self.impression = prompts["impression"]
        self.scale = scale

    def _fill(self, template: str, **values: object) -> str:
        return Template(template).safe_substitute(values, scale=self.scale.title)

    def line(self, turn: int, text: str, from_interviewer: bool) -> str:
        # One line a turn, so that nobody's words can pose as another turn.
        label = self.words["interviewer"] if from_interviewer else f"[{turn}] {self.words['participant']}"
        return f"{label}: {' '.join(text.split())}"

    def transcript(self, lines: Sequence[str]) -> str:
        return "\n".join([self.words["transcript"], *lines])

    def notes(self, summaries: Sequence[str]) -> str:
        return "\n".join([self.words["notes"], *(f"- {' '.join(summary.split())}" for summary in summaries)])

    def summary(self, column: str, material: str) -> Request:
        stage, _, outcome = column.removeprefix("summary_").partition("_")
        domains = ", ".join(self.words["domains"][item] for item in self.scale.items)
        task = self._fill(self.words[stage], outcome=self.words.get(outcome), domains=domains)
        rules = self._fill(self.words["rules"])
        request = Request("text", material, f"{rules}\n{task}", self.words["opening"], check=checked_summary)
        budget = math.ceil(self.max_tokens * LENGTHS[column])
        return _keyed(replace(request, max_tokens=budget, repetition_penalty=1.15), "summary", LENGTHS[column])

    def all_ratings(self, passage: Passage) -> Request:
        items = "\n".join(f"{item}: {self.ratings['symptoms'][item]}" for item in self.scale.items)
        task = self._fill(self.ratings["task"], items=items, max_score=self.scale.max_score)
        schema = ratings_schema(self.scale.items, passage.turns)
        check = partial(checked_ratings, items=self.scale.items, turns=passage.turns)
        request = Request("json", passage.text, task, schema=schema, check=check)
        return _keyed(request, "ratings", items=self.scale.items)

    def item_questions(self, passage: Passage) -> list[Request]:
        """Presence and then frequency, for each item in turn."""
        requests = [
            Request(
                "choice",
                passage.text,
                self._fill(self.ratings[question], symptom=self.ratings["symptoms"][item]),
                self.ratings["opening"],
                options=tuple(self.ratings[f"{question}_words"]),
            )
            for item in self.scale.items
            for question in ("presence", "frequency")
        ]
        return [_keyed(request, "choice") for request in requests]

    def overall_questions(self, passage: Passage) -> list[Request]:
        asked = zip(self.impression["questions"], self.impression["openings"], strict=True)
        return [_keyed(Request("state", passage.text, *question), "impression") for question in asked]
