"""What an LLM made of an interview: four summaries and the item ratings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS

# "unchecked" says nothing either way: the check could not be made.
Verdict = Literal["supported", "unsupported", "unchecked"]
SentenceKind = Literal["", "cause", "protective", "past"]
_PLAIN_COLUMNS = (
    "item_probabilities",
    "item_status",
    "item_turns",
    "zero_shot_score",
    "impression",
    "summary_parts",
    "summary_problem",
    "summarized_by",
)


@dataclass(frozen=True)
class Sentence:
    text: str
    # The turns that it cites, counted from 1.
    turns: list[int]
    verdict: Verdict = "unchecked"
    kind: SentenceKind = ""


# By the names in `SUMMARY_COLUMNS`.
Sentences = dict[str, list[Sentence]]


@dataclass(frozen=True)
class Summaries:
    """The fields are dataset columns. What the LLM failed to give is None or empty."""

    # What the network reads, by the names in `SUMMARY_COLUMNS`: each summary, less its unsupported sentences.
    texts: dict[str, str | None]
    item_probabilities: list[list[float]]
    item_status: list[str]
    item_turns: list[list[int]]
    zero_shot_score: float | None
    impression: list[float]
    summary_parts: int
    summary_problem: str | None
    summarized_by: str
    # What a report shows. Empty with the first release's prompts, whose summaries cite nothing.
    sentences: Sentences = field(default_factory=dict)
    by_code: bool = False

    def columns(self) -> dict[str, Any]:
        sentences = [asdict(one) | {"summary": name} for name, written in self.sentences.items() for one in written]
        plain = {name: getattr(self, name) for name in _PLAIN_COLUMNS}
        return self.texts | plain | {"summary_sentences": sentences, "summaries_by_code": self.by_code}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Summaries | None":
        if not row.get("summarized_by"):
            return None
        sentences: Sentences = {}
        for stored in row.get("summary_sentences") or []:
            sentence = Sentence(stored["text"], list(stored["turns"]), stored["verdict"], stored["kind"])
            sentences.setdefault(stored["summary"], []).append(sentence)
        return cls(
            {name: row[name] for name in SUMMARY_COLUMNS},
            sentences=sentences,
            by_code=bool(row.get("summaries_by_code")),
            **{name: row[name] for name in _PLAIN_COLUMNS},
        )
