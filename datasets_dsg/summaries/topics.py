"""Which findings a summary speaks of, and in what order."""

from modeling_dsg.scales import ITEMS

from ..finding import Finding, Findings

PLACES_PER_ITEM = 2
PLACES_IN_THE_PAST = 3
# The other items are as often a cough's or a stomach's doing.
MOOD_ITEMS = ("mood", "interest", "self_worth", "self_harm")


def speaks_of_mood(findings: Findings) -> bool:
    """Whether low mood or loss of interest, the two core symptoms, was described, or asked about and denied."""
    return any(findings.supporting(item) for item in ("mood", "interest"))


def has_topics(findings: Findings) -> bool:
    return bool(item_places(findings) or earlier_places(findings))


def item_places(findings: Findings) -> dict[str, list[Finding]]:
    """The surest places of each item that came up. Talk of self-harm leads, then what is reported, mood first."""
    places = {item: findings.supporting(item) for item in dict.fromkeys(("mood", *ITEMS))}
    order = sorted(places, key=lambda item: findings.status(item) != "reported")
    if findings.flagged:
        places["self_harm"], order = findings.flagged, ["self_harm", *order]
    return {item: places[item][:PLACES_PER_ITEM] for item in order if places[item]}


def earlier_places(findings: Findings) -> list[Finding]:
    """Of the symptoms. Talk of self-harm is only ever quoted, so it has no place in a sentence on the past."""
    past = (found for found in findings.found if found.time == "past" and found.level == "none")
    return sorted(past, key=lambda found: -found.probability)[:PLACES_IN_THE_PAST]
