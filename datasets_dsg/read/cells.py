"""What a cell means: a column's name, a blank, a number."""

import math
import re
import unicodedata

from modeling_dsg.errors import DsgError

_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "none", ".", "-"}
# What R, pandas, spreadsheets and survey tools write for an answer that was not given. "None" and "Nan" are answers.
_MISSING_CODE = re.compile(r"|NA|N/A|n/a|#N/A|<NA>|NaN|nan|NULL|null|#NULL!|\\N|\.|(?:-\d+|9{3,})(?:\.0+)?")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?")
LONGEST_NUMBER = 40


def key(name: str) -> str:
    """A name without case, spacing or punctuation: `PHQ-9 ` and `phq9` are one column."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_parts(name: str) -> list[str]:
    """The words and numbers of a column's name: `startTime (ms)` has start, time and ms."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def may_be_speech(cell: str) -> bool:
    """Whether a cell may hold someone's words, which no message shows."""
    unspaced = len(re.findall(r"[\u3040-\u9fff]", cell))
    return len(cell) > 48 or len(cell.split()) > 3 or unspaced > 5 or bool(re.search(r"[^\W\d_][.?!。？！]$", cell))


def shown(cell: str) -> str:
    return f"a text of {len(cell)} characters" if may_be_speech(cell) else repr(cell)


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lstrip("'").casefold()


def is_blank(cell: str) -> bool:
    return len(cell) < LONGEST_NUMBER and _plain(cell) in _BLANKS


def said_in(cell: str) -> str:
    """A text cell's words, which a code for a missing answer is not."""
    return "" if _MISSING_CODE.fullmatch(cell) else cell


def as_number(cell: str) -> float | None:
    """None for anything else. A comma is a decimal comma: no score or time needs a thousands separator."""
    text = _plain(cell).replace("−", "-").replace(",", ".") if len(cell) <= LONGEST_NUMBER else ""
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def number(cell: str, place: str, what: str) -> float | None:
    """None for a blank."""
    value = as_number(cell)
    if value is None and not is_blank(cell):
        raise DsgError(f"{place}: {what} is {shown(cell)}, which is not a number. Correct it or leave it blank.")
    return value
