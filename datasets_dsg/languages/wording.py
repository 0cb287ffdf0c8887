"""A language is a folder here, with one file of wording for each topic."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

_HOME = Path(__file__).parent
LANGUAGES = tuple(sorted(path.parent.name for path in _HOME.glob("*/report.toml")))


@cache
def wording(language: str, topic: str = "report") -> dict[str, Any]:
    return tomllib.loads((_HOME / language / f"{topic}.toml").read_text("utf-8"))
