"""upload a model or a dataset to the Hub"""

from pathlib import Path
from typing import TYPE_CHECKING

from .common import Options, Parser, code_options, say

if TYPE_CHECKING:
    from ..checkpoint import SummarizedDataset


def add_public(parser: Parser) -> None:
    parser.add_argument("--public", action="store_true", help="allow a public repository (default: private)")


def add_publishing_options(parser: Parser) -> None:
    parser.add_argument("--push-to-hub", metavar="REPO_ID", help="evaluate the model, and upload it with its card")
    add_public(parser)


def add_options(parser: Parser) -> None:
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("repo_id", metavar="REPO_ID")
    parser.add_argument("--real-data", action="store_true", help="allow uploading real people's interviews")
    add_public(parser)


def check_repository(options: Options) -> None:
    from ..hub import upload as hub

    if "push_to_hub" in options:
        hub.open_repository(options["push_to_hub"], "model", "public" in options)


def push_model(folder: Path, options: Options) -> None:
    from ..hub import upload as hub

    if "push_to_hub" in options:
        say(f"Pushed to {hub.push(folder, options['push_to_hub'], 'public' in options)}")


def evaluate_and_push(model: Path, dataset: "SummarizedDataset", options: Options) -> None:
    """For `train`, so that the card goes up with results where the dataset has people to test."""
    from ..evaluation import Evaluation
    from ..hub.card import add_results

    if "push_to_hub" in options:
        evaluation = Evaluation(model, dataset, embedder=options.get("embedder"), **code_options(options))
        if evaluation.has_rows_to_test:
            add_results(model, evaluation.measure(evaluation.predict()))
        push_model(model, options)


def execute(options: Options) -> None:
    from ..hub import upload as hub

    say(f"Pushed to {hub.push(options['folder'], options['repo_id'], 'public' in options, 'real_data' in options)}")
