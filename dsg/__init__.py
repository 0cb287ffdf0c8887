"""Estimate depression severity from an interview, with the evidence. Start with `Assessor.from_pretrained`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modeling_dsg.errors import DsgError

    from .assessment.record import Assessment
    from .assessor import Assessor
    from .report import render_report

__all__ = ["Assessment", "Assessor", "DsgError", "render_report"]
_HOMES = {
    "Assessment": ".assessment.record",
    "Assessor": ".assessor",
    "DsgError": "modeling_dsg.errors",
    "render_report": ".report",
}


def __getattr__(name: str) -> object:
    """Each name is imported on first use, so that `import dsg` and `dsg --help` are instant."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
