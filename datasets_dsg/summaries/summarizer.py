"""Gives interviews their summaries and item ratings, in one schema for every back end."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from datasets import Dataset, DatasetDict, Features, List, Value

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError

from ..finding import Findings
from ..findings import Finder
from ..findings.columns import FINDING_FEATURES
from ..folder import with_columns
from ..record import Interview, Turn
from ..runtime.options import REMOTE_PREFIXES, LLMOptions
from ..runtime.owners import owner_of
from ..runtime.rounds import Conversation, claim_served, preview, run_conversations, together
from ..runtime.shared import shared_backend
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
VERSION = 2
LOCAL_EXCERPT_TOKENS = 1000
_TEXT = Value("string")
SUMMARY_FEATURES = Features(
    dict.fromkeys(SUMMARY_COLUMNS, _TEXT),
    item_probabilities=List(List(Value("float64"))),
    item_status=List(_TEXT),
    item_turns=List(List(Value("int32"))),
    zero_shot_score=Value("float64"),
    impression=List(Value("float32")),
    summary_parts=Value("int32"),
    summary_problem=_TEXT,
    summarized_by=_TEXT,
    summary_sentences=List(
        dict.fromkeys(("summary", "text", "verdict", "kind"), _TEXT) | {"turns": List(Value("int32"))}
    ),
    summaries_by_code=Value("bool"),
)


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
        return [own if own.findings else replace(own, findings=next(found)) for own in interviews]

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
            name: " ".join(own.text for own in (sentences or {}).get(name, []) if own.verdict != "unsupported") or None
            for name in SUMMARY_COLUMNS
        }
        summaries = self._summaries(texts, ratings, len(passages), has_failed=sentences is None)
        return replace(
            summaries, sentences={name: own for name, own in (sentences or {}).items() if own}, by_code=by_code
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
    return [owner_of(interview.texts) for interview in interviews]


def claim_cached(interviews: Sequence[Interview]) -> None:
    """Note whose are the paid replies behind summaries that the first release made. Nothing is sent."""
    for recorded in {own.summaries.summarized_by for own in interviews if own.summaries}:
        record = json.loads(recorded)
        if format_of(record["prompts"]) == 1 and record["llm"]["name"].startswith(REMOTE_PREFIXES):
            summarizer = Summarizer(options_of(record))
            made = [own for own in interviews if own.summaries and own.summaries.summarized_by == recorded]
            claim_served(partial(map, summarizer._summarize, made), _owners(made))


def options_of(record: Mapping[str, Any]) -> LLMOptions:
    """The options that made a `summarized_by` record, but for a server's address, which is never recorded."""
    settings = dict(record["llm"])
    options = LLMOptions(settings.pop("name"), prompts=record["prompts"], questions=record["questions"], **settings)
    return options if options.is_remote else replace(options, precision=options.precision or "float32")


def refuse_failures(interviews: Sequence[Interview], summaries: Sequence[Summaries]) -> None:
    pairs = zip(interviews, summaries, strict=True)
    if failed := [f"  {interview.id}: {own.summary_problem}" for interview, own in pairs if own.summary_problem]:
        raise DsgError(
            f"The LLM failed on {len(failed)} of {len(interviews)} interviews:\n" + "\n".join(failed) + "\nEvery "
            "finished reply is cached. Run again to retry the rest, or pass --keep-failed to keep them with masked "
            "summaries."
        )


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
    wanted = {"id", "text", "questions", "scale", *FINDING_FEATURES}
    rows = [row for split in splits.values() for row in split.select_columns([*wanted & {*split.features}]).to_list()]
    interviews = summarizer.with_findings(
        [
            Interview(
                list(map(Turn, row["text"], row["questions"])),
                id=row["id"],
                scale=row["scale"],
                findings=Findings.from_row(row),
            )
            for row in rows
        ]
    )
    summaries = summarizer.summarize(interviews)
    if not keep_failed:
        refuse_failures(interviews, summaries)
    columns = {
        interview.id: (interview.findings or Findings()).columns() | own.columns()
        for interview, own in zip(interviews, summaries, strict=True)
    }
    added = with_columns(splits, Features(FINDING_FEATURES | SUMMARY_FEATURES), columns)
    return added if isinstance(dataset, DatasetDict) else added[""]
