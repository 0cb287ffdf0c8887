"""Assessments from findings that a test states, so that no model has to find them."""

import html
import re

from datasets_dsg.finding import Finding, Findings, Place
from datasets_dsg.record import Interview, Turn
from dsg.assessment.build import build_assessment


def said(text, item=None, status="reported", time="now", level="none", question=""):
    """A turn, all of which is a finding if `item` is given, or is unchecked if that is "?"."""
    return Turn(text, question), (item, status, time, 0.9, level)


def interview(name, *turns, **fields):
    places = [Place(number, 0, len(turn.text)) for number, (turn, _) in enumerate(turns, 1)]
    claims = [(place, claim) for place, (_, claim) in zip(places, turns, strict=True)]
    found = [
        Finding(place.turn, place.start, place.end, *claim) for place, claim in claims if claim[0] not in (None, "?")
    ]
    unchecked = [place for place, claim in claims if claim[0] == "?"]
    findings = Findings(tuple(found), tuple(unchecked), (0.0,) * 9, "{}")
    return Interview([turn for turn, _ in turns], id=name, findings=findings, **{"person": name} | fields)


def assessment(name, *turns, **fields):
    return build_assessment(interview(name, *turns, **fields), withheld=["no_model"])


def scored(report, prediction, low=None, high=None, **fields):
    estimate = {"prediction": prediction, "low": low, "high": high, "band": report.outcome.band_of(prediction)}
    return report.model_copy(update=estimate | {"no_score_reasons": []} | fields)


def text_of(page):
    return " ".join(html.unescape(re.sub("<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())
