"""Renders the pages. Everything that a person or an LLM wrote is escaped."""

import math
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from datasets_dsg.languages.wording import wording
from modeling_dsg.scales import BAND_NAMES, BAND_STARTS, get_scale, whole_points

GENERATOR = '<meta name="generator" content="DSG">'


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def _percent(chance: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# The interval is rounded outwards, so that what is shown covers at least as much.
_TEMPLATES.filters |= {"clock": _clock, "percent": _percent, "whole": whole_points, "down": math.floor, "up": math.ceil}
_TEMPLATES.filters["named"] = lambda key, names: names[key]
_TEMPLATES.globals["generator"] = GENERATOR


def in_brief(summaries: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Mapping[str, Any]]:
    """From each stage, the first supported sentence that says something new."""
    chosen: list[Mapping[str, Any]] = []
    for sentences in summaries.values():
        for sentence in sentences:
            if sentence["turns"] and all(
                SequenceMatcher(None, sentence["text"], c["text"]).ratio() < 0.7 for c in chosen
            ):
                chosen.append(sentence)
                break
    return chosen


def render_report(assessment: Mapping[str, Any]) -> str:
    scale = get_scale(assessment["scale"])
    bands = zip(BAND_NAMES, BAND_STARTS, [*BAND_STARTS[1:], scale.max_score + 1], strict=True)
    return _TEMPLATES.get_template("report.html").render(
        report=assessment,
        language=assessment["language"],
        say=wording(assessment["language"]),
        scale=scale,
        bands=list(bands),
        brief=in_brief(assessment["summaries"]),
    )


def render_index(entries: Sequence[Mapping[str, Any]]) -> str:
    language = "zh" if all(entry["language"] == "zh" for entry in entries) else "en"
    return _TEMPLATES.get_template("index.html").render(entries=entries, language=language, say=wording(language))
