"""The tools' layouts, from `layouts.toml` or from a user's file."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from modeling_dsg.errors import DsgError

from .. import limits
from .files import File

LAYOUTS: dict[str, Any] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_PARTS = LAYOUTS["parts"]
_PART = re.compile(rf"\{{({'|'.join(_PARTS)})\}}")
_GROUP = re.compile(r"\(\?P<(speaker|start|end|words)>")


class _Entry(BaseModel, extra="forbid"):
    """The keys of a text's layout, which docs/layouts.md explains."""

    turn: list[str] = []
    # Only a tool writes an exact label, and speech can look like a loose one.
    labels: Literal["exact", "typed", "loose"] = "typed"
    speaker: str = ""
    recognised_by: str = ""
    noise: list[str] = []
    stamps: list[str] = []
    interjections: list[Annotated[str, Field(pattern=r"(\{speaker\}|<speaker>).*<words>")]] = []
    sample: str = ""


class TextLayout:
    def __init__(self, name: str, keys: Mapping[str, Any]) -> None:
        entry, common = _Entry(**keys), LAYOUTS["common"]
        self.name, self.labels, self.speaker = name, entry.labels, entry.speaker
        # A label may be set as a heading.
        self.turn = _any_of(f"(?:#+ )?+(?:{pattern})" for pattern in entry.turn)
        self.recognised_by = _any_of([entry.recognised_by]) if entry.recognised_by else None
        self.noise = _any_of(f"(?i:{pattern})" for pattern in entry.noise)
        self.stamps = _any_of(entry.stamps + common["stamps"])
        self.interjections = _any_of(entry.interjections + common["interjections"])


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    """Groups get a number after their name, since a pattern cannot use one name twice."""
    joined, numbers = "|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", count()
    while _PART.search(joined):
        joined = _PART.sub(lambda part: f"(?:{_PARTS[part[1]]})", joined)
    return re.compile(_GROUP.sub(lambda group: f"(?P<{group[1]}_{next(numbers)}>", joined), re.MULTILINE)


def captured(found: re.Match[str]) -> dict[str, str]:
    """What a layout's pattern took as the speaker, the start, the end and the words."""
    return {name.rpartition("_")[0]: text for name, text in found.groupdict().items() if text}


@cache
def known_layouts() -> dict[str, TextLayout]:
    return {name: TextLayout(name, entry) for name, entry in LAYOUTS["text"].items()}


def layout_file(choice: str | None) -> list[Path]:
    """The file that --layout names, if it names one."""
    return [Path(choice).expanduser()] if choice and choice not in LAYOUTS["text"] else []


def chosen_layout(choice: str) -> TextLayout:
    if choice in LAYOUTS["text"]:
        return known_layouts()[choice]
    if not (path := Path(choice).expanduser()).is_file():
        raise DsgError(f"--layout {choice} is neither a file nor one of {', '.join(LAYOUTS['text'])}.")
    try:
        return TextLayout(choice, {"labels": "exact"} | tomllib.loads(File.read(path, limits.MIB).text()))
    except ValidationError as error:
        cause = f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}"
    except (tomllib.TOMLDecodeError, re.error) as error:
        cause = str(error)
    raise DsgError(
        f"{path} is no layout ({cause}). Write it as docs/layouts.md shows, as in turn = ['{{speaker}} >>']."
    )
