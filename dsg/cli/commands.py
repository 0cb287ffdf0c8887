"""What each command does with its options, and what it prints."""

import argparse
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub.utils
from transformers.utils import logging as transformers_logging

from datasets_dsg import LLMOptions, ReadOptions, read_dataset, simulate_study, sources
from datasets_dsg.builders.study import SIMULATED_MARK
from datasets_dsg.folder import find_manifest, read_account, read_manifest
from datasets_dsg.summaries.columns import prompt_inputs
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.store import cache_folder

from ..assessment.assessor import Assessor
from ..checkpoint.folder import Checkpoint, locate
from ..evaluation.ablation import AblationStudy
from ..evaluation.display import describe_results
from ..evaluation.run import Evaluation
from ..hub import upload as hub
from ..hub.card import write_card
from ..presets import choose_preset
from ..report import ReportFolder
from ..run import run_prepared
from ..summarize import chosen_summarizer, summarize, summarizer_like
from ..training.recipes import TrainOptions
from ..training.run import train

Options = dict[str, Any]
DEMO_PEOPLE = 40
ABLATION_SEEDS = 3


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _say(text: str) -> None:
    if text and _is_main_process():
        print(text, flush=True)


def _fields(options: Options, kind: type) -> Options:
    return {field.name: options[field.name] for field in fields(kind) if field.name in options}


def _llm(options: Options) -> Options:
    return _fields(options, LLMOptions) | {"preset": options.get("preset")}


def _train_options(options: Options, llm: str | None) -> TrainOptions:
    """Without --preset or --embedder, the preset is the one whose LLM wrote the summaries."""
    architecture = {}
    for setting in options.get("config", ()):
        name, _, value = setting.partition("=")
        try:
            architecture[name] = json.loads(value)
        except ValueError:
            architecture[name] = value
    defaults: Options = {"embedder": choose_preset(options.get("preset"), llm).embedder, "architecture": architecture}
    return TrainOptions(**defaults | _fields(options, TrainOptions))


def _llm_of(data: str) -> str | None:
    record = next(iter(read_dataset(data).values()))[0].get("summarized_by")
    return record and json.loads(record)["llm"]["name"]


def _push_model(folder: Path, options: Options) -> None:
    if "push_to_hub" in options:
        _say(f"Pushed to {hub.push(folder, options['push_to_hub'], 'public' in options)}")


def _check_repository(options: Options) -> None:
    if "push_to_hub" in options:
        hub.open_repository(options["push_to_hub"], "model", "public" in options)


def demo_command(options: Options) -> None:
    study = options["out"] / "simulated-study"
    people = options.get("people", DEMO_PEOPLE)
    if (manifest := find_manifest(options["out"] / "data")) and not manifest.simulated:
        raise DsgError(f"{options['out']} holds a run on real data. Choose another --out for the demo.")
    # A larger earlier demo would leave interviews without labels.
    for mark in sorted(study.glob(f"*/{SIMULATED_MARK}"))[people:]:
        shutil.rmtree(mark.parent)
    simulate_study(study, people, options.get("seed", 0))
    run_command({"preset": "tiny", "source": study} | options)


def run_command(options: Options) -> None:
    out = options["out"]
    _check_repository(options)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    prepare_command(options | {"out": out / "data"})
    summarizer = chosen_summarizer(**_llm(options))
    fitting = _train_options(options, summarizer.options.llm)
    results, reports = run_prepared(out, summarizer, fitting, "keep_failed" in options, _say)
    _say(f"\n{describe_results(results)}\n")
    _push_model(out / "model", options)
    _say(reports.describe())


def prepare_command(options: Options) -> None:
    reading = choose_preset(options.get("preset"), options.get("llm")).reading | _fields(options, ReadOptions)
    sources.prepare(options["source"], options["out"], options.get("corpus"), **reading)
    _say(read_account(options["out"]))


def summarize_command(options: Options) -> None:
    data = options["data"]
    read_manifest(data)
    if "like" in options:
        summarizer = summarizer_like(DsgProcessor.from_pretrained(locate(options["like"])), **_llm(options))
    else:
        summarizer = chosen_summarizer(**_llm(options))
    if "dry_run" in options:
        _say(f"{summarizer.plan(prompt_inputs(read_dataset(data).values()))}. Nothing was sent.")
        return
    changed = summarize(data, summarizer, "keep_failed" in options)
    _say(f"{data} {'now holds' if changed else 'already holds'} summaries from {summarizer.backend.settings['name']}.")
    rows = [
        pair
        for split in read_dataset(data).values()
        for pair in zip(split["id"], split["summary_problem"], strict=True)
    ]
    _say("\n".join(f"  {name}: kept with masked summaries ({problem})" for name, problem in rows if problem))


def train_command(options: Options) -> None:
    data, out = options["data"], options["out"]
    fitting = _train_options(options, _llm_of(data))
    _check_repository(options)
    trained = train(
        data, out, fitting, "overwrite" in options, options.get("mixed_precision"), options.get("report_to", ())
    )
    _say(f"Model: {out}" if trained else f"{out} already holds this model.")
    if "push_to_hub" in options and _is_main_process():
        evaluation = Evaluation(out, data, embedder=fitting.embedder)
        if evaluation.cross_validation or "test" in evaluation.corpus.manifest.splits:
            with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
                write_card(out, evaluation.run(Path(scratch)))
        _push_model(out, options)


def evaluate_command(options: Options) -> None:
    model, out = options["model"], options["out"]
    evaluation = Evaluation(model, options["data"], options.get("split"), options.get("cv"), options.get("embedder"))
    results = evaluation.run(out)
    _say(describe_results(results))
    if evaluation.is_own_data and not options.keys() & {"split", "cv"} and os.access(model, os.W_OK):
        write_card(Path(model), results)
        _say("\nThe model's card now holds these results.")
    _say(f"Predictions, metrics and plots: {out}")


def ablate_command(options: Options) -> None:
    fitting = _train_options(options, _llm_of(options["data"]))
    seeds = range(fitting.seed, fitting.seed + options.get("seeds", ABLATION_SEEDS))
    study = AblationStudy(options["data"], fitting, options.get("split"))
    _say(study.run(options["out"], seeds, options.get("tables", (3, 4, 5))))
    _say(f"Tables: {options['out'] / 'ablations.md'}")


def assess_command(options: Options) -> None:
    reports = ReportFolder(options["out"])
    reports.check_names(options["interviews"])
    checkpoint = Checkpoint.load(options["model"], options.get("embedder")) if "model" in options else None
    assessor = Assessor(checkpoint, "keep_failed" in options, **_fields(options, ReadOptions), **_llm(options))
    problems = list(assessor.write_reports(options["interviews"], reports))
    reports.write_index()
    _say(reports.describe())
    if problems:
        raise DsgError("\n".join(problems))


def push_command(options: Options) -> None:
    _say(f"Pushed to {hub.push(options['folder'], options['repo_id'], 'public' in options, 'real_data' in options)}")


COMMANDS = {
    "demo": demo_command,
    "run": run_command,
    "prepare": prepare_command,
    "summarize": summarize_command,
    "train": train_command,
    "evaluate": evaluate_command,
    "ablate": ablate_command,
    "assess": assess_command,
    "push": push_command,
}


def execute(options: argparse.Namespace) -> int:
    # The libraries' bars for instant steps would bury ours. Downloads keep theirs.
    datasets.disable_progress_bars()
    transformers_logging.disable_progress_bar()
    huggingface_hub.utils.enable_progress_bars()
    try:
        COMMANDS[options.command](vars(options))
    except (DsgError, OSError, sqlite3.Error) as error:
        print(f"dsg {options.command}: {error}", file=sys.stderr)
        return 1
    return 0
