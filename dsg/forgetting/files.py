"""Clears people out of a run's folder, and finds the files about them that are not DSG's to delete."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.compute
from datasets import Dataset

from datasets_dsg.folder import write_dataset
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import SPLITS, Interview
from datasets_dsg.runtime.store import digest

from .. import evaluation
from ..checkpoint import people_digest, read_record
from ..checkpoint.folder import FOLDS
from ..checkpoint.trained_interviews import TrainedInterviews, interview_digest
from ..dataset import DatasetFolder
from ..evaluation.files import PREDICTIONS_FILE
from ..report.corrections import CorrectionStore
from ..review.uploads import kept_folder, remove_abandoned
from .people import People
from .removal import Removal, delete
from .target import Target

LARGEST_SEARCHED_BYTES = 2**26


def _was_trained_on(folder: Path, people: People) -> bool:
    """A model of this source counts unless all that it saw is accounted for: their words may since have changed."""
    record, seen = read_record(folder), TrainedInterviews.read(folder)
    if seen and any(map(seen.role_of, people.interviews)):
        return True
    if record is None:
        return True
    # All that a released, downloaded or fine-tuned model knows: one digest for each split.
    trained, without_them = set(record.data.people_digests.values()), _split_digests(people.others)
    if trained & _split_digests([*people.others, *people.interviews]) - without_them:
        return True
    if record.data.origin != people.origin:
        return False
    if seen:
        return not seen.trained | seen.calibrated <= set(map(interview_digest, people.others))
    return not trained <= without_them


def _split_digests(interviews: Sequence[Interview]) -> set[str]:
    return {people_digest([own for own in interviews if own.split == split]) for split in SPLITS}


def model_removals(run: Target, people: People) -> Iterator[Removal]:
    folders = sorted(path.parent for path in run.path.rglob("modeling_dsg.py"))
    begun = [*run.path.rglob("*.unfinished/*/"), *run.path.rglob("fits/*/")]
    begun = [path for path in begun if re.fullmatch(r"[0-9a-f]{32}", path.name)]
    trained = [
        folder
        for folder in folders
        if folder.parent.name != FOLDS
        and set(begun).isdisjoint(folder.parents)
        and OutputFolder(folder).names()
        # A model and its folds go together.
        and any(_was_trained_on(own, people) for own in folders if own == folder or own.parent == folder / FOLDS)
    ]
    yield Removal(
        "Models that were, or may have been, trained on them", run.names(trained), partial(_remove_models, trained, run)
    )
    yield Removal("Unfinished trainings", run.names(begun), partial(delete, begun))


def _remove_models(folders: Sequence[Path], run: Target) -> None:
    for folder in folders:
        files = OutputFolder(folder)
        # The card may hold the user's own text, and holds nothing of any one person.
        names = [name for name in files.names() if name != "README.md"]
        delete([copy for name in names for copy in files.changed_copies(name)])
        run.remove(folder, ["README.md"], keep_changed=True)
        # The weights first: a folder is known as a model by its other files.
        run.remove(folder, sorted(names, key=lambda name: not name.endswith(".safetensors")))


def _lists(content: bytes, people: People) -> bool:
    """Whether it is a table with a row of theirs. A spreadsheet's guard against formulas may precede a name."""
    if not re.match(r"(.*,)?(id|person),", content[:1000].decode("utf-8-sig", "replace")):
        return False
    wanted = {"id": set(people.ids), "person": set(people.names)}
    try:
        rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig", "replace"))))
    except csv.Error:
        return False
    cells = ((row.get(column) or "", names) for row in rows for column, names in wanted.items())
    return any(cell in names or cell.removeprefix("'") in names for cell, names in cells)


def evaluation_removals(run: Target, people: People) -> Iterator[Removal]:
    for path in sorted(run.path.rglob(PREDICTIONS_FILE)):
        out = OutputFolder(path.parent)
        names = [name for name in evaluation.FILES if (own := out.written(name)) and own.source in ("", people.origin)]
        if any(_lists((out.path / name).read_bytes(), people) for name in names):
            yield Removal(
                "Results that include them",
                run.names([out.path / name for name in names]),
                partial(run.remove, out.path, names, keep_changed=True),
            )


def report_removals(run: Target, people: People) -> Iterator[Removal]:
    reports, corrections = run.reports, CorrectionStore(run.reports.path)
    yield Removal(
        "Reviewers' corrections",
        run.names(corrections.files_of(people.names, people.ids)),
        partial(corrections.forget, people.names, people.ids),
    )
    uploads = [path for path in map(partial(kept_folder, reports.path), people.ids) if path.exists()]
    yield Removal("Recordings that were dropped on the review page", run.names(uploads), partial(delete, uploads))

    def remove() -> None:
        remove_abandoned(reports.path)
        with reports:
            reports.remove(people.ids)
        # Release 0.1 listed its reports there.
        run.remove(run.path, [".run.json"])

    if files := sorted({path for own in people.ids for path in reports.files_of(own)}):
        yield Removal("Reports, with their lines in the index and in screen.csv", run.names(files), remove)


def row_removals(run: Target, dataset: DatasetFolder, people: People) -> Iterator[Removal]:
    damaged = sorted(dataset.path.glob("data/*.parquet.changed-*"))
    yield Removal("Damaged copies of the dataset's files", run.names(damaged), partial(delete, damaged))
    if rows := [own for own in dataset.interviews if own.id in people.ids]:
        withdrawn = len({own.person for own in rows})
        ids = [own.id for own in rows]
        yield Removal("Rows of the dataset", ids, partial(_remove_rows, run, dataset, ids, withdrawn))


def _remove_rows(run: Target, dataset: DatasetFolder, ids: list[str], withdrawn: int) -> None:
    splits = {}
    for split, rows in dataset.splits.items():
        table = rows.with_format("arrow")[:]
        if kept := table.filter(~pyarrow.compute.field("id").isin(ids)):
            splits[str(split)] = Dataset(kept, fingerprint=digest(split, ids))
    manifest = dataset.manifest
    if splits:
        changes = {"prepared": "", "screened": "", "summarized": "", "withdrawn": manifest.withdrawn + withdrawn}
        write_dataset(splits, replace(manifest, **changes), dataset.path)  # type: ignore[arg-type]
    else:
        run.remove(dataset.path, ["README.md", *manifest.files.values()])


def files_left(run: Target, people: People) -> list[str]:
    """The files that still hold their words or a row of theirs. Call it last: it checks the removals too."""
    left = []
    for path in sorted(run.path.rglob("*")):
        if path.is_file() and path.stat().st_size <= LARGEST_SEARCHED_BYTES:
            content = path.read_bytes()
            if _lists(content, people) or people.are_quoted_in(content):
                left.append(path)
    return run.names(left)
