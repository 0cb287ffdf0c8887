"""The `dsg` command. Nothing heavy is imported until the arguments have been parsed."""

import gc
import os
import sys
from collections.abc import Sequence
from functools import cache
from types import ModuleType

from .parser import build_parser


@cache
def _commands() -> ModuleType:
    # The libraries make many lasting objects, and searching those for garbage adds a second.
    gc.disable()
    from . import commands

    gc.freeze()
    gc.enable()
    return commands


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Whatever any library writes on our behalf is for the owner alone.
    os.umask(0o077)
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    try:
        return _commands().execute(options)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept, and the same command goes on from here.", file=sys.stderr)
        return 130
