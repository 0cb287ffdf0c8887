"""write a report on each interview"""

from .common import Options, Parser, add_embedder, add_out, add_preset, given_fields, say
from .prepare import add_interview_options
from .summarize import add_llm_options, llm_options


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "interviews", metavar="INTERVIEW", nargs="+", help="a transcript, a folder or a corpus's archive"
    )
    add_out(parser, "DIR")
    parser.add_argument("--model", help="a folder or Hub name; without one, a capable LLM's ratings give the estimate")
    parser.add_argument("--revision", help="a branch, tag or commit of a model on the Hub")
    for add in (add_preset, add_embedder, add_interview_options, add_llm_options):
        add(parser)


def execute(options: Options) -> None:
    from datasets_dsg import ReadOptions
    from datasets_dsg.runtime.shared import free_backends
    from modeling_dsg import DsgError

    from ..assess import check_names, write_reports
    from ..assessment.assessor import Assessor
    from ..report import ReportFolder

    check_names(options["interviews"])
    reports = ReportFolder(options["out"])
    model = {name: options.get(name) for name in ("model", "embedder", "revision")}
    settings = given_fields(options, ReadOptions) | llm_options(options) | model
    assessor = Assessor.from_pretrained(keep_failed="keep_failed" in options, **settings)

    def make_room(step: str) -> None:
        if step == "score" and assessor.checkpoint:
            assessor.finder.free()
            free_backends()

    reported = write_reports(assessor, options["interviews"], reports, make_room)
    say(reports.describe(reported.ids))
    if reported.problems:
        raise DsgError(reported.describe_problems())
