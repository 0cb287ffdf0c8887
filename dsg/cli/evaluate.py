"""measure a model and its baselines on unseen people"""

import os

from .common import Options, Parser, add_code_options, add_embedder, add_out, at_least, code_options, say

SPLITS = ("train", "validation", "test")


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("data", metavar="DATA")
    add_out(parser, "DIR")
    add(
        "--split",
        choices=(*SPLITS, "all"),
        help="all is for an outside cohort (default: test, or the folds of a cross-validated model)",
    )
    add("--cv", metavar="K", type=at_least(2), help="repeat the model's whole fit over K folds")
    add("--revision", help="of a model on the Hub (default: the newest)")
    add_embedder(parser)
    add_code_options(parser)


def execute(options: Options) -> None:
    from datasets_dsg.outputs import OutputFolder

    from ..checkpoint import SummarizedDataset, locate
    from ..evaluation import FILES, Evaluation, describe_results
    from ..hub.card import add_results

    model, dataset = locate(options["model"], options.get("revision")), SummarizedDataset.read(options["data"])
    given = {name: options[name] for name in ("split", "cv", "embedder") if name in options} | code_options(options)
    is_default = not given.keys() & {"split", "cv"}
    with OutputFolder(options["out"]) as out:
        out.check(FILES, dataset.manifest.origin)
        evaluation = Evaluation(model, dataset, **given)
        results = evaluation.write(out, evaluation.predict(out.path / "cross-validation"))
    say(f"{describe_results(results)}\n")
    if is_default and evaluation.is_outside_cohort and len(dataset.manifest.splits) > 1:
        say(f"Only {results.tested_on} was used. For all the people of an outside cohort, pass --split all.")
    # A Hub name is no path, and its cached copy stays as it is.
    if is_default and evaluation.is_training_source and os.access(os.path.expanduser(options["model"]), os.W_OK):
        add_results(model, results)
        say("The model's card now holds these results.")
    say(f"Predictions, metrics, figures and the methods page: {out.path}")
