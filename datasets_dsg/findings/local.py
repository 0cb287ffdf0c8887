"""A local LLM's verdicts and places, read from its next-token probabilities. They all branch from one reading."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from modeling_dsg.scales import ITEMS

from ..runtime.request import Request
from ..runtime.rounds import Conversation
from .network import DENIED, NOTHING, PAST, REPORTED, SELF_HARM
from .passages import PROMPTS, Passage
from .small import Chances
from .verdicts import CERTAIN, ITEM_THRESHOLD, without_stray_items

# An item's log odds are the LLM's, plus this share of the small model's, plus the offset.
SMALL_WEIGHT, OFFSET = 0.35, 0.5
# The small model may be wrong about a statement, so none is ruled out.
LEAST_PRIOR = 0.01
LEAST_TOPICAL = 0.2


def _log_odds(chance: Any) -> Any:
    return logit(np.clip(chance, 1e-4, 1 - 1e-4))


def _point(
    material: str, openings: Sequence[tuple[str, str]], passage: Passage
) -> Conversation[list[NDArray[np.float64]] | None]:
    """For each task and opening, the chance of each label: first of its letter, and then of its digit."""
    by_letter: dict[str, list[str]] = {}
    for label in passage.statements:
        by_letter.setdefault(label[0], []).append(label)

    def choose(choices: Sequence[tuple[tuple[str, str], Sequence[str]]]) -> Conversation[list[Any]]:
        open_choices = [Request("choice", material, *start, tuple(own)) for start, own in choices if len(own) > 1]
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


def _read(passage: Passage, small: Chances) -> Conversation[Chances | None]:
    """`small` and the result cover this passage's statements."""
    prompts = PROMPTS["local"]
    material = prompts["preamble"] + passage.text
    lines = [(prompts.get(f"{item}_task", prompts["task"]), *prompts[item]) for item in ITEMS]
    replies = yield [Request("choice", material, task, heading, tuple(answers)) for task, heading, *answers in lines]
    if None in replies:
        return None
    impaired, normal, unknown = np.array(replies).T
    # What the small model finds unclear is for the LLM to settle.
    suspected = small[..., REPORTED:].sum(2)
    reported = expit(_log_odds(impaired) + SMALL_WEIGHT * _log_odds(suspected.max(0)) + OFFSET)
    # An LLM that has read of some symptoms suspects the others too, so a plain denial outranks a doubtful report.
    denied = small[..., DENIED].max(0) * (np.arange(len(ITEMS)) != SELF_HARM)
    reported = np.where((denied >= CERTAIN) & (reported < CERTAIN), np.minimum(reported, 1 - denied), reported)

    cited = [(item, REPORTED) for item in np.flatnonzero(reported >= ITEM_THRESHOLD)]
    cited += [(item, DENIED) for item in np.flatnonzero(((reported < ITEM_THRESHOLD) & (normal > unknown))[:SELF_HARM])]
    openings = []
    for item, verdict in cited:
        task, heading, *answers = lines[item]
        openings.append((task, f"{heading} {answers[int(verdict == DENIED)]}, {prompts['citation']}"))
    if (pointers := (yield from _point(material, openings, passage))) is None:
        return None

    # The small model's other statements stay, as far as they agree with the verdict.
    chances = without_stray_items(small)
    for verdict, most in ((REPORTED, reported), (DENIED, 1 - reported)):
        chances[:, :SELF_HARM, verdict] = np.minimum(chances[..., verdict], most)[:, :SELF_HARM]
    for (item, verdict), pointer in zip(cited, pointers, strict=True):
        topical = 1 - small[:, item, NOTHING] - small[:, item, PAST]
        best = int((pointer * (LEAST_PRIOR + small[:, item, verdict] + topical / 4)).argmax())
        # An LLM calls normal what never came up, and then points at anything.
        if verdict == REPORTED or topical[best] >= LEAST_TOPICAL:
            chances[best, item] = 0
            chances[best, item, [REPORTED, DENIED]] = reported[item], 1 - reported[item]
    return chances


def ask_local(passages: Sequence[Passage], small: Chances) -> Conversation[Chances | None]:
    """The LLM's chances, with the small model's as its prior. None if it failed."""
    chances = np.zeros_like(small)
    for passage in passages:
        rows = list(passage.statements.values())
        if (read := (yield from _read(passage, small[rows]))) is None:
            return None
        chances[rows] = np.maximum(chances[rows], read)
    return chances
