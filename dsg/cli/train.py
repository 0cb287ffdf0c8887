"""train a model on a summarised dataset; resumes"""

import json
import tempfile
from pathlib import Path

from ..presets import choose_preset
from ..training.recipes import RECIPES, TrainOptions
from .common import Options, Parser, add_embedder, add_out, add_preset, at_least, given_fields, is_main_process, say
from .push import add_publishing_options, check_repository, push_model


def add_training_options(parser: Parser, recipes: bool = True) -> None:
    add = parser.add_argument_group("training").add_argument
    if recipes:
        add("--recipe", choices=RECIPES, help="default adds a linear model and fold averaging to the paper's network")
    add("--seed", type=at_least(0), help="default: 0")
    add("--cv", metavar="K", type=at_least(2), help="cross-validate over K folds of people")
    add("--epochs", metavar="N", type=at_least(1), help="in place of the recipe's")
    add_embedder(parser)
    add_preset(parser)


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add_out(parser, "MODEL")
    add_training_options(parser)
    add("--config", metavar="FIELD=VALUE", nargs="+", action="extend", help="such as use_video=false")
    add("--overwrite", action="store_true", help="replace a finished model")
    add("--mixed-precision", choices=("no", "bf16", "fp16"), help="default: bf16 on GPUs, no on CPUs")
    add("--report-to", metavar="TRACKER", nargs="+", help="Accelerate trackers, beside curves.jsonl")
    add_publishing_options(parser)


def train_options(options: Options, llm: str | None) -> TrainOptions:
    """Without --preset or --embedder, the preset is the one whose LLM wrote the summaries."""
    architecture = {}
    for setting in options.get("config", ()):
        name, _, value = setting.partition("=")
        try:
            architecture[name] = json.loads(value)
        except ValueError:
            architecture[name] = value
    defaults: Options = {"embedder": choose_preset(options.get("preset"), llm).embedder, "architecture": architecture}
    return TrainOptions(**defaults | given_fields(options, TrainOptions))


def llm_of(data: str) -> str | None:
    from datasets_dsg import read_dataset

    record = next(iter(read_dataset(data).values()))[0].get("summarized_by")
    return record and json.loads(record)["llm"]["name"]


def execute(options: Options) -> None:
    from modeling_dsg.store import cache_folder

    from ..evaluation.run import Evaluation
    from ..hub.card import write_card
    from ..training.run import train

    data, out = options["data"], options["out"]
    fitting = train_options(options, llm_of(data))
    check_repository(options)
    trained = train(
        data, out, fitting, "overwrite" in options, options.get("mixed_precision"), options.get("report_to", ())
    )
    say(f"Model: {out}" if trained else f"{out} already holds this model.")
    if "push_to_hub" in options and is_main_process():
        evaluation = Evaluation(out, data, embedder=fitting.embedder)
        if evaluation.cross_validation or "test" in evaluation.corpus.manifest.splits:
            with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
                write_card(out, evaluation.run(Path(scratch)))
        push_model(out, options)
