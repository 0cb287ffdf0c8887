"""find symptoms and talk of self-harm in every interview; needs no labels"""

from pathlib import Path
from typing import TYPE_CHECKING

from . import prepare
from .common import Options, Parser, add_out, add_preset, say
from .summarize import add_llm_options, llm_options

if TYPE_CHECKING:
    from datasets_dsg.outputs import OutputFolder

    from ..screen import Screening


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    for add in (prepare.add_source_options, add_preset, add_llm_options):
        add(parser)


def start_screening(out: "OutputFolder", options: Options) -> "Screening":
    """Read the source, and name the flagged."""
    from datasets_dsg import ReadOptions
    from datasets_dsg.card import describe_dataset

    from ..dataset import DatasetFolder
    from ..screen import DATA, Screening

    reading = prepare.read_source(options | {"out": out.path / DATA})
    dataset = DatasetFolder(out.path / DATA)
    say(describe_dataset(dataset.splits, dataset.manifest))
    return Screening(out, dataset, Path(options["source"]).expanduser(), ReadOptions(**reading))


def execute(options: Options) -> None:
    from datasets_dsg.outputs import OutputFolder
    from modeling_dsg import DsgError

    from ..report.folder import TABLE
    from ..screen import screen
    from ..summarize import chosen_summarizer

    with OutputFolder(options["out"]) as out:
        if out.written("predictions.csv"):
            raise DsgError(
                f"{out.path} holds a run, whose scores a screening would replace. dsg run keeps its {TABLE} up to "
                "date. For a screening alone, choose another --out."
            )
        screening = start_screening(out, options | {"needs_labels": False})
        failed = screen(screening, chosen_summarizer(**llm_options(options)))
    say(screening.reports.describe(screening.ids))
    say(f"Table: {out.path / TABLE}")
    if failed and "keep_failed" not in options:
        raise DsgError(f"The LLM failed to rate {', '.join(failed)}. Run again, or pass --keep-failed.")
