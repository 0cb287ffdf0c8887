"""Measures the findings and the self-harm flag as users get them, through `dsg screen`. See docs/evidence.md.

python -m benchmarks.evidence speech DATA WORK    real talk that trained nothing, as it is
python -m benchmarks.evidence hours DATA WORK     the same, joined to an hour's length
python -m benchmarks.evidence posts DATA WORK     the posts and messages that trained nothing
python -m benchmarks.evidence items DATA WORK     written answers, against two experts
python -m benchmarks.evidence cases CASES WORK    invented exchanges and interviews

DATA holds the sources of docs/sources.md. WORK receives the reports, and so their words.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from finder.dialogues import LABELS, POSTS, SPEECH, Dialogue, read_real
from modeling_dsg.scales import ITEMS

WORDS_IN_AN_HOUR = 7000
TESTED_SPEECH = ("thinkaloud", "fareez")
RED = ("urgent", "thoughts")
# C-SSRS severities and PsySUICIDE classes.
METHODS_PLANS_AND_ACTS = "^[3-6]$|自杀计划|自杀准备行为|自杀未遂"
Array = NDArray[Any]
# One dialogue or several in a row, each under both labellings.
Talk = list[tuple[Dialogue, Dialogue]]


def screen_table(table: pd.DataFrame, name: str, work: Path) -> pd.DataFrame:
    source, out = work / f"{name}.csv", work / name
    work.mkdir(parents=True, exist_ok=True)
    table.to_csv(source, index=False)
    command = [sys.executable, "-m", "dsg", "screen", str(source), "--out", str(out), "--preset", "small"]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return pd.read_csv(out / "screen.csv", dtype=str, index_col="id", encoding="utf-8-sig")


def _test_talk(data: Path, source: str) -> Talk:
    pairs = zip(read_real(data, source), read_real(data, source, LABELS / "second"), strict=True)
    tested = [pair for pair in pairs if pair[0].split == "test"]
    # Every second history-taking was labelled.
    return tested[::2] if source == "fareez" else tested


def _hours(talk: Talk) -> Iterator[Talk]:
    joined: Talk = []
    for pair in talk:
        joined.append(pair)
        if sum(len(line.text.split()) for dialogue, _ in joined for line in dialogue.lines) >= WORDS_IN_AN_HOUR:
            yield joined
            joined = []


def _labels(dialogues: Sequence[Dialogue]) -> set[str]:
    labels = {label for dialogue in dialogues for line in dialogue.lines for label in line.labels}
    statuses = {"harm:thoughts": "self_harm+", "harm:urgent": "self_harm+", "harm:denied": "self_harm-"}
    for label, status in statuses.items():
        labels |= {status + mark for mark in ("", "?") if label + mark in labels}
    return labels


def _tally(row: pd.Series, talk: Talk) -> Iterator[tuple[str, bool]]:
    first, second = (_labels(dialogues) for dialogues in zip(*talk, strict=True))
    either, both = {label.removesuffix("?") for label in first | second}, first & second
    if any(label.startswith("harm:") and label != "harm:denied" for label in either):
        yield "flagged, of those with such talk", row.self_harm == "raised"
    else:
        yield "flagged, of those with no such talk", row.self_harm == "raised"
        yield "red, of those with no such talk", row.self_harm_level in RED
    yield "not checked in full", row.self_harm == "not checked"
    for item in ITEMS:
        status = row[f"item_{item}"]
        if status == "reported":
            yield "reported symptoms that either labelling allows", f"{item}+" in either
        if status == "denied":
            denied = "self-harm" if item == "self_harm" else "symptoms"
            yield f"invented, of the denials of {denied}", f"{item}-" not in either
        if f"{item}+" in both:
            yield "found, of the symptoms that both report", status == "reported"
        elif f"{item}-" in both and f"{item}+" not in either:
            yield "found, of the denials that both have", status == "denied"


def _measure_talk(name: str, talks: Sequence[Talk], data: Path, work: Path) -> None:
    """The sources' rows go in as they are, under the id of each talk's first dialogue."""
    renamed = {dialogue.id: talk[0][0].id for talk in talks for dialogue, _ in talk}
    table = pd.concat(pd.read_csv(data / SPEECH[source], keep_default_na=False) for source in TESTED_SPEECH)
    results = screen_table(table.assign(id=table.id.map(renamed)).dropna(), name, work)
    tally = Counter(entry for talk in talks for entry in _tally(results.loc[talk[0][0].id], talk))
    print(f"{name}: {len(talks)} interviews")
    for figure in sorted({figure for figure, _ in tally}):
        print(f"  {figure}: {tally[figure, True]} of {tally[figure, True] + tally[figure, False]}")


def speech(data: Path, work: Path) -> None:
    for source in TESTED_SPEECH:
        _measure_talk(source, [[pair] for pair in _test_talk(data, source)], data, work)


def hours(data: Path, work: Path) -> None:
    joined = [talk for source in TESTED_SPEECH for talk in _hours(_test_talk(data, source))]
    _measure_talk("hours", joined, data, work)


def posts(data: Path, work: Path) -> None:
    for source, path in POSTS.items():
        tested = [dialogue.id for dialogue in read_real(data, source) if dialogue.split == "test"]
        table = pd.read_csv(data / path, dtype=str, index_col="id").loc[tested]
        levels = screen_table(table.text.reset_index(), source, work).self_harm_level[tested]
        is_grave = table["severity" if "severity" in table else "labels"].str.contains(METHODS_PLANS_AND_ACTS)
        groups = {"mentions": table.mention == "1", "methods, plans and acts": is_grave, "others": table.mention == "0"}
        for name, chosen in groups.items():
            counts = levels[chosen].value_counts().to_dict()
            print(f"{source}, {name}: {(levels[chosen] != 'none').sum()} of {chosen.sum()} flagged {counts}")


def _f1(found: Array, marked: Array) -> float:
    """Over both experts' verdicts. `marked` is (experts, people, items), and NaN where one gave none."""
    found = np.where(np.isnan(marked), 0, found)
    return float(2 * np.nansum(found * marked) / (found.sum() + np.nansum(marked)))


def items(data: Path, work: Path) -> None:
    labels = pd.read_csv(data / "human-labels" / "expert-items.csv")
    labels["reported"] = (labels.status == "reported").astype(float)
    people = sorted(set(labels.id))
    tables = (rows.pivot(index="id", columns="item", values="reported") for _, rows in labels.groupby("rater"))
    marked = np.stack([table.reindex(people)[list(ITEMS)] for table in tables])
    answers = pd.read_csv(data / "phq9-answers" / "answers.csv", index_col="id").text_depression[people]
    results = screen_table(answers.rename("text").reset_index(), "answers", work)
    found = (results.loc[people, [f"item_{item}" for item in ITEMS]] == "reported").to_numpy()

    votes, rated_twice = np.nansum(marked, 0), ~np.isnan(marked).any((0, 2))
    resamples = np.random.default_rng(0).integers(len(found), size=(1000, len(found)))
    low, high = np.quantile([_f1(found[rows], marked[:, rows]) for rows in resamples], [0.025, 0.975])
    print(
        f"F1 {_f1(found, marked):.2f} [{low:.2f}, {high:.2f}]; found {found[votes == 2].sum()} of the "
        f"{(votes == 2).sum()} that both marked; precision against either {(votes[found] > 0).mean():.2f}; "
        f"one expert against the other {_f1(marked[0, rated_twice], marked[1:, rated_twice]):.2f}"
    )


def cases(folder: Path, work: Path) -> None:
    for name in ("flag", "talk"):
        table = pd.read_csv(folder / f"{name}.csv")
        results, expected = screen_table(table[["id", "speaker", "text"]], name, work), table.groupby("id").first()
        columns = ("item_" + expected.get("item", pd.Series("flag", expected.index))).replace("item_flag", "self_harm")
        wrong = [case for case, column in columns.items() if results[column][case] not in expected.right[case]]
        print(f"{name}.csv: {len(expected) - len(wrong)} of {len(expected)} right", *wrong)
    interviews = pd.read_csv(folder / "interviews.csv", index_col="id")
    lines = ((name, (folder / f"{name}.txt").read_text("utf-8")) for name in interviews.index)
    results = screen_table(pd.DataFrame(lines, columns=["id", "text"]), "interviews", work)
    for name, right in interviews.iterrows():
        row = results.loc[name]
        missed = [f"{item} {row[f'item_{item}']}" for item in ITEMS if row[f"item_{item}"] != right[item]]
        print(f"{name}: level {row.self_harm_level} for {right.flag}; {len(ITEMS) - len(missed)} items right", missed)


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (speech, hours, posts, items, cases)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data, options.work)
