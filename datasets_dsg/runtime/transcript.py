"""A transcript as prompts show it. Steps that use this same text share one reading of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from modeling_dsg.errors import DsgError

from ..languages.sentences import sentences
from ..record import Turn
from .backend import Backend
from .batching import runs

# The room that a passage leaves for its task.
TASK_TOKENS = 800
MIN_PASSAGE_TOKENS = 128


@dataclass(frozen=True)
class Passage:
    """Turns of a transcript, as a prompt shows them, and their numbers, which count from 1."""

    text: str
    turns: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    heading: str = "An interview. Q is the interviewer, and the participant's turns are numbered."
    question: str = "Q:"
    # Follows a turn's number.
    answer: str = ""

    def exchange(self, number: int, turn: Turn) -> str:
        # One line a speaker, so that nobody's words can pose as another turn.
        spoken = [(self.question, turn.question), (f"[{number}] {self.answer}", turn.text)]
        return "\n".join(" ".join(f"{label} {text}".split()) for label, text in spoken if text)

    def passage(self, exchanges: Sequence[tuple[int, str]]) -> Passage:
        text = "\n".join([self.heading, *(lines for _, lines in exchanges)])
        return Passage(text, tuple(sorted({number for number, _ in exchanges})))

    def split(self, turns: Sequence[Turn], count: Callable[[str], int], room: int) -> list[Passage]:
        """Passages of at most `room` tokens that hold every word."""
        if room < MIN_PASSAGE_TOKENS:
            raise DsgError("The context leaves no room for a transcript. Raise --context or lower --max-tokens.")

        def pieces(number: int, turn: Turn) -> Iterator[tuple[int, str]]:
            if count(whole := self.exchange(number, turn)) < room:
                yield number, whole
            elif turn.question and turn.text:
                yield from pieces(number, Turn("", turn.question))
                yield from pieces(number, Turn(turn.text))
            else:
                for half in _halves(turn.question or turn.text):
                    yield from pieces(number, Turn("", half) if turn.question else Turn(half))

        whole = self.passage([(number, self.exchange(number, turn)) for number, turn in enumerate(turns, 1)])
        if count(whole.text) <= room:
            return [whole]
        room -= count(self.heading)
        exchanges = [piece for number, turn in enumerate(turns, 1) for piece in pieces(number, turn)]
        return [self.passage(exchanges[run]) for run in runs([count(lines) + 1 for _, lines in exchanges], room)]


def transcript_passages(turns: Sequence[Turn], llm: Backend, questions: bool = True) -> list[Passage]:
    """The whole transcript: one passage, or several if it is longer than the model's context."""
    shown = turns if questions else [Turn(turn.text) for turn in turns]
    return Layout().split(shown, llm.count_tokens, llm.prompt_limit - TASK_TOKENS)


def _halves(text: str) -> tuple[str, str]:
    """Split between sentences if there are several, else between words, else between characters."""
    text = text.strip()
    for units, joint in ((sentences(text), ""), (text.split(), " "), (list(text), "")):
        if len(units) > 1:
            return joint.join(units[: len(units) // 2]), joint.join(units[len(units) // 2 :])
    raise DsgError("The prompts file's speaker labels leave no room for a transcript. Shorten them.")
