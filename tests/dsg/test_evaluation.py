import json
import shutil
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest
from sklearn import metrics

from datasets_dsg import prepare, simulate_study
from datasets_dsg.reading import read_interview
from dsg.checkpoint import SummarizedDataset
from dsg.evaluation import FILES, read_results
from dsg.evaluation.ablation import AblationStudy
from dsg.evaluation.paper import ABLATIONS
from dsg.evaluation.results import Measure
from dsg.evaluation.sample import Sample
from dsg.metrics import CCC, MAE, RMSE
from dsg.training.options import TrainOptions
from modeling_dsg.scales import get_scale
from tests.released import unpack
from tests.support.corpora import write_cmdc, write_daic_woz, write_edaic
from tests.support.helpers import EMBEDDER, dsg, read_csv, served_by, write

SMALL = ["--preset", "tiny", "--epochs", 1, "--config", "hidden_size=8", "intermediate_size=8"]
CUSTOM_SCALE = """
title = "Low $mood$ <b>"
range = [1, 5]
cutoff = 2.5
decimals = 1
bands = { "fine|well" = 1, positive = 2.5, "=worst" = 4 }
"""


@pytest.fixture(scope="module")
def table(study):
    """The simulated interviews as a user's table of 30 people with two visits each."""
    interviews = map(read_interview, sorted(study.glob("simulated-*")))
    scores = pd.read_csv(study / "labels.csv").set_index("id").filter(like="phq8_").sum(axis=1)
    return pd.DataFrame(
        {
            "id": f"i{row}",
            "person": f"p{row // 2}",
            "visit": row % 2 + 1,
            "score": scores[interview.id],
            "text": " ".join(interview.texts),
        }
        for row, interview in enumerate(interviews)
    )


@pytest.fixture(scope="module")
def summarized(steady_server, tmp_path_factory):
    def make(table, scale="phq8"):
        folder = tmp_path_factory.mktemp("table")
        table.to_csv(folder / "table.csv", index=False)
        prepare(folder / "table.csv", folder / "data", scale=str(scale), score_column="score", visit_column="visit")
        dsg("summarize", folder / "data", *served_by(steady_server))
        return folder / "data"

    return make


@pytest.fixture(scope="module")
def site(table, summarized):
    """A folder with `data` and a `paper` model of the first 22 people: 11 trained it, and 11 sized its interval."""
    data = summarized(table[:44].assign(split=["train"] * 22 + ["validation"] * 22))
    dsg("train", data, "--out", data.parent / "model", "--recipe", "paper", *SMALL)
    return data.parent


def test_weighted_metrics_equal_scikit_learn_on_the_resampled_rows():
    random = np.random.default_rng(0)
    scores = random.integers(0, 25, 80).astype(float)
    estimates = (scores + random.normal(0, 5, 80)).round().clip(0, 24)
    sample = Sample.of(get_scale("phq8"), [str(row // 2) for row in range(80)], scores, 0)
    weights = sample.weights[:4]
    assert (weights[:, ::2] == weights[:, 1::2]).all() and (weights.sum(1) == 80).all()
    ours = sample.metrics(estimates, estimates / 19) | sample.slope(estimates)
    for index, counts in enumerate(weights.astype(int)):
        x, y = estimates.repeat(counts), scores.repeat(counts)
        r = np.corrcoef(x, y)[0, 1]
        assert {name: values[index] for name, values in ours.items()} == pytest.approx(
            {
                "brier": np.mean((x / 19 - (y >= 10)) ** 2),
                "slope": np.polyfit(x, y, 1)[0],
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
    assert results["differences"]["networks"]["mae"]["value"] == pytest.approx(
        mae["value"] - (rows.part_networks - rows.score).abs().mean(), abs=1e-5
    )
    assert list(results["parts"]) == ["networks", "linear", "ridge_same_features"]
    assert (
        results["network_share"]
        == json.loads((run / "model/config.json").read_text())["training"]["network_shares"]["score"]
    )


def test_the_bands_are_those_of_the_score_everywhere(run):
    rows, results, scale = pd.read_csv(run / "predictions.csv"), read_results(run), get_scale("phq8")
    true, shown = scale.band_index(rows.score), [scale.band_names.index(band) for band in rows.band]
    assert shown == list(scale.band_index(scale.rounded(rows.prediction)))
    assert results.confusion == metrics.confusion_matrix(true, shown, labels=range(5)).tolist()
    assert results.metrics["macro_f1"].value == pytest.approx(metrics.f1_score(true, shown, average="macro"))
    likeliest = rows[[f"p_{band.replace(' ', '_')}" for band in scale.band_names]].to_numpy().argmax(1)
    assert results.severity_stage["macro_f1"].value == pytest.approx(metrics.f1_score(true, likeliest, average="macro"))


def test_an_interval_never_pretends_certainty():
    sample = Sample.of(get_scale("phq9"), list("abcdefgh"), [1, 2, 3, 4, 5, 6, 7, 20], 0)
    assert sample.within(sample.scores > 10).mean(sample.scores) == Measure(value=20)
    assert sample.mean(np.full(8, 3.0)) == Measure(value=3)
    for hits in (0, 8):
        share, exact = sample.mean(np.full(8, hits / 8), is_share=True), binomtest(hits, 8).proportion_ci()
        assert (share.low, share.high) == pytest.approx(exact)
    assert sample.measures(sample.metrics(sample.scores))["sensitivity"] == Measure(value=1, low=0.025, high=1)


def test_the_output_for_a_paper(run):
    results, interviews = read_results(run), SummarizedDataset.read(run / "data").interviews
    tidy = pd.read_csv(run / "metrics.csv").fillna({"minus": ""})
    tidy = tidy.set_index(["grouping", "group", "predictor", "minus", "metric"]).sort_index()
    assert tidy.index.is_unique
    assert tidy.low["all", "all", "dsg", "ridge", "mae"] == pytest.approx(results.differences["ridge"]["mae"].low, 1e-5)
    assert tidy.value["band", "mild", "dsg", "", "bias"] == pytest.approx(results.by_band["mild"].bias.value, 1e-5)

    items = pd.read_csv(run / "items.csv").set_index(["id", "item"])
    assert len(items) == 9 * len(interviews) and items.index.is_unique
    for interview in interviews:
        assert items.status[interview.id, "sleep"] == interview.findings.status("sleep")
        assert items.item_score[interview.id].sum() == interview.score

    rows, groups = pd.read_csv(run / "predictions.csv").sort_values("prediction"), results.calibration["score"]
    assert groups[0].observed.value == pytest.approx(rows.score[: groups[0].interviews].mean())
    assert sum(group.interviews for group in groups) == len(rows)
    for name in ("predicted_against_true", "confusion_matrix", "calibration"):
        drawing = (run / f"figures/{name}.svg").read_text()
        assert "SIMULATED" in drawing and "<image" not in drawing
        assert (run / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert (run / "confusion_matrix.png").read_bytes()[1:4] == b"PNG"

    page, processor = (run / "methods.md").read_text(), json.loads((run / "model/processor_config.json").read_text())
    for fact in ("TRIPOD+AI", "12 interviews of 12 people", "from 48 people", processor["embedder"]["revision"]):
        assert fact in page
    assert (
        f"torch {version('torch')}" in page
        and json.loads(page.partition("## Prompts")[2]) == processor["summarized_by"]["prompts"]
    )
    assert not any(
        text in page for interview in interviews for text in (interview.id, max(interview.texts, key=len), str(run))
    )


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json", "confusion_matrix.png", "figures/calibration.pdf"])
def test_a_users_file_is_never_replaced(run, tmp_path, name):
    write(tmp_path / name, "mine")
    assert name in dsg("evaluate", run / "model", run / "data", "--out", tmp_path, fails=True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_an_outside_cohort_is_tested_whole_and_kept_apart(site, table, summarized, tmp_path):
    cohort, out, card = summarized(table[44:]), tmp_path / "out", (site / "model/README.md").read_text()
    assert "--split all" in dsg("evaluate", site / "model", cohort, "--out", out)
    dsg("evaluate", site / "model", cohort, "--out", out, "--split", "all")
    assert {row["id"] for row in read_csv(out / "predictions.csv")} == set(table.id[44:])
    assert read_results(out).overlap_checked and (site / "model/README.md").read_text() == card
    assert "another dataset" in (out / "methods.md").read_text()

    on_site = ["evaluate", site / "model", site / "data", "--split", "validation"]
    assert "another source" in dsg(*on_site, "--out", out, fails=True) and read_results(out).people == 8

    downloaded = shutil.copytree(site / "model", tmp_path / "model", ignore=shutil.ignore_patterns("trained-*"))
    assert "could not check" in dsg("evaluate", downloaded, cohort, "--out", out, "--split", "all")


def test_trained_people_are_refused_however_the_table_was_copied(site, table, summarized, tmp_path):
    # One trained interview under a new name, with a later visit that the model never saw.
    copied = pd.concat([table[:1], table[45:]]).assign(id=lambda rows: "new-" + rows.id)
    copied.loc[0, ["person", "text"]] = "p22", table.text[0].upper()
    copied["split"] = "test"
    printed = dsg("evaluate", site / "model", summarized(copied), "--out", tmp_path / "out", fails=True)
    assert "trained on 1 of the 8 people" in printed and "p22" in printed and not (tmp_path / "out").exists()


def test_daic_woz_is_no_outside_cohort_for_an_edaic_model(steady_server, tmp_path):
    prepare(write_edaic(tmp_path / "edaic"), edaic := tmp_path / "edaic-data")
    prepare(write_daic_woz(tmp_path / "daic", unpacked=True), daic := tmp_path / "daic-data")
    for data in (edaic, daic):
        dsg("summarize", data, *served_by(steady_server))
    dsg("train", edaic, "--out", model := tmp_path / "model", "--recipe", "paper", *SMALL)
    # The two corpora's transcripts differ, so no digest could tell.
    (model / "trained-interviews.json").unlink()
    assert "trained on the people" in dsg("evaluate", model, daic, "--out", tmp_path / "out", fails=True)
    assert "people in E-DAIC" in (model / "README.md").read_text()


def test_official_folds_are_averaged(steady_server, tmp_path):
    prepare(write_cmdc(tmp_path / "cmdc"), data := tmp_path / "data")
    dsg("summarize", data, *served_by(steady_server))
    dsg("train", data, "--out", tmp_path / "model", "--recipe", "paper", *SMALL)
    printed = dsg("evaluate", tmp_path / "model", data, "--out", out := tmp_path / "out")
    rows = pd.read_csv(out / "predictions.csv").dropna(subset="score")
    by_fold = ((rows.prediction - rows.score) ** 2).groupby(rows.fold).mean() ** 0.5
    assert read_results(out).metrics["rmse"].value == pytest.approx(by_fold.mean(), 1e-5)
    assert "official folds" in printed and "not measured here: RMSE 3.81" in printed
    dsg("compare", out, shutil.copytree(out, tmp_path / "again"), "--out", tmp_path / "compared")
    compared = pd.read_csv(tmp_path / "compared/comparison.csv").query("metric == 'rmse'")
    assert list(compared.value) == pytest.approx([by_fold.mean(), by_fold.mean(), 0], 1e-5)


def test_coverage_is_not_measured_on_the_rows_that_sized_the_interval(site, tmp_path):
    printed = dsg("evaluate", site / "model", site / "data", "--out", tmp_path, "--split", "validation")
    results = read_results(tmp_path)
    assert "22 of these interviews sized" in printed and results.metrics["mae"].value > 0
    coverages = [results.metrics["coverage"], *(band.coverage for band in results.by_band.values())]
    assert {*coverages, results.change.metrics["coverage"]} == {Measure()}


@pytest.mark.parametrize("name", ["hamd17", "diagnosis", "custom"])
def test_metrics_figures_and_the_card_follow_the_scale(table, summarized, tmp_path, name):
    labels = {"hamd17": table.score * 2, "diagnosis": (table.score >= 10) * 1, "custom": (1 + table.score / 6).round(1)}
    data = summarized(
        table.assign(score=labels[name]), write(tmp_path / "custom.toml", CUSTOM_SCALE) if name == "custom" else name
    )
    dsg("train", data, "--out", tmp_path / "model", "--cv", 2, *SMALL)
    printed = dsg("evaluate", tmp_path / "model", data, "--out", out := tmp_path / "out")
    results, rows = read_results(out), pd.read_csv(out / "predictions.csv").sort_values(["person", "visit_number"])
    scale, card = results.outcome, (tmp_path / "model/README.md").read_text()
    assert results.scale == name and len(results.confusion) == len(scale.band_names) and np.sum(results.confusion) == 60
    positive = rows.score >= {"hamd17": 8, "diagnosis": 1, "custom": 2.5}[name]
    chances = rows.prediction if name == "diagnosis" else rows.p_positive
    assert results.metrics["auroc"].value == pytest.approx(metrics.roc_auc_score(positive, chances), abs=0.01)
    assert results.metrics["brier"].value == pytest.approx(metrics.brier_score_loss(positive, chances), abs=1e-5)
    assert ("ccc" in results.metrics) == ("| Severity" in card) == ("True band" in printed) == (name != "diagnosis")
    assert all((out / file).exists() for file in FILES)
    for text in (
        card,
        printed,
        (out / "figures/calibration.svg").read_text(),
        (out / "methods.md").read_text().partition("## Prompts")[0],
    ):
        assert "PHQ" not in text and "<b>" not in text

    changes = rows.groupby("person")[["score", "prediction"]].diff().dropna()
    assert (results.change.people, results.change.pairs) == (30, 30)
    measured = {metric: results.change.metrics[metric].value for metric in ("r", "mae", "mae_of_no_change")}
    assert list(measured.values()) == pytest.approx(
        [changes.corr().iloc[0, 1], (changes.score - changes.prediction).abs().mean(), changes.score.abs().mean()],
        abs=1e-4,
    )


def test_development_leaves_the_test_split_alone(tmp_path):
    run = unpack(tmp_path / "released") / "local"
    arguments = ["evaluate", run / "model", run / "data", "--out", tmp_path]
    assert "trained on the people" in dsg(*arguments, "--split", "validation", fails=True)
    dsg(*arguments, "--cv", 2)
    rows = read_csv(tmp_path / "predictions.csv")
    assert len(rows) == 26 and {row["split"] for row in rows} == {"train", "validation"}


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
    prepare(simulate_study(tmp_path / "study", 200, 0, audio_signal=1, video_signal=0), data := tmp_path / "data")
    dsg("summarize", data, *served_by(steady_server))
    voice = SummarizedDataset.read(data)
    face = replace(
        voice,
        interviews=[replace(interview, audio=interview.video, video=interview.audio) for interview in voice.interviews],
    )
    measured = {}
    for name, dataset, rows in (("voice", voice, ABLATIONS[:3]), ("face", face, ABLATIONS[1:3])):
        study = AblationStudy(dataset, TrainOptions(EMBEDDER, "paper", cv=2, epochs=8, config={"hidden_size": 32}))
        measured[name] = {row.name: study.result(row, 0)["ccc"] for row in rows}
    assert min(measured["voice"]["T"], measured["voice"]["A"], measured["face"]["V"]) > 0.5, measured
    assert max(abs(measured["voice"]["V"]), abs(measured["face"]["A"])) < 0.2, measured
