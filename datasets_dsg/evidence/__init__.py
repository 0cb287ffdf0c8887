"""Evidence from the participant's own words, found on this machine whichever LLM wrote the summaries."""

from .items import ItemEvidence, find_item_evidence
from .judge import Judge, judge_for
from .self_harm import SelfHarmCheck, check_self_harm
from .statements import Quote

__all__ = [
    "ItemEvidence",
    "Judge",
    "Quote",
    "SelfHarmCheck",
    "check_self_harm",
    "find_item_evidence",
    "judge_for",
]
