"""The description of a dataset that `prepare` prints and the card keeps."""

import json
import re
from collections import Counter
from collections.abc import Mapping

from datasets import Dataset

from modeling_dsg.scales import BAND_NAMES, band_index, get_scale

from .interview import FRAME_MODALITIES, SIMULATED_NOTICE
from .manifest import Manifest

MAX_IDS_LISTED = 20


def describe_dataset(splits: Mapping[str, Dataset], manifest: Manifest) -> str:
    lines = [SIMULATED_NOTICE] * manifest.simulated + [f"{manifest.corpus}, {get_scale(manifest.scale).title}"]
    repairs, missing = [], {modality: list[str]() for modality in FRAME_MODALITIES}
    for split, rows in splits.items():
        table = rows.with_format("arrow")[:]
        ids, scores = table["id"].to_pylist(), table["score"].drop_null().to_numpy()
        people = len(table["person"].unique())
        lines.append(f"{split}: {people} people, {len(ids)} interviews, {len(ids) - len(scores)} unlabelled")
        if len(scores):
            bands = Counter(band_index(scores))
            counts = ", ".join(f"{bands[band]} {name}" for band, name in enumerate(BAND_NAMES))
            lines.append(f"  scores {scores.min():g} to {scores.max():g}, mean {scores.mean():.1f}: {counts}")
        for modality, lacking in missing.items():
            steps = [n for chunk in table[modality].chunks for n in chunk.storage.value_lengths().to_pylist()]
            lacking += [name for name, count in zip(ids, steps, strict=True) if not count]
        repairs += [
            (name, note) for name, notes in zip(ids, table["repairs"].to_pylist(), strict=True) for note in notes
        ]
    for modality, lacking in missing.items():
        if len(lacking) == sum(map(len, splits.values())):
            lines.append(f"No {modality}.")
        elif lacking:
            more = f" and {len(lacking) - MAX_IDS_LISTED} more" * (len(lacking) > MAX_IDS_LISTED)
            lines.append(f"No {modality} for {len(lacking)}: {', '.join(sorted(lacking)[:MAX_IDS_LISTED])}{more}")
    if manifest.excluded:
        lines.append(f"Left out with --exclude: {', '.join(manifest.excluded)}")
    lines.append(f"Repairs: {len(repairs) or 'none'}")
    lines += [f"  {name}: {note}" for name, note in sorted(repairs)]
    return "\n".join(lines + [manifest.caveat] * bool(manifest.caveat))


def dataset_card(splits: Mapping[str, Dataset], manifest: Manifest) -> str:
    text = describe_dataset(splits, manifest)
    first = next(iter(splits.values()))
    if "summarized_by" in first.column_names:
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
