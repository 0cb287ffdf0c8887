"""prepare, screen, summarize, train, evaluate and report; resumes"""

from . import prepare
from .common import Options, Parser, add_out, say
from .push import add_publishing_options, check_repository, push_model
from .screen import checked_study
from .summarize import add_llm_options, llm_options
from .train import add_training_options, train_options


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    for add in (prepare.add_source_options, add_llm_options, add_training_options, add_publishing_options):
        add(parser)


def execute(options: Options) -> None:
    from datasets_dsg.outputs import OutputFolder

    from ..evaluation import describe_results
    from ..run import MODEL, run
    from ..summarizers import chosen_summarizer

    with OutputFolder(options["out"]) as out:
        study, faults = checked_study(out, options)
        if faults:
            raise faults
        study.raise_problems()
        check_repository(options)
        summarizer = chosen_summarizer(**llm_options(options))
        results = run(study, out, summarizer, train_options(options, summarizer.options.llm), "keep_failed" in options)
        say(f"\n{describe_results(results)}\n")
        push_model(out.path / MODEL, options)
    say(study.describe_reports())
