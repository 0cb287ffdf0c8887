"""A server's LLM lists the findings as JSON."""

from collections.abc import Sequence
from functools import partial
from string import Template
from typing import Any

import numpy as np

from modeling_dsg.scales import ITEMS

from ..runtime.request import BadReply, Request
from ..runtime.rounds import Conversation
from .network import DENIED, NOTHING, POSSIBLE, SELF_HARM, VERDICTS
from .passages import PROMPTS, Passage
from .small import Chances


def _closed_object(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _schema(passage: Passage) -> dict[str, object]:
    choices = {"statement": passage.statements, "item": ITEMS, "verdict": VERDICTS[DENIED:]}
    finding = _closed_object(**{name: {"type": "string", "enum": list(values)} for name, values in choices.items()})
    return _closed_object(findings={"type": "array", "items": finding})


def _checked(passage: Passage, reply: Any) -> dict[str, list[dict[str, str]]]:
    found = [{name: own[name].strip("[]") for name in ("statement", "item", "verdict")} for own in reply["findings"]]
    if any(own["statement"] not in passage.statements for own in found):
        raise BadReply("malformed reply: it cites a statement that does not exist")
    if any(own["item"] not in ITEMS or own["verdict"] not in VERDICTS[DENIED:] for own in found):
        raise BadReply("malformed reply: an unknown item or verdict")
    return {"findings": found}


def ask_server(passages: Sequence[Passage], small: Chances) -> Conversation[Chances | None]:
    """The LLM's chances alone, or None if it failed."""
    items = "\n".join(f"{item}: {heading}" for item, heading in PROMPTS["server"]["items"].items())
    preamble, task = PROMPTS["server"]["preamble"], Template(PROMPTS["server"]["task"]).substitute(items=items)
    replies = yield [
        Request("json", preamble + own.text, task, schema=_schema(own), check=partial(_checked, own))
        for own in passages
    ]
    chances = np.zeros_like(small)
    for passage, reply in zip(passages, replies, strict=True):
        if reply is None:
            return None
        for own in reply["findings"]:
            item, verdict = ITEMS.index(own["item"]), VERDICTS.index(own["verdict"])
            if item == SELF_HARM or verdict < POSSIBLE:
                chances[passage.statements[own["statement"]], item, verdict] = 1
    chances[..., NOTHING] = ~chances.any(2)
    return chances
