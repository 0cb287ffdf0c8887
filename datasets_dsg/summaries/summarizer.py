"""Gives interviews their summaries and item ratings, in one schema for every back end."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow
from datasets import Dataset, DatasetDict, Features

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError

from ..finding import Findings
from ..findings import Finder
from ..record import FINDING_FEATURES, SUMMARY_FEATURES, Aside, Interview, Turn
from ..runtime.options import REMOTE_PREFIXES, LLMOptions
from ..runtime.rounds import Conversation, file_served, preview, run_conversations, together
from ..runtime.shared import shared_backend
from ..runtime.store import digest
from ..runtime.transcript import TASK_TOKENS, Passage, transcript_passages
from ..summary import Sentences, Summaries
from .brief import write_brief
from .estimate import Estimate, calibration_for, estimate_from, reason_for_no_estimate
from .excerpts import Excerpts
from .format1 import Format1Writer
from .prompts import format_of, load_prompts
from .ratings import Ratings, rate
from .topics import has_topics
from .writing import LocalWriter, ServerWriter

# Raise this when the same findings and replies would give other summaries.
VERSION = 3
LOCAL_EXCERPT_TOKENS = 1000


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

    def summarize(self, interviews: Sequence[Interview]) -> list[Summaries]:
        """What the LLM failed to give is None, and `summary_problem` says why."""
        interviews = self.with_findings(interviews)
        outcomes = run_conversations(map(self._summarize, interviews), self.backend, "Summarising", _owners(interviews))
        return [
            replace(outcome.value, summary_problem="; ".join(outcome.problems) or "no usable summary")
            if outcome.value.summary_problem
            else outcome.value
            for outcome in outcomes
        ]

    def estimate(self, interviews: Sequence[Interview]) -> list[Estimate]:
        """A score from the item ratings, with no trained model. `summarize` reuses the replies."""
        interviews, name = self.with_findings(interviews), self.backend.settings["name"]
        calibration = calibration_for(self.backend, self.prompts)

        def estimate(interview: Interview) -> Conversation[Estimate]:
            findings = interview.findings or Findings()
            if reason := reason_for_no_estimate(interview, findings, self.backend):
                return Estimate(name, reason=reason)
            return estimate_from((yield from self.rate(interview)), findings, interview.scale, name, calibration)

        outcomes = run_conversations(map(estimate, interviews), self.backend, "Rating", _owners(interviews))
        return [outcome.value for outcome in outcomes]

    def rate(self, interview: Interview) -> Conversation[Ratings | None]:
        if format_of(self.prompts) == 1:
            return Format1Writer(interview, self.prompts, self.backend, self.options.questions).rate()
        return rate(self._passages(interview), self.prompts, self.backend, with_impression=False)

    def plan(self, interviews: Sequence[Interview]) -> str:
        """What would be sent first. Nothing is sent, so an interview without findings gets the small model's."""
        return preview(map(self._summarize, self.with_findings(interviews, may_ask=False)), self.backend)

    def with_findings(self, interviews: Sequence[Interview], may_ask: bool = True) -> list[Interview]:
        unread = [interview for interview in interviews if interview.findings is None]
        found = iter(Finder(self.options if may_ask else None).find(unread) if unread else [])
        return [one if one.findings else replace(one, findings=next(found)) for one in interviews]

    def _passages(self, interview: Interview) -> list[Passage]:
        """What the ratings are made from. A capable local model has read a long transcript once, for the findings."""
        llm, questions, findings = self.backend, self.options.questions, interview.findings or Findings()
        whole = transcript_passages(interview.turns, llm, questions)
        room = min(LOCAL_EXCERPT_TOKENS, llm.prompt_limit - TASK_TOKENS)
        if not (llm.is_capable and llm.reads_probabilities and findings.found):
            return whole
        if len(whole) == 1 and llm.count_tokens(whole[0].text) <= room:
            return whole
        excerpts = Excerpts(interview, self.prompts["en"]["excerpt"], questions)
        exchanges = excerpts.widest(findings, llm.count_tokens, room)
        return [excerpts.layout.passage(list(exchanges.items()))] if exchanges else whole

    def _summarize(self, interview: Interview) -> Conversation[Summaries]:
        llm, questions, findings = self.backend, self.options.questions, interview.findings or Findings()
        if format_of(self.prompts) == 1:
            writer = Format1Writer(interview, self.prompts, llm, questions)
            texts, ratings = yield from together([writer.write(), writer.rate()])
            return self._summaries(texts, ratings, len(writer.passages), has_failed=None in texts.values())

        passages, by_code = self._passages(interview), not (llm.is_capable and has_topics(findings))
        sentences: Sentences | None
        if by_code:
            sentences, ratings = write_brief(interview, findings), (yield from rate(passages, self.prompts, llm))
        else:
            writing = (LocalWriter if llm.reads_probabilities else ServerWriter)(
                interview, findings, self.prompts, llm, questions
            ).write(passages)
            sentences, ratings = yield from together([writing, rate(passages, self.prompts, llm)])
        texts = {
            name: " ".join(one.text for one in (sentences or {}).get(name, []) if one.verdict != "unsupported") or None
            for name in SUMMARY_COLUMNS
        }
        summaries = self._summaries(texts, ratings, len(passages), has_failed=sentences is None)
        return replace(
            summaries, sentences={name: said for name, said in (sentences or {}).items() if said}, by_code=by_code
        )

    def _summaries(
        self, texts: dict[str, str | None], ratings: Ratings | None, parts: int, has_failed: bool
    ) -> Summaries:
        return Summaries(
            texts,
            item_probabilities=ratings.probabilities.tolist() if ratings else [],
            item_status=ratings.statuses if ratings else [],
            item_turns=ratings.turns if ratings else [],
            zero_shot_score=ratings.zero_shot_score if ratings else None,
            impression=ratings.impression if ratings else [],
            summary_parts=parts,
            summary_problem="failed" if has_failed or not ratings else None,
            summarized_by=json.dumps(self.record, ensure_ascii=False, sort_keys=True),
        )


def _owners(interviews: Sequence[Interview]) -> list[str]:
    return [interview.fingerprint for interview in interviews]


def file_first_replies(interviews: Sequence[Interview]) -> None:
    """Release 0.1 filed no reply. Those behind its summaries are found by asking the cache again. Nothing is sent."""
    by_record = defaultdict(list)
    for interview in interviews:
        if interview.summaries:
            by_record[interview.summaries.summarized_by].append(interview)
    for recorded, made in by_record.items():
        record = json.loads(recorded)
        if format_of(record["prompts"]) == 1 and record["llm"]["name"].startswith(REMOTE_PREFIXES):
            file_served(partial(map, Summarizer(options_of(record))._summarize, made), _owners(made))


def options_of(record: Mapping[str, Any]) -> LLMOptions:
    """The options that made a `summarized_by` record, but for a server's address, which is never recorded."""
    # The precision is each machine's choice.
    settings = {name: value for name, value in record["llm"].items() if name != "precision"}
    return LLMOptions(settings.pop("name"), prompts=record["prompts"], questions=record["questions"], **settings)


def _refuse_failures(interviews: Sequence[Interview], summaries: Sequence[Summaries]) -> None:
    pairs = zip(interviews, summaries, strict=True)
    if failed := [f"  {interview.id}: {made.summary_problem}" for interview, made in pairs if made.summary_problem]:
        raise DsgError(
            f"The LLM failed on {len(failed)} of {len(interviews)} interviews:\n" + "\n".join(failed) + "\nEvery "
            "finished reply is cached. Call again to retry the rest, or pass keep_failed to keep them with masked "
            "summaries."
        )


def _with_columns(rows: Dataset, columns_by_id: Mapping[str, Mapping[str, Any]]) -> Dataset:
    """With findings and summaries in place of any earlier ones, and with its other columns. No cache gets a copy."""
    features, values = Features(FINDING_FEATURES | SUMMARY_FEATURES), [columns_by_id[name] for name in rows["id"]]
    table, added = rows.with_format("arrow")[:], pyarrow.Table.from_pylist(values, schema=features.arrow_schema)
    columns = {name: table[name] for name in table.column_names} | {name: added[name] for name in features}
    schema = Features(rows.features | features).arrow_schema
    return Dataset(pyarrow.table(columns).cast(schema), fingerprint=digest(rows._fingerprint, values))


def add_summaries(
    dataset: Dataset | DatasetDict, llm: str | LLMOptions | Summarizer, keep_failed: bool = False
) -> Dataset | DatasetDict:
    """The dataset with its summary columns, in place of any earlier ones, and with findings if it had none.

    Args:
        dataset: Any dataset or splits that DSG prepared.
        llm: What `--llm` takes, or the options in full.
        keep_failed: Keep rows on which the LLM failed, with those summaries null. Otherwise they raise `DsgError`.
    """
    summarizer = llm if isinstance(llm, Summarizer) else Summarizer(llm)
    splits = dict(dataset) if isinstance(dataset, DatasetDict) else {"": dataset}
    wanted = {"id", "text", "questions", "set_aside", "scale", *FINDING_FEATURES}
    rows = [row for split in splits.values() for row in split.select_columns([*wanted & {*split.features}]).to_list()]
    interviews = summarizer.with_findings(
        [
            Interview(
                list(map(Turn, row["text"], row["questions"])),
                set_aside=[Aside(**fields) for fields in row.get("set_aside") or ()],
                id=row["id"],
                scale=row["scale"],
                findings=Findings.from_row(row),
            )
            for row in rows
        ]
    )
    summaries = summarizer.summarize(interviews)
    if not keep_failed:
        _refuse_failures(interviews, summaries)
    columns = {
        interview.id: (interview.findings or Findings()).columns() | made.columns()
        for interview, made in zip(interviews, summaries, strict=True)
    }
    added = DatasetDict({split: _with_columns(rows, columns) for split, rows in splits.items()})
    return added if isinstance(dataset, DatasetDict) else added[""]
