"""find symptoms and talk of self-harm in every interview; needs no labels"""

from pathlib import Path

from . import prepare
from .common import Options, Parser, add_out, add_preset, say
from .summarize import add_llm_options, llm_options


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    for add in (prepare.add_source_options, add_preset, add_llm_options):
        add(parser)


def execute(options: Options) -> None:
    from datasets_dsg.outputs import OutputFolder
    from modeling_dsg import DsgError

    from ..report.folder import TABLE
    from ..screen import DATA, Screening, screen
    from ..summarize import chosen_summarizer

    with OutputFolder(options["out"]) as out:
        if out.written("predictions.csv"):
            raise DsgError(
                f"{out.path} holds a run, whose scores a screening would replace. dsg run keeps its {TABLE} up to "
                "date. For a screening alone, choose another --out."
            )
        prepare.execute(options | {"out": out.path / DATA})
        screening = Screening(out, Path(options["source"]).expanduser())
        failed = screen(screening, chosen_summarizer(**llm_options(options)))
    say(screening.reports.describe(screening.ids))
    say(f"Table: {out.path / TABLE}")
    if failed and "keep_failed" not in options:
        raise DsgError(f"The LLM failed to rate {', '.join(failed)}. Run again, or pass --keep-failed.")
