"""`--redact`: placeholders for names, places, employers, birth dates, addresses and numbers."""

from .redactor import VERSION, Redactor, shared_redactor

__all__ = ["VERSION", "Redactor", "shared_redactor"]
