"""The folder that `dsg forget` is given: the --out of `run`, `screen`, `prepare` or `assess`."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from datasets_dsg.folder import find_manifest
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.withdrawn import RECORD
from modeling_dsg.errors import DsgError

from ..report import ReportFolder
from ..report.folder import REPORTS
from ..screen import DATA


def _is_dataset(folder: Path) -> bool:
    return find_manifest(folder) is not None or (folder / RECORD).exists()


class Target:
    def __init__(self, path: Path) -> None:
        self.path = path = path.expanduser()
        above = path.resolve().parent
        if path.resolve().name in (DATA, REPORTS) and _is_dataset(above / DATA) and (above / REPORTS).is_dir():
            raise DsgError(f"{path} is only a part of the run {above}. Name the run.")
        self.data = path if _is_dataset(path) else path / DATA
        self._run = OutputFolder(path) if _is_dataset(path / DATA) else None
        self.reports = ReportFolder(path / REPORTS, self._run) if self._run else ReportFolder.within(path)
        if not (_is_dataset(self.data) or self.reports.entries()):
            raise DsgError(f"{path} holds no dataset or reports of DSG's. Name the --out of dsg run or dsg screen.")

    def held(self) -> AbstractContextManager[object]:
        """Keeps other commands out of a run. A lone dataset or folder of reports is locked by each change to it."""
        return self._run or nullcontext()

    def writing(self, folder: Path) -> AbstractContextManager[OutputFolder]:
        return nullcontext(self._run) if self._run and folder == self.path else OutputFolder(folder)

    def remove(self, folder: Path, names: Collection[str], keep_changed: bool = False) -> None:
        with self.writing(folder) as out:
            out.remove(names, keep_changed)

    def names(self, paths: Iterable[Path]) -> list[str]:
        return [path.relative_to(self.path).as_posix() for path in paths]
