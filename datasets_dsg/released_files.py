"""Recognises DSG's files by their contents, in a folder without a record: release 0.1 kept none."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

REPORT_MARK = '<meta name="generator" content="DSG">'
# The source of the reports that `run` and `screen` write.
DATASET = "dataset"
_MODEL_CODE = (
    "blend configuration_dsg embedding errors fusion layers losses modeling_dsg pretrained processing_dsg ragged "
    "scales scaling store"
)
_MODEL_FILES = (
    *("README.md", "config.json", "processor_config.json", "model.safetensors", "baselines.safetensors"),
    *("curves.jsonl", *(f"{module}.py" for module in _MODEL_CODE.split())),
)
# How each file begins, and the files that are written with it.
_BEGINNINGS = {
    "predictions.csv": (r"id,split,score,prediction,low,high,self_harm,band,p_positive,", ()),
    "metrics.json": (
        r'\{\s+"format_version": \d+,\s+"simulated": \w+,\s+"corpus"',
        ("predicted_against_true.png", "confusion_matrix.png"),
    ),
    "ablations.csv": (r"table,row,seeds,simulated,", ("ablations.md",)),
    "screen.csv": (r"id,self_harm,self_harm_level,estimate,low,high,item_interest,", ()),
    ".run.json": (r'\{"digest": "\w{32}", "reports"', ()),
}


def _text(path: Path, limit: int = 2**20) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return ""


def is_report_page(path: Path) -> bool:
    return REPORT_MARK in _text(path, 200)


def released_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Names that are DSG's if they exist, each with its source where that is known."""
    card = _text(folder / "README.md").partition("\n---\n")[0]
    if "\ndsg:\n" in card and (origin := re.search(r"^  origin: '?(\w+)", card, re.MULTILINE)):
        for name in ["README.md", *re.findall(r"path: (data/\w+-\w+\.parquet)", card)]:
            yield name, origin[1]
    if '"model_type": "dsg"' in _text(folder / "config.json"):
        for model in [folder, *folder.glob("folds/[0-9]*")]:
            yield from (((model / name).relative_to(folder).as_posix(), "") for name in _MODEL_FILES)
    for name, (beginning, others) in _BEGINNINGS.items():
        if re.match(beginning, _text(folder / name, 200)):
            yield from ((own, "") for own in (name, *others))
    of_the_run = set(re.findall(r'"file": (".*?")', _text(folder.parent / ".run.json", -1)))
    for page in filter(is_report_page, folder.glob("*.html")):
        yield page.name, ""
        if _text(data := page.with_suffix(".json"), 200).lstrip("{\n ").startswith('"format_version"'):
            yield data.name, DATASET if json.dumps(page.stem) in of_the_run else ""
