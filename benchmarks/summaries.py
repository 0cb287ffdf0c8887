"""Measures the summaries and the estimate that needs no training. docs/summaries.md gives the figures.

python benchmarks/summaries.py calibrate answers.csv [--people N] [--write]
python benchmarks/summaries.py write SAID_FOLDER utterances.csv WORK_FOLDER
python benchmarks/summaries.py score WORK_FOLDER

`write` puts the sentences, without the checker's verdicts, into WORK_FOLDER/to_judge.txt. A reader adds a row for each
to data/summary_sentences.csv: whether it is true of the interview, and the items that it rightly reports.
"""

import argparse
import json
import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import KFold
from workloads import consultations

from datasets_dsg import prepare, read_dataset
from datasets_dsg.findings import Finder
from datasets_dsg.reading import read_interview
from datasets_dsg.record import Interview, interviews_of
from datasets_dsg.runtime.rounds import run_conversations
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from datasets_dsg.summaries.estimate import CALIBRATIONS, Calibration, item_points, reason_for_no_estimate
from dsg.presets import PRESETS
from dsg.summarizers import chosen_summarizer

DATA = Path(__file__).with_name("data")
# The three in which mood comes up most, and the first of each day.
CONSULTATIONS = [
    *("day2_consultation10", "day4_consultation08", "day5_consultation03"),
    *(f"day{day}_consultation01" for day in range(1, 6)),
]
HIGHEST = 27
Floats = NDArray[np.float64]


def fit(totals: Floats, scores: Floats) -> dict[str, Any]:
    """A straight line, and the 5th and 95th percentiles of its errors, at a few totals."""
    slope, intercept = np.polyfit(totals, scores, 1)
    low, high = np.percentile(scores - np.clip(slope * totals + intercept, 0, HIGHEST), [5, 95])
    knots = np.array([0, min(HIGHEST, (HIGHEST - intercept) / slope)])
    line = slope * knots + intercept
    lists = {"totals": knots, "scores": line, "lows": line + low, "highs": line + high}
    return {name: values.round(2).tolist() for name, values in lists.items()}


def calibrate(summarizer: Summarizer, answers: Path, most: int | None, write: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare(answers, Path(folder, "data"))
        people = interviews_of(read_dataset(Path(folder, "data")))[:most]
    llm = summarizer.backend
    rated = [
        outcome.value for outcome in run_conversations(map(summarizer.rate, people), llm, "Rating") if outcome.value
    ]
    findings = Finder().check(people)
    totals = np.array([sum(item_points(ratings, found)) for ratings, found in zip(rated, findings, strict=True)])
    scores = np.array([person.score for person in people])
    facts: dict[str, Any] = {"revision": llm.settings["revision"], "prompts": digest(summarizer.prompts["ratings"])}
    facts |= {"population": "written_answers", "people": len(people)}

    held_out = np.empty((len(people), 3))
    for fitted, tested in KFold(10, shuffle=True, random_state=0).split(totals):
        calibration = Calibration(**facts, mae=0, **fit(totals[fitted], scores[fitted]))
        held_out[tested] = np.clip([calibration(total) for total in totals[tested]], 0, HIGHEST)
    estimates, lows, highs = held_out.T
    given = np.array([not reason_for_no_estimate(*pair, llm) for pair in zip(people, findings, strict=True)])
    groups = {"all": np.full(len(people), True), "given an estimate": given}
    groups |= {f"true {low}-{high}": (low <= scores) & (scores <= high) for low, high in ((0, 4), (20, 27))}
    for name, chosen in groups.items():
        errors, covered = (estimates - scores)[chosen], ((lows <= scores) & (scores <= highs))[chosen]
        print(
            f"{name}: {chosen.sum()} people, r {np.corrcoef(estimates[chosen], scores[chosen])[0, 1]:.3f}, "
            f"MAE {np.abs(errors).mean():.2f}, bias {errors.mean():.1f}, covered {covered.mean():.0%}, "
            f"width {(highs - lows)[chosen].mean():.1f}"
        )
    if write:
        table = facts | {"mae": round(float(np.abs(estimates - scores).mean()), 2)} | fit(totals, scores)
        lines = [
            f"[{json.dumps(llm.settings['name'])}]",
            *(f"{key} = {json.dumps(value)}" for key, value in table.items()),
        ]
        tables = re.split(r"\n(?=\[)", CALIBRATIONS.read_text("utf-8"))
        CALIBRATIONS.write_text(
            "\n".join([*(entry for entry in tables if not entry.startswith(lines[0])), *lines, ""]), "utf-8"
        )


def twelve_interviews(said: Path, utterances: Path) -> list[Interview]:
    by_name = {interview.id: interview for interview in consultations(utterances)}
    return [*map(read_interview, sorted(said.glob("*.txt"))), *(by_name[name] for name in CONSULTATIONS)]


def write_summaries(summarizer: Summarizer, said: Path, utterances: Path, work: Path) -> None:
    interviews = summarizer.with_findings(twelve_interviews(said, utterances))
    rows, to_judge = [], []
    for interview, summaries in zip(interviews, summarizer.summarize(interviews), strict=True):
        to_judge += ["", f"# {interview.id}"]
        for summary, sentences in summaries.sentences.items():
            for sentence in sentences:
                key = digest(interview.id, sentence.text)[:8]
                rows.append(asdict(sentence) | {"key": key, "id": interview.id, "summary": summary})
                rows[-1]["quotes"] = summaries.by_code or sentence.text.endswith("”")
                if (line := f"{key} {sentence.turns} {sentence.kind} {sentence.text}") not in to_judge:
                    to_judge.append(line)
    work.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(work / "sentences.csv", index=False)
    (work / "to_judge.txt").write_text("\n".join(to_judge), "utf-8")
    turns = (f"{case.id} Q: {t.question}\n[{n}] {t.text}" for case in interviews for n, t in enumerate(case.turns, 1))
    (work / "transcripts.txt").write_text("\n".join(turns), "utf-8")
    for interview, estimate in zip(interviews, summarizer.estimate(interviews), strict=True):
        print(interview.id, estimate.reason or (estimate.score, estimate.low, estimate.high))


def score(work: Path) -> None:
    judged = pd.read_csv(DATA / "summary_sentences.csv", dtype={"key": str}, keep_default_na=False)
    reported = pd.read_csv(DATA / "summary_items.csv", keep_default_na=False).set_index("id").reported
    rows = pd.read_csv(work / "sentences.csv", dtype={"key": str}).merge(judged, "left", on="key")
    if unjudged := rows.key[rows.true.isna()].nunique():
        raise SystemExit(f"{unjudged} sentences of {work / 'to_judge.txt'} have not been judged.")
    rows = rows.assign(shown=rows.verdict != "unsupported", true=rows.true == 1)
    for language, ids in (("English", reported.index.drop("chinese")), ("Chinese", ["chinese"])):
        chosen = rows[rows.id.isin(ids)]
        note, once = (
            chosen[(chosen.summary == "summary_note") & chosen.shown & chosen.true],
            chosen.drop_duplicates("key"),
        )
        wanted = {(name, item) for name in ids for item in reported[name].split()}
        covered = wanted & {(row.id, item) for row in note.itertuples() for item in row.reports.split()}
        print(f"{language}: the note covers {len(covered)} of {len(wanted)} reported items")
        for title, some in (("all sentences", once), ("without quotations", once[~once.quotes])):
            print(
                f"  {title}: true {some.true.sum()} of {len(some)} written, {(some.true & some.shown).sum()} of "
                f"{some.shown.sum()} shown; hidden {(some.true & ~some.shown).sum()} of the true"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("calibrate", "write", "score"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--preset", choices=PRESETS, default="medium")
    parser.add_argument("--people", type=int, help="calibrate on the first so many")
    parser.add_argument("--write", action="store_true", help="save the calibration in the package")
    options = parser.parse_args()
    if options.command == "calibrate":
        calibrate(chosen_summarizer(options.preset), options.paths[0], options.people, options.write)
    elif options.command == "write":
        write_summaries(chosen_summarizer(options.preset), *options.paths)
    else:
        score(options.paths[0])
