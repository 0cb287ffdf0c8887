"""Trains the finder's weights, or fits their calibration. Each command writes into datasets_dsg/findings/.

python -m finder train DATA
python -m finder refine DATA
python -m finder calibrate DATA
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from datasets_dsg.findings.small import WEIGHTS, load_encoder, load_tokenizer

from .calibration import calibrate
from .dialogues import read_all
from .fitting import Learner, plan


def _fit(data: Path, start: dict[str, torch.Tensor], epochs: int, rate: float) -> None:
    torch.manual_seed(0)
    learner = Learner(load_encoder(torch.bfloat16), start)
    learner.fit(plan(read_all(data, "train"), load_tokenizer(), epochs), rate)
    save_file(learner.tensors(), WEIGHTS)


def train(data: Path) -> None:
    _fit(data, {}, epochs=5, rate=5e-4)


def refine(data: Path) -> None:
    _fit(data, load_file(WEIGHTS), epochs=1, rate=3e-4)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (train, refine, calibrate)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data", type=Path, help="the folder with speech/, primock57/ and human-labels/")
    options = parser.parse_args()
    commands[options.command](options.data)
