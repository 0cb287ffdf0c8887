"""One `datasets` builder per format and corpus."""

from .base import InterviewBuilder
from .cmdc import CmdcBuilder
from .daic_woz import DaicWozBuilder
from .edaic import EdaicBuilder
from .study import StudyBuilder
from .table import TableBuilder

BUILDERS: dict[str, type[InterviewBuilder]] = {
    builder.corpus: builder for builder in (EdaicBuilder, DaicWozBuilder, CmdcBuilder, StudyBuilder, TableBuilder)
}

__all__ = [
    "BUILDERS",
    "CmdcBuilder",
    "DaicWozBuilder",
    "EdaicBuilder",
    "InterviewBuilder",
    "StudyBuilder",
    "TableBuilder",
]
