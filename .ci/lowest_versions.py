"""Prints constraints that hold each requirement in pyproject.toml at its lowest allowed version."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = [
    requirement for name, listed in project["optional-dependencies"].items() for requirement in listed if name != "dev"
]
for requirement in [*project["dependencies"], *extras]:
    if not (floor := re.match(r"([\w.-]+)[>=]=([\w.]+)", requirement)):
        raise SystemExit(f"{requirement} in pyproject.toml has no lowest version. Write it as NAME>=VERSION.")
    print(f"{floor[1]}=={floor[2]}")
