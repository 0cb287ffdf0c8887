"""One thing that forgetting does, which can be listed before it is done."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Removal:
    what: str
    # For the list and the receipt: paths, ids and counts, and nobody's words.
    details: Sequence[str]
    carry_out: Callable[[], object]


def delete(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
