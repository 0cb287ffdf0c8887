"""train a model on a summarised dataset; resumes"""

import json

from ..presets import choose_preset
from ..recipes import RECIPES
from ..training.options import TrainOptions
from .common import Options, Parser, add_embedder, add_out, add_preset, at_least, given_fields, is_main_process, say
from .push import add_publishing_options, check_repository, evaluate_and_push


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
    add("--from", dest="start", metavar="MODEL", help="adapt this model to DATA, and size its interval again there")
    add("--revision", help="of a --from model on the Hub (default: the newest)")
    add("--overwrite", action="store_true", help="replace a finished model")
    add("--mixed-precision", choices=("no", "bf16", "fp16"), help="default: half precision on a GPU, no on a CPU")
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
    embedder = "" if "start" in options else choose_preset(options.get("preset"), llm).embedder
    defaults: Options = {"embedder": embedder, "architecture": architecture}
    return TrainOptions(**defaults | given_fields(options, TrainOptions))


def llm_of(data: str) -> str | None:
    from datasets_dsg import read_dataset

    record = next(iter(read_dataset(data).values()))[0].get("summarized_by")
    return record and json.loads(record)["llm"]["name"]


def execute(options: Options) -> None:
    from modeling_dsg import DsgError

    from ..hub.card import write_card
    from ..training.job import train

    if "start" in options and options.keys() & {"recipe", "config", "preset"}:
        raise DsgError(
            "--from keeps that model's recipe, architecture and embedder. Leave --recipe, --config and --preset out."
        )
    if "revision" in options and "start" not in options:
        raise DsgError("--revision is that of a --from model. Name the model, or leave it out.")
    data, out = options["data"], options["out"]
    fitting = train_options(options, llm_of(data))
    check_repository(options)
    trained = train(data, out, fitting, "overwrite" in options, options.get("report_to", ()))
    if is_main_process() and (trained or not (out / "README.md").exists()):
        write_card(out)
    say(f"Model: {out}" if trained else f"{out} already holds this model.")
    if is_main_process():
        evaluate_and_push(out, data, options)
