"""Summaries and item ratings from a language model."""

from .columns import Summarizer, add_summaries
from .options import LLMOptions

__all__ = ["LLMOptions", "Summarizer", "add_summaries"]
