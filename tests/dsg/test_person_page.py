import re
from datetime import UTC, datetime

import pytest

from datasets_dsg.languages.wording import LANGUAGES, wording
from dsg.assessment.record import ModelFacts
from dsg.report.change import VisitChange, changes
from dsg.report.corrections import Correction, StatusChange
from dsg.report.person import person_page
from dsg.report.reviewed import Review
from tests.support.reports import assessment, said, scored

MODEL = ModelFacts(
    corpus="study",
    people=80,
    held_out=None,
    recipe="default",
    calibrated=True,
    llm="an LLM",
    missing_inputs=[],
    digest="one",
    error_of_change=4.5,
    change_people=30,
)


def visit(number, score, *turns, model=MODEL, scale="phq9", **fields):
    identity = {"person": "P1", "visit": f"week {number}", "visit_number": number, "scale": scale}
    report = assessment(f"P1 #{number}", *turns or [said("It was an ordinary week.")], **identity)
    return Review(report if score is None else scored(report, score, model=model, **fields))


def page(*visits):
    return person_page(visits, {review.report.id: f"{review.report.id}.html" for review in visits})


@pytest.mark.parametrize(
    ("later", "verdict"), [(16.6, "worse"), (16.5, "within_error"), (7.5, "within_error"), (7.4, "better")]
)
def test_a_change_is_real_only_beyond_the_error_of_change(later, verdict):
    visits = visit(1, 12), visit(2, later)
    assert VisitChange(*visits).verdict == verdict
    assert ("A real" in page(*visits)) == (verdict != "within_error")


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"score": None}, "no_estimate"),
        ({"model": MODEL.model_copy(update={"digest": "two"})}, "other_model"),
        ({"model": None}, "other_model"),
        ({"scale": "gad7"}, "other_model"),
        ({"model": MODEL.model_copy(update={"error_of_change": None})}, "no_margin"),
        ({"model": MODEL.model_copy(update={"trained_on_this_interview": True})}, "trained_on"),
        ({"model": MODEL.model_copy(update={"missing_inputs": ["audio"]})}, "missing_inputs"),
    ],
)
def test_a_large_change_is_not_judged_where_that_error_does_not_apply(fields, verdict):
    visits = visit(1, 2), visit(2, **{"score": 20} | fields)
    assert VisitChange(*visits).verdict == verdict
    assert "cannot be judged" in page(*visits)


def test_visits_go_by_their_number_and_have_no_change_without_one():
    ordered = changes([visit(10, 3), visit(1, 20), visit(2, 12)])
    assert [change.estimated for change in ordered] == [-8, -9]
    assert changes([visit(0, 3), visit(1, 20)]) == changes([visit(1, 3), visit(1, 20)]) == []


def test_a_symptom_has_gone_only_once_it_is_denied():
    first = visit(
        1, 9, said("I lie awake.", "sleep"), said("So tired.", "energy"), said("I eat well.", "appetite", "denied")
    )
    second = visit(
        2, 9, said("I sleep well.", "sleep", "denied"), said("No appetite.", "appetite"), said("I am low.", "mood")
    )
    assert VisitChange(first, second).symptoms == {
        "appeared": ["appetite"],
        "first_mentioned": ["mood"],
        "went": ["sleep"],
        "not_mentioned": ["energy"],
    }
    change = StatusChange(item="energy", status="reported")
    corrected = Review(
        second.report, [Correction(by="Ana", at=datetime.now(UTC), change=change, basis=second.basis_of(change))]
    )
    assert VisitChange(first, corrected).symptoms["stayed"] == ["energy"]


def test_the_page_leads_with_an_earlier_flag_and_quotes_nobody():
    flagged = visit(1, 20, said("I have a plan to end it.", "self_harm", level="urgent"), low=15.2, high=24.1, label=22)
    html = page(visit(2, 4, label=3), flagged)
    assert html.index('id="flag"') < html.index("<h1>")
    assert "plan to end" not in html
    assert 'href="../P1%20%231.html"' in html
    assert "90% interval: 15 to 25" in html
    assert "The recorded score moved by -19.0 points" in html


def test_names_stay_text():
    named = {"person": "<script>", "visit": "<img src=x>"}
    html = page(
        Review(visit(1, 3).report.model_copy(update=named)), Review(visit(2, 4).report.model_copy(update=named))
    )
    assert not re.search("<script|<img", html)


def test_a_yes_or_no_outcome_is_shown_as_a_chance():
    model = MODEL.model_copy(update={"error_of_change": None})
    html = page(*(visit(n, chance, scale="diagnosis", model=model, label=1) for n, chance in [(1, 0.81), (2, 0.3)]))
    assert "<b>81%</b>" in html and "cannot be judged" in html


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_has_the_whole_wording(language):
    def shape(table):
        return {k: shape(v) if isinstance(v, dict) else set(re.findall(r"{\w+}", v)) for k, v in table.items()}

    assert shape(wording(language, "person")) == shape(wording("en", "person"))
    assert wording(language, "person")["verdicts"]["worse"] in page(visit(1, 2), visit(2, 20, language=language))
