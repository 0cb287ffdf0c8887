"""Puts an interview's findings, summaries and estimate into its assessment. It loads no model."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.finding import Finding, Findings
from datasets_dsg.languages.identify import prompt_language
from datasets_dsg.languages.wording import LANGUAGES, wording
from datasets_dsg.record import Interview
from datasets_dsg.summaries import Estimate, shown
from modeling_dsg.scales import ITEMS, SCALES, Scale, get_scale

from ..checkpoint import Checkpoint, Prediction
from .record import (
    Assessment,
    HeldOut,
    Item,
    ModelFacts,
    Quote,
    RatingFacts,
    Screening,
    Sentence,
    SetAside,
    Severity,
    TranscriptTurn,
    Voices,
    statement_key,
)

VERSION = 5


def flag_level_of(findings: Findings | None) -> str:
    """What `Assessment.flag_level` will be."""
    if findings and findings.flag == "raised":
        return findings.level
    return findings.flag if findings and not findings.foreign_language else "not checked"


def build_assessment(
    interview: Interview,
    checkpoint: Checkpoint | None = None,
    score: Prediction | Estimate | None = None,
    withheld: Sequence[str] = (),
    redacted: bool = False,
) -> Assessment:
    """`score` is the checkpoint's, or an LLM's without one. `withheld` gives reasons, by key, for showing none."""
    findings, scale = interview.findings or Findings(), get_scale(interview.scale)
    language = findings.foreign_language or prompt_language(interview.texts)
    transcript = [
        TranscriptTurn(
            turn=number, text=turn.text, question=turn.question, start=_seconds(turn.start), end=_seconds(turn.end)
        )
        for number, turn in enumerate(interview.turns, 1)
    ]
    set_aside = [
        SetAside(turn=number, **asdict(aside)) for number, aside in enumerate(interview.set_aside, len(transcript) + 1)
    ]
    aside_flags = [replace(found, turn=len(transcript) + found.turn) for found in findings.aside_flags]
    flagged = Findings((*findings.found, *aside_flags)).flagged
    has_statuses = interview.findings is not None and not findings.foreign_language

    def quotes(found: Sequence[Finding]) -> list[Quote]:
        return [_quote(finding, [*transcript, *set_aside][finding.turn - 1]) for finding in found]

    def item(name: str) -> Item:
        if not has_statuses:
            return Item(name=name, status="not checked", quotes=[])
        supporting, earlier = quotes(findings.supporting(name)), quotes(findings.earlier(name))
        return Item(name=name, status=findings.status(name), quotes=supporting, earlier=earlier)

    model = _model_facts(checkpoint, interview, score) if checkpoint else None
    if reasons := [*withheld, *_reasons(score)]:
        score = None
    estimate = _rated(score, scale) if isinstance(score, Estimate) else _predicted(score)
    caveats = [interview.caveat, checkpoint.record.caveat if checkpoint else ""]
    return Assessment(
        id=interview.id,
        person=interview.person or interview.id,
        visit=interview.visit,
        visit_number=interview.visit_number,
        language=language,
        simulated=interview.simulated,
        redacted=redacted,
        statement=wording(language if language in LANGUAGES else "en")[statement_key(scale, bool(estimate))],
        scale=scale.name,
        scale_definition=None if SCALES.get(scale.name) == scale else scale.definition,
        self_harm=findings.flag if has_statuses or findings.flag == "raised" else "not checked",
        self_harm_level=findings.level,
        self_harm_quotes=quotes(flagged),
        unchecked=list(findings.unchecked),
        label=interview.score,
        no_score_reasons=reasons,
        model=model,
        items=list(map(item, ITEMS)),
        findings=[*findings.found, *aside_flags] if has_statuses else flagged,
        notes=[*filter(None, dict.fromkeys(caveats)), *interview.repairs],
        transcript=transcript,
        set_aside=set_aside,
        voices=_voices(interview),
        **estimate,
        **_summaries(interview, score) if has_statuses else {},
    )


def _quote(finding: Finding, passage: TranscriptTurn) -> Quote:
    return Quote(
        turn=passage.turn,
        text=passage.text[finding.start : finding.end],
        start=passage.start,
        end=passage.end,
        offset=finding.start,
        level=finding.level,
    )


def _voices(interview: Interview) -> Voices | None:
    """Only those that DSG numbered. A name that came from a file may be somebody's, and belongs in no report."""
    speakers = interview.attribution.speakers if interview.attribution else ()
    if len(speakers) < 2 or not all(one.samples and re.fullmatch(r"Speaker \d+", one.name) for one in speakers):
        return None
    return Voices(participant=[one.name for one in speakers if one.is_participant], count=len(speakers))


def _seconds(time: float) -> float | None:
    return time if math.isfinite(time) else None


def _predicted(prediction: Prediction | None) -> dict[str, Any]:
    if prediction is None:
        return {}
    probability, bands = prediction.p_positive, prediction.band_probabilities
    return {
        "prediction": prediction.score,
        "low": prediction.low,
        "high": prediction.high,
        "band": prediction.band,
        "screening": None if probability is None else Screening(positive=probability > 0.5, probability=probability),
        "severity": Severity(band=max(bands, key=bands.__getitem__), probabilities=bands) if bands else None,
        "stages_disagree": prediction.stages_disagree,
        "contributions": prediction.contributions,
    }


def _rated(estimate: Estimate, scale: Scale) -> dict[str, Any]:
    if estimate.score is None:
        return {}
    facts = RatingFacts(llm=estimate.llm, population=estimate.population, people=estimate.people, mae=estimate.mae)
    band = scale.band_of(estimate.score)
    return {"prediction": estimate.score, "low": estimate.low, "high": estimate.high, "band": band, "rated_by": facts}


def _summaries(interview: Interview, score: Prediction | Estimate | None) -> dict[str, Any]:
    summaries = interview.summaries
    # Stage 2 was written for both outcomes. Without a model's choice the LLM's ratings pick one, or else the findings.
    positive = score.screened_positive if isinstance(score, Prediction) else None
    if positive is None:
        total = score.score if isinstance(score, Estimate) else summaries.zero_shot_score if summaries else None
        phq9, is_low = SCALES["phq9"], (interview.findings or Findings()).status("mood") == "reported"
        positive = is_low if total is None else bool(phq9.is_positive(phq9.rounded(total)))
    stages, by_code = shown(interview, positive)
    return {
        "summaries": {
            stage: [
                Sentence(
                    text=sentence.text,
                    turns=sentence.turns if sentence.verdict == "supported" else [],
                    verdict=sentence.verdict,
                    cites=sentence.turns,
                    kind=sentence.kind,
                )
                for sentence in sentences
            ]
            for stage, sentences in stages.items()
        },
        "summaries_by_code": by_code,
        "summary_problem": summaries.summary_problem if summaries else None,
    }


def _reasons(score: Prediction | Estimate | None) -> list[str]:
    if isinstance(score, Estimate) and score.reason:
        return ["no_model"] if score.reason == "llm_too_small" else ["no_model", score.reason]
    return score.no_score_reasons if isinstance(score, Prediction) else []


def _model_facts(checkpoint: Checkpoint, interview: Interview, score: Prediction | Estimate | None) -> ModelFacts:
    record, config = checkpoint.record, checkpoint.model.config
    return ModelFacts(
        corpus="simulated" if record.simulated else record.corpus,
        corpus_title=BUILDERS[record.corpus].title if record.corpus in BUILDERS else "",
        people=record.population.people,
        held_out=HeldOut(**asdict(record.held_out)) if record.held_out else None,
        recipe=record.recipe,
        calibrated=config.use_blend,
        llm=checkpoint.processor.summarized_by["llm"]["name"],
        missing_inputs=score.missing_inputs if isinstance(score, Prediction) else [],
        digest=f"{record.digest}-{record.fold}" if record.fold else record.digest,
        network_share=record.network_share,
        error_of_change=record.error_of_change,
        change_people=record.change_people,
        trained_on_this_interview=checkpoint.role_of(interview) == "trained",
    )
