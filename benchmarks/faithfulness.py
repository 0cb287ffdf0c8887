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
from datasets_dsg.evidence import find_item_evidence
from datasets_dsg.simulation import WORDING, Exchange, simulate_dialogue, simulate_items
from dsg.checkpoint import Checkpoint, predict
from dsg.examples import Corpus, Examples
from dsg.presets import PRESETS
from dsg.summarize import chosen_summarizer, summarize
from dsg.training.recipes import TrainOptions
from dsg.training.run import train

HELD_OUT_WORDING = Path(__file__).with_name("data") / "wording_en.toml"
TRAINING_PEOPLE, TESTED_PEOPLE = 36, 12
SMALL_TALK_TURNS = 12


def interview(wording: Mapping[str, Any], random: np.random.Generator) -> tuple[dict[str, int], list[Exchange]]:
    """Mostly small talk, as real interviews are. Otherwise random turns would nearly be the cited ones."""
    items = simulate_items(random)
    talk = [Exchange(topic[0], answer) for topic in wording["small_talk"] for answer in topic[1:]]
    exchanges = simulate_dialogue(items, wording, random) + [
        talk[i] for i in random.permutation(len(talk))[:SMALL_TALK_TURNS]
    ]
    return items, [exchanges[index] for index in random.permutation(len(exchanges))]


def write_table(path: Path) -> Path:
    rows = []
    for person in range(TRAINING_PEOPLE + TESTED_PEOPLE):
        random, is_tested = np.random.default_rng(person), person >= TRAINING_PEOPLE
        items, exchanges = interview(
            tomllib.loads((HELD_OUT_WORDING if is_tested else WORDING).read_text("utf-8")), random
        )
        removals: dict[str, set[int]] = {"whole": set()}
        if is_tested:
            found = find_item_evidence([e.answer for e in exchanges], [e.question for e in exchanges], list(items))
            removals["cited"] = {quote.turn - 1 for item in found for quote in item.quotes}
            removals["random"] = set(random.choice(len(exchanges), len(removals["cited"]), replace=False))
        for version, removed in removals.items():
            label = {
                "id": f"{person}-{version}",
                "split": "test" if is_tested else "train",
                "phq8": sum(items.values()),
            }
            for exchange in (exchange for index, exchange in enumerate(exchanges) if index not in removed):
                rows += [label | {"speaker": "Interviewer", "text": exchange.question}]
                rows += [label | {"speaker": "Participant", "text": exchange.answer}]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def main(work: Path, preset: str) -> None:
    work.mkdir(parents=True, exist_ok=True)
    prepare(write_table(work / "simulated.csv"), work / "data")
    summarize(work / "data", chosen_summarizer(preset))
    train(work / "data", work / "model", TrainOptions(PRESETS[preset].embedder), overwrite=True)
    checkpoint = Checkpoint.load(work / "model")
    tested = Examples.encode(
        [row for row in Corpus.read(work / "data").rows if row["split"] == "test"], checkpoint.processor
    )
    whole, cited, random = predict(checkpoint.model, tested.inputs)["prediction"].reshape(-1, 3).T
    by_cited, by_random = np.abs(cited - whole).mean(), np.abs(random - whole).mean()
    print(
        f"Cited turns move the score by {by_cited:.2f} and random ones by {by_random:.2f}: {by_cited / by_random:.1f}x"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    main(**vars(parser.parse_args()))
