"""produce the paper's Tables 3, 4 and 5; resumes"""

from .common import Options, Parser, add_out, at_least, say
from .evaluate import SPLITS
from .train import add_training_options, llm_of, train_options

ABLATION_SEEDS = 3


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add_out(parser, "DIR")
    add("--split", choices=SPLITS[1:], help="default: test")
    add("--seeds", metavar="N", type=at_least(1), help="how many, from --seed on (default: 3)")
    add("--tables", type=int, choices=(3, 4, 5), nargs="+", help="default: all")
    add_training_options(parser, recipes=False)


def execute(options: Options) -> None:
    from ..checkpoint import SummarizedDataset
    from ..evaluation.ablation import AblationStudy

    fitting = train_options(options, llm_of(options["data"]))
    seeds = range(fitting.seed, fitting.seed + options.get("seeds", ABLATION_SEEDS))
    study = AblationStudy(SummarizedDataset.read(options["data"]), fitting, options.get("split"))
    say(study.run(options["out"], seeds, options.get("tables", (3, 4, 5))))
    say(f"Tables: {options['out'] / 'ablations.md'}")
