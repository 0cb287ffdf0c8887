"""What a report says about one interview, as plain data: the score, the evidence and the flag."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from datasets_dsg.evidence import Quote, check_self_harm, find_item_evidence
from datasets_dsg.interview import FRAME_MODALITIES
from datasets_dsg.languages.identify import prompt_language
from datasets_dsg.languages.wording import wording
from datasets_dsg.summaries.support import check_summary
from modeling_dsg.ragged import has_input
from modeling_dsg.scales import BAND_NAMES, band_index, get_scale, is_positive, whole_points

from ..checkpoint.applicability import reasons_for_no_score, similarities
from ..checkpoint.corpus import Row
from ..checkpoint.examples import Examples, without
from ..checkpoint.folder import Checkpoint, predict

REPORT_FORMAT = 1
Assessment = dict[str, Any]
_NO_SCORE = dict.fromkeys(("prediction", "low", "high", "band", "screening", "severity", "contributions"))


def assess_row(row: Row, checkpoint: Checkpoint | None, withheld: Sequence[str] = (), caveat: str = "") -> Assessment:
    """`row` is a dataset row, with or without summaries. `withheld` gives reasons, if any, not to score it."""
    language = prompt_language(row["text"])
    flag = check_self_harm(row["text"], row["questions"])
    items = find_item_evidence(row["text"], row["questions"], get_scale(row["scale"]).items)
    reasons, scores = [*withheld, *["no_model"] * (checkpoint is None)], _NO_SCORE
    if checkpoint and not reasons:
        reasons, scores = _scores(row, checkpoint)
    # Stage 2 was written for both outcomes. Without a score, the LLM's own estimate picks one.
    positive = scores["screening"]["positive"] if scores["screening"] else is_positive(row.get("zero_shot_score") or 0)
    stages = {
        "screening": "screening",
        "severity": f"severity_{'positive' if positive else 'negative'}",
        "note": "note",
    }
    summaries = {
        stage: [asdict(sentence) for sentence in check_summary(row.get(f"summary_{column}") or "", row["text"])]
        for stage, column in stages.items()
    }
    return {
        "format_version": REPORT_FORMAT,
        "id": row["id"],
        "language": language,
        "simulated": row["simulated"],
        "statement": wording(language)["statement"],
        "scale": row["scale"],
        "self_harm": flag.status,
        "self_harm_quotes": [_quote(quote, row) for quote in flag.quotes],
        **scores,
        "no_score_reasons": reasons,
        "stages_disagree": _disagree(scores),
        "items": [{**asdict(item), "quotes": [_quote(quote, row) for quote in item.quotes]} for item in items],
        "summaries": summaries,
        "summary_problem": row.get("summary_problem"),
        "model": checkpoint and _model_facts(checkpoint, row),
        "notes": [
            *filter(None, dict.fromkeys([caveat, checkpoint and checkpoint.training["caveat"]])),
            *row["repairs"],
        ],
        "transcript": [_quote(Quote(turn, text), row) for turn, text in enumerate(row["text"], 1)],
    }


def _quote(quote: Quote, row: Row) -> dict[str, Any]:
    index = quote.turn - 1
    return asdict(quote) | {"start": row["start"][index], "end": row["end"][index], "question": row["questions"][index]}


def _scores(row: Row, checkpoint: Checkpoint) -> tuple[list[str], dict[str, Any]]:
    examples = Examples.encode([row], checkpoint.processor)
    similarity = similarities(examples, checkpoint.baselines.ridge.centre)[0]
    if reasons := reasons_for_no_score(row, similarity, checkpoint.training):
        return reasons, _NO_SCORE
    outputs = {name: values[0].tolist() for name, values in predict(checkpoint.model, examples.inputs).items()}
    estimate = outputs["prediction"]
    scores = _NO_SCORE | {
        name: None if math.isnan(outputs[name]) else outputs[name] for name in ("prediction", "low", "high")
    }
    scores["band"] = BAND_NAMES[band_index(whole_points(estimate))]
    if "screening" in outputs:
        scores["screening"] = {"positive": outputs["screening"] > 0.5, "probability": outputs["screening"]}
    if "severity" in outputs:
        chances = dict(zip(BAND_NAMES, outputs["severity"], strict=True))
        scores["severity"] = {"band": max(chances, key=chances.__getitem__), "probabilities": chances}
    # How far the estimate moves when an input is left out. Gates and attention weights would not show that.
    scores["contributions"] = {
        name: estimate - float(predict(checkpoint.model, without(examples.inputs, [name]))["prediction"][0])
        for name in checkpoint.model.config.inputs
        if has_input(examples.inputs, name)[0]
    }
    return [], scores


def _disagree(scores: dict[str, Any]) -> bool:
    if scores["prediction"] is None:
        return False
    screening, severity = scores["screening"], scores["severity"]
    by_screening = screening and screening["positive"] != is_positive(whole_points(scores["prediction"]))
    return bool(by_screening or (severity and severity["band"] != scores["band"]))


def _model_facts(checkpoint: Checkpoint, row: Row) -> dict[str, Any]:
    training, config = checkpoint.training, checkpoint.model.config
    return {
        "corpus": "simulated" if training["simulated"] else training["corpus"],
        "people": training["population"]["people"],
        "held_out": training["held_out"],
        "recipe": training["recipe"],
        "calibrated": config.use_blend,
        "llm": checkpoint.processor.summarized_by["llm"]["name"],
        "missing_inputs": [name for name in FRAME_MODALITIES if name in config.modalities and not len(row[name])],
    }
