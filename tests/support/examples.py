"""Random examples with a planted signal, and tiny fits on them. They need no LLM, embedder or download.

python -m tests.support.examples FILE   fits one model, on as many processes as were launched, and saves its weights
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import save_file

from datasets_dsg.record import Interview
from datasets_dsg.runtime.devices import best_device, best_precision
from dsg.checkpoint.examples import Examples
from dsg.recipes import RECIPES
from dsg.training.components import new_accelerator
from dsg.training.fitting import Fit, Plan
from dsg.training.loop import NetworkTrainer
from modeling_dsg import DsgConfig
from modeling_dsg.ragged import Ragged
from modeling_dsg.scales import SCALES

SIZES = {"text_size": 8, "audio_size": 3, "impression_size": 4, "hidden_size": 8, "intermediate_size": 8}


def random_examples(people, scale="phq9", signal=("text", "audio"), seed=0, shift=0):
    """The inputs named in `signal` follow the score. `shift` is then added to it."""
    generator, top = torch.Generator().manual_seed(seed), SCALES[scale].max_score
    scores = torch.randint(int(top - shift) + 1, (people,), generator=generator)

    def draw(name, *shape):
        planted = (4 * scores / top - 2) * (name in signal)
        return torch.randn(people, *shape, generator=generator) + planted.view(-1, *[1] * len(shape))

    inputs = {
        "text": Ragged([turns[: 2 + row % 4] for row, turns in enumerate(draw("text", 5, 8))]),
        "audio": Ragged(list(draw("audio", 2, 3))),
        "summaries": draw("summaries", 4, 8),
        "ratings": torch.randn(people, 9, 5, generator=generator).softmax(2),
        "impression": draw("impression", 1, 4),
        "findings": draw("findings", 1, 36),
    }
    for name in ("summaries", "ratings", "impression", "findings"):
        inputs[f"{name}_mask"] = torch.ones(inputs[name].shape[:2], dtype=torch.bool)
    interviews = [
        Interview([], id=str(row), person=str(row), score=score + shift, split="train")
        for row, score in enumerate(scores.tolist())
    ]
    return Examples(interviews, inputs)


def new_fit(
    examples, recipe="default", epochs=2, scale="phq9", trainer=NetworkTrainer, folder=None, start=None, **changes
):
    settings = replace(RECIPES[recipe], epochs=epochs, inner_folds=3)
    config = DsgConfig(scale=scale, num_attention_heads=2, **SIZES | settings.architecture | changes)
    accelerator = new_accelerator(best_precision(best_device()))
    plan = Plan.make(start.config if start else config, examples, settings, 0)
    return Fit(plan, examples, trainer(accelerator, settings, 0, folder), start)


def correlation(estimates, examples):
    return np.corrcoef(estimates, examples.scores)[0, 1]


if __name__ == "__main__":
    # The last batch has one row, which two processes cannot share.
    fit = new_fit(random_examples(25), "paper", dropout=0.0)
    model = fit.run().model
    if fit.trainer.accelerator.is_main_process:
        save_file(model.state_dict() | {"processes": torch.tensor(fit.trainer.accelerator.num_processes)}, sys.argv[1])
