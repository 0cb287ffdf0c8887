"""The `dsg` command.

Each command is a file here. Its docstring is its line in `dsg --help`, `add_options(parser)` declares its options, and
`execute(options)` does the work and prints. Libraries are imported inside `execute`, so that `--help` is instant.
A command that starts without torch and transformers sets `LIGHT = True`.
"""

import argparse
import io
import logging
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from .common import Parser, load_libraries, say

COMMANDS = (
    *("demo", "assess", "screen", "review", "run"),
    *("prepare", "summarize", "train", "evaluate", "compare", "ablate", "benchmark", "push", "forget"),
)


def build_parser() -> Parser:
    parser = Parser(prog="dsg", description="Estimate PHQ depression severity from interviews, for research.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f".{name}", __name__)
        summary = command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        command.add_options(subparser)
    return parser


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def _printed_logs() -> Iterator[None]:
    printer, loggers = _Printer(), list(map(logging.getLogger, ("modeling_dsg", "datasets_dsg", "dsg")))
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(printer)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(printer)


def _message(error: BaseException | None) -> str | None:
    """For a fault that the user can put right, also where a library has wrapped it."""
    from modeling_dsg.errors import DsgError

    if isinstance(error, OSError | sqlite3.Error):
        return f"{str(error).rstrip('.')}. Check the path, its permissions and the free space, also for DSG's cache."
    return str(error) if isinstance(error, DsgError) else None if error is None else _message(error.__cause__)


def _execute(options: argparse.Namespace) -> int:
    command = import_module(f".{options.command}", __name__)
    if not getattr(command, "LIGHT", False):
        load_libraries()
    try:
        with _printed_logs():
            command.execute(vars(options))
    except Exception as error:
        if (message := _message(error)) is None:
            raise
        print(f"dsg {options.command}: {message}", file=sys.stderr)
        return 1
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Whatever any library writes on our behalf is for the owner alone.
    os.umask(0o077)
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An id that the terminal cannot show must not stop the list of flags.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _execute(options)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept, and the same command goes on from here.", file=sys.stderr)
        return 130
