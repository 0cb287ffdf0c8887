"""Time and peak memory of each command and Python interface, start-up included, on small and large inputs.

python benchmarks/commands.py study | one-interview
python benchmarks/commands.py hour utterances.csv
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workloads import write_hours, write_interview, write_study

from datasets_dsg import prepare
from datasets_dsg.findings import Finder
from datasets_dsg.folder import StoredDataset, write_dataset
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview, Turn
from dsg.presets import PRESETS
from dsg.summarizers import chosen_summarizer
from dsg.training.job import train
from dsg.training.options import TrainOptions

# As many as E-DAIC has.
PEOPLE, TURNS = 275, 10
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
ASSESSOR = "import sys, dsg; dsg.Assessor.from_pretrained(sys.argv[1])(sys.argv[2])"
PRESET = "import sys, dsg; dsg.Assessor.from_pretrained(preset=sys.argv[1])(sys.argv[2])"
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
    dataset = StoredDataset.read(data)
    (summaries,) = chosen_summarizer("tiny").summarize([Interview([Turn("I am tired.")])])
    with OutputFolder(data) as folder:
        found = zip(dataset.interviews, Finder().check(dataset.interviews), strict=True)
        summarized = [replace(interview, findings=findings, summaries=summaries) for interview, findings in found]
        write_dataset(summarized, dataset.manifest, folder)


def study(work: Path) -> None:
    for people in (PEOPLE, 10 * PEOPLE):
        source, run = write_study(work / f"study-{people}", people, TURNS), work / str(people)
        data, model, results = run / "data", run / "model", work / f"results-{people}"

        def command(name: str, *arguments: object, people: int = people) -> None:
            measure(f"{name}, {people} people", work, "-m", "dsg", name, *arguments)

        command("screen", source, "--preset", "tiny", "--out", run)
        repeat_one_summary(data)
        command("train", data, "--out", model)
        command("evaluate", model, data, "--out", results)
        command("compare", results, shutil.copytree(results, f"{results}-copy"))
        measure(f"load_dataset, {people} people", work / "new", "-c", LOAD_DATASET, data)
        measure(f"AutoModel, {people} people", work / "new", "-c", AUTO_MODEL, model, data)
        command("forget", run, 0, "--yes")
        for cached in work.glob("**/*.sqlite"):
            cached.unlink()


def one_interview(work: Path) -> None:
    prepare(write_study(work / "study", 25, TURNS), work / "data")
    repeat_one_summary(work / "data")
    train(work / "data", model := work / "model", TrainOptions(PRESETS["tiny"].embedder))
    for turns in (TURNS, 40 * TURNS):
        folder = work / str(turns)
        interview = write_interview(folder / "interview", PEOPLE, turns)
        assess = ["-m", "dsg", "assess", interview, "--model", model, "--out", folder / "reports"]
        measure(f"assess, {turns} turns", folder / "cache", *assess)
        measure(f"assess again, {turns} turns", folder / "cache", *assess)
        measure(f"Assessor, {turns} turns", folder / "new", "-c", ASSESSOR, model, interview)
        measure(f"pipeline, {turns} turns", folder / "newer", "-c", PIPELINE, model, interview)


def hour(work: Path, utterances: Path) -> None:
    interview, _ = write_hours(utterances, source := work / "study", 2)
    for preset in ("small", "medium"):
        assess = ["-m", "dsg", "assess", interview, "--preset", preset, "--out", work / preset / "reports"]
        measure(f"assess, {preset}", work / preset, *assess)
        measure(f"assess again, {preset}", work / preset, *assess)
        measure(f"Assessor, {preset}", work / preset / "new", "-c", PRESET, preset, interview)
    measure("screen, two interviews", work, "-m", "dsg", "screen", source, "--preset", "small", "--out", work / "run")
    measure("summarize, two interviews", work, "-m", "dsg", "summarize", work / "run/data", "--preset", "small")


if __name__ == "__main__":
    benchmarks: dict[str, Callable[..., None]] = {"study": study, "one-interview": one_interview, "hour": hour}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("inputs", type=Path, nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["DSG_CACHE"]:
        benchmarks[options.benchmark](Path(os.environ["DSG_CACHE"]), *options.inputs)
