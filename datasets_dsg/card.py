"""The description of a dataset that `prepare` prints and the card keeps."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pyarrow
from datasets import Dataset

from modeling_dsg.scales import Scale, get_scale

from .manifest import Manifest
from .record import FRAME_MODALITIES, SIMULATED_NOTICE

MAX_IDS_LISTED = 20


def _listed(ids: Sequence[str]) -> str:
    more = len(ids) - MAX_IDS_LISTED
    return ", ".join(sorted(ids)[:MAX_IDS_LISTED]) + (f" and {more} more" if more > 0 else "")


def _split_lines(split: str, table: pyarrow.Table, scale: Scale) -> Iterator[str]:
    scores, people = table["score"].drop_null().to_numpy(), len(table["person"].unique())
    yield f"{split}: {people} people, {len(table)} interviews, {len(table) - len(scores)} unlabelled"
    if len(scores):
        bands = Counter(scale.band_index(scores))
        counts = ", ".join(f"{bands[band]} {name}" for band, name in enumerate(scale.band_names))
        yield f"  scores {scores.min():g} to {scores.max():g}, mean {scores.mean():.1f}: {counts}"


def _row_lines(table: pyarrow.Table) -> Iterator[str]:
    ids = table["id"].to_pylist()
    if visits := Counter(filter(None, table["visit"].to_pylist())):
        yield "Visits: " + ", ".join(f"{visit} ({count})" for visit, count in list(visits.items())[:MAX_IDS_LISTED])
    for modality in FRAME_MODALITIES:
        steps = [count for chunk in table[modality].chunks for count in chunk.storage.value_lengths().to_pylist()]
        lacking = [name for name, count in zip(ids, steps, strict=True) if not count]
        if lacking:
            yield (
                f"No {modality}."
                if len(lacking) == len(ids)
                else f"No {modality} for {len(lacking)}: {_listed(lacking)}"
            )
    repairs = defaultdict(list)
    for name, notes in sorted(zip(ids, table["repairs"].to_pylist(), strict=True)):
        for note in notes:
            repairs[note].append(name)
    yield f"Repairs: {sum(map(len, repairs.values())) or 'none'}"
    yield from (f"  {_listed(names)}: {note}" for note, names in repairs.items())


def describe_dataset(splits: Mapping[str, Dataset], manifest: Manifest) -> str:
    scale = get_scale(manifest.scale)
    tables = {split: rows.with_format("arrow")[:] for split, rows in splits.items()}
    shared = ["id", "visit", "repairs", *FRAME_MODALITIES]
    lines = [
        SIMULATED_NOTICE if manifest.simulated else "",
        f"{manifest.corpus}, {scale.title}",
        *(line for split, table in tables.items() for line in _split_lines(split, table, scale)),
        f"Left out with --exclude: {', '.join(manifest.excluded)}" if manifest.excluded else "",
        f"People left out because they withdrew: {manifest.withdrawn}" if manifest.withdrawn else "",
        *manifest.notes,
        f"Redacted with {manifest.redacted}. That is no promise of anonymity." if manifest.redacted else "",
        *_row_lines(pyarrow.concat_tables(table.select(shared) for table in tables.values())),
        manifest.caveat,
    ]
    return "\n".join(filter(None, lines))


def dataset_card(splits: Mapping[str, Dataset], manifest: Manifest) -> str:
    text = describe_dataset(splits, manifest)
    first = next(iter(splits.values()))
    if "summarized_by" in first.column_names and first["summarized_by"][0]:
        record = json.loads(first["summarized_by"][0])
        failed = sum(problem is not None for rows in splits.values() for problem in rows["summary_problem"])
        text += f"\nSummaries: {record['llm']['name']}, prompts version {record['prompts']['version']}, {failed} masked"
    privacy = "" if manifest.simulated else "These rows are real people's health statements. Keep them private.\n\n"
    # Indented as code, so that markup in an id stays text.
    return (
        f"# {'Simulated interviews' if manifest.simulated else 'Interviews'} prepared with DSG\n\n{privacy}"
        + re.sub("^", "    ", text.replace("\r", " "), flags=re.MULTILINE)
        + "\n\nOpen this folder with `datasets.load_dataset`. It is for research, and supports no diagnosis.\n"
    )
