"""Summaries and item ratings from a language model."""

from ..llm.options import LLMOptions
from .columns import Summarizer, add_summaries

__all__ = ["LLMOptions", "Summarizer", "add_summaries"]
