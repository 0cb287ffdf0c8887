"""Adds the summaries and item ratings to a dataset, in one schema for every back end."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from datasets import Dataset, DatasetDict, Features, List, Value

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import get_scale
from modeling_dsg.store import digest

from ..languages.identify import prompt_language
from ..llm import Conversation, LLMOptions, Outcome, preview, run_conversations, shared_backend
from .prompts import Prompter, load_prompts
from .reading import Reading, read_interview

SUMMARY_FEATURES = Features(
    dict.fromkeys(SUMMARY_COLUMNS, Value("string")),
    item_probabilities=List(List(Value("float64"))),
    item_status=List(Value("string")),
    item_turns=List(List(Value("int32"))),
    zero_shot_score=Value("float64"),
    impression=List(Value("float32")),
    summary_parts=Value("int32"),
    summary_problem=Value("string"),
    summarized_by=Value("string"),
)
# All that a prompt may draw on.
_INPUT_COLUMNS = ["text", "questions", "scale"]


class Summarizer:
    def __init__(self, llm: str | LLMOptions) -> None:
        self.options = LLMOptions(llm) if isinstance(llm, str) else llm
        self.prompts = load_prompts(self.options.prompts)
        self.backend = shared_backend(self.options)
        # What datasets and checkpoints record.
        self.record = {
            "llm": self.backend.settings,
            "prompts": self.prompts,
            "questions": self.options.questions,
            "ratings": "next-token probabilities" if self.backend.reads_probabilities else "JSON reply",
        }

    def _start(self, rows: Iterable[Mapping[str, Any]]) -> list[Conversation[Reading]]:
        interviews = []
        for turns, questions, scale in ([row[name] for name in _INPUT_COLUMNS] for row in rows):
            prompter = Prompter(
                self.prompts, prompt_language(turns), get_scale(scale), self.backend.settings.get("max_tokens", 0)
            )
            shown = questions if self.options.questions else [""] * len(turns)
            interviews.append(read_interview(turns, shown, prompter, self.backend))
        return interviews

    def plan(self, rows: Iterable[Mapping[str, Any]]) -> str:
        """What would be sent first. Nothing is sent."""
        return preview(self._start(rows), self.backend)

    def columns(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Each row's new columns. What the LLM failed to give is None, and `summary_problem` says why."""
        interviews = run_conversations(self._start(rows), self.backend, "Summarising")
        record = json.dumps(self.record, ensure_ascii=False, sort_keys=True)
        return [_columns(interview) | {"summarized_by": record} for interview in interviews]


def _columns(interview: Outcome[Reading]) -> dict[str, Any]:
    ratings = interview.value.ratings
    return interview.value.summaries | {
        "item_probabilities": ratings.probabilities.tolist() if ratings else [],
        "item_status": ratings.statuses if ratings else [],
        "item_turns": ratings.turns if ratings else [],
        "zero_shot_score": ratings.zero_shot_score if ratings else None,
        "impression": ratings.impression if ratings else [],
        "summary_parts": interview.value.parts,
        "summary_problem": "; ".join(sorted(interview.problems)) or None,
    }


def prompt_inputs(splits: Iterable[Dataset]) -> list[dict[str, Any]]:
    return [row for split in splits for row in split.select_columns(_INPUT_COLUMNS).to_list()]


def add_summaries(
    dataset: Dataset | DatasetDict, llm: str | LLMOptions | Summarizer, keep_failed: bool = False
) -> Dataset | DatasetDict:
    """Fill the reply cache for all rows, then map the columns in, replacing any earlier ones.

    Args:
        dataset: Any dataset or splits that DSG prepared.
        llm: What `--llm` takes, or the options in full.
        keep_failed: Keep rows on which the LLM failed, with those summaries null. Otherwise they raise `DsgError`.
    """
    summarizer = llm if isinstance(llm, Summarizer) else Summarizer(llm)
    splits = dict(dataset) if isinstance(dataset, DatasetDict) else {"": dataset}
    columns = summarizer.columns(prompt_inputs(splits.values()))
    ids = [name for split in splits.values() for name in split["id"]]
    failed = [
        f"  {name}: {row['summary_problem']}" for name, row in zip(ids, columns, strict=True) if row["summary_problem"]
    ]
    if failed and not keep_failed:
        raise DsgError(
            f"The LLM failed on {len(failed)} of {len(ids)} interviews:\n" + "\n".join(failed) + "\nEvery finished "
            "reply is cached. Run again to retry the rest, or pass --keep-failed to keep them with masked summaries."
        )
    mapped = {}
    for name, split in splits.items():
        mapped[name], columns = with_summary_columns(split, columns[: len(split)]), columns[len(split) :]
    return DatasetDict(mapped) if isinstance(dataset, DatasetDict) else mapped[""]


def with_summary_columns(split: Dataset, columns: Sequence[dict[str, Any]]) -> Dataset:
    split = split.remove_columns([name for name in SUMMARY_FEATURES if name in split.column_names])
    return split.map(
        lambda _, rows: {name: [columns[row][name] for row in rows] for name in SUMMARY_FEATURES},
        input_columns="id",
        with_indices=True,
        batched=True,
        features=Features(split.features | SUMMARY_FEATURES),
        # Otherwise `map` leaves a copy of the rows in the shared Hugging Face cache.
        keep_in_memory=True,
        new_fingerprint=digest(split._fingerprint, columns),
    )
