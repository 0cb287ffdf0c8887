"""The commands and their options. An option that is left out is absent, so each default lives in one place."""

import argparse
from collections.abc import Callable
from pathlib import Path

from ..presets import PRESETS
from ..training.recipes import RECIPES

Parser = argparse.ArgumentParser
SPLITS = ("train", "validation", "test")


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return whole_number


def _preset(parser: Parser) -> None:
    parser.add_argument(
        "--preset", choices=PRESETS, help="models: default needs a GPU, small suits a laptop, tiny is for trying"
    )


def _embedder(parser: Parser) -> None:
    parser.add_argument("--embedder", metavar="NAME", help="a Hub name or folder, in place of the preset's")


def _interviews(parser: Parser) -> None:
    add = parser.add_argument_group("reading interviews").add_argument
    add("--participant", metavar="NAME", help="the speaker whose words count")
    add("--interviewer", metavar="NAME", nargs="+", action="extend", help="speakers whose words do not count")
    add("--participant-only", action="store_true", help="input that names no speakers holds only the participant")
    add("--participant-channel", metavar="N", type=_at_least(1), help="in a recording; 1 is left, 2 is right")
    add("--asr", metavar="NAME", help="the Whisper model for recordings, in place of the preset's")
    add("--language", metavar="CODE", help="of recordings, such as en or zh (default: detected)")
    add("--scale", choices=("phq8", "phq9"), help="where neither the column names nor a model say")
    add("--audio", metavar="SET", help="a corpus's audio feature set, or none")
    add("--video", metavar="SET", help="a corpus's video feature set, or none")
    add("--text-columns", metavar="NAME", nargs="+", help="default: text*")
    add("--speaker-column", metavar="NAME")


def _source(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", type=Path, help="a corpus or study folder, or one table")
    add = parser.add_argument_group("reading a source").add_argument
    add("--corpus", choices=("edaic", "daic-woz", "cmdc", "study", "table"), help="recognised when left out")
    add("--exclude", metavar="ID", nargs="+", action="extend", help="interviews to leave out")
    for name in ("id", "score", "person", "split", "gender"):
        add(f"--{name}-column", metavar="NAME")
    add("--item-columns", metavar="NAME", nargs="+", help="the PHQ items in order, in place of a total")
    _interviews(parser)


def _llm(parser: Parser) -> None:
    add = parser.add_argument_group("summaries").add_argument
    add("--llm", metavar="NAME", help="a Hub name or folder; openai:MODEL or openai-batch:MODEL send text to a server")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--prompts", metavar="FILE", type=Path, help="in place of the built-in prompts")
    add("--no-questions", dest="questions", action="store_false", help="hide the interviewer's words from the LLM")
    add("--context", metavar="TOKENS", type=_at_least(1), help="longer interviews are read in parts")
    add("--max-tokens", metavar="TOKENS", type=_at_least(8), help="the budget of the longest reply")
    add("--temperature", type=float, help="sent to a server only if given")
    add("--reasoning-effort", metavar="LEVEL", help="sent to a server only if given")
    add("--concurrency", metavar="N", type=_at_least(1), help="direct calls at once (default: 8)")
    add("--queue-tokens", metavar="TOKENS", type=_at_least(1), help="the account's batch queue (default: 2,000,000)")
    add("--keep-failed", action="store_true", help="keep interviews that the LLM failed on, with masked summaries")


def _fitting(parser: Parser, recipes: bool = True) -> None:
    add = parser.add_argument_group("training").add_argument
    if recipes:
        add("--recipe", choices=RECIPES, help="default adds a linear model and fold averaging to the paper's network")
    add("--seed", type=_at_least(0), help="default: 0")
    add("--cv", metavar="K", type=_at_least(2), help="cross-validate over K folds of people")
    add("--epochs", metavar="N", type=_at_least(1), help="in place of the recipe's")
    _embedder(parser)
    _preset(parser)


def _public(parser: Parser) -> None:
    parser.add_argument("--public", action="store_true", help="allow a public repository (default: private)")


def _publishing(parser: Parser) -> None:
    parser.add_argument("--push-to-hub", metavar="REPO_ID", help="evaluate the model, and upload it with its card")
    _public(parser)


def build_parser() -> Parser:
    parser = Parser(prog="dsg", description="Estimate PHQ depression severity from interviews, for research.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *paths: str, out: str | None = None) -> Parser:
        own = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        for path in paths:
            own.add_argument(path.lower(), metavar=path)
        if out:
            own.add_argument("--out", metavar=out, type=Path, required=True)
        return own

    demo = command("demo", "run the whole job on a simulated cohort, with small models", out="DIR")
    demo.add_argument("--people", metavar="N", type=_at_least(5), help="default: 40")
    _fitting(demo)
    _llm(demo)

    run = command("run", "prepare, summarize, train, evaluate and report; resumes", out="DIR")
    for add_options in (_source, _llm, _fitting, _publishing):
        add_options(run)

    prepare = command("prepare", "read a corpus, a study or a table into a dataset", out="DATA")
    _source(prepare)
    _preset(prepare)

    summarize = command("summarize", "add an LLM's summaries and item ratings to a dataset", "DATA")
    summarize.add_argument("--like", metavar="MODEL", help="use the LLM and prompts that this model was trained with")
    summarize.add_argument(
        "--dry-run", action="store_true", help="print the host and the token total, and send nothing"
    )
    _preset(summarize)
    _llm(summarize)

    train = command("train", "train a model on a summarised dataset; resumes", "DATA", out="MODEL")
    _fitting(train)
    train.add_argument("--config", metavar="FIELD=VALUE", nargs="+", action="extend", help="such as use_video=false")
    train.add_argument("--overwrite", action="store_true", help="replace a finished model")
    train.add_argument("--mixed-precision", choices=("no", "bf16", "fp16"), help="default: bf16 on GPUs, no on CPUs")
    train.add_argument("--report-to", metavar="TRACKER", nargs="+", help="Accelerate trackers, beside curves.jsonl")
    _publishing(train)

    evaluate = command("evaluate", "measure a model and three baselines on unseen people", "MODEL", "DATA", out="DIR")
    evaluate.add_argument("--split", choices=SPLITS, help="default: test, or the folds of a cross-validated model")
    evaluate.add_argument("--cv", metavar="K", type=_at_least(2), help="repeat the model's whole fit over K folds")
    _embedder(evaluate)

    ablate = command("ablate", "produce the paper's Tables 3, 4 and 5; resumes", "DATA", out="DIR")
    ablate.add_argument("--split", choices=SPLITS[1:], help="default: test")
    ablate.add_argument("--seeds", metavar="N", type=_at_least(1), help="how many, from --seed on (default: 3)")
    ablate.add_argument("--tables", type=int, choices=(3, 4, 5), nargs="+", help="default: all")
    _fitting(ablate, recipes=False)

    assess = command("assess", "write a report on each interview", out="DIR")
    assess.add_argument(
        "interviews", metavar="INTERVIEW", nargs="+", help="a transcript, a folder or a corpus's archive"
    )
    assess.add_argument("--model", help="without one: summaries and evidence, but no score")
    for add_options in (_preset, _embedder, _interviews, _llm):
        add_options(assess)

    push = command("push", "upload a model or a dataset to the Hub", "FOLDER", "REPO_ID")
    push.add_argument("--real-data", action="store_true", help="allow uploading real people's interviews")
    _public(push)
    return parser
