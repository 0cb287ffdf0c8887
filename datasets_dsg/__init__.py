"""Interviews as `datasets`: readers, builders, a simulated cohort, and summaries from a language model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .corpora import CmdcBuilder, DaicWozBuilder, EdaicBuilder, StudyBuilder, TableBuilder
    from .folder import read_dataset
    from .options import ReadOptions
    from .reading import read_interview
    from .simulation.cohort import simulate_study
    from .simulation.redcap import simulate_redcap_study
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
    "read_interview",
    "simulate_redcap_study",
    "simulate_study",
]
_MODULES = dict.fromkeys(__all__, "corpora") | {
    "LLMOptions": "summaries",
    "ReadOptions": "options",
    "add_summaries": "summaries",
    "prepare": "sources",
    "read_dataset": "folder",
    "read_interview": "reading",
    "simulate_redcap_study": "simulation.redcap",
    "simulate_study": "simulation.cohort",
}


def __getattr__(name: str) -> object:
    # On first use, so that the light modules of this package open without the heavy libraries.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
