"""add an LLM's summaries and item ratings to a dataset"""

from pathlib import Path

from .common import Options, Parser, add_preset, at_least, given_fields, say


def add_llm_options(parser: Parser) -> None:
    add = parser.add_argument_group("summaries").add_argument
    add("--llm", metavar="NAME", help="a Hub name or folder; openai:MODEL or openai-batch:MODEL send text to a server")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--prompts", metavar="FILE", type=Path, help="in place of the built-in prompts")
    add("--no-questions", dest="questions", action="store_false", help="hide the interviewer's words from the LLM")
    add("--context", metavar="TOKENS", type=at_least(1), help="longer interviews are read in parts")
    add("--max-tokens", metavar="TOKENS", type=at_least(8), help="the budget of the longest reply")
    add("--temperature", type=float, help="sent to a server only if given")
    add("--reasoning-effort", metavar="LEVEL", help="sent to a server only if given")
    add("--precision", metavar="TYPE", help="int8, float32, bfloat16 or float16 (default: the quickest here)")
    add("--timeout", metavar="SECONDS", type=at_least(1), help="for one call to a server (default: 600)")
    add("--concurrency", metavar="N", type=at_least(1), help="direct calls at once (default: 8)")
    add("--queue-tokens", metavar="TOKENS", type=at_least(1), help="the account's batch queue (default: 2,000,000)")
    add("--keep-failed", action="store_true", help="keep interviews that the LLM failed on, with masked summaries")


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add("--like", metavar="MODEL", help="use the LLM and prompts that this model was trained with")
    add("--dry-run", action="store_true", help="print the host and the token total, and send nothing")
    add_preset(parser)
    add_llm_options(parser)


def llm_options(options: Options) -> Options:
    from datasets_dsg import LLMOptions

    return given_fields(options, LLMOptions) | {"preset": options.get("preset")}


def execute(options: Options) -> None:
    from datasets_dsg.findings import Finder
    from datasets_dsg.folder import StoredDataset
    from modeling_dsg import DsgProcessor

    from ..checkpoint import locate
    from ..study import Case, Study
    from ..summarizers import chosen_summarizer, summarizer_like

    dataset = StoredDataset.read(options["data"])
    if "like" in options:
        summarizer = summarizer_like(DsgProcessor.from_pretrained(locate(options["like"])), **llm_options(options))
    else:
        summarizer = chosen_summarizer(**llm_options(options))
    if "dry_run" in options:
        later = (
            ", besides those that make the findings and check the sentences" if summarizer.backend.is_capable else ""
        )
        say(f"{summarizer.plan(dataset.interviews)}{later}. Nothing was sent.")
        return
    study = Study(map(Case, dataset.interviews), dataset=dataset)
    study.check()
    study.find(finder := Finder(summarizer.options))
    finder.free()
    study.raise_problems()
    holds = "now holds" if study.summarize(summarizer, "keep_failed" in options) else "already holds"
    study.raise_problems()
    say(f"{dataset.path} {holds} summaries from {summarizer.backend.settings['name']}.")
    for interview in study.interviews:
        if interview.summaries and (problem := interview.summaries.summary_problem):
            say(f"  {interview.id}: kept with masked summaries ({problem})")
