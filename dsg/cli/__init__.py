"""The `dsg` command. Nothing heavy is imported until the arguments have been parsed."""

import os
import sys
from collections.abc import Sequence

from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Whatever any library writes on our behalf is for the owner alone.
    os.umask(0o077)
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    try:
        from . import commands

        return commands.execute(options)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept, and the same command goes on from here.", file=sys.stderr)
        return 130
