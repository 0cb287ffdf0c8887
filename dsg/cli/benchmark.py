"""train DSG, its rivals and your networks alike, for the paper's Tables 1 and 2; resumes"""

from ..baselines import DSG, RIVALS
from .ablate import add_experiment_options, seeds_of
from .common import Options, Parser, say
from .train import add_training_options, train_options


def add_options(parser: Parser) -> None:
    add_experiment_options(parser)
    parser.add_argument("--systems", choices=(DSG, *RIVALS), nargs="+", help="beside DSG (default: all)")
    add_training_options(parser, many_architectures=True)


def execute(options: Options) -> None:
    from ..checkpoint import SummarizedDataset
    from ..evaluation.benchmark import SHARED_FILE, TABLE_FILE, Benchmark

    dataset, out = SummarizedDataset.read(options["data"]), options["out"]
    systems = [*options.get("systems", RIVALS), *options.get("added", ())]
    benchmark = Benchmark(dataset, train_options(options, dataset.llm), systems, options.get("split"))
    say(benchmark.run(out, seeds_of(options)))
    say(f"Tables: {out / TABLE_FILE}\nFigures and settings to share, with no id or word of anyone: {out / SHARED_FILE}")
