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
from torch import Tensor

from ..network import PAST, SELF_HARM
from ..small import WEIGHTS, SmallFinder
from .dialogues import COUNTERWEIGHTS, DRILLS, read_dialogues
from .fitting import Learner
from .human_labels import FOLDS, read_posts

# Each language's threshold catches this share of its held-out mentions.
RECALL = {"en": 0.955, "zh": 0.97}
COUNTERWEIGHT_REPEATS = 5


def _stage(learner: Learner, path: Path, start: Path | None, learn: Callable[[], None]) -> Path:
    """Train from the weights in `start` into `path`, unless that is there."""
    if not path.exists():
        if start:
            learner.restore(load_file(start))
        learn()
        save_file(learner.tensors(), path)
    return path


def _mean(paths: Sequence[Path]) -> dict[str, Tensor]:
    """Each fit has errors of its own, which the mean of their weights mostly lacks."""
    fits = list(map(load_file, paths))
    return {name: torch.stack([own[name].float() for own in fits]).mean(0).half() for name in fits[0]}


def rebuild(human_labels: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    learner, dialogues, posts = Learner(), read_dialogues(), read_posts(human_labels)
    first = _stage(learner, work / "dialogues.safetensors", None, partial(learner.learn_dialogues, dialogues))

    dialogues += COUNTERWEIGHT_REPEATS * read_dialogues(COUNTERWEIGHTS)
    folds = [work / f"fold-{fold}.safetensors" for fold in range(FOLDS)]
    held_out: dict[str, list[float]] = {language: [] for language in RECALL}
    for fold, path in enumerate(folds):
        others = [post for post in posts if post.fold != fold]
        learn = partial(learner.learn_posts, others, dialogues)
        second = _stage(learner, work / f"posts-{fold}.safetensors", first, learn)
        learn = partial(learner.learn_drills, read_dialogues(DRILLS), others, dialogues)
        # Taken whole, the drills make it deaf to answers that are oblique.
        save_file(_mean([second, _stage(learner, work / f"drills-{fold}.safetensors", second, learn)]), path)
        mentions = [post for post in posts if post.fold == fold and post.mention]
        read = SmallFinder(path).chances([post.statements for post in mentions])
        for post, chances in zip(mentions, read, strict=True):
            held_out[post.language].append(chances[:, SELF_HARM, PAST:].sum(1).max())

    thresholds = {language: float(np.quantile(held_out[language], 1 - share)) for language, share in RECALL.items()}
    save_file(_mean(folds), WEIGHTS, {"flag_thresholds": json.dumps(thresholds)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("human_labels", type=Path, help="the folder with self-harm-en.csv and self-harm-zh.csv")
    parser.add_argument("work", type=Path, help="keeps each stage's weights, the folds' among them")
    rebuild(**vars(parser.parse_args()))
