"""Converts what releases 0.1 and 0.2 stored, as it is opened. No other code knows their formats."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeling_dsg.scales import ITEMS

from .runtime.store import REPLIES, Store, cache_folder, digest

if TYPE_CHECKING:
    import pyarrow

REPORT_MARK = '<meta name="generator" content="DSG">'
# Release 0.1 listed a run's reports there.
RUN_LISTING = ".run.json"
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
    RUN_LISTING: (r'\{"digest": "\w{32}", "reports"', ()),
}


def _text(path: Path, limit: int = 2**20) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return ""


def is_report_page(path: Path) -> bool:
    return REPORT_MARK in _text(path, 200)


def unrecorded_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Release 0.1 kept no record of its files. These names are DSG's if they exist, each with its source if known."""
    card = _text(folder / "README.md").partition("\n---\n")[0]
    if "\ndsg:\n" in card and (origin := re.search(r"^  origin: '?(\w+)", card, re.MULTILINE)):
        for name in ["README.md", *re.findall(r"path: (data/\w+-\w+\.parquet)", card)]:
            yield name, origin[1]
    if '"model_type": "dsg"' in _text(folder / "config.json"):
        for model in [folder, *folder.glob("folds/[0-9]*")]:
            yield from (((model / name).relative_to(folder).as_posix(), "") for name in _MODEL_FILES)
    for name, (beginning, others) in _BEGINNINGS.items():
        if re.match(beginning, _text(folder / name, 200)):
            yield from ((file, "") for file in (name, *others))
    of_the_run = set(re.findall(r'"file": (".*?")', _text(folder.parent / RUN_LISTING, -1)))
    for page in filter(is_report_page, folder.glob("*.html")):
        yield page.name, ""
        if _text(data := page.with_suffix(".json"), 200).lstrip("{\n ").startswith('"format_version"'):
            yield data.name, "dataset" if json.dumps(page.stem) in of_the_run else ""


def manifest(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A dataset's manifest, from the card in `folder`."""
    import pyarrow.parquet  # Slow to import, and the review page has no need of it.

    fields = {name: value for name, value in fields.items() if name != "screened"}
    # Release 0.1 called a study simulated if any one of its interviews was.
    if fields["format_version"] == 1 and fields["simulated"]:
        paths = [folder / f"data/{split}-{contents}.parquet" for split, contents in fields["splits"].items()]
        with suppress(OSError, pyarrow.ArrowException):
            ids = [name for path in paths for name in pyarrow.parquet.ParquetFile(path).read(["id"])["id"].to_pylist()]
            fields["simulated"] = all(name.startswith("simulated-") for name in ids)
    return fields


def rows(table: "pyarrow.Table", simulated: bool) -> "pyarrow.Table":
    """A split of a dataset. `simulated` is the converted manifest's."""
    import pyarrow

    if "visit" in table.column_names:
        return table
    table = table.add_column(2, "visit", pyarrow.repeat("", len(table)))
    table = table.add_column(3, "visit_number", pyarrow.repeat(pyarrow.scalar(0, "int32"), len(table)))
    return table.set_column(table.column_names.index("simulated"), "simulated", pyarrow.repeat(simulated, len(table)))


def report(fields: dict[str, Any]) -> dict[str, Any]:
    """A report's JSON. Release 0.1 had no findings, levels or offsets. A flag of unknown level is `possible`."""
    if fields["format_version"] > 1:
        return fields
    findings = []

    def located(quotes: list[dict[str, Any]], item: str, status: str, level: str = "none") -> list[dict[str, Any]]:
        offsets = [fields["transcript"][quote["turn"] - 1]["text"].index(quote["text"]) for quote in quotes]
        claim = {"item": item, "status": status, "time": "now", "probability": 1, "level": level}
        for quote, start in zip(quotes, offsets, strict=True):
            findings.append({"turn": quote["turn"], "start": start, "end": start + len(quote["text"])} | claim)
        return [quote | {"offset": start, "level": level} for quote, start in zip(quotes, offsets, strict=True)]

    items = {name: {"name": name, "status": "not discussed", "quotes": []} for name in ITEMS}
    for item in fields["items"]:
        items[item["name"]] = item | {"quotes": located(item["quotes"], item["name"], item["status"])}
    return fields | {
        "person": fields["id"],
        "self_harm_level": "possible" if fields["self_harm"] == "raised" else "none",
        "self_harm_quotes": located(fields["self_harm_quotes"], "self_harm", "reported", "possible"),
        "items": list(items.values()),
        "findings": findings,
        "summaries": {
            stage: [said | {"verdict": "supported" if said["turns"] else "unsupported"} for said in sentences]
            for stage, sentences in fields["summaries"].items()
        },
    }


def withdrawals(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Release 0.2 noted only ids, so the id alone goes on deciding for those people."""
    return [{"person": person} for person in stored["people"]] if stored["format_version"] == 1 else stored["people"]


def first_id(reports: Path, interview_id: str, person: str, visit_number: int) -> str:
    """With a study's first follow-up, release 0.2 renamed P1 to P1_baseline, and left its corrections behind."""
    before, now = (reports / "corrections" / f"{digest(name)}.json" for name in (person, interview_id))
    is_detached = before.exists() and not now.exists() and not (reports / f"{person}.json").exists()
    return person if visit_number == 1 and is_detached else interview_id


def unrecorded_copies(reports: Path, interview_id: str, recorded: Container[str]) -> list[Path]:
    """The edited copies of a report that release 0.2 kept, without noting whose they are."""
    copies = (path for path in reports.glob("*.changed-*") if path.name not in recorded)
    return [path for path in copies if path.name.rsplit(".", 2)[0] == interview_id]


def unlisted_interviews(reports: Path, people: Collection[str], keys: Collection[str]) -> Iterator[tuple[str, str]]:
    """These people's interviews that had left a folder before it got a roster with `keys`, as (key, person).

    Their corrections are still there, and so is any edited copy of their report.
    """
    found = {}
    for path in reports.glob("corrections/*.json"):
        with suppress(ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            found[stored["id"]] = stored["person"] if path.stem == digest(stored["id"]) else ""
    for path in reports.glob("*.changed-*"):
        name = path.name.rsplit(".", 2)[0]
        found.setdefault(name, next((person for person in people if f"{name}_".startswith(f"{person}_")), ""))
    return ((key, person) for key, person in found.items() if person in people and key not in keys)


def refile_replies(texts_by_fingerprint: Mapping[str, Iterable[str]]) -> None:
    """File the paid replies of release 0.2, which noted their owners in a file apart, by a digest of the answers alone.

    Its other entries stay unfiled, so that the next `forget` removes them. Some are unredacted.
    """
    replies, path = Store(REPLIES), cache_folder() / "owners.sqlite"
    if path.exists():
        claims, unfiled = defaultdict(set), replies.unfiled_keys()
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as db:
            for owner, key in db.execute("SELECT owner, key FROM claims"):
                claims[owner].add(key)
        # A person owned each version of their words, and those owned the replies.
        for owner, keys in claims.items():
            owned = keys.union(*(claims.get(words, ()) for words in keys))
            replies.file((owner, key) for key in owned & unfiled)
        path.unlink()
    for fingerprint, texts in texts_by_fingerprint.items():
        earlier = digest("interview", "".join("".join(texts).split()))
        replies.file((fingerprint, key) for key in replies.keys_of([earlier]))
