"""Evidence from the participant's own words, found on this machine whichever LLM wrote the summaries."""

from .items import ItemEvidence, find_item_evidence
from .judge import Judge, judge_for
from .self_harm import SelfHarmCheck, check_self_harm
from .statements import Quote
from .support import SummarySentence, check_summary

__all__ = [
    "ItemEvidence",
    "Judge",
    "Quote",
    "SelfHarmCheck",
    "SummarySentence",
    "check_self_harm",
    "check_summary",
    "find_item_evidence",
    "judge_for",
]
