"""write a report on each interview"""

from pathlib import Path
from typing import TYPE_CHECKING

from .common import (
    Options,
    Parser,
    add_code_options,
    add_embedder,
    add_out,
    add_preset,
    code_options,
    given_fields,
    say,
)
from .prepare import add_interview_options
from .summarize import add_llm_options, llm_options

if TYPE_CHECKING:
    from ..assessor import Assessor


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "interviews", metavar="INTERVIEW", nargs="+", help="a transcript, a folder or a corpus's archive"
    )
    add_out(parser, "DIR")
    parser.add_argument("--model", help="a folder or Hub name; without one, a capable LLM's ratings give the estimate")
    parser.add_argument("--revision", help="a branch, tag or commit of a model on the Hub")
    for add in (add_code_options, add_preset, add_embedder, add_interview_options, add_llm_options):
        add(parser)


def chosen_assessor(folder: Path, options: Options) -> "Assessor":
    """For interviews whose reports go into this folder. They are read as its run's were, unless the options differ."""
    from datasets_dsg import ReadOptions

    from ..assessor import Assessor
    from ..checkpoint import Checkpoint
    from ..store import remembered_for

    loading: Options = {name: options.get(name) for name in ("embedder", "revision")} | code_options(options)
    checkpoint = Checkpoint.load(options["model"], **loading) if "model" in options else None
    reading = remembered_for(folder).completing(given_fields(options, ReadOptions))
    return Assessor(checkpoint, "keep_failed" in options, **reading | llm_options(options))


def execute(options: Options) -> None:
    from datasets_dsg.attribution import describe_samples
    from datasets_dsg.runtime.shared import free_backends

    from ..assessor import check_names
    from ..report import ReportFolder

    check_names(options["interviews"])
    assessor = chosen_assessor(options["out"], options)
    study = assessor.study_of_files(options["interviews"], ReportFolder(options["out"]))
    for interview in study.interviews:
        if interview.attribution:
            say(f"{interview.id}: {interview.attribution}")
            say(describe_samples(interview.attribution.speakers))

    def make_room(step: str) -> None:
        if step == "score" and assessor.checkpoint:
            assessor.finder.free()
            free_backends()

    study.check()
    assessor.complete(study, make_room)
    say(study.describe_reports())
    study.raise_problems()
