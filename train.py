"""Train a model, like `dsg train`.

python train.py DATA --out MODEL
accelerate launch --multi_gpu --num_processes 2 train.py DATA --out MODEL
"""

import sys

from dsg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
