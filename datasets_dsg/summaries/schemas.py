"""Parts of the JSON that servers are asked for."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..runtime.request import BadReply

Schema = dict[str, Any]


def closed_object(properties: dict[str, Schema]) -> Schema:
    """Keys are written in this order, so evidence should come before what rests on it."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def turns_schema(turns: Sequence[int]) -> Schema:
    turn = {"type": "integer", "minimum": min(turns, default=1), "maximum": max(turns, default=1)}
    return {"type": "array", "items": turn, "maxItems": 5}


def checked_turns(cited: Iterable[object], shown: Sequence[int]) -> list[int]:
    if any(type(turn) is not int or turn not in shown for turn in cited):
        raise BadReply("malformed reply: it cites a turn that does not exist")
    return [turn for turn in shown if turn in cited]
