"""Summaries by the first release's prompts, for the checkpoints and prompts files that hold them.

They are written from the whole transcript and cite nothing. Each request is word for word what that release sent,
under the key that it was cached with, so a checkpoint gets the inputs it was trained on and nothing is paid for twice.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import get_scale

from ..languages.identify import HAN, prompt_language
from ..record import Interview, Turn
from ..runtime.backend import Backend
from ..runtime.batching import runs
from ..runtime.request import BadReply, Request
from ..runtime.rounds import Conversation, together
from ..runtime.store import digest
from ..runtime.transcript import Layout, Passage
from . import ratings
from .prompts import Prompts, fill

# Each summary's share of the token budget.
LENGTHS = dict(zip(SUMMARY_COLUMNS, (0.6, 0.75, 0.75, 1.0), strict=True))
REPETITION_PENALTY = 1.15
_KINDS_IN_KEYS = {"text": "summary", "json": "ratings", "choice": "choice", "state": "impression"}
# A summary speaks of the participant. A reply that starts by speaking of itself, or to its reader, is not one.
_NO_SUMMARY = re.compile(
    r"""\W*(?:(?:i['’]m|i\ am)\ (?:\w+\ )?(?:sorry|unable|not\ able)|sorry\b|as\ an\ ai\b|i\ apologi[sz]e
        |(?:unfortunately,\ )?i\ (?:can['’]?t|cannot|can\ not|won['’]t|will\ not|must\ decline)|error\b|please\b
        |it\ sounds\ like\ you|请|(?:很|非常)?抱歉|对不起|我(?:无法|不能)|作为(?:一个)?\s*(?:ai|人工智能))""",
    re.IGNORECASE | re.VERBOSE,
)


def _checked_summary(text: str) -> str:
    if _NO_SUMMARY.match(text):
        raise BadReply("refused")
    if text.startswith(("{", "```")):
        raise BadReply("malformed reply: code or JSON in place of prose")
    return text


def _keyed(request: Request, length: float = 1.0, items: Sequence[str] = ()) -> Request:
    kind = _KINDS_IN_KEYS[request.kind]
    return replace(request, cached_as=digest(kind, request.prompt, request.opening, length, request.options, items))


class Format1Writer:
    def __init__(self, interview: Interview, prompts: Prompts, llm: Backend, questions: bool) -> None:
        self.prompts, self.words, self.llm = prompts, prompts[prompt_language(interview.texts)], llm
        self.scale = get_scale("phq8" if interview.scale == "phq8" else "phq9")
        nothing = Passage("", ())
        tasks = [self._summary(column, "") for column in SUMMARY_COLUMNS] + self._ratings(nothing)
        self.room = llm.prompt_limit - self._count(max((request.prompt for request in tasks), key=len))
        layout = Layout(self.words["transcript"], f"{self.words['interviewer']}:", f"{self.words['participant']}:")
        turns = interview.turns if questions else list(map(Turn, interview.texts))
        self.passages = layout.split(turns, self._count, self.room)

    def rate(self) -> Conversation[ratings.Ratings | None]:
        return ratings.merged((yield from together([ratings.ask(self._ratings(part)) for part in self.passages])))

    def write(self) -> Conversation[dict[str, str | None]]:
        texts = yield from together(list(map(self._write, SUMMARY_COLUMNS)))
        return dict(zip(SUMMARY_COLUMNS, texts, strict=True))

    def _write(self, column: str) -> Conversation[str | None]:
        """Summarise each passage, and then the summaries, until one is left."""
        materials = [passage.text for passage in self.passages]
        while True:
            replies = yield [self._summary(column, material) for material in materials]
            if None in replies or len(replies) == 1:
                return None if None in replies else replies[0]
            notes = list(map(str, replies))
            sizes, room = [self._count(note) + 2 for note in notes], self.room - self._count(self.words["notes"])
            lines = [f"- {' '.join(note.split())}" for note in notes]
            materials = ["\n".join([self.words["notes"], *lines[run]]) for run in runs(sizes, room)]
            if len(materials) == len(notes) or max(sizes) > room:
                raise DsgError("The context is too small to merge a long interview. Raise --context.")

    def _count(self, text: str) -> int:
        """As that release counted, so that a long interview is split at the same places."""
        if self.llm.reads_probabilities:
            return self.llm.count_tokens(text)
        return math.ceil(len(text.encode()) / 3 + len(HAN.findall(text)) / 2)

    def _fill(self, template: str, **values: object) -> str:
        return fill(template, scale=self.scale.title, **values)

    def _summary(self, column: str, material: str) -> Request:
        stage, _, outcome = column.removeprefix("summary_").partition("_")
        domains = ", ".join(self.words["domains"][item] for item in self.scale.items)
        task = self._fill(self.words[stage], outcome=self.words.get(outcome), domains=domains)
        request = Request(
            "text",
            material,
            f"{self._fill(self.words['rules'])}\n{task}",
            self.words["opening"],
            check=_checked_summary,
            max_tokens=math.ceil(self.llm.settings.get("max_tokens", 0) * LENGTHS[column]),
            repetition_penalty=REPETITION_PENALTY,
        )
        return _keyed(request, LENGTHS[column])

    def _ratings(self, passage: Passage) -> list[Request]:
        words, items = self.prompts["ratings"], self.scale.items
        if not self.llm.reads_probabilities:
            listed = "\n".join(f"{item}: {words['symptoms'][item]}" for item in items)
            task = self._fill(words["task"], items=listed, max_score=int(self.scale.max_score))
            return [_keyed(ratings.json_request(passage, task, items), items=items)]
        asked = [
            (self._fill(words[question], symptom=words["symptoms"][item]), tuple(words[f"{question}_words"]))
            for item in items
            for question in ("presence", "frequency")
        ]
        choices = [Request("choice", passage.text, task, words["opening"], options) for task, options in asked]
        return list(map(_keyed, choices + ratings.impression_requests(passage, self.prompts)))
