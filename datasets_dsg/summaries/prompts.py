"""Reads and checks a prompts file."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template
from typing import Any

from modeling_dsg.errors import DsgError

Prompts = Mapping[str, Any]
BUILT_IN = Path(__file__).with_name("prompts.toml")
# An example of each format, which a user's file must match in its keys.
_EXAMPLES = {1: BUILT_IN.with_name("format1.toml"), 2: BUILT_IN}


def format_of(prompts: Prompts) -> int:
    return int(prompts.get("format", 1))


def fill(template: str, **values: object) -> str:
    return Template(template).safe_substitute(values)


def load_prompts(source: str | Path | Prompts | None = None) -> dict[str, Any]:
    """Read the built-in prompts, a file, or the table that a checkpoint holds."""
    if isinstance(source, Mapping):
        table, source = dict(source), "The model's prompts"
    else:
        try:
            table = tomllib.loads(Path(source or BUILT_IN).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise DsgError(f"{source} could not be read as TOML ({error}). Start from a copy of {BUILT_IN}.") from None
    if table.get("format", 1) not in list(_EXAMPLES):
        raise DsgError(f"{source}: this release of DSG does not know the format {table['format']}. Upgrade DSG.")
    example = _EXAMPLES[format_of(table)]
    if problems := list(_differences(table, tomllib.loads(example.read_text("utf-8")), "", format_of(table))):
        raise DsgError(f"{source}: {'; '.join(problems)}. Compare it with {example}.")
    return table


def _differences(given: Any, expected: Any, key: str, version: int) -> Iterator[str]:
    if type(given) is not type(expected):
        yield f"{key} is missing or of the wrong type"
    elif isinstance(expected, dict):
        for name, value in expected.items():
            yield from _differences(given.get(name), value, f"{key}.{name}".lstrip("."), version)
        yield from (f"{key}.{name} is not a prompt".lstrip(".") for name in given.keys() - expected.keys())
    elif isinstance(expected, list):
        if len(given) != len(expected) or not all(isinstance(word, str) and word for word in given):
            yield f"{key} needs {len(expected)} strings"
    elif isinstance(expected, str):
        # In format 1, every prompt may name the scale.
        known = set(Template(expected).get_identifiers()) | ({"scale"} if version == 1 else set())
        if not Template(given).is_valid() or not known.issuperset(Template(given).get_identifiers()):
            yield f"{key} can fill in only {', '.join('$' + name for name in sorted(known)) or '$$'}"
