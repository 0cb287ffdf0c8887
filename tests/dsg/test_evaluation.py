import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

from datasets_dsg import prepare, simulate_study
from dsg.evaluation import statistics
from dsg.evaluation.ablation import AblationStudy
from dsg.evaluation.paper import ABLATIONS
from dsg.metrics import CCC, MAE, RMSE
from dsg.training.recipes import TrainOptions
from tests.support.helpers import EMBEDDER, dsg, read_csv, served_by


def test_weighted_metrics_equal_scikit_learn_on_the_resampled_rows():
    random = np.random.default_rng(0)
    scores = random.integers(0, 25, 80).astype(float)
    estimates = (scores + random.normal(0, 5, 80)).round().clip(0, 24)
    weights = statistics.bootstrap_weights([str(row // 2) for row in range(80)], 0)[:4]
    assert (weights[:, ::2] == weights[:, 1::2]).all() and (weights.sum(1) == 80).all()
    ours = statistics.score_metrics(estimates, scores, weights)
    ours |= statistics.screening_metrics(estimates >= 10, estimates, scores, weights)
    ours |= statistics.severity_metrics(estimates // 5, scores, weights)
    for sample, counts in enumerate(weights.astype(int)):
        x, y = estimates.repeat(counts), scores.repeat(counts)
        r = np.corrcoef(x, y)[0, 1]
        assert {name: values[sample] for name, values in ours.items()} == pytest.approx(
            {
                "ccc": 2 * r * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2),
                "mae": metrics.mean_absolute_error(y, x),
                "rmse": metrics.root_mean_squared_error(y, x),
                "r": r,
                "f1": metrics.f1_score(y >= 10, x >= 10),
                "auroc": metrics.roc_auc_score(y >= 10, x),
                "sensitivity": metrics.recall_score(y >= 10, x >= 10),
                "specificity": metrics.recall_score(y < 10, x < 10),
                "macro_f1": metrics.f1_score(y // 5, x // 5, average="macro"),
                "kappa": metrics.cohen_kappa_score(y // 5, x // 5, weights="quadratic", labels=range(5)),
            }
        )


def test_the_evaluate_metrics():
    import evaluate

    together = evaluate.combine([CCC(), MAE(), RMSE()])
    together.add_batch(predictions=torch.tensor([1.0, 2, 3]), references=[1, 2, 6])
    assert together.compute() == pytest.approx({"ccc": 10 / 19, "mae": 1, "rmse": 3**0.5})
    assert CCC().compute(predictions=[4], references=[4]) == {"ccc": 0}


def test_the_metrics_file_agrees_with_the_predictions(run):
    rows, results = pd.read_csv(run / "predictions.csv"), json.loads((run / "metrics.json").read_text())
    mae, ridge = results["metrics"]["mae"], (rows.baseline_ridge - rows.score).abs().mean()
    assert mae["low"] < mae["value"] < mae["high"] and results["people"] == len(rows) == 12 and results["simulated"]
    assert mae["value"] == pytest.approx((rows.prediction - rows.score).abs().mean(), 1e-5)
    assert results["differences"]["ridge"]["mae"]["value"] == pytest.approx(mae["value"] - ridge, abs=1e-5)
    assert results["metrics"]["coverage"]["value"] == pytest.approx(rows.score.between(rows.low, rows.high).mean())
    women, mildest = rows[rows.gender == "female"], rows[rows.score < 5]
    assert results["by_gender"]["female"]["metrics"]["mae"]["value"] == pytest.approx(
        (women.prediction - women.score).abs().mean(), 1e-5
    )
    assert results["by_band"]["minimal"]["bias"]["value"] == pytest.approx(
        (mildest.prediction - mildest.score).mean(), abs=1e-5
    )
    assert all(
        (run / f"{name}.png").read_bytes()[1:4] == b"PNG" for name in ("predicted_against_true", "confusion_matrix")
    )


def test_development_leaves_the_test_split_alone(run, tmp_path):
    arguments = ["evaluate", run / "model", run / "data", "--out", tmp_path]
    assert "trained on the people" in dsg(*arguments, "--split", "validation", fails=True)
    dsg(*arguments, "--cv", 2)
    rows = read_csv(tmp_path / "predictions.csv")
    assert len(rows) == 48 and {row["split"] for row in rows} == {"train", "validation"}


def test_ablations_resume_and_call_no_llm(run, steady_server, tmp_path):
    arguments = ["ablate", run / "data", "--out", tmp_path, "--preset", "tiny", "--epochs", 1, "--split", "validation"]
    calls = len(steady_server.calls)
    dsg(*arguments, "--seeds", 1, "--tables", 4, 5)
    finished = {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}
    printed = dsg(*arguments, "--seeds", 2, "--tables", 4, 5)
    assert len(finished) == 6 and all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    assert len({row["ccc"] for row in read_csv(tmp_path / "ablations.csv")}) == 6
    assert "SIMULATED" in printed and "±" in printed and "Paper's" not in printed and len(steady_server.calls) == calls


def test_the_ablation_finds_planted_signal_and_none_in_noise(steady_server, tmp_path):
    measured = {}
    for name, (audio, video) in {"voice": (1, 0), "face": (0, 1)}.items():
        prepare(simulate_study(tmp_path / name, 200, 0, audio, video), data := tmp_path / f"{name}-data")
        dsg("summarize", data, *served_by(steady_server))
        study = AblationStudy(data, TrainOptions(EMBEDDER, cv=2, epochs=8, architecture={"hidden_size": 32}))
        measured[name] = {row.name: study.result(row, 0, tmp_path / "fits")["ccc"] for row in ABLATIONS[:3]}
    assert min(measured["voice"]["T"], measured["voice"]["A"], measured["face"]["V"]) > 0.5, measured
    assert max(abs(measured["voice"]["V"]), abs(measured["face"]["A"])) < 0.2, measured
