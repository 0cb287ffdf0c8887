"""DSG against a plain, competent way of doing the same work, as ratios. docs/performance.md holds the figures.

python benchmarks/speed.py epoch | summaries | embedding | prepare
"""

import argparse
import io
import os
import tarfile
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from stock_network import StockNetwork

from datasets_dsg import prepare
from datasets_dsg.simulation import WORDING, Exchange, simulate_dialogue, simulate_items
from datasets_dsg.summaries.backend import Ledger
from datasets_dsg.summaries.decoding import answer_alone
from dsg.presets import PRESETS
from dsg.summarize import chosen_summarizer
from dsg.training.loop import Task, Trainer
from dsg.training.recipes import Recipe
from dsg.training.run import new_accelerator
from modeling_dsg import DsgConfig
from modeling_dsg.embedding import Embedder
from modeling_dsg.fusion import StageNetwork
from modeling_dsg.losses import ccc_loss
from modeling_dsg.pretrained import find_pretrained
from modeling_dsg.ragged import Ragged

Work = Callable[[], object]
WIDTHS = {"text": 1024, "audio": 78, "video": 98}


def dialogue(seed: int, words: int) -> list[Exchange]:
    """Numbered, so that no turn repeats and no cache helps."""
    random, wording = np.random.default_rng(seed), tomllib.loads(WORDING.read_text("utf-8"))
    exchanges: list[Exchange] = []
    while sum(len(f"{e.question} {e.answer}".split()) for e in exchanges) < words:
        exchanges += simulate_dialogue(simulate_items(random), wording, random)
    return [Exchange(e.question, f"{e.answer} That was {seed}.{index}.") for index, e in enumerate(exchanges)]


def epoch(size: int = 163) -> tuple[Work, Work]:
    torch.manual_seed(0)
    mask = torch.arange(200) < torch.randint(40, 201, (size, 1))
    inputs = {name: torch.randn(size, 200, width) for name, width in WIDTHS.items()} | {
        f"{n}_mask": mask for n in WIDTHS
    }
    ragged = {name: Ragged.from_padded(inputs[name], mask) for name in WIDTHS}
    task = Task("score", ragged, torch.randn(size, 1024), 24 * torch.rand(size), torch.Tensor.float)
    config = DsgConfig(**{f"{name}_size": width for name, width in WIDTHS.items()})
    ours, stock = StageNetwork(config, 1), StockNetwork(config)
    trainer, optimizer = Trainer(new_accelerator(), Recipe(1, 7e-4, 50, {}), 0), torch.optim.AdamW(stock.parameters())

    def baseline() -> None:
        for rows in torch.randperm(size).split(24):
            optimizer.zero_grad()
            ccc_loss(
                stock(
                    {name: values[rows, : mask[rows].sum(1).max()] for name, values in inputs.items()},
                    task.summaries[rows],
                ),
                task.scores[rows],
            ).backward()
            optimizer.step()

    # Both warm up once.
    baseline(), trainer.train(ours, task, "score")  # type: ignore[func-returns-value]
    return baseline, lambda: trainer.train(ours, task, "score")


def summaries(size: int = 24) -> tuple[Work, Work]:
    """The baseline stops at each choice's first token, and writes as many tokens as DSG does."""
    talks = [dialogue(seed, 1500) for seed in range(size)]
    rows = [{"text": [e.answer for e in t], "questions": [e.question for e in t], "scale": "phq8"} for t in talks]
    summarizer = chosen_summarizer("tiny")
    llm: Any = summarizer.backend
    requests = [request for interview in summarizer._start(rows) for request in interview.requests]
    tree_attention = llm.model.config._attn_implementation

    def baseline() -> None:
        llm.model.set_attn_implementation("sdpa")
        list(answer_alone(llm.model, [[llm._job(request, 0) for request in requests]], {llm.tokenizer.eos_token_id}))
        llm.model.set_attn_implementation(tree_attention)

    return baseline, lambda: llm.answer(requests, Ledger(llm.identity))


def embedding(size: int = 24) -> tuple[Work, Work]:
    from sentence_transformers import SentenceTransformer

    interviews = [[exchange.answer for exchange in dialogue(seed, 1500)] for seed in range(size)]
    for turns in interviews:
        turns += [" ".join(turns[start : start + 6]) for start in range(4)]
    source = find_pretrained(PRESETS["tiny"].embedder)
    stock, ours = SentenceTransformer(str(source.folder)), Embedder(source)
    stock.encode(["Warm up."]), ours(["Warm up."])
    return lambda: list(map(stock.encode, interviews)), lambda: ours([text for turns in interviews for text in turns])


def _write_archive(path: Path, number: int) -> None:
    """Sixteen minutes: 96,000 audio and 29,000 video frames, and 250 MB of other features that go unread."""
    random = np.random.default_rng(number)
    audio = pd.DataFrame(random.normal(size=(96_000, 39))).add_prefix("mfcc_").assign(frameTime=np.arange(96_000) / 100)
    video = pd.DataFrame(random.normal(size=(29_000, 49))).add_prefix("face_")
    video = video.assign(timestamp=np.arange(29_000) / 30, confidence=0.98, success=1)
    starts = 6.0 * np.arange(150)
    members = {
        "Transcript.csv": pd.DataFrame({"Start_Time": starts, "End_Time": starts + 4, "Text": "so so"}).to_csv(
            index=False
        ),
        "OpenSMILE2.3.0_mfcc.csv": audio.to_csv(index=False, sep=";", float_format="%e"),
        "OpenFace2.1.0_Pose_gaze_AUs.csv": video.to_csv(index=False, float_format="%.3f"),
        "vgg16.csv": pd.DataFrame(random.random((1000, 250))).to_csv(float_format="%.7f") * 100,
    }
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"{number}_{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


def preparing(size: int = 4) -> tuple[Work, Work]:
    root = Path(os.environ["DSG_CACHE"], "edaic")
    root.mkdir()
    numbers = range(300, 300 + size)
    pd.DataFrame({"Participant_ID": numbers, "PHQ_Score": 3}).to_csv(root / "train_split.csv", index=False)
    for number in numbers:
        _write_archive(root / f"{number}_P.tar.gz", number)

    def baseline() -> None:
        for number in numbers:
            with tempfile.TemporaryDirectory() as folder, tarfile.open(root / f"{number}_P.tar.gz") as archive:
                archive.extractall(folder, filter="data")
                turns = pd.read_csv(f"{folder}/{number}_Transcript.csv")
                spans = pd.IntervalIndex.from_arrays(turns.Start_Time, turns.End_Time, closed="left")
                audio = pd.read_csv(f"{folder}/{number}_OpenSMILE2.3.0_mfcc.csv", sep=";")
                video = pd.read_csv(f"{folder}/{number}_OpenFace2.1.0_Pose_gaze_AUs.csv").query("success == 1")
                for frames, times in ((audio, audio.frameTime), (video, video.timestamp)):
                    frames.groupby(pd.cut(times, spans), observed=True).agg(["mean", "std"])

    return baseline, lambda: prepare(root, root.with_name("data"))


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    benchmarks = {"epoch": epoch, "summaries": summaries, "embedding": embedding, "prepare": preparing}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("size", nargs="?", type=int, help="interviews")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["DSG_CACHE"]:
        theirs, ours = map(seconds, benchmarks[options.benchmark](*filter(None, [options.size])))
    print(f"{options.benchmark}: baseline {theirs:.2f} s, DSG {ours:.2f} s, {theirs / ours:.1f}x")
