"""These have moved."""

from .outputs import private_file, write_private

__all__ = ["private_file", "write_private"]
