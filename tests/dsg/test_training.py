import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from datasets_dsg import prepare, simulate_study
from dsg.checkpoint.corpus import Corpus
from dsg.checkpoint.examples import Examples, without
from dsg.checkpoint.folder import training_record
from dsg.checkpoint.linear import RIDGE_PENALTIES, fit_grouped_ridge, fit_ridge
from dsg.training.fitting import Fit, Plan
from dsg.training.intervals import conformal_margin
from dsg.training.loop import Trainer
from dsg.training.parts import new_accelerator, new_config
from dsg.training.recipes import RECIPES, TrainOptions
from dsg.training.run import Training
from tests.support.helpers import EMBEDDER, dsg, finish, free_port, kill_when, read_csv, served_by, start

SMALL = ["--preset", "tiny", "--config", "hidden_size=16", "intermediate_size=16"]


def weights(model):
    return load_file(model / "model.safetensors")


@pytest.fixture(scope="module")
def uneven(tmp_path_factory, steady_server):
    """25 training rows: the last batch has one row, which two processes cannot share."""
    root = tmp_path_factory.mktemp("uneven")
    prepare(simulate_study(root / "study", 44), root / "data")
    dsg("summarize", root / "data", *served_by(steady_server))
    assert sum(row["split"] == "train" for row in Corpus.read(root / "data").rows) == 25
    return root / "data"


def test_two_processes_reach_the_weights_of_one(uneven, tmp_path):
    options = [*SMALL, "dropout=0.0", "--recipe", "paper", "--epochs", 3]
    dsg("train", uneven, "--out", tmp_path / "one", *options)
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_ip", "127.0.0.1"]
    environment = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    finish(
        start(
            *launch,
            "--main_process_port",
            free_port(),
            "train.py",
            uneven,
            "--out",
            tmp_path / "two",
            *options,
            **environment,
        )
    )
    assert json.loads((tmp_path / "two/config.json").read_text())["training"]["processes"] == 2

    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)
    curves = [
        list(map(json.loads, (tmp_path / name / "curves.jsonl").read_text().splitlines())) for name in ("one", "two")
    ]
    assert curves[1] == [pytest.approx(line, abs=1e-4) for line in curves[0]]


def test_the_papers_schedule():
    assert [RECIPES["paper"].rate_at(epoch) for epoch in (0, 49, 50, 99, 100, 149)] == pytest.approx(
        [7e-4, 7e-4, 7e-5, 7e-5, 7e-6, 7e-6]
    )
    recipe = TrainOptions(EMBEDDER, "paper").resolve("cmdc")
    assert (recipe.learning_rate, recipe.batch_size, recipe.epochs) == (5e-4, 24, 150)


def test_a_killed_run_resumes_to_the_same_weights(uneven, tmp_path):
    arguments = ["train", uneven, *SMALL, "--recipe", "paper", "--epochs", 20, "--out"]
    dsg(*arguments, tmp_path / "whole")
    script = "import dsg.cli, dsg.training.loop as loop; loop.SECONDS_BETWEEN_CHECKPOINTS = 0; dsg.cli.main()"
    process = start("-c", script, *arguments, tmp_path / "killed")
    kill_when(lambda: list(tmp_path.glob("killed.unfinished/*/checkpoints/severity.safetensors")), process)
    (checkpoint,) = tmp_path.glob("killed.unfinished/*/checkpoints/severity.safetensors")
    assert not (tmp_path / "killed").exists() and 0 < load_file(checkpoint)["progress/epoch"] < 20
    (checkpoint.parents[1] / "model/curves.jsonl").unlink()

    dsg(*arguments, tmp_path / "killed")
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert "screening" not in (tmp_path / "killed/curves.jsonl").read_text()
    assert not (tmp_path / "killed.unfinished").exists()


def test_a_finished_model_is_never_overwritten_unasked(own_run):
    model, arguments = own_run / "model", ["train", own_run / "data", "--preset", "tiny", "--out"]
    before = (model / "model.safetensors").read_bytes()
    assert "already holds" in dsg(*arguments, model, "--epochs", 2)
    assert "--overwrite" in dsg(*arguments, model, "--epochs", 1, fails=True)
    assert "not a DSG model" in dsg(*arguments, own_run / "reports", "--overwrite", fails=True)
    for mistake in (["--config", "hidden_size=wide"], ["--config", "use_vidoe=false"], ["--report-to", "nothing"]):
        assert mistake[0] in dsg(*arguments, model, "--overwrite", *mistake, fails=True)
    assert (model / "model.safetensors").read_bytes() == before
    dsg(*arguments, model, "--epochs", 1, "--overwrite")
    assert (model / "model.safetensors").read_bytes() != before


class RecordingTrainer(Trainer):
    def train(self, network, task, name):
        self.tasks[name] = task
        super().train(network, task, name)


def recorded_fit(data, recipe):
    training = Training(Corpus.read(data), TrainOptions(EMBEDDER, recipe, epochs=25, architecture={"hidden_size": 16}))
    examples = Examples.encode(training.partition.rows, training.processor)
    config = new_config(training.manifest, training.processor, training.recipe.architecture)
    trainer = RecordingTrainer(new_accelerator(), training.recipe, 0)
    trainer.tasks = {}
    fit = Fit(Plan.make(config, examples, training.recipe, 0), examples, trainer)
    fit.run()
    return fit, trainer.tasks


def test_stage_two_learns_from_out_of_fold_screening(uneven):
    fit, tasks = recorded_fit(uneven, "paper")
    expected = torch.zeros(len(fit.scores), dtype=torch.long)
    for fold in fit.plan.folds:
        held = fit.plan.fold == fold
        assert torch.equal(tasks[f"screening-{fold + 1}"].scores, fit.scores[fit.plan.fitted & ~held])
        expected[held] = fit.crossed.cascade(fit.inputs, [fold])[0]["screening"].argmax(1)[held]
    assert (expected != (fit.scores >= 10))[fit.plan.fitted].any()
    routed = fit.inputs["summaries"][range(len(expected)), 1 + expected]
    assert torch.equal(tasks["severity"].summaries, routed[fit.plan.fitted])


def test_visits_never_straddle_a_fold(tmp_path, steady_server):
    study = simulate_study(tmp_path / "study", 24)
    labels = read_csv(study / "labels.csv")
    lines = [f"{row['id']},p{index // 2},{index}" for index, row in enumerate(labels)]
    (study / "labels.csv").write_text("\n".join(["id,person,phq8", *lines]))
    options = [*served_by(steady_server), "--preset", "tiny", "--epochs", 1, "--cv", 3]
    dsg("run", study, "--out", tmp_path / "run", *options)
    rows = read_csv(tmp_path / "run/predictions.csv")
    assert len(rows) == 24 and len({(row["person"], row["fold"], row["split"]) for row in rows}) == 12
    records = [
        json.loads(path.read_text())["training"] for path in sorted((tmp_path / "run/model").rglob("config.json"))
    ]
    assert [record["population"]["people"] for record in records] == [12, 8, 8, 8]

    training = Training(Corpus.read(tmp_path / "run/data"), TrainOptions(EMBEDDER, cv=3))
    examples = Examples.encode(training.partition.rows, training.processor)
    plan = Plan.make(new_config(training.manifest, training.processor, {}), examples, training.recipe, 0)
    assert len(set(zip(examples.column("person"), plan.fold, strict=True))) == 12


def test_ridge_equals_scikit_learn_with_people_left_out():
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

    random = np.random.default_rng(0)
    persons = np.repeat(range(10), 2)
    features = random.normal(size=(10, 8))[persons] + 0.1 * random.normal(size=(20, 8))
    scores = 2 * features[:, 0] + random.normal(size=10)[persons]
    search = GridSearchCV(Ridge(), {"alpha": RIDGE_PENALTIES}, cv=LeaveOneGroupOut(), scoring="neg_mean_squared_error")
    expected = search.fit(features, scores, groups=persons).predict(features)
    np.testing.assert_allclose(fit_ridge(features, scores, persons)(features), expected)


def test_a_group_of_noise_earns_little_weight():
    random = np.random.default_rng(0)
    features = random.normal(size=(160, 110))
    scores = features[:, :10].sum(1) + random.normal(size=160)
    grouped, plain = (fit_grouped_ridge(features, sizes, scores).weights for sizes in ([10, 100], [110]))
    assert grouped[:10] == pytest.approx(1, abs=0.25)
    assert np.linalg.norm(grouped[10:]) < np.linalg.norm(plain[10:]) / 3


def test_the_conformal_margin():
    errors, persons = -np.arange(1.0, 20), list(map(str, range(19)))
    assert conformal_margin(errors, persons) == 18
    assert conformal_margin(errors[:9], persons[:9]) == 9 and conformal_margin(errors[:8], persons[:8]) is None
    assert conformal_margin(np.append(errors, [-1.0] * 100), persons + ["0"] * 100) == 18


def test_the_blend_learns_from_the_impression_and_copes_without_it(uneven):
    random = np.random.default_rng(0)
    # Labels that only the impression reveals.
    rows = [row | {"score": float(random.integers(25))} for row in Corpus.read(uneven).rows]
    rows = [row | {"impression": (row["score"] + random.normal(size=3)).tolist()} for row in rows]
    corpus = replace(Corpus.read(uneven), rows=rows)
    training = Training(corpus, TrainOptions(EMBEDDER, epochs=1, architecture={"hidden_size": 16}))
    examples = Examples.encode(training.partition.rows, training.processor)
    config = new_config(training.manifest, training.processor, training.recipe.architecture)
    plan = Plan.make(config, examples, training.recipe, 0)
    model, _ = Fit(plan, examples, Trainer(new_accelerator(), training.recipe, 0)).run()

    tested = [row for row in rows if row["split"] == "test"]
    scores = model(**training.processor([*tested, tested[0] | {"impression": []}])).score.detach()
    assert np.corrcoef(scores[:-1], [row["score"] for row in tested])[0, 1] > 0.95 and scores[-1].isfinite()
    hidden = without(training.processor.encode(tested), ["summaries"])
    assert not hidden["impression_mask"].any()


def test_voice_and_face_help_the_default_recipe_where_they_carry_signal(run, tmp_path):
    switches = ["--config", "use_audio=false", "use_video=false"]
    dsg("train", run / "data", "--out", tmp_path / "mute", "--preset", "tiny", "--epochs", 2, *switches)
    with_them, without = (training_record(model)["held_out"]["mae"] for model in (run / "model", tmp_path / "mute"))
    assert with_them < 0.9 * without
