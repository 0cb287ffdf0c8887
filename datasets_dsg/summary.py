"""What an LLM made of an interview: four summaries and the item ratings."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS


@dataclass(frozen=True)
class Summaries:
    """Each field but `texts` is the dataset column of that name. What the LLM failed to give is None or empty."""

    # By the names in `SUMMARY_COLUMNS`.
    texts: dict[str, str | None]
    item_probabilities: list[list[float]]
    item_status: list[str]
    item_turns: list[list[int]]
    zero_shot_score: float | None
    impression: list[float]
    summary_parts: int
    summary_problem: str | None
    summarized_by: str

    def columns(self) -> dict[str, Any]:
        return self.texts | {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Summaries | None":
        if not row.get("summarized_by"):
            return None
        return cls({name: row[name] for name in SUMMARY_COLUMNS}, *(row[field.name] for field in fields(cls)[1:]))
