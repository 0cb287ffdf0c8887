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
from dsg.training.components import load_architecture, new_accelerator
from dsg.training.curves import Curves
from dsg.training.fitting import Fit, Plan
from dsg.training.loop import NetworkTrainer
from modeling_dsg import DsgConfig
from modeling_dsg.inputs import Inputs, Ragged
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
        "video": Ragged(list(draw("video", 3, 2))),
    }
    interviews = [
        Interview([], id=str(row), person=str(row), score=score + shift, split="train")
        for row, score in enumerate(scores.tolist())
    ]
    return Examples(interviews, Inputs.of(inputs))


def new_fit(
    examples, recipe="default", epochs=2, scale="phq9", trainer=NetworkTrainer, start=None, network=None, **changes
):
    architecture, settings = load_architecture(network), replace(RECIPES[recipe], epochs=epochs, inner_folds=3)
    settings = replace(
        settings, learning_rate=getattr(architecture and architecture.network, "learning_rate", settings.learning_rate)
    )
    fields = SIZES | settings.architecture | changes | {"network": architecture and architecture.record}
    config = DsgConfig(scale=scale, num_attention_heads=2, **fields)
    curves = Curves(new_accelerator(best_precision(best_device())))
    plan = Plan.make(start.config if start else config, examples, settings, 0)
    return Fit(plan, examples, trainer(curves, settings, 0), architecture, start)


def correlation(estimates, examples):
    return np.corrcoef(estimates, examples.scores)[0, 1]


if __name__ == "__main__":
    # The last batch has one row, which two processes cannot share.
    fit = new_fit(random_examples(25), "paper", dropout=0.0)
    model = fit.run().model
    if fit.trainer.accelerator.is_main_process:
        save_file(model.state_dict() | {"processes": torch.tensor(fit.trainer.accelerator.num_processes)}, sys.argv[1])
