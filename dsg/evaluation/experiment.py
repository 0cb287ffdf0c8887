"""What `ablate` and `benchmark` share: many fits on the same rows, each of which is kept once it is finished."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets_dsg.outputs import OutputFolder
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError

from ..checkpoint import SummarizedDataset
from ..checkpoint.examples import Examples
from ..training.components import new_accelerator
from ..training.curves import Curves
from ..training.job import TrainingJob
from ..training.options import TrainOptions
from ..training.partition import has_official_folds

FITS = "fits"


@dataclass(frozen=True)
class Division:
    """The people whom one model may learn from, and those on whom it is tested."""

    fitted: Examples
    tested: Examples


class Experiment:
    def __init__(self, dataset: SummarizedDataset, options: TrainOptions, split: str | None = None) -> None:
        if split == "train" or (split and options.cv):
            raise DsgError("Test on --split validation or test, or else with --cv.")
        self.manifest, self.official = dataset.manifest, has_official_folds(dataset.interviews)
        self.job, split = TrainingJob(dataset, options), split or "test"
        self.curves = Curves(new_accelerator(self.job.precision))
        folds, examples = self.job.partition.folds, self.job.examples
        self.tested_on = f"the {split} split"
        if folds:
            self.tested_on = "the official folds" if self.official else f"{len(folds)}-fold cross-validation"
            self.divisions = [Division(examples.where(~rows), examples.where(rows)) for rows in folds]
        elif labelled := [interview for interview in dataset.in_split(split) if interview.score is not None]:
            fitted = examples.where(~examples.in_split(split))
            self.divisions = [Division(fitted, Examples.encode(labelled, self.job.processor))]
        else:
            raise DsgError(f"The dataset has no labelled rows in {self.tested_on}. Use another --split, or --cv 5.")
        self.people = len({person for division in self.divisions for person in division.tested.persons})

    @property
    def is_main_process(self) -> bool:
        return bool(self.curves.accelerator.is_main_process)

    @contextmanager
    def writing(self, folder: Path, names: Sequence[str]) -> Iterator[OutputFolder]:
        """Lock the folder in which `names` will be written, and open the user's trackers."""
        out = OutputFolder(folder)
        out.check(names, self.manifest.origin)
        accelerator = new_accelerator(self.job.precision, self.job.options.report_to, out.path)
        self.curves = Curves(accelerator)
        with out if self.is_main_process else nullcontext():
            accelerator.init_trackers("curves", self.job.hyperparameters)
            yield out
            for tracker in accelerator.trackers:
                tracker.finish()

    def kept(self, out: OutputFolder, job: TrainingJob, purpose: str, compute: Callable[[Path], Any]) -> Any:
        """What `compute` returns, now or from an earlier run. It gets a folder from which to resume."""
        key = digest(job.digest, self.manifest.splits, self.tested_on, purpose)
        name, work = f"{FITS}/{key}.json", out.path / FITS / key
        self.curves.accelerator.wait_for_everyone()
        # Read anew, since only the main process writes.
        if OutputFolder(out.path).is_intact(name):
            return json.loads((out.path / name).read_bytes())
        result = compute(work)
        self.curves.accelerator.wait_for_everyone()
        if self.is_main_process:
            out.write(name, json.dumps(result))
            shutil.rmtree(work, ignore_errors=True)
        return result
