"""Assessments as self-contained HTML pages, as JSON, and as an index and a table."""

from .folder import ReportFolder
from .page import render_report

__all__ = ["ReportFolder", "render_report"]
