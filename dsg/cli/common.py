"""What the commands share. An option that is left out is absent, so each default lives in one place."""

import argparse
import gc
import os
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ..presets import PRESETS

Parser = argparse.ArgumentParser
Options = dict[str, Any]


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return whole_number


def add_out(parser: Parser, metavar: str) -> None:
    parser.add_argument("--out", metavar=metavar, type=Path, required=True)


def add_preset(parser: Parser) -> None:
    parser.add_argument(
        "--preset",
        choices=PRESETS,
        help="which models to use: default needs a GPU, medium is the best without one, small is quicker, and tiny is "
        "for trying. Left out, it is the best that suits this machine",
    )


def add_embedder(parser: Parser) -> None:
    parser.add_argument("--embedder", metavar="NAME", help="a Hub name or folder, in place of the preset's")


def add_code_options(parser: Parser) -> None:
    """For a command that loads a model, which may hold a user's network."""
    parser.add_argument("--architecture", metavar="MODULE:CLASS", help="the code of a model's network, if not DSG's")
    add_trust(parser)


def add_trust(parser: Parser) -> None:
    parser.add_argument("--trust-remote-code", action="store_true", help="run the network's code that a model carries")


def code_options(options: Options) -> Options:
    return {name: options[name] for name in ("architecture", "trust_remote_code") if name in options}


def given_fields(options: Options, kind: type) -> Options:
    return {field.name: options[field.name] for field in fields(kind) if field.name in options}


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(text: str) -> None:
    if text and is_main_process():
        print(text, flush=True)


@cache
def load_libraries() -> None:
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
