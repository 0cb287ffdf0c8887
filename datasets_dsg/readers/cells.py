"""What a cell means: a column's name, a number, a time."""

import math
import re
import unicodedata

from modeling_dsg.errors import DsgError

from .. import limits

_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "-"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_CLOCK = re.compile(r"(?:0 days )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")


def key(name: str) -> str:
    """A name without case, spacing or punctuation: `PHQ-9 ` and `phq9` are one column."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def shown(cell: str) -> str:
    """A cell as a message may show it. A long one may be someone's words in the wrong column."""
    return repr(cell) if len(cell) <= 24 else f"a text of {len(cell)} characters"


def number(cell: str, place: str, what: str) -> float | None:
    """None for a blank. A comma is a decimal comma: no PHQ score or time needs a thousands separator."""
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("'").casefold().replace("−", "-")
    if text in _BLANKS:
        return None
    if not _NUMBER.fullmatch(text := text.replace(",", ".")):
        raise DsgError(f"{place}: {what} is {shown(cell)}, which is not a number. Correct it or leave it blank.")
    return float(text)


def seconds(cell: str, place: str) -> float:
    """From a number, MM:SS or HH:MM:SS. NaN for a blank."""
    if clock := _CLOCK.fullmatch(cell.strip()):
        hours, minutes, rest = clock.groups()
        return round(3600 * int(hours or 0) + 60 * int(minutes) + float(rest.replace(",", ".")), 6)
    value = number(cell, place, "the time")
    return math.nan if value is None else value


def check_duration(latest: float, place: str) -> None:
    if latest > limits.SECONDS:
        raise DsgError(
            f"{place}: a time of {latest:,.0f} is past the limit of {limits.SECONDS // 3600} hours. "
            "Give times in seconds from the start of the recording."
        )
