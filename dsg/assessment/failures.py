"""Keeps one interview's failure from the others, whatever the exception."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import TypeVar

from modeling_dsg.errors import DsgError

Input = TypeVar("Input")
Result = TypeVar("Result")


def as_problem(error: Exception) -> DsgError:
    """Another library's message could quote the transcript, so only its kind is passed on."""
    if isinstance(error, DsgError):
        return error
    if isinstance(error, OSError) and error.strerror:
        problem = DsgError(f"{error.filename or 'A file'}: {error.strerror}. Put that right, and run this again.")
    elif isinstance(error, sqlite3.Error):
        problem = DsgError(f"DSG's cache cannot be used ({error}). Check its permissions and the free space.")
    else:
        problem = DsgError(f"An unexpected {type(error).__name__}. Check the file; if it is sound, please report this.")
    problem.__cause__ = error
    return problem


def each_apart(
    step: Callable[[Sequence[Input]], Sequence[Result]], inputs: Sequence[Input], shared: tuple[type, ...] = ()
) -> list[Result | DsgError]:
    """Run a step on all inputs together, and if that fails on each alone. `shared` errors would recur for each."""
    try:
        return list(step(inputs)) if inputs else []
    except Exception as error:
        if len(inputs) == 1 or isinstance(error, shared):
            return [as_problem(error)] * len(inputs)
    return [result for single in inputs for result in each_apart(step, [single])]
