"""find symptoms and talk of self-harm in every interview; needs no labels"""

from typing import TYPE_CHECKING

from . import prepare
from .common import Options, Parser, add_out, add_preset, say
from .summarize import add_llm_options, llm_options

if TYPE_CHECKING:
    from datasets_dsg.outputs import OutputFolder
    from modeling_dsg import DsgError

    from ..study import Study


def add_options(parser: Parser) -> None:
    add_out(parser, "DIR")
    for add in (prepare.add_source_options, add_preset, add_llm_options):
        add(parser)


def checked_study(out: "OutputFolder", options: Options) -> tuple["Study", "DsgError | None"]:
    """Read the source, and name the flagged. Faulty interviews cost nobody their flag, and their error is returned."""
    from ..report.folder import REPORTS, ReportFolder
    from ..store import DATA
    from ..study import Study

    prepared = prepare.read_source(options, out.path / DATA, past_faults=True)
    study = Study.of(prepared, ReportFolder(out.path / REPORTS, out))
    study.check()
    return study, prepared.faults


def execute(options: Options) -> None:
    from datasets_dsg.findings import Finder
    from datasets_dsg.outputs import OutputFolder
    from datasets_dsg.summaries.summarizer import VERSION
    from modeling_dsg import DsgError

    from ..report.folder import TABLE
    from ..summarizers import chosen_summarizer

    with OutputFolder(options["out"]) as out:
        if out.written("predictions.csv"):
            raise DsgError(
                f"{out.path} holds a run, whose scores a screening would replace. dsg run keeps its {TABLE} up to "
                "date. For a screening alone, choose another --out."
            )
        study, faults = checked_study(out, options | {"needs_labels": False})
        summarizer = chosen_summarizer(**llm_options(options))
        study.find(finder := Finder(summarizer.options))
        finder.free()
        key = study.reports_key(VERSION, summarizer.record, summarizer.backend.identity)
        if not study.reports_are_current(key):
            study.estimate(summarizer, "keep_failed" in options)
            study.write_reports(key)
    say(study.describe_reports())
    say(f"Table: {out.path / TABLE}")
    if problems := "\n".join(filter(None, [study.describe_problems(), str(faults or "")])):
        raise DsgError(problems)
