"""A local LLM's verdicts and places, read from its next-token probabilities. They all branch from one reading."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.scales import ITEMS

from ..llm import Conversation, Request
from .network import DENIED, NOTHING, PAST, REPORTED, SELF_HARM, URGENT
from .passages import Passage
from .small import Chances

ANSWERS = ("Yes", "No", "Unknown")
# An item's log odds are this mix of the LLM's and the small model's. The LLM's are the steeper and the more reliable.
LLM_WEIGHT, SMALL_WEIGHT, OFFSET = 1.0, 0.35, 0.0
# The small model may be wrong about a statement, so none is ruled out.
LEAST_PRIOR = 0.01


def _log_odds(chance: Any) -> Any:
    chance = np.clip(chance, 1e-4, 1 - 1e-4)
    return np.log(chance / (1 - chance))


def _point(
    material: str, task: str, openings: Sequence[str], passage: Passage
) -> Conversation[list[NDArray[np.float64]] | None]:
    """For each opening, the chance of each of the passage's labels: first of its letter, and then of its digit."""
    by_letter: dict[str, list[str]] = {}
    for label in passage.statements:
        by_letter.setdefault(label[0], []).append(label)

    def choose(choices: Sequence[tuple[str, Sequence[str]]]) -> Conversation[list[Any]]:
        open_choices = [Request("choice", material, task, start, tuple(own)) for start, own in choices if len(own) > 1]
        replies = iter((yield open_choices))
        return [next(replies) if len(own) > 1 else [1.0] for _, own in choices]

    letters = yield from choose([(opening, list(by_letter)) for opening in openings])
    if None in letters:
        return None
    groups = list(by_letter.values())
    likeliest = [(own, int(group)) for own, chances in enumerate(letters) for group in np.argsort(chances)[-2:]]
    digits = yield from choose([(openings[own], groups[group]) for own, group in likeliest])
    if None in digits:
        return None
    # The digits of an unlikely letter are not asked for, and share its chance evenly.
    pointers = [[np.full(len(own), p / len(own)) for own, p in zip(groups, row, strict=True)] for row in letters]
    for (own, group), chances in zip(likeliest, digits, strict=True):
        pointers[own][group] = letters[own][group] * np.array(chances)
    return list(map(np.concatenate, pointers))


def _read(passage: Passage, small: Chances, prompts: Mapping[str, Any]) -> Conversation[Chances | None]:
    """`small` and the result cover this passage's statements."""
    material, task = prompts["local"]["preamble"] + passage.text, prompts["local"]["task"]
    headings = [f"{prompts['headings'][item]}:" for item in ITEMS]
    replies = yield [Request("choice", material, task, heading, ANSWERS) for heading in headings]
    if None in replies:
        return None
    yes, no, unknown = np.array(replies).T
    suspected = small[..., REPORTED] + small[..., URGENT]
    odds = LLM_WEIGHT * _log_odds(yes) + SMALL_WEIGHT * _log_odds(suspected.max(0)) + OFFSET
    reported = 1 / (1 + np.exp(-odds))

    chances = small.copy()
    chances[:, :SELF_HARM, REPORTED] = np.minimum(suspected, reported)[:, :SELF_HARM]
    cited = [(item, REPORTED) for item in np.flatnonzero(reported >= 0.5)]
    cited += [(item, DENIED) for item in np.flatnonzero((reported < 0.5) & (no > unknown))]
    openings = [
        f"{headings[item]} {ANSWERS[verdict == DENIED]}, {prompts['local']['citation']}" for item, verdict in cited
    ]
    pointers = yield from _point(material, task, openings, passage)
    if pointers is None:
        return None
    for (item, verdict), pointer in zip(cited, pointers, strict=True):
        topical = 1 - small[:, item, NOTHING] - small[:, item, PAST]
        best = int((pointer * (LEAST_PRIOR + small[:, item, verdict] + topical / 4)).argmax())
        if verdict == REPORTED:
            chances[best, item, [DENIED, PAST, REPORTED]] = 0, 0, reported[item]
        # An LLM says no to what never came up, and then points at anything.
        elif topical[best] >= 0.2 and item != SELF_HARM:
            chances[best, item, [DENIED, REPORTED]] = 1 - reported[item], reported[item]
    return chances


def ask_local(passages: Sequence[Passage], small: Chances, prompts: Mapping[str, Any]) -> Conversation[Chances | None]:
    """The LLM's chances, with the small model's as its prior. None if it failed."""
    chances = np.zeros_like(small)
    for passage in passages:
        rows = list(passage.statements.values())
        if (read := (yield from _read(passage, small[rows], prompts))) is None:
            return None
        chances[rows] = np.maximum(chances[rows], read)
    return chances
