"""The `dsg` command.

Each command is a file here. Its docstring is its line in `dsg --help`, `add_options(parser)` declares its options, and
`execute(options)` does the work and prints. Libraries are imported inside `execute`, so that `--help` is instant.
"""

import argparse
import gc
import logging
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from .common import Parser, say

COMMANDS = (
    *("demo", "assess", "screen", "review", "run"),
    *("prepare", "summarize", "train", "evaluate", "compare", "ablate", "push", "forget"),
)


def build_parser() -> Parser:
    parser = Parser(prog="dsg", description="Estimate PHQ depression severity from interviews, for research.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        if not find_spec(f".{name}", __name__):
            continue
        command = import_module(f".{name}", __name__)
        summary = command.__doc__
        own = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        command.add_options(own)
    return parser


@cache
def _load_libraries() -> None:
    # They make many lasting objects, and searching those for garbage adds a second.
    gc.disable()
    import datasets
    import huggingface_hub.utils
    from transformers.utils import logging as transformers_logging

    import_module("modeling_dsg")
    gc.freeze()
    gc.enable()
    # Their bars for instant steps would bury ours. Downloads keep theirs.
    datasets.disable_progress_bars()
    transformers_logging.disable_progress_bar()
    huggingface_hub.utils.enable_progress_bars()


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


def _execute(options: argparse.Namespace) -> int:
    _load_libraries()
    from modeling_dsg import DsgError

    try:
        with _printed_logs():
            import_module(f".{options.command}", __name__).execute(vars(options))
    except (DsgError, OSError, sqlite3.Error) as error:
        print(f"dsg {options.command}: {error}", file=sys.stderr)
        return 1
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Whatever any library writes on our behalf is for the owner alone.
    os.umask(0o077)
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    try:
        return _execute(options)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept, and the same command goes on from here.", file=sys.stderr)
        return 130
