"""DSG against what a competent user would run for the same work, as ratios. docs/performance.md holds the figures.

python benchmarks/speed.py llm utterances.csv LLAMA_SERVER MODEL.gguf ... [--preset medium] [--slots 1 4]
python benchmarks/speed.py prepare | epoch
"""

import argparse
import os
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from llama_server import Round, recorded_rounds, replay
from stock_network import StockNetwork
from workloads import consultations, write_edaic

from datasets_dsg import prepare
from datasets_dsg.findings import Finder
from datasets_dsg.runtime.devices import best_device, best_precision
from datasets_dsg.runtime.shared import free_backends
from dsg.presets import PRESETS
from dsg.recipes import Recipe
from dsg.summarizers import chosen_summarizer
from dsg.training.components import new_accelerator
from dsg.training.curves import Curves
from dsg.training.loop import NetworkTrainer, Rows
from modeling_dsg import DsgConfig, DsgModel
from modeling_dsg.inputs import Inputs, Ragged
from modeling_dsg.losses import ccc_loss

WIDTHS = {"text": 1024, "audio": 78, "video": 98}


@dataclass(frozen=True)
class Contest:
    # By name. The quickest counts.
    baselines: dict[str, Callable[[], object]]
    ours: Callable[[], object]
    # Only work that no cache remembers can be repeated. The median round counts.
    rounds: int = 1


def epoch(size: int) -> Contest:
    torch.manual_seed(0)
    accelerator = new_accelerator(best_precision(best_device()))
    config, device = DsgConfig(**{f"{name}_size": width for name, width in WIDTHS.items()}), accelerator.device
    mask = (torch.arange(200) < torch.randint(40, 201, (size, 1))).to(device)
    padded = {name: torch.randn(size, 200, width, device=device) for name, width in WIDTHS.items()}
    notes, scores = torch.randn(size, WIDTHS["text"], device=device), 24 * torch.rand(size, device=device)
    steps = {name: Ragged.from_padded(padded[name], mask) for name in WIDTHS}
    examples = Rows(Inputs.of(steps | {"summaries": notes[:, None].repeat(1, 4, 1)}), scores, scores > 10)
    ours, theirs = DsgModel(config).to(device), StockNetwork(config).to(device)
    trainer, optimizer = (
        NetworkTrainer(Curves(accelerator), Recipe(1, 7e-4, 50, {}), 0),
        torch.optim.AdamW(theirs.parameters()),
    )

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

    return Contest({"torch.nn": baseline}, lambda: trainer.train(ours.part("score"), examples, "score"), rounds=5)


def llm(utterances: Path, program: Path, ggufs: list[Path], slots: list[int], preset: str, size: int) -> Contest:
    """Everything that the LLM is asked. Both sides load their weights."""
    interviews, summarizer = consultations(utterances, size), chosen_summarizer(preset)
    # The small finder is no LLM, so it reads beforehand.
    Finder().check(interviews)
    rounds: list[Round] = []

    def ours() -> None:
        with recorded_rounds() as recorded:
            summarizer.summarize(interviews)
        rounds.extend(recorded)
        free_backends()

    set_ups = {f"{gguf.name}, {count} slots": (gguf, count) for gguf in ggufs for count in slots}
    return Contest({name: partial(replay, rounds, program, *set_up) for name, set_up in set_ups.items()}, ours)


def _pool_with_pandas(path: Path) -> list[pd.DataFrame]:
    delimiters = {"Transcript.csv": ",", "OpenSMILE2.3.0_mfcc.csv": ";", "OpenFace2.1.0_Pose_gaze_AUs.csv": ","}
    tables = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if (name := member.name.partition("_")[2]) in delimiters:
                tables[name] = pd.read_csv(archive.extractfile(member), sep=delimiters[name])
            if len(tables) == len(delimiters):
                break
    turns, audio, video = map(tables.__getitem__, delimiters)
    spans = pd.IntervalIndex.from_arrays(turns.Start_Time, turns.End_Time, closed="left")
    timed = ((audio, "frameTime"), (video.query("success == 1"), "timestamp"))
    return [rows.groupby(pd.cut(rows[clock], spans), observed=True).agg(["mean", "std"]) for rows, clock in timed]


def preparing(size: int) -> Contest:
    root = Path(os.environ["DSG_CACHE"], "edaic")
    archives = write_edaic(root, size)

    def baseline() -> None:
        with ProcessPoolExecutor() as pool:
            list(pool.map(_pool_with_pandas, archives))

    return Contest({"pandas": baseline}, lambda: prepare(root, root.with_name("data")))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def parse_options() -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for name, contest, size in (("prepare", preparing, 16), ("epoch", epoch, 163), ("llm", llm, 4)):
        command = commands.add_parser(name)
        command.set_defaults(contest=contest)
        command.add_argument("--size", type=int, default=size, help="interviews")
    for path in ("utterances", "program"):
        command.add_argument(path, type=Path)
    command.add_argument("ggufs", type=Path, nargs="+")
    command.add_argument("--slots", type=int, nargs="+", default=[1, 4], help="for the prompts about one transcript")
    command.add_argument("--preset", choices=PRESETS, default="small")
    return vars(parser.parse_args())


if __name__ == "__main__":
    options = parse_options()
    with tempfile.TemporaryDirectory() as os.environ["DSG_CACHE"]:
        contest = options.pop("contest")(**options)
        timed = [list(map(seconds, (contest.ours, *contest.baselines.values()))) for _ in range(contest.rounds)]
    ours, *theirs = map(statistics.median, zip(*timed, strict=True))
    for name, time_taken in zip(contest.baselines, theirs, strict=True):
        print(f"{name}: {time_taken:.2f} s")
    print(f"DSG: {ours:.2f} s, {min(theirs) / ours:.1f}x the quickest")
