"""What the participant says about each item, and the self-harm flag."""

from .finder import Finder

__all__ = ["Finder"]
