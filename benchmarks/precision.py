"""Whether a model gives the same scores when its LLM runs in another precision than it was trained with.

python benchmarks/precision.py answers.csv int8 float32 [--preset tiny] [--people 45]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from datasets import concatenate_datasets
from numpy.typing import NDArray
from transformers import AutoModel, AutoProcessor

from datasets_dsg import LLMOptions, add_summaries, read_dataset
from datasets_dsg.runtime.options import PRECISIONS
from dsg.cli import main
from dsg.presets import PRESETS, Preset


@torch.no_grad()
def predictions(run: Path, preset: Preset, precision: str) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Everybody's scores and item probabilities."""
    options = LLMOptions(preset.llm, max_tokens=preset.max_tokens, precision=precision)
    rows = add_summaries(concatenate_datasets([*read_dataset(run / "data").values()]), options)
    processor, model = AutoProcessor.from_pretrained(run / "model"), AutoModel.from_pretrained(run / "model")
    return model(**processor(rows)).score.numpy(), np.array(rows["item_probabilities"][:])


def compare(answers: Path, trained_in: str, others: list[str], preset: str, people: int, run: Path) -> None:
    pd.read_csv(answers).tail(people).to_csv(table := run.with_name("answers.csv"), index=False)
    if main(["run", str(table), "--preset", preset, "--precision", trained_in, "--out", str(run)]):
        raise SystemExit(1)
    scores, probabilities = predictions(run, PRESETS[preset], trained_in)
    print(f"{len(scores)} people, whose scores have a standard deviation of {scores.std():.2f} points")
    for precision in others:
        other_scores, other_probabilities = predictions(run, PRESETS[preset], precision)
        moved, shifted = np.abs(other_scores - scores), np.abs(other_probabilities - probabilities)
        print(
            f"{precision}: a score moves by {moved.mean():.2f} points on average, and at most {moved.max():.2f}; "
            f"a rating's probability by {shifted.mean():.3f}, and at most {shifted.max():.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", type=Path)
    parser.add_argument("trained_in", choices=PRECISIONS)
    parser.add_argument("others", choices=PRECISIONS, nargs="+")
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--people", type=int, default=45)
    with tempfile.TemporaryDirectory() as folder:
        compare(**vars(parser.parse_args()), run=Path(folder, "run"))
