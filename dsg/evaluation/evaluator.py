"""`dsg evaluate`: a model's predictions for people it has not seen, and all that is written from them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from statistics import fmean

from datasets_dsg.finding import Findings
from datasets_dsg.findings import Finder
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview
from modeling_dsg import DsgError
from modeling_dsg.scales import get_scale

from ..checkpoint import Checkpoint, SummarizedDataset, fold_folder, locate
from ..spreadsheet import csv_text
from ..training.job import TrainingJob, check_replaceable
from ..training.options import TrainOptions
from ..training.partition import has_official_folds
from .files import FILES, ITEMS_FILE, METHODS_FILE, METRICS_TABLE, PREDICTIONS_FILE
from .measuring import Measurement
from .methods import methods_page
from .overlap import check_not_trained, is_same_source, people_seen
from .predicted import Predicted
from .results import METRICS_FILE, LeftOut, Results
from .tables import has_masked_summaries, item_rows, metric_rows, prediction_row

# Raise it when the same model and data would give other files.
VERSION = 4
EVERYONE = "all"


class Evaluation:
    """Args:
    split: The split to test, or "all". The default is the test split, or a cross-validated model's folds.
    cv: Repeat the model's whole fit over this many folds instead.
    architecture: With `trust_remote_code`, as for `Checkpoint.load`.
    """

    def __init__(
        self,
        model: str | Path,
        dataset: SummarizedDataset,
        split: str | None = None,
        cv: int | None = None,
        embedder: str | None = None,
        architecture: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        if split and cv:
            raise DsgError("--split and --cv each choose the rows to test. Pass only one.")
        self.folder, self.dataset = locate(model), dataset
        self._load = partial(
            Checkpoint.load, embedder=embedder, architecture=architecture, trust_remote_code=trust_remote_code
        )
        self.checkpoint = self._load(self.folder)
        manifest, record = dataset.manifest, self.checkpoint.record
        self.scale = get_scale(manifest.scale)
        if self.checkpoint.scale != self.scale:
            raise DsgError(
                f"{model} estimates {self.checkpoint.scale.title}, but the dataset has {self.scale.title}. "
                "Use a model that was trained on the dataset's scale."
            )
        if record.simulated and not manifest.simulated:
            raise DsgError(f"{model} was trained on simulated data, and gives no score for real people.")
        self.is_training_source = is_same_source(record, manifest)
        self._seen = people_seen(self.checkpoint, dataset)
        self.split = split or ("train" if has_official_folds(dataset.interviews) else "test")
        self.cross_validation = self._job(cv) if cv else None if split else self._stored_folds()

    def _job(self, cv: int | None) -> TrainingJob:
        options = replace(TrainOptions.like(self.checkpoint.record), cv=cv)
        return TrainingJob(self.dataset, options, self.checkpoint)

    def _stored_folds(self) -> TrainingJob | None:
        record = self.checkpoint.record
        if not record.folds or not self._seen:
            return None
        if (job := self._job(record.cv)).has_folds_of(record):
            return job
        if self.is_training_source:
            raise DsgError("The dataset has changed since this model's folds were trained. Train it again.")
        return None

    @property
    def is_outside_cohort(self) -> bool:
        return not (self.is_training_source or self._seen or self.cross_validation)

    @property
    def has_rows_to_test(self) -> bool:
        return bool(self.cross_validation) or self.split in (EVERYONE, *self.dataset.manifest.splits)

    @property
    def averages_folds(self) -> bool:
        return bool(self.cross_validation) and has_official_folds(self.dataset.interviews)

    @property
    def tested_on(self) -> str:
        if not self.cross_validation:
            return "the whole dataset" if self.split == EVERYONE else f"the {self.split} split"
        folds = len(self.cross_validation.partition.folds)
        return f"the mean of {folds} official folds" if self.averages_folds else f"{folds}-fold cross-validation"

    @cached_property
    def _findings(self) -> dict[str, Findings]:
        """By id. A dataset from before `screen` has none, and the local finder stands in."""
        lacking = [interview for interview in self.dataset.interviews if not interview.findings]
        found = dict(
            zip((interview.id for interview in lacking), Finder().check(lacking) if lacking else (), strict=True)
        )
        return {interview.id: interview.findings or found[interview.id] for interview in self.dataset.interviews}

    def predict(self, work: Path | None = None) -> list[Predicted]:
        """For the tested and the unlabelled interviews. Folds that the model lacks are trained in `work`."""
        if self.cross_validation:
            return list(self._predict_folds(self.cross_validation, work))
        if not self.has_rows_to_test:
            raise DsgError(
                f"The dataset has no {self.split} split, only {', '.join(self.dataset.manifest.splits)}. "
                "Name one with --split, pass --split all for an outside cohort, or --cv 5."
            )
        interviews = self.dataset.interviews
        tested = [interview for interview in interviews if self.split in (EVERYONE, interview.split)]
        check_not_trained(tested, self._seen, self.tested_on)
        if self.split != EVERYONE:
            # Unlabelled test rows stay untouched while another split is used for development.
            tested += [
                interview
                for interview in interviews
                if interview.score is None and interview.split not in (self.split, "test")
            ]
        return [
            replace(row, sized_the_interval=self._seen.get(row.interview.person) == "calibrated")
            for row in self._predict(self.checkpoint, tested)
        ]

    def _predict_folds(self, job: TrainingJob, work: Path | None) -> Iterator[Predicted]:
        folder, interviews = self._folder_with_folds(job, work), self.dataset.interviews
        # The partition's copies have lost their split.
        by_id = {interview.id: interview for interview in interviews}
        unlabelled = [interview for interview in interviews if interview.score is None]
        for fold, rows in enumerate(job.partition.folds, 1):
            checkpoint = self._load(fold_folder(folder, fold))
            tested = [by_id[interview.id] for interview in compress(job.partition.interviews, rows)]
            people = {interview.person for interview in tested}
            if checkpoint.record.data.digest != job.data.digest and any(map(checkpoint.role_of, tested)):
                raise DsgError("The labels have changed since this model's folds were trained. Train it again.")
            # An unlabelled visit goes to the model that never saw its person.
            yield from self._predict(
                checkpoint, tested + [interview for interview in unlabelled if interview.person in people], fold
            )
        trained = {interview.person for interview in job.partition.interviews}
        yield from self._predict(
            self.checkpoint, [interview for interview in unlabelled if interview.person not in trained]
        )

    def _folder_with_folds(self, job: TrainingJob, work: Path | None) -> Path:
        if job.has_folds_of(self.checkpoint.record) and fold_folder(self.folder, 1).is_dir():
            return self.folder
        if work is None:
            raise DsgError(f"{self.folder} lacks the models of its folds. Train it again.")
        if not job.is_done(work):
            check_replaceable(work, overwrite=True)
            job.run(work)
        return work

    def _predict(
        self, checkpoint: Checkpoint, interviews: Sequence[Interview], fold: int | None = None
    ) -> Iterator[Predicted]:
        read = [replace(interview, findings=self._findings[interview.id]) for interview in interviews]
        for interview, prediction in zip(read, checkpoint.predict(read), strict=True):
            yield Predicted(interview, checkpoint, prediction, fold)

    def measure(self, predicted: Sequence[Predicted]) -> Results:
        manifest, processor, labelled = self.dataset.manifest, self.checkpoint.processor, _labelled(predicted)
        by_fold = {row.fold: row.checkpoint.record for row in labelled}
        records = list(by_fold.values()) or [self.checkpoint.record]
        shares = {
            stage: fmean(record.network_shares[stage] for record in records) for stage in records[0].network_shares
        }
        results = Results(
            simulated=manifest.simulated,
            corpus=manifest.corpus,
            scale=self.scale.name,
            scale_definition=self.scale.definition,
            tested_on=self.tested_on,
            llm=processor.summarized_by["llm"]["name"],
            embedder=processor.embedder["name"],
            left_out=LeftOut(unlabelled=len(predicted) - len(labelled), excluded=len(manifest.excluded)),
            masked_summaries=sum(has_masked_summaries(row.interview) for row in labelled),
            recipe=self.checkpoint.record.recipe,
            architecture=self.checkpoint.record.architecture,
            missing_inputs=Counter(name for row in labelled for name in row.prediction.missing_inputs),
            folds=len(by_fold.keys() - {None}),
            network_share=shares.get("score"),
            network_shares=shares,
            no_score_reasons=Counter(reason for row in labelled for reason in row.prediction.no_score_reasons),
            overlap_checked=self.checkpoint.knows_its_interviews or not self.is_outside_cohort,
            sized_the_interval=sum(row.sized_the_interval for row in labelled),
        )
        if not labelled:
            return results
        return Measurement(labelled, self.scale, self.checkpoint.record.seed, self.averages_folds).added_to(results)

    def write(self, out: OutputFolder, predicted: Sequence[Predicted], key: str = "") -> Results:
        """Write those of `FILES` that apply, and remove an earlier evaluation's others."""
        source, findings = self.dataset.manifest.origin, self._findings
        out.check(FILES, source)
        results, labelled = self.measure(predicted), _labelled(predicted)
        items = [
            row
            for interview in self.dataset.interviews
            for row in item_rows(interview, findings[interview.id], self.scale)
        ]
        files: dict[str, str | bytes] = {
            PREDICTIONS_FILE: csv_text([prediction_row(row, findings[row.interview.id]) for row in predicted]),
            ITEMS_FILE: csv_text(items),
            METRICS_FILE: results.model_dump_json(indent=1),
        }
        if labelled:
            from .plots import draw_figures  # Matplotlib is slow to import, and only needed here.

            files[METRICS_TABLE] = csv_text(list(metric_rows(results)))
            files[METHODS_FILE] = methods_page(
                self.checkpoint, self.dataset, labelled, results, not self.is_outside_cohort
            )
            files |= draw_figures(labelled, results)
        for name, contents in files.items():
            out.write(name, contents, source)
        out.remove(name for name in FILES if name not in files)
        out.finish(files, key)
        return results


def _labelled(predicted: Sequence[Predicted]) -> list[Predicted]:
    return [row for row in predicted if row.interview.score is not None]
