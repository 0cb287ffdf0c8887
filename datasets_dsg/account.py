from .interview import SIMULATED_NOTICE

__all__ = ["SIMULATED_NOTICE"]
