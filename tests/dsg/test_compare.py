import json
import shutil

import pandas as pd
import pytest

from tests.released import unpack
from tests.support.helpers import dsg


@pytest.fixture
def runs(tmp_path):
    """Two runs of release 0.1.0 on the same six people."""
    unpack(tmp_path)
    return tmp_path / "local", tmp_path / "served"


def change(run, edit=lambda rows: rows, **results):
    rows = edit(pd.read_csv(run / "predictions.csv"))
    rows.to_csv(run / "predictions.csv", index=False)
    stored = json.loads((run / "metrics.json").read_text())
    (run / "metrics.json").write_text(json.dumps(stored | {"people": len(rows)} | results))


def compared(runs, out):
    printed = dsg("compare", *runs, "--out", out)
    return printed, pd.read_csv(out / "comparison.csv").fillna({"minus": ""}).set_index(["run", "minus", "metric"])


def test_runs_are_compared_on_the_people_they_share(runs, tmp_path):
    change(runs[1], lambda rows: rows[:0:-1])
    printed, table = compared(runs, tmp_path / "out")
    first, second = (
        (rows.prediction - rows.score).abs() for rows in (pd.read_csv(run / "predictions.csv") for run in runs)
    )
    assert table.value[str(runs[0]), "", "mae"] == pytest.approx(first[1:].mean())
    assert table.value[str(runs[1]), str(runs[0]), "mae"] == pytest.approx(second.mean() - first[1:].mean(), abs=1e-5)
    assert "of 5 people" in printed and "SIMULATED" in printed and "Run 2 - Run 1" in printed


def test_differences_are_paired(runs, tmp_path):
    """Each error is about a point larger, however much the errors themselves vary."""
    change(runs[0], lambda rows: rows.assign(prediction=rows.score.add([0, 9, 1, 8, 2, 7])))
    change(runs[1], lambda rows: rows.assign(prediction=rows.score.add([0.9, 10, 2.1, 9, 3, 8])))
    difference = compared(runs, tmp_path / "out")[1].loc[str(runs[1]), str(runs[0]), "mae"]
    assert 0.9 <= difference.low < difference.value < difference.high <= 1.1


@pytest.mark.parametrize(
    ("edit", "results", "cause"),
    [
        (lambda rows: rows.assign(score=rows.score + (rows.index == 2)), {}, "different labels"),
        (lambda rows: rows.assign(fold=1), {"tested_on": "5-fold cross-validation"}, "different folds"),
        (lambda rows: rows.assign(id=rows.id + "x"), {}, "share no tested interview"),
        (lambda rows: rows, {"scale": "phq9"}, "different scales"),
        (lambda rows: rows, {"simulated": False}, "one is simulated"),
        (lambda rows: rows, {"format_version": 99}, "Upgrade DSG"),
        (lambda rows: rows[:3], {"people": 6}, "no longer matches"),
        (lambda rows: rows.assign(prediction="1e400"), {}, "predictions.csv is missing or damaged"),
        (lambda rows: rows.drop(columns="score"), {}, "predictions.csv is missing or damaged"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused_by_cause(runs, edit, results, cause):
    change(runs[1], edit, **results)
    assert cause in dsg("compare", *runs, fails=True)


@pytest.mark.parametrize("text", ['{"format_version": 1, "simul', "[]", '{"format_version": 2}', ""])
def test_a_damaged_metrics_file_gets_a_message(runs, text):
    (runs[1] / "metrics.json").write_text(text)
    assert "metrics.json is damaged" in dsg("compare", *runs, fails=True)


def test_it_needs_two_runs(runs):
    assert "two runs" in dsg("compare", runs[0], runs[0], fails=True)
    assert "has no metrics.json" in dsg("compare", runs[0], runs[1] / "model", fails=True)


def test_edited_predictions_are_refused(tmp_path):
    unpack(tmp_path, "0.2.0")
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    dsg("compare", tmp_path / "run", copy)
    change(copy, lambda rows: rows.assign(prediction=rows.score))
    assert "predictions.csv was changed" in dsg("compare", tmp_path / "run", copy, fails=True)
