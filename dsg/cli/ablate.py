"""produce the paper's Tables 3, 4 and 5; resumes"""

from .common import Options, Parser, add_out, at_least, say
from .evaluate import SPLITS
from .train import add_training_options, train_options

SEEDS = 3


def add_experiment_options(parser: Parser) -> None:
    """What `ablate` and `benchmark` share."""
    parser.add_argument("data", metavar="DATA")
    add_out(parser, "DIR")
    parser.add_argument("--split", choices=SPLITS[1:], help="default: test")
    parser.add_argument("--seeds", metavar="N", type=at_least(1), help=f"how many, from --seed on (default: {SEEDS})")


def seeds_of(options: Options) -> range:
    first = options.get("seed", 0)
    return range(first, first + options.get("seeds", SEEDS))


def add_options(parser: Parser) -> None:
    add_experiment_options(parser)
    parser.add_argument("--tables", type=int, choices=(3, 4, 5), nargs="+", help="default: all that apply")
    add_training_options(parser)


def execute(options: Options) -> None:
    from ..checkpoint import SummarizedDataset
    from ..evaluation.ablation import AblationStudy

    dataset = SummarizedDataset.read(options["data"])
    study = AblationStudy(dataset, train_options({"recipe": "paper"} | options, dataset.llm), options.get("split"))
    say(study.run(options["out"], seeds_of(options), options.get("tables")))
    say(f"Tables: {options['out'] / 'ablations.md'}")
