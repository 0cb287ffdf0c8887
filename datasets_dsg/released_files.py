"""These have moved."""

from .roster import DATASET
from .upgrade import REPORT_MARK

__all__ = ["DATASET", "REPORT_MARK"]
