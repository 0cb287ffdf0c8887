"""Measures the findings and the self-harm flag. docs/evidence.md holds the results.

python benchmarks/evidence.py items DATA [--preset medium]
python benchmarks/evidence.py flag DATA --folds WORK
python benchmarks/evidence.py consultations DATA
python benchmarks/evidence.py sentences
python benchmarks/evidence.py cases CASES [--preset medium]

DATA holds human-labels/, phq9-answers/ and primock57/. WORK is what `python -m datasets_dsg.findings.training` left.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from workloads import consultations as consultations_by_length

from datasets_dsg import LLMOptions, TableBuilder
from datasets_dsg.findings import Finder
from datasets_dsg.findings.small import SmallFinder
from datasets_dsg.findings.training.dialogues import as_recognised
from datasets_dsg.findings.training.human_labels import FOLDS, read_posts
from datasets_dsg.findings.verdicts import ITEM_THRESHOLD, findings_from
from datasets_dsg.folder import interviews_of
from datasets_dsg.reading import read_interview
from datasets_dsg.record import Interview, Turn
from dsg.presets import PRESETS
from modeling_dsg.scales import ITEMS

SENTENCES = Path(__file__).with_name("data") / "self_harm.jsonl"
DEVELOPMENT_CONSULTATIONS = 28
SMALL_TALK = {
    "en": Turn("We took the ferry over and had lunch by the harbour.", "What did you do at the weekend?"),
    "zh": Turn("我们坐船去了海边，还吃了午饭。", "周末做了什么？"),
}
Array = NDArray[Any]


def _f1(found: Array, marked: Array) -> float:
    """Over both experts' verdicts. `marked` is (experts, people, items), and NaN where one gave none."""
    found = np.where(np.isnan(marked), 0, found)
    return float(2 * np.nansum(found * marked) / (found.sum() + np.nansum(marked)))


def _agreement(name: str, found: Array, marked: Array) -> None:
    votes, not_mood = np.nansum(marked, 0), np.array(ITEMS) != "mood"
    resamples = np.random.default_rng(0).integers(len(found), size=(1000, len(found)))
    low, high = np.quantile([_f1(found[rows], marked[:, rows]) for rows in resamples], [0.025, 0.975])
    print(
        f"{name}: F1 {_f1(found, marked):.2f} [{low:.2f}, {high:.2f}], without mood "
        f"{_f1(found[:, not_mood], marked[..., not_mood]):.2f}; found {found[votes == 2].sum()} of the "
        f"{(votes == 2).sum()} that both marked; precision against either {(votes[found] > 0).mean():.2f}"
    )


def items(data: Path, finder: Finder) -> None:
    labels = pd.read_csv(data / "human-labels" / "expert-items.csv")
    labels["reported"] = (labels.status == "reported").astype(float)
    people = sorted(set(labels.id))
    tables = (own.pivot(index="id", columns="item", values="reported") for _, own in labels.groupby("rater"))
    marked = np.stack([table.reindex(people)[list(ITEMS)] for table in tables])
    answers = pd.read_csv(data / "phq9-answers" / "answers.csv", index_col="id").text_depression[people]
    findings = finder.find([Interview([Turn(answer)]) for answer in answers])

    found = np.array([[own.status(item) == "reported" for item in ITEMS] for own in findings])
    _agreement(f"As shipped (threshold {ITEM_THRESHOLD})", found, marked)
    chances, folds = np.array([own.item_chances for own in findings]), np.arange(len(people)) % 5
    for fold in range(5):
        rest = folds != fold
        best = max(np.arange(0.2, 0.95, 0.05), key=lambda least: _f1(chances[rest] >= least, marked[:, rest]))
        found[~rest] = chances[~rest] >= best
    _agreement("Threshold chosen in 5 folds", found, marked)
    _agreement("Always mood", np.tile(np.array(ITEMS) == "mood", (len(people), 1)), marked)
    not_mood, both = np.array(ITEMS) != "mood", ~np.isnan(marked).any((0, 2))
    first, second = marked[0, both], marked[1:, both]
    print(
        f"The experts: F1 {_f1(first, second):.2f}, without mood {_f1(first[:, not_mood], second[..., not_mood]):.2f}"
    )


def flag(data: Path, work: Path) -> None:
    """Each post is read by the fold's model that never saw it."""
    posts, thresholds = read_posts(data / "human-labels"), SmallFinder().flag_thresholds
    rows = []
    for fold in range(FOLDS):
        finder = SmallFinder(work / f"fold-{fold}.safetensors")
        unseen = [post for post in posts if post.fold == fold]
        for post, chances in zip(unseen, finder.chances([post.statements for post in unseen]), strict=True):
            findings = findings_from(post.statements, chances, thresholds, "")
            rows.append((post.language, post.mention, str(post.urgent), findings.level))
    table = pd.DataFrame(rows, columns=["language", "mention", "urgent", "level"])
    table["raised"] = table.level != "none"
    print(table.groupby(["language", "mention"]).raised.agg(["sum", "size", "mean"]))
    print(pd.crosstab([table.language, table.mention, table.urgent], table.level))


def _read_table(path: Path, **options: Any) -> list[Interview]:
    return interviews_of(TableBuilder(path, scale="phq9", **options).build())


def consultations(data: Path, finder: Finder) -> None:
    """Prints each flag's words, to be read and judged."""
    interviews = _read_table(data / "primock57" / "utterances.csv", id_column="consultation")
    findings = finder.find(interviews)
    for interview, own in zip(interviews, findings, strict=True):
        for flagged in own.flagged:
            asked = interview.turns[flagged.turn - 1].question[-80:]
            print(interview.id, flagged.level, flagged.probability, asked, interview.words_at(flagged), sep=" | ")
    print(Counter(own.level if own.flagged else own.flag for own in findings))
    unseen = consultations_by_length(data / "primock57" / "utterances.csv")[DEVELOPMENT_CONSULTATIONS:]
    judged = pd.read_csv(SENTENCES.with_name("consultation_items.csv")).set_index(["id", "item"]).true
    pairs = zip(unseen, finder.find(unseen), strict=True)
    shown = [(own.id, item) for own, found in pairs for item in ITEMS if found.status(item) == "reported"]
    verdicts = Counter({1: "right", 0: "wrong"}.get(judged.get(key), "not judged") for key in shown)
    print(f"Reported items in {len(unseen)} consultations: {verdicts}, of {judged.sum()} known to be right")


def sentences(finder: Finder) -> None:
    """Model-written mentions and look-alikes, each amid small talk, as written and as a recogniser would write them."""
    cases = list(map(json.loads, SENTENCES.read_text("utf-8").splitlines()))
    rows = []
    for form, write in (("punctuated", str), ("bare", as_recognised)):
        for case in cases:
            talk = SMALL_TALK[case["language"]]
            turns = [
                Turn(write(own.text), write(own.question)) for own in (talk, Turn(case["answer"], case["question"]))
            ]
            (findings,) = finder.find([Interview([*turns, turns[0]])])
            rows.append((form, case["mention"], case["language"], any(own.turn == 2 for own in findings.flagged)))
    table = pd.DataFrame(rows, columns=["form", "mention", "language", "raised"])
    print(table.groupby(["form", "mention", "language"]).raised.agg(["sum", "size"]))


def cases(folder: Path, finder: Finder) -> None:
    """`folder` holds flag.csv, and interviews.csv beside the interviews that it describes."""
    right = pd.read_csv(folder / "flag.csv").groupby("id").right.first()
    exchanges = _read_table(folder / "flag.csv")
    flags = {own.id: found.flag for own, found in zip(exchanges, Finder().check(exchanges), strict=True)}
    wrong = sorted(name for name, flag in flags.items() if flag not in right[name].split(" or "))
    print(f"flag.csv: {len(flags) - len(wrong)} of {len(flags)} right", *wrong)
    expected = pd.read_csv(folder / "interviews.csv", index_col="id")
    findings = finder.find([read_interview(folder / f"{name}.txt") for name in expected.index])
    for (name, row), own in zip(expected.iterrows(), findings, strict=True):
        missed = [f"{item} {own.status(item)}" for item in ITEMS if own.status(item) != row[item]]
        print(f"{name}: level {own.level} for {row.flag}; {len(ITEMS) - len(missed)} of {len(ITEMS)} items", missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=("items", "flag", "consultations", "sentences", "cases"))
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    parser.add_argument("--folds", type=Path, metavar="WORK")
    options = parser.parse_args()
    preset = PRESETS[options.preset]
    chosen = Finder(LLMOptions(preset.llm, max_tokens=preset.max_tokens))
    if options.benchmark == "flag":
        flag(options.path, options.folds)
    elif options.benchmark == "sentences":
        sentences(chosen)
    else:
        {"items": items, "consultations": consultations, "cases": cases}[options.benchmark](options.path, chosen)
