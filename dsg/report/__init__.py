"""Assessments as self-contained HTML pages and as JSON."""

from .folder import ReportFolder, file_names
from .page import render_report

__all__ = ["ReportFolder", "file_names", "render_report"]
