"""remove people who withdrew their consent from a run and from the cache"""

from pathlib import Path

from .common import Options, Parser, say


def add_options(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the --out of run, screen, prepare or assess")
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

    from ..forgetting import Forgetting, Target, readmit

    run, people = Target(options["run"]), options["people"]
    with run.held():
        if options.get("undo"):
            readmit(run, people)
            say(f"The next dsg run reads {', '.join(people)} from the source again.")
            return
        forgetting = Forgetting(run, people)
        say(f"To forget {', '.join(people)}, DSG will remove:")
        listed = [f"  {own.what}\n    {'; '.join(own.details)}" for own in forgetting.removals if own.details]
        say("\n".join(listed) or "  nothing, since nothing of theirs is left")
        if not (options.get("yes") or _agrees()):
            raise DsgError("Nothing was removed. Answer yes, or pass --yes.")
        receipt = forgetting.carry_out()
    if receipt.left:
        say(f"NOT REMOVED, since they are your own files or were edited: {', '.join(receipt.left)}")
    say(f"Done. {receipt.source_note} The next dsg run makes any removed model and results anew.")
    say(f"Receipt: {run.path / receipt.name}")
