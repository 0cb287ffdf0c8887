"""Every sentence of a report that is not the participant's or the LLM's."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def wording(language: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"wording_{language}.toml").read_text("utf-8"))
