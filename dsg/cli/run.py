"""prepare, summarize, train, evaluate and report; resumes"""

from . import prepare
from .common import Options, Parser, add_out, say
from .push import add_publishing_options, check_repository, push_model
from .summarize import add_llm_options, llm_options
from .train import add_training_options, train_options


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    for add in (prepare.add_source_options, add_llm_options, add_training_options, add_publishing_options):
        add(parser)


def execute(options: Options) -> None:
    from ..evaluation.display import describe_results
    from ..run import run_prepared
    from ..summarize import chosen_summarizer

    out = options["out"]
    check_repository(options)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    prepare.execute(options | {"out": out / "data"})
    summarizer = chosen_summarizer(**llm_options(options))
    fitting = train_options(options, summarizer.options.llm)
    results, reports = run_prepared(out, summarizer, fitting, "keep_failed" in options, say)
    say(f"\n{describe_results(results)}\n")
    push_model(out / "model", options)
    say(reports.describe())
