"""DSG against a plain, competent way of doing the same work, as ratios. docs/performance.md holds the figures.

python benchmarks/speed.py epoch | mult | summaries | embedding | prepare
"""

import argparse
import os
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import torch
from stock_network import StockNetwork
from torch import nn
from workloads import TURNS_IN_1500_WORDS, dialogue, write_edaic

from datasets_dsg import prepare
from datasets_dsg.finding import Findings
from datasets_dsg.interview import Interview, Turn
from dsg.presets import PRESETS
from dsg.recipes import Recipe
from dsg.summarize import chosen_summarizer
from dsg.training.components import new_accelerator
from dsg.training.loop import NetworkTrainer, Task
from modeling_dsg import DsgConfig
from modeling_dsg.devices import best_device, best_precision
from modeling_dsg.embedding import Embedder
from modeling_dsg.fusion import StageNetwork
from modeling_dsg.losses import ccc_loss
from modeling_dsg.pretrained import find_pretrained
from modeling_dsg.ragged import Ragged

WIDTHS = {"text": 1024, "audio": 78, "video": 98}
BASELINE_INTERVIEWS = 2


@dataclass(frozen=True)
class Contest:
    baseline: Callable[[], object]
    ours: Callable[[], object]
    # Only work that no cache remembers can be repeated. The median round counts.
    rounds: int = 1
    # How much of the work the baseline is timed on.
    baseline_share: float = 1.0


def epoch(size: int = 163, peer: Callable[[DsgConfig], nn.Module] = StockNetwork) -> Contest:
    torch.manual_seed(0)
    accelerator = new_accelerator(best_precision(best_device()))
    config, device = DsgConfig(**{f"{name}_size": width for name, width in WIDTHS.items()}), accelerator.device
    mask = (torch.arange(200) < torch.randint(40, 201, (size, 1))).to(device)
    padded = {name: torch.randn(size, 200, width, device=device) for name, width in WIDTHS.items()}
    notes, scores = torch.randn(size, WIDTHS["text"], device=device), 24 * torch.rand(size, device=device)
    steps = {name: Ragged.from_padded(padded[name], mask) for name in WIDTHS}
    task = Task("score", config.outcome, steps, notes, scores, torch.Tensor.float)
    ours, theirs = StageNetwork(config, 1), peer(config).to(device)
    trainer, optimizer = NetworkTrainer(accelerator, Recipe(1, 7e-4, 50, {}), 0), torch.optim.AdamW(theirs.parameters())

    def baseline() -> float:
        for rows in torch.randperm(size).split(24):
            longest = int(mask[rows].sum(1).max())
            batch = {name: steps[rows, :longest] for name, steps in padded.items()}
            optimizer.zero_grad()
            with accelerator.autocast():
                loss = ccc_loss(theirs(batch, mask[rows, :longest], notes[rows]), scores[rows])
            loss.backward()
            optimizer.step()
        return loss.item()

    return Contest(baseline, lambda: trainer.train(ours, task, "score"), rounds=5)


def mult(size: int = 163) -> Contest:
    from mult_network import MultNetwork

    return epoch(size, MultNetwork)


def summaries(size: int = 24) -> Contest:
    """The baseline's calls are independent and slow, so it is timed on fewer interviews. Both sides load weights."""
    interviews = [
        Interview([Turn(own.answer, own.question) for own in dialogue(seed, TURNS_IN_1500_WORDS)], findings=Findings())
        for seed in range(size)
    ]

    def baseline() -> None:
        with patch("datasets_dsg.llm.local.supports_trees", return_value=False):
            chosen_summarizer("tiny", precision="float32").summarize(interviews[:BASELINE_INTERVIEWS])

    ours = chosen_summarizer("tiny")
    return Contest(baseline, lambda: ours.summarize(interviews), baseline_share=BASELINE_INTERVIEWS / size)


def embedding(size: int = 24) -> Contest:
    from sentence_transformers import SentenceTransformer

    interviews = [[exchange.answer for exchange in dialogue(seed, TURNS_IN_1500_WORDS)] for seed in range(size)]
    for turns in interviews:
        turns += [" ".join(turns[start : start + 6]) for start in range(4)]
    source = find_pretrained(PRESETS["tiny"].embedder)
    stock, ours = SentenceTransformer(str(source.folder)), Embedder(source)
    stock.encode(["Warm up."]), ours(["Warm up."])
    texts = [text for turns in interviews for text in turns]
    return Contest(lambda: list(map(stock.encode, interviews)), lambda: ours(texts))


def preparing(size: int = 8) -> Contest:
    root = Path(os.environ["DSG_CACHE"], "edaic")
    archives = write_edaic(root, size)

    def baseline() -> None:
        for path in archives:
            with tempfile.TemporaryDirectory() as folder, tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
                files = {file.name.partition("_")[2]: file for file in Path(folder).iterdir()}
                turns = pd.read_csv(files["Transcript.csv"])
                spans = pd.IntervalIndex.from_arrays(turns.Start_Time, turns.End_Time, closed="left")
                audio = pd.read_csv(files["OpenSMILE2.3.0_mfcc.csv"], sep=";")
                video = pd.read_csv(files["OpenFace2.1.0_Pose_gaze_AUs.csv"]).query("success == 1")
                for frames, times in ((audio, audio.frameTime), (video, video.timestamp)):
                    frames.groupby(pd.cut(times, spans), observed=True).agg(["mean", "std"])

    return Contest(baseline, lambda: prepare(root, root.with_name("data")))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    contests: dict[str, Callable[..., Contest]] = {
        "epoch": epoch,
        "mult": mult,
        "summaries": summaries,
        "embedding": embedding,
        "prepare": preparing,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=contests)
    parser.add_argument("size", nargs="?", type=int, help="interviews")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["DSG_CACHE"]:
        contest = contests[options.benchmark](*filter(None, [options.size]))
        rounds = [(seconds(contest.baseline), seconds(contest.ours)) for _ in range(contest.rounds)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    theirs /= contest.baseline_share
    print(f"{options.benchmark}: baseline {theirs:.2f} s, DSG {ours:.2f} s, {theirs / ours:.1f}x")
