"""Trains the finder's weights, or fits their calibration. Both write into datasets_dsg/findings/.

python -m finder train DATA
python -m finder calibrate DATA
"""

import argparse
from pathlib import Path
from random import Random

import torch
from safetensors.torch import save_file

from datasets_dsg.findings.small import WEIGHTS, load_encoder, load_tokenizer

from .calibration import calibrate
from .dialogues import read_all
from .examples import rich_in_self_harm
from .fitting import Learner, plan


def train(data: Path) -> None:
    torch.manual_seed(0)
    dialogues, tokenizer, learner = read_all(data, "train"), load_tokenizer(), Learner(load_encoder(torch.bfloat16))
    learner.fit(plan(dialogues, tokenizer, epochs=3), rate=5e-4)
    for seed in range(2):
        learner.fit(plan(rich_in_self_harm(dialogues, Random(seed)), tokenizer, epochs=1), rate=3e-4)
    save_file(learner.tensors(), WEIGHTS)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (train, calibrate)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data", type=Path, help="the folder with speech/, primock57/ and human-labels/")
    options = parser.parse_args()
    commands[options.command](options.data)
