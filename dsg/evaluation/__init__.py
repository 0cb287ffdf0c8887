"""Measuring a model on people it has not seen."""

from .display import describe_results
from .evaluator import VERSION, Evaluation
from .files import FILES
from .predicted import Predicted
from .results import Results, read_results

__all__ = ["FILES", "VERSION", "Evaluation", "Predicted", "Results", "describe_results", "read_results"]
