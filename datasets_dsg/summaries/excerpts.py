"""The words around the findings, from which summaries are written and against which they are checked."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ..finding import Findings, Place
from ..record import Interview, Turn
from ..runtime.transcript import Layout, Passage
from .topics import item_places

# On each side of a place, and of the interviewer's words before it.
SURROUNDING_CHARACTERS = 240


class Excerpts:
    def __init__(self, interview: Interview, heading: str, questions: bool) -> None:
        self.turns, self.layout, self.questions = interview.turns, Layout(heading), questions

    def start_of(self, turn: int) -> Place:
        return Place(turn, 0, min(len(self.turns[turn - 1].text), 2 * SURROUNDING_CHARACTERS))

    def exchanges(self, places: Iterable[Place]) -> dict[int, str]:
        """By turn, in the order in which they are first named."""
        by_turn = defaultdict(list)
        for place in places:
            by_turn[place.turn].append((place.start - SURROUNDING_CHARACTERS, place.end + SURROUNDING_CHARACTERS))
        exchanges = {}
        for number, spans in by_turn.items():
            turn = self.turns[number - 1]
            question = _cut(turn.question, [(len(turn.question) - SURROUNDING_CHARACTERS, len(turn.question))])
            shown = Turn(_cut(turn.text, spans), question if self.questions else "")
            exchanges[number] = self.layout.exchange(number, shown)
        return exchanges

    def around(self, places: Iterable[Place]) -> Passage:
        return self.layout.passage(sorted(self.exchanges(places).items()))

    def widest(self, findings: Findings, count: Callable[[str], int], room: int) -> dict[int, str]:
        """The findings' exchanges and then their neighbours, the nearest first, for as long as there is room."""
        surest = [places[0] for places in item_places(findings).values()]
        exchanges, kept = self.exchanges([*surest, *findings.found]), {}
        others = set(range(1, len(self.turns) + 1)) - exchanges.keys()
        nearest = sorted(others, key=lambda turn: (min(abs(turn - shown) for shown in exchanges), turn))
        for turn, lines in (exchanges | self.exchanges(map(self.start_of, nearest))).items():
            if (size := count(lines) + 1) <= room:
                kept[turn], room = lines, room - size
        return dict(sorted(kept.items()))


def _cut(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The spans of a text, with a mark where something is left out."""
    kept, reached = "", 0
    for start, end in sorted(spans):
        kept += (" … " if start > reached else "") + text[max(start, reached) : max(end, reached)]
        reached = max(end, reached)
    return kept + (" …" if reached < len(text) else "")
