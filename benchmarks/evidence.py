"""Measures the evidence check and the self-harm flag. docs/evidence.md holds the results.

python benchmarks/evidence.py self-harm
python benchmarks/evidence.py planted
python benchmarks/evidence.py summaries
python benchmarks/evidence.py dialogue PATH/primock57/utterances.csv
"""

import argparse
import json
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from datasets_dsg import TableBuilder
from datasets_dsg.evidence import check_self_harm, find_item_evidence
from datasets_dsg.simulation.cohort import simulate_dialogue, simulate_items
from datasets_dsg.summaries.support import check_summary
from modeling_dsg.scales import ITEMS

DATA = Path(__file__).with_name("data")


def read_wording(folder: Path, language: str) -> dict[str, Any]:
    return tomllib.loads((folder / f"wording_{language}.toml").read_text("utf-8"))


def read_cases(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def self_harm(folder: Path) -> None:
    """Each sentence is placed in the middle of a long interview of small talk."""
    flagged, total = Counter[tuple[str, bool, str]](), Counter[tuple[str, bool, str]]()
    for case in read_cases(folder / "self_harm.jsonl"):
        talk = [
            (topic[0], answer) for topic in read_wording(DATA, case["language"])["small_talk"] for answer in topic[1:]
        ]
        questions, turns = zip(*talk * 2, (case["question"], case["answer"]), *talk * 2, strict=True)
        raised = any(quote.turn == 2 * len(talk) + 1 for quote in check_self_harm(turns, questions).quotes)
        for group in ((case["language"], case["mention"], case["kind"]), ("all", case["mention"], "all")):
            flagged[group] += raised
            total[group] += 1
    for group in sorted(total):
        language, mention, kind = group
        print(f"{language:4} mention={mention!s:6} {kind:13} {flagged[group]}/{total[group]} flagged")


def planted(folder: Path, interviews: int = 100) -> None:
    """A citation is right if its item and its turn were planted together."""
    for language in ("en", "zh"):
        counts = Counter[str]()
        for seed in range(interviews):
            random = np.random.default_rng(seed)
            scores = simulate_items(random)
            dialogue = simulate_dialogue(scores, read_wording(folder, language), random)
            truth = {(exchange.item, turn) for turn, exchange in enumerate(dialogue, 1) if exchange.item}
            items = find_item_evidence([e.answer for e in dialogue], [e.question for e in dialogue], list(scores))
            cited = {(item.name, quote.turn): item.status for item in items for quote in item.quotes}
            right = truth & cited.keys()
            agreeing = sum((cited[pair] == "reported") == bool(scores[pair[0]]) for pair in right)
            counts.update(planted=len(truth), cited=len(cited), right=len(right), agreeing=agreeing)
        print(
            f"{language}: precision {counts['right'] / counts['cited']:.3f}, "
            f"recall {counts['right'] / counts['planted']:.3f}, "
            f"right status {counts['agreeing'] / counts['right']:.3f} ({counts['planted']} planted)"
        )


def summaries(folder: Path) -> None:
    shown, total = Counter[tuple[str, bool, str]](), Counter[tuple[str, bool, str]]()
    for case in read_cases(folder / "summary_sentences.jsonl"):
        for sentence in case["sentences"]:
            group = case["language"], sentence["supported"], sentence["kind"]
            shown[group] += any(checked.turns for checked in check_summary(sentence["text"], case["turns"]))
            total[group] += 1
    for group in sorted(total):
        language, supported, kind = group
        print(f"{language:4} supported={supported!s:6} {kind:13} {shown[group]}/{total[group]} shown as fact")


def dialogue(path: Path) -> None:
    """Prints every reported item and every flag with its quotations, to be read and judged."""
    splits = TableBuilder(path, id_column="consultation", scale="phq9").build()
    for row in sorted((row for split in splits.values() for row in split), key=lambda row: row["id"]):
        items = find_item_evidence(row["text"], row["questions"], ITEMS)
        found = [(item.name, item.quotes) for item in items if item.status == "reported"]
        for name, quotes in [*found, ("FLAG", check_self_harm(row["text"], row["questions"]).quotes)]:
            for quote in quotes:
                print(row["id"], name, row["questions"][quote.turn - 1][-80:], quote.text, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    benchmarks = {"self-harm": self_harm, "planted": planted, "summaries": summaries, "dialogue": dialogue}
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("path", nargs="?", type=Path, default=DATA)
    options = parser.parse_args()
    benchmarks[options.benchmark](options.path)
