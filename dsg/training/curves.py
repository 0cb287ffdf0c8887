"""Where each epoch's losses go: a local file, the user's trackers and the progress bar."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import GeneralTracker, on_main_process
from tqdm.auto import tqdm

CURVES = "curves.jsonl"


@dataclass
class Curves:
    accelerator: Accelerator
    bar: tqdm = field(default_factory=lambda: tqdm(disable=True))
    # Epochs are counted on across networks, because W&B drops whatever is logged at an earlier step.
    step: int = 0

    def add(self, network: str, epoch: int, values: dict[str, float]) -> None:
        named = {f"{network}/{name}": value for name, value in values.items()}
        self.accelerator.log({"epoch": epoch} | named, step=self.step)
        self.skip(1)

    def skip(self, epochs: int) -> None:
        self.step += epochs
        self.bar.update(epochs)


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
            file.write(json.dumps(values) + "\n")

    @on_main_process
    def finish(self) -> None:
        """Drop the lines of epochs that a restart ran again."""
        if self.path.exists():
            lines = self.path.read_text("utf-8").splitlines(keepends=True)
            whole = (line for line in lines if line.count("{") == 1 and line.endswith("}\n"))
            self.path.write_text("".join(dict.fromkeys(whole)), "utf-8")
