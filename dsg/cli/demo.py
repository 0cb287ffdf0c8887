"""run the whole job on a simulated cohort, with small models"""

import shlex
import shutil

from . import run
from .common import Options, Parser, add_out, at_least, say
from .summarize import add_llm_options
from .train import add_training_options

DEMO_PEOPLE = 40


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    parser.add_argument("--people", metavar="N", type=at_least(5), help=f"default: {DEMO_PEOPLE}")
    add_training_options(parser)
    add_llm_options(parser)


def execute(options: Options) -> None:
    from datasets_dsg import simulate_study
    from datasets_dsg.corpora.interview_files import SIMULATED_MARK
    from datasets_dsg.folder import find_manifest
    from modeling_dsg import DsgError

    study = options["out"] / "simulated-study"
    people = options.get("people", DEMO_PEOPLE)
    if (manifest := find_manifest(options["out"] / "data")) and not manifest.simulated:
        raise DsgError(f"{options['out']} holds a run on real data. Choose another --out for the demo.")
    # A larger earlier demo would leave interviews without labels.
    for mark in sorted(study.glob(f"*/{SIMULATED_MARK}"))[people:]:
        shutil.rmtree(mark.parent)
    simulate_study(study, people, options.get("seed", 0))
    run.execute({"preset": "tiny", "source": study} | options)
    say(f"To check, correct and sign the reports: dsg review {shlex.quote(str(options['out']))}")
