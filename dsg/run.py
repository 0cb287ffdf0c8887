"""`dsg run`: prepare, summarize, train, evaluate and report, each only if its inputs have changed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from datasets_dsg.evidence import judge_for
from datasets_dsg.folder import read_dataset, read_manifest
from datasets_dsg.languages.identify import language_of
from datasets_dsg.private_files import write_private
from datasets_dsg.summaries import Summarizer
from modeling_dsg import DsgError
from modeling_dsg.pretrained import find_pretrained
from modeling_dsg.store import digest

from .assessment.build import assess_row
from .checkpoint.corpus import Corpus, rows_of
from .checkpoint.folder import training_record
from .evaluation.run import Evaluation
from .hub.card import write_card
from .report import ReportFolder, file_names
from .summarize import summarize
from .training.partition import partition
from .training.recipes import TrainOptions
from .training.run import Training, check_replaceable

RECORD = ".run.json"


def run_prepared(
    out: Path, summarizer: Summarizer, options: TrainOptions, keep_failed: bool, say: Callable[[str], object]
) -> tuple[dict[str, Any], ReportFolder]:
    """Everything after `prepare` has filled `out/data`. Returns the metrics and the reports."""
    data, model = out / "data", out / "model"
    _check_ahead(data, model, options)
    if not summarize(data, summarizer, keep_failed):
        say("The summaries are up to date.")

    corpus = Corpus.read(data)
    training = Training(corpus, options)
    if training.is_done(model):
        say("The model is up to date.")
    else:
        if earlier := training_record(model):
            kept = out / "earlier-models" / earlier["digest"][:12]
            if not kept.exists():
                kept.parent.mkdir(mode=0o700, exist_ok=True)
                model.rename(kept)
            say(f"The data or the settings changed. The earlier model is kept in {kept}")
        training.run(model)
        (out / RECORD).unlink(missing_ok=True)

    reports = ReportFolder(out / "reports")
    wanted = digest(training.digest, corpus.manifest.splits)
    record = json.loads((out / RECORD).read_bytes()) if (out / RECORD).exists() else {}
    reports.entries = record.get("reports", [])
    outputs = [out / "predictions.csv", out / "metrics.json", *reports.files]
    if record.get("digest") == wanted and all(path.exists() for path in outputs):
        return json.loads((out / "metrics.json").read_bytes()), reports

    evaluation = Evaluation(model, data, embedder=options.embedder)
    results = evaluation.run(out)
    write_card(model, results)
    # CMDC tests some people twice. They get one report.
    tested = {row["id"]: (row, trial.checkpoint) for trial in evaluation.trials(out) for row in trial.rows}
    reports = ReportFolder(out / "reports", file_names(tested))
    reports.remove_earlier_reports()
    for row, checkpoint in tqdm(tested.values(), "Writing reports", unit="report", delay=2):
        reports.add(assess_row(row, checkpoint))
    reports.write_index()
    write_private(out / RECORD, json.dumps({"digest": wanted, "reports": reports.entries}))
    return results, reports


def _check_ahead(data: Path, model: Path, options: TrainOptions) -> None:
    """Whatever would stop a later step should do so before the LLM's long pass."""
    check_replaceable(model, overwrite=True)
    manifest, rows = read_manifest(data), rows_of(read_dataset(data))
    parts = partition(rows, manifest, options.cv)
    if not parts.folds and "test" not in manifest.splits:
        raise DsgError("Nobody is in the test split. Give the source a split column with test rows, or pass --cv 5.")
    find_pretrained(options.embedder)
    for language in {language_of(row["text"]) for row in rows}:
        judge_for(language)
