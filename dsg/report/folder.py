"""A folder of reports, with an index that raised flags lead."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from datasets_dsg.evidence.self_harm import NOT_CHECKED, NOT_FOUND, RAISED
from datasets_dsg.private_files import write_private
from datasets_dsg.single import interview_name
from modeling_dsg import DsgError
from modeling_dsg.store import digest

from .page import GENERATOR, render_index, render_report

INDEX = "index"
_LISTED = ("id", "language", "simulated", "self_harm", "prediction", "low", "high", "band")


def file_names(ids: Iterable[str]) -> dict[str, str]:
    """A safe and distinct file name for each id of a dataset, also where letter case is ignored."""
    names, taken = {}, {INDEX}
    for name in sorted(ids):
        safe = re.sub(r"[^\w.-]", "_", name).lstrip(".")[:60]
        names[name] = safe if safe == name and safe.casefold() not in taken else f"{safe}-{digest(name)[:8]}"
        taken.add(names[name].casefold())
    return names


def _is_ours(page: Path) -> bool:
    return page.is_file() and GENERATOR.encode() in page.read_bytes()


class ReportFolder:
    def __init__(self, folder: Path, names: Mapping[str, str] | None = None) -> None:
        self.folder, self.names = folder, names or {}
        self.entries: list[dict[str, Any]] = []

    def check_names(self, paths: Iterable[str | Path]) -> None:
        """Refuse interviews whose reports would replace one another, the index, or somebody's own file."""
        paths = list(paths)
        owners: dict[str, object] = {INDEX: "the index page"} if len(paths) > 1 else {}
        for path in paths:
            name = interview_name(Path(path))
            if name.casefold() in owners:
                raise DsgError(
                    f"{path} and {owners[name.casefold()]} would both be written to {name}.html. Rename one."
                )
            owners[name.casefold()] = path
        for name in [interview_name(Path(path)) for path in paths] + [INDEX] * (len(paths) > 1):
            page, data = self.folder / f"{name}.html", self.folder / f"{name}.json"
            if (page.exists() or data.exists()) and not _is_ours(page):
                raise DsgError(f"{data if data.exists() else page} is not a DSG report. Choose another --out.")

    def remove_earlier_reports(self) -> None:
        for page in filter(_is_ours, self.folder.glob("*.html")):
            page.with_suffix(".json").unlink(missing_ok=True)
            page.unlink()

    def add(self, assessment: Mapping[str, Any]) -> None:
        name = self.names.get(assessment["id"], assessment["id"])
        write_private(self.folder / f"{name}.html", render_report(assessment))
        write_private(
            self.folder / f"{name}.json", json.dumps(assessment, indent=1, ensure_ascii=False, allow_nan=False)
        )
        self.entries.append({key: assessment[key] for key in _LISTED} | {"file": name})
        self.entries.sort(key=lambda entry: (RAISED, NOT_CHECKED, NOT_FOUND).index(entry["self_harm"]))

    def write_index(self) -> None:
        if len(self.entries) > 1:
            write_private(self.folder / f"{INDEX}.html", render_index(self.entries))

    @property
    def files(self) -> list[Path]:
        return [self.folder / f"{entry['file']}{suffix}" for entry in self.entries for suffix in (".html", ".json")]

    def describe(self) -> str:
        """For the terminal: ids and paths, and none of anybody's words."""
        flagged = [entry["id"] for entry in self.entries if entry["self_harm"] == RAISED]
        lines = [f"SELF-HARM FLAG raised for {len(flagged)}: {', '.join(flagged)}"] * bool(flagged)
        if unscored := sum(entry["prediction"] is None for entry in self.entries):
            lines.append(f"No score for {unscored} of {len(self.entries)}. Each report says why.")
        if len(self.entries) > 1:
            lines.append(f"{len(self.entries)} reports are listed in {self.folder / INDEX}.html")
        return "\n".join([*lines, *(f"Report: {path}" for path in self.files[:1])])
