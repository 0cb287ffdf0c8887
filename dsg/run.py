"""`dsg run` after screening: summarize, train, evaluate and report, each only if its inputs have changed."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from datasets_dsg.findings import Finder
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.shared import free_backends
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from modeling_dsg import DsgError

from . import evaluation
from .assessment.build import build_assessment
from .assessment.record import Assessment
from .checkpoint import SummarizedDataset, read_record
from .evaluation import Evaluation, Predicted, Results, read_results
from .hub.card import add_results, write_card
from .screen import Screening
from .summarize import summarize
from .training.job import TrainingJob, check_replaceable
from .training.options import TrainOptions
from .training.partition import partition

MODEL, EARLIER_MODELS = "model", "earlier-models"
logger = logging.getLogger(__name__)


def run(screening: Screening, summarizer: Summarizer, options: TrainOptions, keep_failed: bool = False) -> Results:
    out, dataset, model = screening.out, screening.dataset, screening.out.path / MODEL
    _check_ahead(screening, options)
    screening.add_findings(Finder(summarizer.options))
    if not summarize(dataset, summarizer, keep_failed):
        logger.info("The summaries are up to date.")
    free_backends()

    summarized = SummarizedDataset(dataset.manifest, dataset.interviews)
    job = TrainingJob(summarized, options)
    trained = _train(job, model)

    key = digest(evaluation.VERSION, job.digest, dataset.manifest.splits)
    if not trained and out.is_current(key) and screening.reports.files.is_current(screening.key(key)):
        screening.repair_pages()
        return read_results(out.path)
    tests = Evaluation(model, summarized, embedder=options.embedder)
    predicted = tests.predict()
    results = tests.write(out, predicted, key)
    add_results(model, results)
    screening.write_reports(_assessments(screening, job, predicted), screening.key(key))
    # The last release listed its reports there.
    out.remove([".run.json"], keep_changed=False)
    return results


def _check_ahead(screening: Screening, options: TrainOptions) -> None:
    """Whatever would stop a later step should do so before the LLM's long pass."""
    out, dataset = screening.out, screening.dataset
    out.check(evaluation.FILES, dataset.manifest.origin)
    check_replaceable(out.path / MODEL, overwrite=True)
    if not partition(dataset.interviews, dataset.manifest, options.cv).folds and "test" not in dataset.manifest.splits:
        raise DsgError("Nobody is in the test split. Give the source a split column with test rows, or pass --cv 5.")
    find_pretrained(options.embedder)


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


def _assessments(screening: Screening, job: TrainingJob, predicted: Sequence[Predicted]) -> Iterator[Assessment]:
    # CMDC tests some people twice. They get one report.
    tested = {own.interview.id: own for own in predicted}
    trained_on = {interview.id for interview in job.partition.interviews}
    for interview in screening.dataset.interviews:
        if own := tested.get(interview.id):
            yield build_assessment(interview, own.checkpoint, own.prediction, redacted=screening.redacted)
        else:
            reason = "used_for_training" if interview.id in trained_on else "not_tested"
            yield build_assessment(interview, withheld=[reason], redacted=screening.redacted)
