"""`dsg run` after the check for self-harm: summarize, train, evaluate and report, each only if it is out of date."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from datasets_dsg import upgrade
from datasets_dsg.findings import Finder
from datasets_dsg.folder import StoredDataset, listed_ids
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview
from datasets_dsg.runtime.embedding import find_embedder
from datasets_dsg.runtime.shared import free_backends
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from modeling_dsg import DsgError

from . import evaluation
from .checkpoint import SummarizedDataset, read_record
from .checkpoint.trained_interviews import interview_digest
from .evaluation import Evaluation, Results, read_results
from .hub.card import add_results, write_card
from .study import Study
from .training.job import TrainingJob, check_replaceable
from .training.options import TrainOptions
from .training.partition import partition

MODEL, EARLIER_MODELS = "model", "earlier-models"
logger = logging.getLogger(__name__)


def run(study: Study, out: OutputFolder, summarizer: Summarizer, options: TrainOptions, keep_failed: bool) -> Results:
    """The study has a dataset, and is checked."""
    assert study.dataset
    _check_ahead(study.dataset, out, options)
    study.find(finder := Finder(summarizer.options))
    finder.free()
    study.raise_problems()
    if not study.summarize(summarizer, keep_failed):
        logger.info("The summaries are up to date.")
    study.raise_problems()
    free_backends()

    summarized, model = SummarizedDataset(study.dataset.manifest, study.dataset.interviews), out.path / MODEL
    job = TrainingJob(summarized, options)
    trained = _train(job, model)
    key = digest(evaluation.VERSION, job.digest, summarized.manifest.splits)
    if not trained and out.is_current(key) and study.reports_are_current(study.reports_key(key)):
        return read_results(out.path)

    tests = Evaluation(model, summarized, embedder=options.embedder, architecture=options.architecture)
    predicted = tests.predict()
    results = tests.write(out, predicted, key)
    add_results(model, results)
    # CMDC tests some people twice. They get one report.
    tested = {result.interview.id: result for result in predicted}
    trained_on = {interview.id for interview in job.partition.interviews}
    for case in study.cases:
        if result := tested.get(case.interview.id):
            case.checkpoint, case.score = result.checkpoint, result.prediction
        else:
            case.withheld.append("used_for_training" if case.interview.id in trained_on else "not_tested")
    study.write_reports(study.reports_key(key))
    study.raise_problems()
    out.remove([upgrade.RUN_LISTING], keep_changed=False)
    return results


def _check_ahead(dataset: StoredDataset, out: OutputFolder, options: TrainOptions) -> None:
    """Whatever would stop a later step should do so before the LLM's long pass."""
    out.check(evaluation.FILES, dataset.manifest.origin)
    check_replaceable(out.path / MODEL, overwrite=True)
    divided = partition(dataset.interviews, dataset.manifest, options.cv)
    if not divided.folds:
        if "test" not in dataset.manifest.splits:
            raise DsgError(
                "Nobody is in the test split. Give the source a split column with test rows, or pass --cv 5."
            )
        _check_no_words_are_on_both_sides(dataset.interviews)
    find_embedder(options.embedder)


def _check_no_words_are_on_both_sides(interviews: Sequence[Interview]) -> None:
    trained, labelled = defaultdict(list), [interview for interview in interviews if interview.score is not None]
    for interview in labelled:
        if interview.split == "train":
            trained[interview_digest(interview)].append(interview.id)
    tested = (interview for interview in labelled if interview.split == "test")
    if twins := [f"{one.id} and {trained[words][0]}" for one in tested if (words := interview_digest(one)) in trained]:
        raise DsgError(
            f"The very same words are in the test split and in the training split under two ids: {listed_ids(twins)}. "
            "The figures would mislead. Leave one of each pair out with --exclude."
        )


def _train(job: TrainingJob, model: Path) -> bool:
    if job.is_done(model):
        logger.info("The model is up to date.")
        return False
    with OutputFolder(model):
        earlier = read_record(model)
    if earlier and earlier.digest != job.digest:
        kept = model.parent / EARLIER_MODELS / (earlier.digest[:12] or "fine-tuned")
        if not kept.exists():
            kept.parent.mkdir(mode=0o700, exist_ok=True)
            model.rename(kept)
        logger.info("The data or the settings changed. The earlier model is kept in %s", kept)
    job.run(model)
    write_card(model)
    return True
