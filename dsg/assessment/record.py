"""What a report says about one interview. `NAME.json` is this record; docs/reports.md explains its keys."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from datasets_dsg import upgrade
from datasets_dsg.finding import FLAGS, LEVELS, Finding, Flag, Level, Place, Status
from datasets_dsg.languages.wording import LANGUAGES
from modeling_dsg.errors import DsgError
from modeling_dsg.scales import Scale, get_scale

REPORT_FORMAT = 3
# The order of every list of interviews.
FLAG_ORDER = (*LEVELS[:-1], *FLAGS[1:])


def statement_key(scale: Scale, has_score: bool) -> str:
    """Of the sentence that says what a report is, and that it is no diagnosis."""
    return "statement_no_score" if not has_score else "statement_binary" if scale.is_binary else "statement"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Spoken(_Record):
    """The participant's words. Turns count from 1, and `start` and `end` are the turn's seconds."""

    turn: int
    text: str
    start: float | None = None
    end: float | None = None


class TranscriptTurn(_Spoken):
    question: str = ""


class SetAside(TranscriptTurn):
    """Words that were checked only for self-harm. Their `turn` counts on from the transcript's last."""

    reason: str
    where: str = ""


class Quote(_Spoken):
    """A verbatim part of a turn, from the character at `offset`."""

    offset: int
    level: Level = "none"

    @property
    def place(self) -> Place:
        return Place(self.turn, self.offset, self.offset + len(self.text))


class Item(_Record):
    name: str
    status: Status | Literal["not checked"]
    quotes: list[Quote]
    # What was said of the past. It has no bearing on `status`.
    earlier: list[Quote] = []


class Screening(_Record):
    positive: bool
    probability: float


class Severity(_Record):
    band: str
    probabilities: dict[str, float]


class Sentence(_Record):
    text: str
    # The turns that bear it out; none unless it is supported.
    turns: list[int]
    verdict: Literal["supported", "unsupported", "unchecked"]
    # The turns that its writer pointed to, whatever the verdict.
    cites: list[int] = []
    kind: str = ""


class HeldOut(_Record):
    people: int
    mae: float
    mae_of_mean: float


class ModelFacts(_Record):
    """The trained model that was asked for the estimate."""

    corpus: str
    people: int
    held_out: HeldOut | None
    recipe: str
    calibrated: bool
    llm: str
    missing_inputs: list[str]
    # Empty for data that is not a published corpus.
    corpus_title: str = ""
    # The same for two reports exactly when the same training made their estimates.
    digest: str = ""
    network_share: float | None = None
    error_of_change: float | None = None
    change_people: int = 0
    trained_on_this_interview: bool = False


class RatingFacts(_Record):
    """The LLM whose item ratings gave the estimate, where there is no trained model."""

    llm: str
    # Of the people that its ratings were calibrated on; None if they were not.
    population: str | None = None
    people: int | None = None
    mae: float | None = None


class Voices(_Record):
    """Whom DSG took for the participant, of the voices that it told apart in a recording."""

    participant: list[str]
    count: int


class Assessment(_Record):
    format_version: int = REPORT_FORMAT
    id: str
    person: str
    visit: str = ""
    visit_number: int = 0
    # As it was spoken, which DSG may not support.
    language: str
    simulated: bool
    redacted: bool = False
    statement: str
    scale: str
    # Only for a scale that came from a file.
    scale_definition: dict[str, Any] | None = None

    self_harm: Flag
    self_harm_level: Level
    self_harm_quotes: list[Quote]
    # Statements that the check could not read.
    unchecked: list[Place] = []

    prediction: float | None = None
    low: float | None = None
    high: float | None = None
    band: str | None = None
    # The questionnaire's score, where the study has it.
    label: float | None = None
    screening: Screening | None = None
    severity: Severity | None = None
    stages_disagree: bool = False
    contributions: dict[str, float] | None = None
    no_score_reasons: list[str] = []
    model: ModelFacts | None = None
    rated_by: RatingFacts | None = None

    items: list[Item]
    findings: list[Finding]
    # By stage. Empty where no summaries were asked for.
    summaries: dict[str, list[Sentence]] = {}
    summaries_by_code: bool = False
    summary_problem: str | None = None
    notes: list[str] = []
    transcript: list[TranscriptTurn]
    set_aside: list[SetAside] = []
    voices: Voices | None = None

    @property
    def passages(self) -> list[TranscriptTurn]:
        """All the words that a finding may quote, in the order of their `turn`."""
        return [*self.transcript, *self.set_aside]

    @property
    def is_supported(self) -> bool:
        """Whether symptoms are looked for in its language."""
        return self.language in LANGUAGES

    @property
    def page_language(self) -> str:
        return self.language if self.is_supported else "en"

    @property
    def outcome(self) -> Scale:
        """The scale that `scale` names."""
        return Scale.from_definition(self.scale_definition) if self.scale_definition else get_scale(self.scale)

    @property
    def flag_level(self) -> str:
        """The level if the flag is raised, and otherwise the flag: one of `FLAG_ORDER`."""
        return self.self_harm_level if self.self_harm == "raised" else self.self_harm

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=1)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Open a report's JSON file, of this release or an earlier one."""
        try:
            fields = json.loads(Path(path).read_bytes())
            version = fields["format_version"]
            if version <= REPORT_FORMAT:
                return cls.model_validate(upgrade.report(fields) | {"format_version": REPORT_FORMAT})
        except (ValueError, LookupError, TypeError, RecursionError):
            # The library's message would quote the transcript.
            raise DsgError(f"{path} is damaged, or is not a DSG report. Assess that interview again.") from None
        raise DsgError(
            f"{path} has format version {version}, and this release of DSG reads up to version {REPORT_FORMAT}. "
            "Upgrade DSG to open it."
        )
