"""The three stages' summaries, the item ratings, and the estimate that needs no training."""

from ..runtime.options import LLMOptions
from .brief import shown
from .estimate import Estimate
from .summarizer import Summarizer, add_summaries

__all__ = ["Estimate", "LLMOptions", "Summarizer", "add_summaries", "shown"]
