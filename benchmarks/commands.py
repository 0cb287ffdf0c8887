"""Time and peak memory of each command and Python interface, start-up included, on small and large inputs.

python benchmarks/commands.py scaling | archives | one-interview
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import write_edaic, write_interview, write_study

from datasets_dsg import prepare
from datasets_dsg.findings import Finder
from datasets_dsg.interview import Interview, Turn
from datasets_dsg.summaries.summarizer import SUMMARY_FEATURES
from dsg.dataset import DatasetFolder
from dsg.presets import PRESETS
from dsg.summarize import chosen_summarizer
from dsg.training.job import train
from dsg.training.options import TrainOptions

PEOPLE, TURNS = 25, 20
# A process starts with its parent's peak memory, so a small one stands between. Linux counts it in KiB.
MONITOR = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(f"{time.perf_counter() - start:6.1f} s {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:5.2f} GiB")
"""
LOAD_DATASET = "import sys, datasets; datasets.load_dataset(sys.argv[1])"
AUTO_MODEL = """
import sys, datasets, modeling_dsg, torch, transformers
model, processor = (kind.from_pretrained(sys.argv[1]) for kind in (transformers.AutoModel, transformers.AutoProcessor))
with torch.no_grad():
    model(**processor(datasets.load_dataset(sys.argv[2], split="test")))
"""
PIPELINE = """
import sys, dsg.pipeline, transformers
transformers.pipeline("depression-assessment", model=sys.argv[1])(sys.argv[2])
"""


def measure(title: str, cache: Path, *arguments: object) -> None:
    """Run Python with these arguments."""
    environment = os.environ | {"DSG_CACHE": str(cache), "HF_DATASETS_CACHE": str(cache / "loaded")}
    command = [sys.executable, "-c", MONITOR, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    print(f"{title:44}", finished.stdout.splitlines()[-1], flush=True)


def repeat_one_summary(data: Path) -> None:
    """Spares an hour of LLM work. No later step's time depends on what a summary says."""
    dataset = DatasetFolder(data)
    dataset.add_findings(Finder())
    (summaries,) = chosen_summarizer("tiny").summarize([Interview([Turn("I am tired.")])])
    dataset.store(SUMMARY_FEATURES, {interview.id: summaries.columns() for interview in dataset.interviews})


def scaling(work: Path) -> None:
    for people, turns in ((PEOPLE, TURNS), (10 * PEOPLE, TURNS), (PEOPLE, 10 * TURNS)):
        own = work / f"{people}x{turns}"
        study, data, model = write_study(own / "study", people, turns), own / "data", own / "model"
        size, cache = f"{people} people of {turns} turns", own / "cache"
        measure(f"prepare, {size}", cache, "-m", "dsg", "prepare", study, "--out", data)
        repeat_one_summary(data)
        measure(f"train, {size}", cache, "-m", "dsg", "train", data, "--out", model)
        measure(f"evaluate, {size}", cache, "-m", "dsg", "evaluate", model, data, "--out", own / "results")
        measure(f"load_dataset, {size}", own / "new", "-c", LOAD_DATASET, data)
        measure(f"AutoModel, {size}", own / "new", "-c", AUTO_MODEL, model, data)


def archives(work: Path) -> None:
    for people in (8, 80):
        own = work / str(people)
        write_edaic(own / "edaic", people)
        measure(
            f"prepare, {people} archives", own / "cache", "-m", "dsg", "prepare", own / "edaic", "--out", own / "data"
        )


def one_interview(work: Path) -> None:
    prepare(write_study(work / "study", PEOPLE, TURNS), work / "data")
    repeat_one_summary(work / "data")
    train(work / "data", model := work / "model", TrainOptions(PRESETS["tiny"].embedder))
    for turns in (TURNS, 20 * TURNS):
        own = work / str(turns)
        interview = write_interview(own / "interview", PEOPLE, turns)
        assess = ["-m", "dsg", "assess", interview, "--model", model, "--out", own / "reports"]
        measure(f"assess, {turns} turns", own / "cache", *assess)
        measure(f"assess again, {turns} turns", own / "cache", *assess)
        measure(f"pipeline, {turns} turns", own / "new", "-c", PIPELINE, model, interview)


if __name__ == "__main__":
    benchmarks = {"scaling": scaling, "archives": archives, "one-interview": one_interview}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    benchmark = benchmarks[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as os.environ["DSG_CACHE"]:
        benchmark(Path(os.environ["DSG_CACHE"]))
