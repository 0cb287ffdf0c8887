"""The three stages' summaries, the item ratings, and the estimate that needs no training."""

from ..runtime.options import LLMOptions
from .brief import shown
from .estimate import Estimate
from .summarizer import SUMMARY_FEATURES, Summarizer, add_summaries, claim_cached

__all__ = ["SUMMARY_FEATURES", "Estimate", "LLMOptions", "Summarizer", "add_summaries", "claim_cached", "shown"]
