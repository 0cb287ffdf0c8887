"""The tracker that keeps training curves in a local file."""

import json
from pathlib import Path
from typing import Any

from accelerate.tracking import GeneralTracker, on_main_process

CURVES = "curves.jsonl"


class CurvesFile(GeneralTracker):
    name = "curves"
    requires_logging_directory = False

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / CURVES

    @property
    def tracker(self) -> Path:
        return self.path

    @on_main_process
    def log(self, values: dict[str, Any], step: int | None = None, **_: Any) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"epoch": step} | values) + "\n")

    @on_main_process
    def finish(self) -> None:
        """Drop the lines of epochs that a restart ran again."""
        if self.path.exists():
            lines = self.path.read_text("utf-8").splitlines(keepends=True)
            whole = (line for line in lines if line.count("{") == 1 and line.endswith("}\n"))
            self.path.write_text("".join(dict.fromkeys(whole)), "utf-8")
