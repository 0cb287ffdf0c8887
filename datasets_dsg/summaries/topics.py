"""Which findings a summary speaks of, and in what order."""

from collections.abc import Iterable

from modeling_dsg.scales import ITEMS

from ..finding import Finding, Findings

PLACES_PER_ITEM = 2
PLACES_IN_THE_PAST = 3
# The other items are as often a cough's or a stomach's doing.
MOOD_ITEMS = ("mood", "interest", "self_worth", "self_harm")


def speaks_of_mood(findings: Findings) -> bool:
    return any(findings.supporting(item) for item in MOOD_ITEMS)


def has_topics(findings: Findings) -> bool:
    return bool(item_places(findings) or earlier_places(findings))


def item_places(findings: Findings) -> dict[str, list[Finding]]:
    """The surest places of each item that came up. Talk of self-harm leads, then what is reported, mood first."""
    places = {item: _surest(findings.supporting(item)) for item in dict.fromkeys(("mood", *ITEMS))}
    order = sorted(places, key=lambda item: findings.status(item) != "reported")
    if talk := [own for own in findings.flagged if own.time == "now"]:
        places["self_harm"], order = talk, ["self_harm", *order]
    return {item: places[item][:PLACES_PER_ITEM] for item in order if places[item]}


def earlier_places(findings: Findings) -> list[Finding]:
    """Talk of self-harm first."""
    past = _surest(own for own in findings.found if own.time == "past" and own.status == "reported")
    return sorted(past, key=lambda own: own.level == "none")[:PLACES_IN_THE_PAST]


def _surest(found: Iterable[Finding]) -> list[Finding]:
    return sorted(found, key=lambda own: -own.probability)
