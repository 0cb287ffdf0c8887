"""Writes CSV in which users' text stays text."""

import csv
import io
import math
from collections.abc import Mapping, Sequence


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    # A spreadsheet would run these as formulas.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def csv_for_excel(rows: Sequence[Mapping[str, object]]) -> str:
    """Without a byte-order mark, Excel reads UTF-8 in the machine's code page."""
    return f"\ufeff{csv_text(rows)}"
