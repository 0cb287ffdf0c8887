"""Interviews as `datasets`: readers, builders, a simulated cohort, and summaries from a language model."""

from .builders import CmdcBuilder, DaicWozBuilder, EdaicBuilder, StudyBuilder, TableBuilder
from .folder import read_dataset
from .options import ReadOptions
from .simulation.cohort import simulate_study
from .sources import prepare
from .summaries import LLMOptions, add_summaries

__all__ = [
    "CmdcBuilder",
    "DaicWozBuilder",
    "EdaicBuilder",
    "LLMOptions",
    "ReadOptions",
    "StudyBuilder",
    "TableBuilder",
    "add_summaries",
    "prepare",
    "read_dataset",
    "simulate_study",
]
