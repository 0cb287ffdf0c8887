"""One `datasets` builder per format and corpus."""

from .base import InterviewBuilder
from .cmdc import CmdcBuilder
from .daic_woz import DaicWozBuilder
from .edaic import EdaicBuilder
from .study import StudyBuilder
from .table import TableBuilder

# The published corpora, each of which recognises its own files.
CORPORA: tuple[type[InterviewBuilder], ...] = (EdaicBuilder, DaicWozBuilder, CmdcBuilder)
_ALL: tuple[type[InterviewBuilder], ...] = (*CORPORA, StudyBuilder, TableBuilder)
BUILDERS = {builder.corpus: builder for builder in _ALL}

__all__ = [
    "BUILDERS",
    "CORPORA",
    "CmdcBuilder",
    "DaicWozBuilder",
    "EdaicBuilder",
    "InterviewBuilder",
    "StudyBuilder",
    "TableBuilder",
]
