"""show runs side by side, with paired differences"""

from pathlib import Path

from .common import Options, Parser, say


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="folders of dsg run or dsg evaluate; the rest are set against the first"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="also write comparison.md and comparison.csv")


def execute(options: Options) -> None:
    from datasets_dsg.outputs import OutputFolder

    from ..evaluation.comparison import Comparison

    comparison = Comparison(options["runs"])
    say(comparison.describe())
    if "out" in options:
        with OutputFolder(options["out"]) as out:
            comparison.write(out)
        say(f"\nTables: {out.path}")
