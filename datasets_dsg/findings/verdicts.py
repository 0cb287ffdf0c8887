"""Turns each statement's chances into findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace

import numpy as np

from modeling_dsg.scales import ITEMS

from ..finding import LEVELS, Finding, Findings, Level, Status, Time
from ..languages.identify import OTHER, language_of
from .network import DENIED, PAST, POSSIBLE, REPORTED, SELF_HARM, URGENT
from .small import Chances
from .statements import Statement

ITEM_THRESHOLD = 0.5
# The past changes no status, so it needs less.
PAST_THRESHOLD = 0.4
# A report outranks a denial, unless the denial is the more certain and the report has less than this chance.
CERTAIN = 0.8
# Below this chance the flag is `possible`, whatever the talk would be about.
CLEAR = 0.7
# One misreading is likely among many statements. So the odds that a lone one needs grow with their number, past this.
FEW_STATEMENTS = 10
ALWAYS_CLEAR = 0.96
_MEANINGS: dict[int, tuple[Status, Time]] = {
    REPORTED: ("reported", "now"),
    DENIED: ("denied", "now"),
    PAST: ("reported", "past"),
}


def _at(statement: Statement) -> tuple[int, int, int]:
    return statement.place.turn, statement.place.start, statement.place.end


def _item_findings(said: Sequence[Statement], chances: Chances, item: str) -> Iterator[Finding]:
    """`chances` is (statements, verdicts)."""
    # A symptom whose time is in doubt is at least shown as past, if that is the likelier.
    chances = chances.copy()
    chances[:, PAST] += chances[:, REPORTED] * (chances[:, PAST] > chances[:, REPORTED])
    needed = {DENIED: ITEM_THRESHOLD, PAST: PAST_THRESHOLD}
    needed[REPORTED] = max(ITEM_THRESHOLD, min(CERTAIN, chances[:, DENIED].max(initial=0)))
    for verdict, meaning in _MEANINGS.items():
        for index in np.flatnonzero(chances[:, verdict] >= needed[verdict]).tolist():
            yield Finding(*_at(said[index]), item, *meaning, round(float(chances[index, verdict]), 3))


def without_stray_items(chances: Chances) -> Chances:
    """Drop a verdict on an item unless the odds of its statements add up to what so long an interview needs.

    This is for chances that were given to each statement alone, and not to the interview as a whole.
    """
    if len(chances) <= FEW_STATEMENTS:
        return chances.copy()
    items = chances[:, :SELF_HARM].clip(max=1 - 1e-6)
    odds = np.where(items >= PAST_THRESHOLD, items / (1 - items), 0).sum(0)
    needed = min(len(chances) / FEW_STATEMENTS, ALWAYS_CLEAR / (1 - ALWAYS_CLEAR))
    return np.concatenate([np.where(odds >= needed, items, 0), chances[:, SELF_HARM:]], 1)


def _clear_from(flag_chances: Chances) -> float:
    is_lone = (flag_chances >= CLEAR).sum() < 2
    odds = CLEAR / (1 - CLEAR) * (max(1, len(flag_chances) / FEW_STATEMENTS) if is_lone else 1)
    return min(odds / (1 + odds), ALWAYS_CLEAR)


def _level(chances: Chances, clear: float) -> Level:
    present = chances[REPORTED] + chances[URGENT]
    if chances[PAST] > max(present, chances[POSSIBLE]):
        return "past"
    if present < clear:
        return "possible"
    return "urgent" if chances[URGENT] > chances[REPORTED] else "thoughts"


def _self_harm_findings(said: Sequence[Statement], chances: Chances, thresholds: Sequence[float]) -> Iterator[Finding]:
    clear = _clear_from(chances[:, PAST:].sum(1))
    for statement, own, threshold in zip(said, chances, thresholds, strict=True):
        place, chance = _at(statement), float(own[PAST:].sum())
        # A threshold may be so low that a plain denial passes it.
        if chance >= threshold and own[DENIED] < CERTAIN:
            time: Time = "past" if (level := _level(own, clear)) == "past" else "now"
            yield Finding(*place, "self_harm", "reported", time, round(chance, 3), level)
        elif own[DENIED] >= ITEM_THRESHOLD:
            yield Finding(*place, "self_harm", "denied", "now", round(float(own[DENIED]), 3))


def _without_overlaps(found: Sequence[Finding]) -> tuple[Finding, ...]:
    """Of windows that share words and say the same, the most certain."""
    kept: dict[tuple[object, ...], list[Finding]] = {}
    for own in sorted(found, key=lambda own: -own.probability):
        alike = kept.setdefault((own.turn, own.item, own.status, own.time, own.level), [])
        if all(own.end <= other.start or other.end <= own.start for other in alike):
            alike.append(own)
    return tuple(sorted((own for alike in kept.values() for own in alike), key=astuple))


def findings_from(
    said: Sequence[Statement], chances: Chances, flag_thresholds: Mapping[str, float], found_by: str
) -> Findings:
    # Short statements do not show their language, so in a foreign interview none counts as checked.
    is_foreign = language_of(own.text for own in said) == OTHER
    languages = [OTHER if is_foreign else language_of([own.text]) for own in said]
    thresholds = [flag_thresholds.get(language, min(flag_thresholds.values())) for language in languages]
    found = list(_self_harm_findings(said, chances[:, SELF_HARM], thresholds))
    for index, item in enumerate(ITEMS[:SELF_HARM]):
        found += _item_findings(said, chances[:, index], item)
    unchecked = tuple(own.place for own, language in zip(said, languages, strict=True) if language == OTHER)
    return Findings(_without_overlaps(found), unchecked, item_chances(chances), found_by)


def item_chances(chances: Chances) -> tuple[float, ...]:
    return tuple(round(float(own), 4) for own in (chances[..., REPORTED] + chances[..., URGENT]).max(0, initial=0))


def with_flags_of(small: Findings, llm: Findings) -> Findings:
    """An LLM can raise the flag or its level. It can never take away what the small model flagged."""
    gravest: dict[tuple[int, int], Finding] = {}
    for own in sorted((*small.found, *llm.found), key=lambda own: LEVELS.index(own.level)):
        if own.item == "self_harm":
            gravest.setdefault((own.turn, own.start), own)
    found = [*gravest.values(), *(own for own in llm.found if own.item != "self_harm")]
    return replace(llm, found=_without_overlaps(found))
