"""This clone against release 0.1, with `small`, start-up included and from an empty cache.

python benchmarks/releases.py run | assess | screen DATA RELEASED

RELEASED is a folder made by `pip install --no-deps --target RELEASED` from a clone at 1c13f45. It needs webvtt-py.
`run` must come before `assess`, which uses its two models. They are kept in runs/releases.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from os import environ
from pathlib import Path

import pandas as pd
from workloads import consultations

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "runs" / "releases"
PEOPLE, POSTS = 60, 200
# Release 0.1 has no `screen`. This is the part of its `assess` that does the same, without writing a report.
RELEASED_SCREEN = """
import sys, pandas
from datasets_dsg.evidence import check_self_harm, find_item_evidence
from modeling_dsg.scales import get_scale
for text in pandas.read_csv(sys.argv[1]).text:
    check_self_harm([text], [""]), find_item_evidence([text], [""], get_scale("phq9").items)
"""


def seconds(clone: Path, *arguments: object) -> float:
    with tempfile.TemporaryDirectory() as cache:
        environment = environ | {"DSG_CACHE": cache, "HF_DATASETS_CACHE": cache, "PYTHONPATH": str(clone)}
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        finished = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)
        if finished.returncode:
            sys.exit(finished.stderr)
        return time.perf_counter() - start


def emptied(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name


def compare(title: str, released: float, ours: float) -> None:
    print(f"{title}: release 0.1 {released:.1f} s, DSG {ours:.1f} s, {released / ours:.1f}x", flush=True)


def run(data: Path, clones: dict[str, Path]) -> None:
    pd.read_csv(data / "phq9-answers" / "answers.csv").tail(PEOPLE).to_csv(table := WORK / "answers.csv", index=False)
    command = ("-m", "dsg", "run", table, "--preset", "small", "--out")
    compare("run", *(seconds(clone, *command, emptied(f"{name}-run")) for name, clone in clones.items()))


def assess(data: Path, clones: dict[str, Path]) -> None:
    (interview,) = consultations(data / "primock57" / "utterances.csv", 1)
    lines = (f"Interviewer: {turn.question or 'Hello.'}\nParticipant: {turn.text}\n" for turn in interview.turns)
    (transcript := WORK / "consultation.txt").write_text("".join(lines), "utf-8")
    for title, has_model in (("assess --model", True), ("assess", False)):
        times = []
        for name, clone in clones.items():
            options = ("--model", WORK / f"{name}-run" / "model") if has_model else ("--preset", "small")
            times.append(seconds(clone, "-m", "dsg", "assess", transcript, *options, "--out", emptied("reports")))
        compare(title, *times)


def screen(data: Path, clones: dict[str, Path]) -> None:
    posts = pd.read_csv(data / "human-labels" / "self-harm-en.csv").sample(POSTS, random_state=0)
    posts[["id", "text"]].to_csv(table := WORK / "posts.csv", index=False)
    command = ("-m", "dsg", "screen", table, "--scale", "phq9", "--participant-only", "--preset", "small", "--out")
    ours = seconds(clones["ours"], *command, emptied("screened"))
    compare("screen", seconds(clones["released"], "-c", RELEASED_SCREEN, table), ours)


if __name__ == "__main__":
    benchmarks = {"run": run, "assess": assess, "screen": screen}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path)
    parser.add_argument("released", type=Path)
    options = parser.parse_args()
    WORK.mkdir(mode=0o700, parents=True, exist_ok=True)
    benchmarks[options.benchmark](options.data, {"released": options.released.resolve(), "ours": ROOT})
