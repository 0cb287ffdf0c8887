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
        help="models: default needs a GPU, medium is the best without one, small is quicker, tiny is for trying",
    )


def add_embedder(parser: Parser) -> None:
    parser.add_argument("--embedder", metavar="NAME", help="a Hub name or folder, in place of the preset's")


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
