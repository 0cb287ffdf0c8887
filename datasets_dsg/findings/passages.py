"""A transcript as an LLM sees it when it looks for findings: each statement under a label that it can point at."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase, digits

from ..record import Turn
from .statements import Statement, readable

PROMPTS = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))
# A letter and then a digit is two single tokens for every tokenizer, which a number is not.
LABELS = [letter + digit for letter in ascii_uppercase for digit in digits]
# A later passage begins with this many statements of the one before, so that "it" and "back then" keep their meaning.
OVERLAP = 3


@dataclass(frozen=True)
class Passage:
    text: str
    # The index of each label's statement.
    statements: dict[str, int]


def _words(turns: Sequence[Turn], said: Sequence[Statement], index: int) -> str:
    """Windows overlap, and the LLM should read each word once."""
    place, following = said[index].place, said[index + 1].place if index + 1 < len(said) else None
    end = min(place.end, following.start) if following and following.turn == place.turn else place.end
    # Nobody's words may pose as a label.
    return readable(turns[place.turn - 1].text[place.start : end]).replace("[", "(").replace("]", ")")


def passages(
    turns: Sequence[Turn], said: Sequence[Statement], questions: bool, count: Callable[[str], int], room: int
) -> list[Passage]:
    """As few as fit the labels, and `room` tokens each."""
    pieces = []
    for index, statement in enumerate(said):
        asked = f"\nInterviewer: {statement.question}" if questions and statement.question else ""
        opens_turn = not index or said[index - 1].place.turn != statement.place.turn
        pieces.append((f"{asked}\nParticipant:" if opens_turn else "", _words(turns, said, index)))
    sizes = [count(f"{speaker} [A0] {words}") for speaker, words in pieces]

    found, start, covered = [], 0, 0
    while covered < len(said):
        stop, used = covered + 1, sum(sizes[start : covered + 1])
        while stop < min(len(said), start + len(LABELS)) and (used := used + sizes[stop]) <= room:
            stop += 1
        labelled = dict(zip(LABELS, range(start, stop), strict=False))
        text = "".join(f"{pieces[index][0]} [{label}] {pieces[index][1]}" for label, index in labelled.items())
        found.append(Passage(text.strip() if pieces[start][0] else f"Participant:{text}", labelled))
        start, covered = max(start + 1, stop - OVERLAP), stop
    return found
