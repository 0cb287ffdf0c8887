"""train a model on a summarised dataset; resumes"""

import argparse
import json
import math

from ..presets import choose_preset
from ..recipes import RECIPES
from ..training.options import TrainOptions
from .common import (
    Options,
    Parser,
    add_embedder,
    add_out,
    add_preset,
    add_trust,
    at_least,
    given_fields,
    is_main_process,
    say,
)
from .push import add_publishing_options, check_repository, evaluate_and_push


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def add_training_options(parser: Parser, many_architectures: bool = False) -> None:
    """What `run`, `train`, `ablate` and `benchmark` share."""
    add = parser.add_argument_group("training").add_argument
    add("--recipe", choices=RECIPES, help="default adds a linear model and fold averaging to the paper's network")
    if many_architectures:
        add("--architecture", dest="added", metavar="MODULE:CLASS", nargs="+", action="extend", help="yours, to add")
    else:
        add("--architecture", metavar="NAME", help="a rival such as mult, or your network as module:Class")
    add("--config", metavar="FIELD=VALUE", nargs="+", action="extend", help="such as use_video=false")
    add("--seed", type=at_least(0), help="default: 0")
    add("--cv", metavar="K", type=at_least(2), help="cross-validate over K folds of people")
    add("--epochs", metavar="N", type=at_least(1), help="in place of the recipe's")
    add("--learning-rate", metavar="RATE", type=positive_number, help="in place of the recipe's")
    add("--decay-epochs", metavar="N", type=at_least(1), help="the rate falls tenfold this often")
    add("--batch-size", metavar="N", type=at_least(2), help="interviews, over all processes (default: 24)")
    add("--mixed-precision", choices=("no", "bf16", "fp16"), help="default: half precision on a GPU, no on a CPU")
    add("--report-to", metavar="TRACKER", nargs="+", help="Accelerate trackers, beside curves.jsonl")
    add_embedder(parser)
    add_preset(parser)


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add_out(parser, "MODEL")
    add_training_options(parser)
    add("--from", dest="start", metavar="MODEL", help="adapt this model to DATA, and size its interval again there")
    add("--revision", help="of a --from model on the Hub (default: the newest)")
    add_trust(parser)
    add("--overwrite", action="store_true", help="replace a finished model")
    add_publishing_options(parser)


def train_options(options: Options, llm: str | None) -> TrainOptions:
    """Without --preset or --embedder, the preset is the one whose LLM wrote the summaries."""
    config = {}
    for setting in options.get("config", ()):
        name, _, value = setting.partition("=")
        try:
            config[name] = json.loads(value)
        except ValueError:
            config[name] = value
    embedder = "" if "start" in options else choose_preset(options.get("preset"), llm).embedder
    fields: Options = {"embedder": embedder} | given_fields(options, TrainOptions) | {"config": config}
    return TrainOptions(**fields)


def execute(options: Options) -> None:
    from modeling_dsg import DsgError

    from ..checkpoint import SummarizedDataset
    from ..hub.card import write_card
    from ..training.job import train

    if "start" in options and options.keys() & {"recipe", "config", "preset"}:
        raise DsgError(
            "--from keeps that model's recipe, sizes and embedder. Leave --recipe, --config and --preset out."
        )
    if "revision" in options and "start" not in options:
        raise DsgError("--revision is that of a --from model. Name the model, or leave it out.")
    dataset, out = SummarizedDataset.read(options["data"]), options["out"]
    fitting = train_options(options, dataset.llm)
    check_repository(options)
    trained = train(dataset, out, fitting, "overwrite" in options)
    if is_main_process() and (trained or not (out / "README.md").exists()):
        write_card(out)
    say(f"Model: {out}" if trained else f"{out} already holds this model.")
    if is_main_process():
        evaluate_and_push(out, dataset, options)
