"""A server's LLM reads the transcript too, with a label on each statement, and lists what it finds as JSON."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template, ascii_uppercase, digits
from typing import Any

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS

from ..finding import Finding
from ..runtime.backend import Backend
from ..runtime.request import BadReply, Request
from ..runtime.rounds import Conversation
from .network import DENIED, POSSIBLE, SELF_HARM, VERDICTS
from .statements import Statement
from .verdicts import finding_of

PROMPTS = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))
LABELS = [letter + digit for letter in ascii_uppercase for digit in digits]
# A later stretch begins with this many statements of the one before, so that "it" and "back then" keep their meaning.
OVERLAP = 3
# For the instructions around a stretch.
INSTRUCTION_TOKENS = 500
FEWEST_TOKENS = 128


@dataclass(frozen=True)
class Stretch:
    """As much of a transcript as one request holds."""

    text: str
    statements: dict[str, Statement]


def stretches(said: Sequence[Statement], questions: bool, count: Callable[[str], int], room: int) -> list[Stretch]:
    """As few as fit the labels, and `room` tokens each."""
    # Nobody's words may pose as a label.
    unbracketed = str.maketrans("[]", "()")
    pieces = []
    for index, statement in enumerate(said):
        asked = f"\nInterviewer: {statement.question}" if questions and statement.question else ""
        opens_turn = not index or said[index - 1].place.turn != statement.place.turn
        speaker = f"{asked}\nParticipant:" if opens_turn else ""
        pieces.append((speaker.translate(unbracketed), statement.text.translate(unbracketed)))
    sizes = [count(f"{speaker} [A0] {words}") for speaker, words in pieces]

    found, start, covered = [], 0, 0
    while covered < len(said):
        stop, used = covered + 1, sum(sizes[start : covered + 1])
        while stop < min(len(said), start + len(LABELS)) and (used := used + sizes[stop]) <= room:
            stop += 1
        labelled = dict(zip(LABELS, range(start, stop), strict=False))
        text = "".join(f"{pieces[index][0]} [{label}] {pieces[index][1]}" for label, index in labelled.items())
        text = text.strip() if pieces[start][0] else f"Participant:{text}"
        found.append(Stretch(text, {label: said[index] for label, index in labelled.items()}))
        start, covered = max(start + 1, stop - OVERLAP), stop
    return found


def _closed_object(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _schema(stretch: Stretch) -> dict[str, object]:
    choices = {"statement": stretch.statements, "item": ITEMS, "verdict": VERDICTS[DENIED:]}
    finding = _closed_object(**{name: {"type": "string", "enum": list(values)} for name, values in choices.items()})
    return _closed_object(findings={"type": "array", "items": finding})


def _checked(stretch: Stretch, reply: Any) -> list[Finding]:
    found = []
    for entry in reply["findings"]:
        label, name, verdict_name = (entry[key].strip("[]") for key in ("statement", "item", "verdict"))
        if label not in stretch.statements:
            raise BadReply("malformed reply: it cites a statement that does not exist")
        if name not in ITEMS or verdict_name not in VERDICTS[DENIED:]:
            raise BadReply("malformed reply: an unknown item or verdict")
        item, verdict = ITEMS.index(name), VERDICTS.index(verdict_name)
        # A denial of self-harm would lower the flag for past thoughts, and a server may only add to the flag.
        if verdict != DENIED if item == SELF_HARM else verdict < POSSIBLE:
            found.append(finding_of(stretch.statements[label], item, verdict))
    return found


def ask_server(llm: Backend, said: Sequence[Statement], questions: bool) -> Conversation[list[Finding] | None]:
    """None if it failed."""
    if (room := llm.prompt_limit - INSTRUCTION_TOKENS) < FEWEST_TOKENS:
        raise DsgError("The context leaves no room for a transcript. Raise --context or lower --max-tokens.")
    items = "\n".join(f"{item}: {heading}" for item, heading in PROMPTS["items"].items())
    task = Template(PROMPTS["task"]).substitute(items=items)
    replies: list[Any] = yield [
        Request("json", PROMPTS["preamble"] + part.text, task, schema=_schema(part), check=partial(_checked, part))
        for part in stretches(said, questions, llm.count_tokens, room)
    ]
    return None if None in replies else [finding for found in replies for finding in found]
