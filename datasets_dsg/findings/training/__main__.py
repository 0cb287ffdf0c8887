"""Rebuilds small.safetensors, and cross-validates it on the way. It resumes from WORK.

python -m datasets_dsg.findings.training HUMAN_LABELS WORK
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from ..network import flag_odds
from ..small import WEIGHTS
from .dialogues import COUNTERWEIGHTS, read_dialogues
from .fitting import Learner
from .human_labels import FOLDS, Post, read_posts

# Each language's threshold catches this share of its held-out mentions.
RECALL = {"en": 0.955, "zh": 0.965}
COUNTERWEIGHT_REPEATS = 5


def _stage(learner: Learner, path: Path, start: Path | None, learn: Callable[[], None]) -> None:
    """Leave the learner with the weights of this stage, which is trained unless its file is there."""
    if not path.exists():
        if start:
            learner.restore(load_file(start))
        learn()
        save_file(learner.tensors(), path)
    learner.restore(load_file(path))


@torch.no_grad()
def _flag_chances(learner: Learner, posts: Sequence[Post]) -> list[float]:
    learner.head.eval()
    return [float(flag_odds(own).max().sigmoid()) for own in learner.read([post.statements for post in posts])]


def rebuild(human_labels: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    learner, dialogues, posts = Learner(), read_dialogues(), read_posts(human_labels)
    first = work / "dialogues.safetensors"
    _stage(learner, first, None, partial(learner.learn_dialogues, dialogues))

    dialogues += COUNTERWEIGHT_REPEATS * read_dialogues(COUNTERWEIGHTS)
    folds, held_out = np.array([post.fold for post in posts]), np.zeros(len(posts))
    for fold in range(FOLDS):
        learn = partial(learner.learn_posts, [post for post in posts if post.fold != fold], dialogues)
        _stage(learner, work / f"fold-{fold}.safetensors", first, learn)
        held_out[folds == fold] = _flag_chances(learner, [post for post in posts if post.fold == fold])
    thresholds = {
        language: float(
            np.quantile(held_out[[post.mention and post.language == language for post in posts]], 1 - recall)
        )
        for language, recall in RECALL.items()
    }

    _stage(learner, work / "all.safetensors", first, partial(learner.learn_posts, posts, dialogues))
    # Each fit has false alarms of its own, which their mean mostly lacks.
    fits = [load_file(path) for path in [*sorted(work.glob("fold-*.safetensors")), work / "all.safetensors"]]
    mean = {name: torch.stack([own[name].float() for own in fits]).mean(0).half() for name in fits[0]}
    save_file(mean, WEIGHTS, {"flag_thresholds": json.dumps(thresholds)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("human_labels", type=Path, help="the folder with self-harm-en.csv and self-harm-zh.csv")
    parser.add_argument("work", type=Path, help="keeps each stage's weights, the folds' among them")
    rebuild(**vars(parser.parse_args()))
