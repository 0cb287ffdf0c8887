"""Reads the model-labelled dialogues, and varies them as transcribers and speech recognisers would.

A line is `Q: question` or `A: sentence | labels`, and a blank line ends a dialogue. CARD.md lists the labels.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from modeling_dsg.scales import ITEMS

from ...finding import Place
from ...languages.identify import count_words
from ..network import DENIED, NOTHING, PAST, REPORTED, SELF_HARM, VERDICTS
from ..statements import LONGEST_SENTENCE, Statement, last_words, readable

DIALOGUES = Path(__file__).with_name("dialogues")
# Posts from a suicide forum teach that any talk of tablets is a plan. These are learnt beside them, against that.
COUNTERWEIGHTS = Path(__file__).with_name("counterweights")
# The same symptoms as past, present and somebody else's, and answers that miss the question. These are learnt last.
DRILLS = Path(__file__).with_name("drills")
_SUFFIXES = {"+": REPORTED, "-": DENIED, "<": PAST}
_HARM = {name: [index] for index, name in enumerate(VERDICTS)} | {
    "thoughts": [REPORTED],
    "any": list(range(PAST, len(VERDICTS))),
    "not": [NOTHING, DENIED],
}
# When two sentences are joined, the later of these verdicts wins.
_PRECEDENCE = torch.tensor([0, 1, 3, 4, 2, 5])


@dataclass(frozen=True)
class Dialogue:
    statements: list[Statement]
    # (statements, items, verdicts): the verdicts that the labels allow.
    allowed: Tensor

    @property
    def has_item_labels(self) -> bool:
        return bool(self.allowed[0, 0].sum() == 1)


def _allowed(labels: list[str]) -> Tensor:
    verdicts = [list(range(REPORTED + 1)) if "items?" in labels else [NOTHING]] * SELF_HARM + [[NOTHING]]
    for label in labels:
        if label.startswith("harm:"):
            verdicts[SELF_HARM] = _HARM[label.removeprefix("harm:")]
        elif label != "items?":
            verdicts[ITEMS.index(label[:-1])] = [_SUFFIXES[label[-1]]]
    return torch.tensor([[verdict in own for verdict in range(len(VERDICTS))] for own in verdicts])


def _parse(block: str) -> Dialogue:
    said, allowed, turn, question = [], [], 1, ""
    for line in block.splitlines():
        if line.startswith("Q:"):
            turn, question = turn + 1, last_words(readable(line[2:]))
        else:
            text, _, labels = line[2:].rpartition("|")
            said.append(Statement(Place(turn, 0, 0), readable(text), question))
            allowed.append(_allowed(labels.split()))
            question = ""
    return Dialogue(said, torch.stack(allowed))


def read_dialogues(folder: Path = DIALOGUES) -> list[Dialogue]:
    files = sorted(folder.glob("*.txt"))
    return [_parse(block) for file in files for block in file.read_text("utf-8").strip().split("\n\n")]


def as_recognised(text: str, apostrophes: bool = False) -> str:
    """In lower case and without punctuation."""
    text = text.lower() if apostrophes else re.sub("['’]", "", text.lower())
    return " ".join(re.sub(r"[^\w']", " ", text).split())


def _joined(first: Tensor, second: Tensor) -> Tensor:
    ranks = [(allowed * _PRECEDENCE).amax(1, keepdim=True) for allowed in (first, second)]
    return torch.where(ranks[0] >= ranks[1], first, second)


def varied(dialogue: Dialogue, random: Random) -> Dialogue:
    """Some are unpunctuated, and some have their sentences run together."""
    unpunctuated = random.random() < 0.3
    joining = 0.75 if unpunctuated else 0.1
    said: list[Statement] = []
    allowed: list[Tensor] = []
    for statement, own in zip(dialogue.statements, dialogue.allowed, strict=True):
        joined = f"{said[-1].text.rstrip('.。')}, {statement.text}" if said else ""
        fits = said and said[-1].place == statement.place and count_words(joined) <= LONGEST_SENTENCE
        if fits and random.random() < joining:
            said[-1], allowed[-1] = replace(said[-1], text=joined), _joined(allowed[-1], own)
        else:
            said.append(statement)
            allowed.append(own)
    if unpunctuated:
        apostrophes = random.random() < 0.5
        said = [Statement(s.place, *(as_recognised(t, apostrophes) for t in (s.text, s.question))) for s in said]
    return Dialogue(said, torch.stack(allowed))


def chained(first: Dialogue, second: Dialogue) -> Dialogue:
    """One after the other, so that an earlier topic is seen not to carry over."""
    offset = first.statements[-1].place.turn
    later = [replace(own, place=Place(own.place.turn + offset, 0, 0)) for own in second.statements]
    return Dialogue(first.statements + later, torch.cat([first.allowed, second.allowed]))
