"""remove people who withdrew their consent from runs and from the cache"""

from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from .common import Options, Parser, say


def add_options(parser: Parser) -> None:
    parser.usage = "%(prog)s [-h] [--yes | --undo] RUN [RUN ...] PERSON [PERSON ...]"
    parser.add_argument(
        "run", metavar="RUN", help="the --out of run, screen, prepare or assess; name each that has them"
    )
    parser.add_argument("people", metavar="PERSON", nargs="+", help="as in the person column of screen.csv")
    choices = parser.add_mutually_exclusive_group()
    choices.add_argument("--yes", action="store_true", help="do not ask first")
    choices.add_argument("--undo", action="store_true", help="let later runs read these people from the source again")


def _agrees() -> bool:
    try:
        return input("Remove all this for good? Type yes: ").strip().casefold() in ("y", "yes")
    except EOFError:
        return False


def execute(options: Options) -> None:
    from modeling_dsg import DsgError

    from ..forget import Forgetting, readmit
    from ..store import Run

    more = list(takewhile(lambda word: Run.is_one(Path(word).expanduser()), options["people"][:-1]))
    paths = {Path(word).expanduser().resolve(): Path(word).expanduser() for word in (options["run"], *more)}
    runs, people = list(map(Run, paths.values())), list(dict.fromkeys(options["people"][len(more) :]))
    with ExitStack() as locks:
        for run in runs:
            locks.enter_context(run.held())
        if options.get("undo"):
            readmit(runs, people)
            say(f"The next dsg run reads {', '.join(people)} from the source again.")
            return
        forgetting = Forgetting(runs, people)
        say(f"To forget {', '.join(people)}, DSG will remove:\n{forgetting.describe()}")
        if not (options.get("yes") or _agrees()):
            raise DsgError("Nothing was removed. Answer yes, or pass --yes.")
        receipts = forgetting.carry_out()
    for receipt in receipts:
        if receipt.left:
            say(f"NOT REMOVED from {receipt.run}, since they are your files or were edited: {', '.join(receipt.left)}")
    say(f"Done. {receipts[0].source_note} The next dsg run makes any removed model and results anew.")
    for receipt in receipts:
        say(f"Receipt: {receipt.run / receipt.name}")
