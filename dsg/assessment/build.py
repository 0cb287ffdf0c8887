"""Puts an interview's findings, summaries and estimate into its assessment. It loads no model."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.finding import Finding, Findings
from datasets_dsg.languages.identify import prompt_language
from datasets_dsg.languages.wording import wording
from datasets_dsg.record import FRAME_MODALITIES, Interview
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
    Severity,
    TranscriptTurn,
)

VERSION = 2


def gravity_of(findings: Findings | None) -> str:
    """What `Assessment.gravity` will be."""
    return "not checked" if findings is None else findings.level if findings.flag == "raised" else findings.flag


def build_assessment(
    interview: Interview,
    checkpoint: Checkpoint | None = None,
    score: Prediction | Estimate | None = None,
    withheld: Sequence[str] = (),
    redacted: bool = False,
) -> Assessment:
    """`score` is the checkpoint's, or an LLM's without one. `withheld` gives reasons, by key, for showing none."""
    language, scale = prompt_language(interview.texts), get_scale(interview.scale)
    findings = interview.findings or Findings()
    transcript = [
        TranscriptTurn(
            turn=number, text=turn.text, question=turn.question, start=_seconds(turn.start), end=_seconds(turn.end)
        )
        for number, turn in enumerate(interview.turns, 1)
    ]

    def quotes(found: Sequence[Finding]) -> list[Quote]:
        return [
            Quote(
                turn=own.turn,
                text=interview.words_at(own),
                start=transcript[own.turn - 1].start,
                end=transcript[own.turn - 1].end,
                offset=own.start,
                level=own.level,
            )
            for own in found
        ]

    if reasons := [*withheld, *_reasons(score)]:
        score = None
    caveats = [interview.caveat, checkpoint.record.caveat if checkpoint else ""]
    return Assessment(
        id=interview.id,
        person=interview.person or interview.id,
        visit=interview.visit,
        visit_number=interview.visit_number,
        language=language,
        simulated=interview.simulated,
        redacted=redacted,
        statement=wording(language)["statement_binary" if scale.is_binary else "statement"],
        scale=scale.name,
        scale_definition=None if SCALES.get(scale.name) == scale else scale.definition,
        self_harm=findings.flag if interview.findings else "not checked",
        self_harm_level=findings.level,
        self_harm_quotes=quotes(findings.flagged),
        unchecked=list(findings.unchecked),
        label=interview.score,
        no_score_reasons=reasons,
        model=_model_facts(checkpoint, interview) if checkpoint else None,
        items=[
            Item(
                name=name,
                status=findings.status(name),
                quotes=quotes(findings.supporting(name)),
                earlier=quotes(findings.earlier(name)),
            )
            for name in ITEMS
        ],
        findings=list(findings.found),
        notes=[*filter(None, dict.fromkeys(caveats)), *interview.repairs],
        transcript=transcript,
        **_rated(score, scale) if isinstance(score, Estimate) else _predicted(score),
        **_summaries(interview, score),
    )


def _seconds(time: float) -> float | None:
    return time if math.isfinite(time) else None


def _predicted(prediction: Prediction | None) -> dict[str, Any]:
    if prediction is None:
        return {}
    chance, bands = prediction.p_positive, prediction.band_probabilities
    return {
        "prediction": prediction.score,
        "low": prediction.low,
        "high": prediction.high,
        "band": prediction.band,
        "screening": None if chance is None else Screening(positive=chance > 0.5, probability=chance),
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
                    text=own.text,
                    turns=own.turns if own.verdict == "supported" else [],
                    verdict=own.verdict,
                    cites=own.turns,
                    kind=own.kind,
                )
                for own in sentences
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


def _model_facts(checkpoint: Checkpoint, interview: Interview) -> ModelFacts:
    record, config = checkpoint.record, checkpoint.model.config
    used = [name for name in FRAME_MODALITIES if name in config.modalities]
    return ModelFacts(
        corpus="simulated" if record.simulated else record.corpus,
        corpus_title=BUILDERS[record.corpus].title if record.corpus in BUILDERS else "",
        people=record.population.people,
        held_out=HeldOut(**asdict(record.held_out)) if record.held_out else None,
        recipe=record.recipe,
        calibrated=config.use_blend,
        llm=checkpoint.processor.summarized_by["llm"]["name"],
        missing_inputs=[name for name in used if not len(getattr(interview, name).values)],
        digest=f"{record.digest}-{record.fold}" if record.fold else record.digest,
        network_share=record.network_share,
        error_of_change=record.error_of_change,
        change_people=record.change_people,
        trained_on_this_interview=checkpoint.role_of(interview) == "trained",
    )
