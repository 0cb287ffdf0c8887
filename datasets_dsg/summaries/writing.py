"""A capable LLM writes the three stages' summaries from the findings. Every sentence cites its turns.

No label, id or file name is within reach of a prompt.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import ITEMS

from ..finding import Findings, Place
from ..languages.identify import count_words, prompt_language
from ..record import Interview
from ..runtime.backend import Backend
from ..runtime.request import BadReply, Request
from ..runtime.rounds import Conversation, together
from ..runtime.transcript import Passage
from ..summary import Sentence, SentenceKind, Sentences
from .brief import quotation, quote_answer, quote_self_harm
from .excerpts import Excerpts
from .prompts import Prompts, fill
from .schemas import checked_turns, closed_object, turns_schema
from .support import check_sentences, split_sentences
from .topics import MOOD_ITEMS, earlier_places, item_places, speaks_of_mood

SENTENCE_TOKENS = 64
# The most that a server is shown. Excerpts serve it better than a whole long transcript, and cost less.
EXCERPT_TOKENS = 4000
TURNS_IN_OVERVIEW = 3
FEWEST_WORDS_TO_PARAPHRASE = 4
_KINDS: dict[str, SentenceKind] = {"other": "", "cause": "cause", "protective": "protective", "past": "past"}


class Writer:
    def __init__(
        self, interview: Interview, findings: Findings, prompts: Prompts, llm: Backend, questions: bool
    ) -> None:
        self.interview, self.findings, self.prompts, self.llm = interview, findings, prompts, llm
        self.words = prompts[prompt_language(interview.texts)]
        self.excerpts = Excerpts(interview, self.words["excerpt"], questions)
        self.places = item_places(findings)


class LocalWriter(Writer):
    """A model of a few billion parameters miscites, so code chooses the turns and it writes a sentence on them.

    The sentences also grow side by side, which on a CPU is several times quicker than one long reply.
    """

    def write(self, passages: Sequence[Passage]) -> Conversation[Sentences | None]:
        words, on_self_harm = self.words, quote_self_harm(self.interview, self.findings)
        surest = (places[0] for item, places in self.places.items() if item != "self_harm" or not on_self_harm)
        statements = dict.fromkeys(Place(found.turn, found.start, found.end) for found in surest)
        topics = {
            "state": self._sentence(words["state"], self._overview()),
            "negative": self._sentence(fill(words["life"], outcome=words["negative"]), self._overview()),
            "positive": self._sentence(fill(words["life"], outcome=words["positive"]), self._overview()),
            "past": self._sentence(words["past"], self._past(), "past"),
            "cause": self._searched("cause", passages),
            "protective": self._searched("protective", passages),
        }
        written = yield from together([*topics.values(), *map(self._reported, statements)])
        on = dict(zip(topics, written, strict=False))
        on_items = list({line.text: line for sentences in written[len(topics) :] for line in sentences}.values())
        stages = (
            on["state"] + on_self_harm or on["past"],
            on["negative"] + on["protective"] + on["cause"] + on["past"],
            on["positive"] + on["cause"] + on["past"] + on["protective"],
            on_self_harm + on_items + on["cause"],
        )
        return dict(zip(SUMMARY_COLUMNS, stages, strict=True)) if any(stages) else None

    def _reported(self, place: Place) -> Conversation[list[Sentence]]:
        """Code quotes a bare answer, and a statement whose paraphrase was not borne out, so that no item is lost."""
        said, written = quotation(self.interview, place), []
        if count_words(said) >= FEWEST_WORDS_TO_PARAPHRASE:
            written = yield from self._sentence(fill(self.words["item"], words=said), [place])
        if any(sentence.verdict != "unsupported" for sentence in written):
            return written
        return [*written, quote_answer(self.interview, place, self.excerpts.questions)]

    def _overview(self) -> Sequence[Place]:
        """The surest place of the first few items. Self-harm has a sentence of its own."""
        places = {found[0].turn: found[0] for item, found in self.places.items() if item != "self_harm"}
        return list(places.values())[:TURNS_IN_OVERVIEW]

    def _past(self) -> list[Place]:
        """With the turn before, which often says when it was."""
        places: list[Place] = list(earlier_places(self.findings))
        first = min((place.turn for place in places), default=1)
        return [*places, self.excerpts.start_of(first - 1)] if first > 1 else places

    def _searched(self, kind: SentenceKind, passages: Sequence[Passage]) -> Conversation[list[Sentence]]:
        """Findings do not cover causes and protective signs, so the model points at a turn and then confirms it."""
        has_trouble = any(found.status == "reported" and found.item in MOOD_ITEMS for found in self.findings.found)
        if not (has_trouble if kind == "cause" else speaks_of_mood(self.findings)):
            return []
        words = self.prompts["search"]
        where, whether = (fill(words[question], topic=words[kind]) for question in ("where", "whether"))
        pointed = yield [
            Request("choice", passage.text, where, words["opening"], tuple(f"{turn}]" for turn in passage.turns))
            for passage in passages
        ]
        places = [
            self.excerpts.start_of(passage.turns[chances.index(max(chances))])
            for passage, chances in zip(passages, pointed, strict=True)
            if chances
        ]
        answers = yield [
            Request("choice", self.excerpts.around([place]).text, whether, options=("Yes", "No")) for place in places
        ]
        confirmed = [place for place, chances in zip(places, answers, strict=True) if chances and chances[0] > 0.5]
        return (yield from self._sentence(self.words[kind], confirmed[:TURNS_IN_OVERVIEW], kind))

    def _sentence(self, topic: str, places: Sequence[Place], kind: SentenceKind = "") -> Conversation[list[Sentence]]:
        if not places:
            return []
        cited, task = self.excerpts.around(places), fill(self.words["sentence"], topic=topic)
        (text,) = yield [Request("text", cited.text, task, self.words["opening"], max_tokens=SENTENCE_TOKENS)]
        claims = [
            (Sentence(piece, list(cited.turns), kind=kind), cited) for piece in split_sentences(text or "", cited.text)
        ]
        return (yield from check_sentences(claims[:1], self.prompts, self.llm))


class ServerWriter(Writer):
    """One request writes all four summaries, and another checks their sentences."""

    def write(self, _passages: Sequence[Passage]) -> Conversation[Sentences | None]:
        task = fill(self.words["summaries"], findings=self._listed(), domains=", ".join(self.words["domains"].values()))
        room = min(EXCERPT_TOKENS, self.llm.prompt_limit - self.llm.count_tokens(task + self.words["excerpt"]))
        exchanges = self.excerpts.widest(self.findings, self.llm.count_tokens, room)
        if not exchanges:
            raise DsgError("The context leaves no room for an excerpt. Raise --context or lower --max-tokens.")
        shown = self.excerpts.layout.passage(list(exchanges.items()))

        def claims_in(entry: Any) -> list[tuple[Sentence, Passage]]:
            turns = checked_turns(entry["turns"], shown.turns)
            cited = self.excerpts.layout.passage([(turn, exchanges[turn]) for turn in turns])
            sentence = Sentence("", turns, kind=_KINDS[entry["kind"]])
            return [(replace(sentence, text=text), cited) for text in split_sentences(entry["text"], cited.text)]

        def check(reply: Any) -> list[list[tuple[Sentence, Passage]]]:
            claims = [[claim for entry in reply[name] for claim in claims_in(entry)] for name in SUMMARY_COLUMNS]
            if not any(sentence.turns for stage in claims for sentence, _ in stage):
                raise BadReply("empty reply: no sentence cites a turn")
            return claims

        kind = {"type": "string", "enum": list(_KINDS)}
        entry = closed_object({"turns": turns_schema(shown.turns), "kind": kind, "text": {"type": "string"}})
        schema = closed_object({name: {"type": "array", "items": entry} for name in SUMMARY_COLUMNS})
        (stages,) = yield [Request("json", shown.text, task, schema=schema, check=check)]
        if stages is None:
            return None
        checked = iter(
            (yield from check_sentences([claim for stage in stages for claim in stage], self.prompts, self.llm))
        )
        return {name: [next(checked) for _ in stage] for name, stage in zip(SUMMARY_COLUMNS, stages, strict=True)}

    def _listed(self) -> str:
        lines = []
        unclear = [finding for finding in self.findings.flagged if finding.level == "possible"]
        for item in ITEMS:
            by_status = {
                self.findings.status(item): self.findings.supporting(item),
                "in the past": self.findings.earlier(item),
                "unclear, so quote it and state nothing": unclear if item == "self_harm" else [],
            }
            for status, places in by_status.items():
                if places:
                    lines.append(f"- {item}: {status} {sorted({place.turn for place in places})[:5]}")
        return "\n".join(lines)
