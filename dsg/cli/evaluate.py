"""measure a model and three baselines on unseen people"""

import os
from pathlib import Path

from .common import Options, Parser, add_embedder, add_out, at_least, say

SPLITS = ("train", "validation", "test")


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("data", metavar="DATA")
    add_out(parser, "DIR")
    add("--split", choices=SPLITS, help="default: test, or the folds of a cross-validated model")
    add("--cv", metavar="K", type=at_least(2), help="repeat the model's whole fit over K folds")
    add_embedder(parser)


def execute(options: Options) -> None:
    from ..evaluation.display import describe_results
    from ..evaluation.run import Evaluation
    from ..hub.card import write_card

    model, out = options["model"], options["out"]
    evaluation = Evaluation(model, options["data"], options.get("split"), options.get("cv"), options.get("embedder"))
    results = evaluation.run(out)
    say(describe_results(results))
    if evaluation.is_own_data and not options.keys() & {"split", "cv"} and os.access(model, os.W_OK):
        write_card(Path(model), results)
        say("\nThe model's card now holds these results.")
    say(f"Predictions, metrics and plots: {out}")
