"""The rows of the CSV files: one observation a row, and one variable a column."""

from collections.abc import Iterator, Mapping, Sequence

from datasets_dsg.finding import Findings
from datasets_dsg.record import Interview
from modeling_dsg.scales import ITEMS, Scale

from .predicted import Predicted
from .results import Measure, Performance, Results

Cells = dict[str, object]
MODEL = "dsg"


def prediction_row(predicted: Predicted, findings: Findings) -> Cells:
    interview, prediction = predicted.interview, predicted.prediction
    probabilities = {name.replace(" ", "_"): value for name, value in (prediction.band_probabilities or {}).items()}
    return {
        "id": interview.id,
        "split": interview.split,
        "score": interview.score,
        "prediction": prediction.score,
        "low": prediction.low,
        "high": prediction.high,
        "self_harm": findings.flag,
        "band": prediction.band,
        "p_positive": prediction.p_positive,
        # A user's scale may have a band called "positive".
        **{f"p_{'band_positive' if name == 'positive' else name}": value for name, value in probabilities.items()},
        **{f"baseline_{name}": estimate for name, estimate in prediction.baselines.items()},
        "person": interview.person,
        "fold": predicted.fold,
        "gender": interview.gender,
        "masked_summaries": has_masked_summaries(interview),
        "simulated": interview.simulated,
        "visit": interview.visit,
        "visit_number": interview.visit_number or None,
        "self_harm_level": findings.level,
        "no_score_reasons": " ".join(prediction.no_score_reasons),
        **{f"part_{name}": estimate for name, estimate in prediction.parts.items()},
    }


def has_masked_summaries(interview: Interview) -> bool:
    return bool(interview.summaries and interview.summaries.summary_problem)


def item_rows(interview: Interview, findings: Findings, scale: Scale) -> Iterator[Cells]:
    """The nine depression items: what was found in the interview, and what the questionnaire says."""
    # Another questionnaire's item of the same name asks something else.
    answers = dict(zip(scale.items, interview.item_scores, strict=False)) if set(scale.items) <= set(ITEMS) else {}
    ratings = dict(zip(ITEMS, interview.summaries.item_probabilities if interview.summaries else (), strict=False))
    probabilities = dict(zip(ITEMS, findings.item_chances, strict=False))
    for item in ITEMS:
        yield {
            "id": interview.id,
            "person": interview.person,
            "visit": interview.visit,
            "visit_number": interview.visit_number or None,
            "split": interview.split,
            "item": item,
            "status": findings.status(item),
            "p_reported": probabilities.get(item),
            "in_the_past": any(finding.status == "reported" for finding in findings.earlier(item)),
            "llm_rating": _expected_rating(ratings[item]) if item in ratings else None,
            "item_score": answers.get(item),
            "simulated": interview.simulated,
        }


def _expected_rating(chances: Sequence[float]) -> float:
    """The last chance is that of "not discussed", which counts as 0."""
    return float(sum(rating * chance for rating, chance in enumerate(chances[:-1])))


def metric_rows(results: Results) -> Iterator[Cells]:
    def rows(
        group: tuple[str, str, int], predictor: str, measures: Mapping[str, Measure], minus: str = ""
    ) -> list[Cells]:
        cells = dict(zip(("grouping", "group", "people"), group, strict=True)) | {
            "predictor": predictor,
            "minus": minus,
        }
        return [
            cells | {"metric": name} | dict(measure) | {"simulated": results.simulated}
            for name, measure in measures.items()
        ]

    def performance_rows(grouping: str, name: str, performance: Performance) -> Iterator[Cells]:
        group = grouping, name, performance.people
        for predictor, measures in ({MODEL: performance.metrics} | performance.baselines | performance.parts).items():
            yield from rows(group, predictor, measures)
        for other, measures in performance.differences.items():
            yield from rows(group, MODEL, measures, minus=other)

    everyone = "all", "all", results.people
    yield from performance_rows("all", "all", results)
    yield from rows(everyone, MODEL, {"network_share": Measure(value=results.network_share)})
    yield from rows(everyone, "severity_stage", results.severity_stage)
    for gender, performance in results.by_gender.items():
        yield from performance_rows("gender", gender, performance)
    for band, errors in results.by_band.items():
        yield from rows(("band", band, errors.people), MODEL, errors.measures)
    if results.change:
        yield from rows(("change", "all", results.change.people), MODEL, results.change.metrics)
