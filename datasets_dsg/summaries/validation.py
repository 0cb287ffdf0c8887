"""Checks every reply before it is kept, whichever back end wrote it."""

import re
from collections.abc import Sequence
from typing import Any

from modeling_dsg.scales import MAX_ITEM_SCORE

from ..llm import BadReply

NOT_DISCUSSED = "not discussed"
RATINGS = [*map(str, range(MAX_ITEM_SCORE + 1)), NOT_DISCUSSED]

# A summary speaks of the participant. A reply that starts by speaking of itself, or to them, declines the task.
_REFUSAL = re.compile(
    r"""\W*(?:(?:i['’]m|i\ am)\ (?:\w+\ )?(?:sorry|unable|not\ able)|sorry\b|as\ an\ ai\b|i\ apologi[sz]e
        |(?:unfortunately,\ )?i\ (?:can['’]?t|cannot|can\ not|won['’]t|will\ not|must\ decline)
        |it\ sounds\ like\ you|error\b|please\b|请
        |(?:很|非常)?抱歉|对不起|我(?:无法|不能)|作为(?:一个)?\s*(?:ai|人工智能))""",
    re.IGNORECASE | re.VERBOSE,
)


def checked_summary(text: str) -> str:
    if _REFUSAL.match(text):
        raise BadReply("refused")
    if text.startswith(("{", "```")):
        raise BadReply("malformed reply: code or JSON in place of prose")
    return text


def _closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def ratings_schema(items: Sequence[str], turns: Sequence[int]) -> dict[str, Any]:
    """Evidence comes before each rating, since keys are written in schema order."""
    turn = {"type": "integer", "minimum": min(turns, default=1), "maximum": max(turns, default=1)}
    item = _closed_object(
        {"turns": {"type": "array", "items": turn, "maxItems": 5}, "rating": {"type": "string", "enum": RATINGS}}
    )
    total = {"type": "integer", "minimum": 0, "maximum": MAX_ITEM_SCORE * len(items)}
    return _closed_object(dict.fromkeys(items, item) | {"total": total})


def checked_ratings(reply: Any, items: Sequence[str], turns: Sequence[int]) -> dict[str, Any]:
    ratings = {
        item: {"turns": list(reply[item]["turns"]), "rating": str(reply[item]["rating"]).lower()} for item in items
    }
    total = reply["total"]
    if any(rating["rating"] not in RATINGS for rating in ratings.values()):
        raise BadReply("malformed reply: a rating outside the scale")
    if any(type(turn) is not int or turn not in turns for item in ratings.values() for turn in item["turns"]):
        raise BadReply("malformed reply: it cites a turn that does not exist")
    if type(total) is not int or not 0 <= total <= MAX_ITEM_SCORE * len(items):
        raise BadReply("malformed reply: a total outside the scale")
    return ratings | {"total": total}
