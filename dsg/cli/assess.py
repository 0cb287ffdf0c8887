"""write a report on each interview"""

from .common import Options, Parser, add_embedder, add_out, add_preset, given_fields, say
from .prepare import add_interview_options
from .summarize import add_llm_options, llm_options


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "interviews", metavar="INTERVIEW", nargs="+", help="a transcript, a folder or a corpus's archive"
    )
    add_out(parser, "DIR")
    parser.add_argument("--model", help="without one: summaries and evidence, but no score")
    for add in (add_preset, add_embedder, add_interview_options, add_llm_options):
        add(parser)


def execute(options: Options) -> None:
    from datasets_dsg import ReadOptions
    from modeling_dsg import DsgError

    from ..assessment.assessor import Assessor
    from ..checkpoint.folder import Checkpoint
    from ..report import ReportFolder

    reports = ReportFolder(options["out"])
    reports.check_names(options["interviews"])
    checkpoint = Checkpoint.load(options["model"], options.get("embedder")) if "model" in options else None
    assessor = Assessor(
        checkpoint, "keep_failed" in options, **given_fields(options, ReadOptions), **llm_options(options)
    )
    problems = list(assessor.write_reports(options["interviews"], reports))
    reports.write_index()
    say(reports.describe())
    if problems:
        raise DsgError("\n".join(problems))
