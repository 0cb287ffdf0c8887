"""This has moved."""

from .folder import Manifest

__all__ = ["Manifest"]
