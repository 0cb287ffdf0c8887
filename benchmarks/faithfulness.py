"""Does the score rest on the cited turns? Removes them, or as many random ones, and runs everything again.

python benchmarks/faithfulness.py WORK_FOLDER --preset small
"""

import argparse
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datasets_dsg import prepare
from datasets_dsg.findings import Finder
from datasets_dsg.interview import Interview, Turn
from datasets_dsg.simulation.cohort import (
    Exchange,
    simulate_dialogue,
    simulate_items,
    write_simulated_transcript,
    write_table,
)
from dsg.checkpoint import Checkpoint
from dsg.dataset import DatasetFolder
from dsg.presets import PRESETS
from dsg.summarize import chosen_summarizer, summarize
from dsg.training.job import train
from dsg.training.options import TrainOptions

HELD_OUT_WORDING = Path(__file__).with_name("data") / "wording_en.toml"
TESTED_PEOPLE, TRAINING_PEOPLE = range(36, 60), range(100, 180)
SMALL_TALK_TURNS = 12


def interview(wording: Mapping[str, Any], random: np.random.Generator) -> tuple[dict[str, int], list[Exchange]]:
    """Mostly small talk, as real interviews are. Otherwise random turns would nearly be the cited ones."""
    items = simulate_items(random)
    talk = [Exchange(topic[0], answer) for topic in wording["small_talk"] for answer in topic[1:]]
    exchanges = simulate_dialogue(items, wording, random)
    exchanges += [talk[index] for index in random.permutation(len(talk))[:SMALL_TALK_TURNS]]
    return items, [exchanges[index] for index in random.permutation(len(exchanges))]


def write_study(folder: Path, finder: Finder) -> Path:
    """Each tested person comes three times: whole, without the cited turns, and without random ones."""
    wording, labels = tomllib.loads(HELD_OUT_WORDING.read_text("utf-8")), []
    for person in (*TESTED_PEOPLE, *TRAINING_PEOPLE):
        random, split = np.random.default_rng(person), "test" if person in TESTED_PEOPLE else "train"
        items, exchanges = interview(wording, random)
        removals: dict[str, set[int]] = {"whole": set()}
        if split == "test":
            (findings,) = finder.check([Interview([Turn(own.answer, own.question) for own in exchanges])])
            removals["cited"] = {own.turn - 1 for item in items for own in findings.supporting(item)}
            removals["random"] = set(random.choice(len(exchanges), len(removals["cited"]), replace=False))
        for version, removed in removals.items():
            kept = [exchange for index, exchange in enumerate(exchanges) if index not in removed]
            write_simulated_transcript(folder / f"{person}-{version}", kept)
            labels.append({"id": f"{person}-{version}", "split": split, "phq8": sum(items.values())})
    write_table(folder / "labels.csv", pd.DataFrame(labels))
    return folder


def main(work: Path, preset: str) -> None:
    finder = Finder()
    prepare(write_study(work / "study", finder), work / "data")
    dataset = DatasetFolder(work / "data")
    dataset.add_findings(finder)
    summarize(dataset, chosen_summarizer(preset))
    train(work / "data", work / "model", TrainOptions(PRESETS[preset].embedder), overwrite=True)
    tested = {own.id: own for own in dataset.interviews}
    checkpoint = Checkpoint.load(work / "model")
    whole, cited, random = (
        np.array([own.score for own in checkpoint.predict([tested[f"{person}-{version}"] for person in TESTED_PEOPLE])])
        for version in ("whole", "cited", "random")
    )
    scores = np.array([tested[f"{person}-whole"].score for person in TESTED_PEOPLE])
    by_cited, by_random = np.abs(cited - whole), np.abs(random - whole)
    draws = np.random.default_rng(0).integers(len(whole), size=(2000, len(whole)))
    low, high = np.percentile(by_cited[draws].mean(1) / by_random[draws].mean(1), [2.5, 97.5])
    print(
        f"SIMULATED DATA. Whole interviews have an MAE of {np.abs(whole - scores).mean():.2f}. "
        f"Cited turns move the score by {by_cited.mean():.2f} and random ones by {by_random.mean():.2f}: "
        f"{by_cited.mean() / by_random.mean():.1f}x [{low:.1f}, {high:.1f}]"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    main(**vars(parser.parse_args()))
