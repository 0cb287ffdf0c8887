"""Item ratings in one form, from next-token probabilities or from a server's JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.scales import ITEMS, MAX_ITEM_SCORE

from ..runtime.backend import Backend
from ..runtime.request import BadReply, Reply, Request
from ..runtime.rounds import Conversation, together
from ..runtime.transcript import Passage
from .prompts import Prompts, fill
from .schemas import checked_turns, closed_object, turns_schema

NOT_DISCUSSED = "not discussed"
RATINGS = [*map(str, range(MAX_ITEM_SCORE + 1)), NOT_DISCUSSED]
STATUSES = ("reported", "denied", NOT_DISCUSSED)


@dataclass(frozen=True)
class Ratings:
    # (items, 5): the chances of 0, 1, 2, 3 and "not discussed".
    probabilities: NDArray[np.float64]
    turns: list[list[int]]
    zero_shot_score: float
    # A local model's view of the whole person, which holds more than the words it would answer with.
    impression: list[float] = field(default_factory=list)

    @property
    def statuses(self) -> list[str]:
        chances = self.probabilities
        return [STATUSES[best] for best in np.argmax([chances[:, 1:4].sum(1), chances[:, 0], chances[:, 4]], 0)]


def rate(
    passages: Sequence[Passage], prompts: Prompts, llm: Backend, with_impression: bool = True
) -> Conversation[Ratings | None]:
    """All nine items, whatever the scale. None if the LLM failed on any passage."""

    def requests(passage: Passage) -> list[Request]:
        words = prompts["ratings"]
        if not llm.reads_probabilities:
            items = "\n".join(f"{item}: {words['symptoms'][item]}" for item in ITEMS)
            return [json_request(passage, fill(words["task"], items=items), ITEMS)]
        questions = (words["presence" if llm.is_capable else "plain_presence"], words["frequency"])
        names = [{"label": words["labels"][item], "symptom": words["symptoms"][item]} for item in ITEMS]
        choices = [
            Request(
                "choice", passage.text, fill(asked["task"], **name), fill(asked["opening"], **name), (*asked["words"],)
            )
            for name in names
            for asked in questions
        ]
        return choices + (impression_requests(passage, prompts) if with_impression else [])

    return merged((yield from together([ask(requests(passage)) for passage in passages])))


def impression_requests(passage: Passage, prompts: Prompts) -> list[Request]:
    asked = zip(prompts["impression"]["questions"], prompts["impression"]["openings"], strict=True)
    return [Request("state", passage.text, question, opening) for question, opening in asked]


def json_request(passage: Passage, task: str, items: Sequence[str]) -> Request:
    most = MAX_ITEM_SCORE * len(items)

    def check(reply: Any) -> Ratings:
        chosen = [str(reply[item]["rating"]).lower() for item in items]
        if not set(chosen) <= set(RATINGS):
            raise BadReply("malformed reply: a rating outside the scale")
        if type(reply["total"]) is not int or not 0 <= reply["total"] <= most:
            raise BadReply("malformed reply: a total outside the scale")
        cited = [checked_turns(reply[item]["turns"], passage.turns) for item in items]
        turns = [[] if rating == NOT_DISCUSSED else shown for rating, shown in zip(chosen, cited, strict=True)]
        return Ratings(np.eye(len(RATINGS))[list(map(RATINGS.index, chosen))], turns, float(reply["total"]))

    rating = closed_object({"turns": turns_schema(passage.turns), "rating": {"type": "string", "enum": RATINGS}})
    schema = closed_object(dict.fromkeys(items, rating) | {"total": {"type": "integer", "minimum": 0, "maximum": most}})
    return Request("json", passage.text, task, schema=schema, check=check)


def ask(requests: list[Request]) -> Conversation[Ratings | None]:
    """Takes one `json_request`, or else two choices for each item and any states."""
    replies: list[Reply] = yield requests
    if any(reply is None for reply in replies):
        return None
    if isinstance(replies[0], Ratings):
        return replies[0]
    choices = sum(request.kind == "choice" for request in requests)
    return from_choices(replies[:choices], replies[choices:])


def expected_points(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each item's mean rating, with "not discussed" counting as 0."""
    return probabilities[..., :4] @ np.arange(4.0)


def from_choices(answers: Sequence[Sequence[float]], states: Sequence[Sequence[float]]) -> Ratings:
    """Presence sets the chance of 1 to 3. Frequency divides that chance, and likewise the rest."""
    presence, frequency = np.array(answers[0::2]), np.array(answers[1::2]) + 1e-12
    probabilities = np.empty_like(frequency)
    for chance, outcomes in zip(presence.T, ([1, 2, 3], [0, 4]), strict=True):
        probabilities[:, outcomes] = chance[:, None] * frequency[:, outcomes] / frequency[:, outcomes].sum(1)[:, None]
    total = float(expected_points(probabilities).sum())
    return Ratings(probabilities, [[] for _ in probabilities], total, np.mean(states, 0).tolist() if states else [])


def merged(rated: Sequence[Ratings | None]) -> Ratings | None:
    """Each item takes the passage that rates it highest; a denial outranks silence."""
    parts = [part for part in rated if part]
    if len(parts) < len(rated):
        return None
    if len(parts) == 1:
        return parts[0]
    chances = np.stack([part.probabilities for part in parts])
    best = (expected_points(chances) - 0.01 * chances[..., 4]).argmax(0)
    probabilities = chances[best, range(len(best))]
    total = max(expected_points(probabilities).sum(), *(part.zero_shot_score for part in parts))
    turns = [parts[part].turns[item] for item, part in enumerate(best)]
    return Ratings(probabilities, turns, float(total), np.mean([part.impression for part in parts], 0).tolist())
