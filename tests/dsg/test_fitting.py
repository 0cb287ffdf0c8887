"""One fit, on random examples with a planted signal."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from datasets_dsg.record import Interview
from dsg.checkpoint import estimate_scores
from dsg.checkpoint.examples import Examples
from dsg.checkpoint.linear import RIDGE_PENALTIES, fit_grouped_ridge, fit_ridge
from dsg.checkpoint.prediction import run_model, stages_disagree
from dsg.recipes import RECIPES
from dsg.training.fitting import Plan
from dsg.training.intervals import conformal_margin, error_of_change, fit_margins
from dsg.training.loop import NetworkTrainer, predict, restore_state, save_state
from dsg.training.options import TrainOptions
from modeling_dsg import DsgConfig
from modeling_dsg.inputs import Ragged
from modeling_dsg.scales import SCALES
from modeling_dsg.scaling import Scaler
from tests.support.examples import correlation, new_fit, random_examples


class RecordingTrainer(NetworkTrainer):
    def train(self, model, rows, name, validation):
        vars(self).setdefault("rows", {})[name] = rows
        return super().train(model, rows, name, validation)


def error(model, examples):
    return np.abs(estimate_scores(model, examples) - examples.scores).mean()


def test_the_papers_schedule():
    assert [RECIPES["paper"].rate_at(epoch) for epoch in (0, 49, 50, 99, 100, 149)] == pytest.approx(
        [7e-4, 7e-4, 7e-5, 7e-5, 7e-6, 7e-6]
    )
    recipe = TrainOptions("", "paper").resolve("cmdc")
    assert (recipe.learning_rate, recipe.batch_size, recipe.epochs) == (5e-4, 24, 150)


def test_a_longer_training_stretches_the_schedule():
    recipe = TrainOptions("", epochs=30, learning_rate=1e-3).resolve("table")
    assert [recipe.rate_at(epoch) for epoch in (19, 20, 29)] == pytest.approx([1e-3, 1e-4, 1e-4])


def test_stage_two_learns_from_out_of_fold_screening():
    fit = new_fit(random_examples(24, signal=()), "paper", 5, trainer=RecordingTrainer)
    fit.run()
    rows, expected = fit.trainer.rows, torch.zeros(24, dtype=torch.long)
    for member, held in enumerate(fit.plan.folds):
        assert torch.equal(rows[f"screening-{member + 1}"].scores, fit.rows.scores[~held])
        expected[held] = predict(fit.crossed.part("screening", member), fit.rows).argmax(1)[held]
    assert (expected != (fit.rows.scores >= 10)).any()
    assert torch.equal(rows["severity"].screened_positive, expected.bool())


def test_the_severity_summary_is_that_of_the_reported_screening_outcome():
    model, tested = new_fit(random_examples(40), epochs=1).run().model, random_examples(30, seed=1)
    output, members = model(**tested.inputs), range(len(model.members))
    reported = output.screening_logits.argmax(1).bool()

    def networks(stage):
        outputs = [model.part(stage, member)(**tested.inputs, screened_positive=reported) for member in members]
        return torch.stack([output[f"{stage}_logits"] for output in outputs]).mean(0)

    assert (networks("screening").argmax(1) != reported).any()
    assert torch.equal(output.screened_positive, reported)
    logits = {"score": output.network_score[:, None], "severity": networks("severity")}
    expected = model.blend(logits, model.scale_inputs(tested.inputs))["severity"]
    torch.testing.assert_close(output.severity_logits, expected)


def test_visits_never_straddle_an_inner_fold():
    examples = random_examples(24)
    for row, interview in enumerate(examples.interviews):
        interview.person = str(row // 2)
    plan = Plan.make(DsgConfig(), examples, RECIPES["default"], 0)
    assert len(set(zip(examples.persons, plan.fold, strict=True))) == 12


@pytest.mark.parametrize("name", ["audio", "impression", "findings"])
def test_the_default_recipe_learns_from_an_input_and_copes_without_it(name):
    model = new_fit(random_examples(60, signal=[name]), stages=["score"], use_findings=True).run().model
    tested = random_examples(60, signal=[name], seed=1)
    assert correlation(estimate_scores(model, tested), tested) > 0.8
    whole = run_model(model, tested.inputs)
    hidden = run_model(model, tested.inputs.without(["summaries" if name == "impression" else name]))
    assert (hidden["high"] - hidden["low"]).mean() > 1.3 * (whole["high"] - whole["low"]).mean()


def test_one_wild_cell_does_not_spoil_a_feature():
    examples, tested = (random_examples(60, signal=["audio"], seed=seed) for seed in (0, 1))
    steps = [row.clone() for row in examples.inputs.audio.rows]
    steps[0][0] = 1e6
    spoilt = Examples(examples.interviews, replace(examples.inputs, audio=Ragged(steps)))
    clean, wild = (error(new_fit(rows, stages=["score"]).run().model, tested) for rows in (examples, spoilt))
    assert wild < 1.15 * clean


def test_a_rare_feature_keeps_its_spread():
    steps, scaler = (torch.arange(100) < 2).float()[:, None], Scaler(1, 10.0)
    scaler.fit([steps], per_feature=True)
    assert (scaler.mean.item(), scaler.spread.item()) == pytest.approx((0.02, 0.14))


def test_a_scale_other_than_the_phq_sets_the_stages_and_the_range():
    model = new_fit(random_examples(60, "hamd17"), scale="hamd17").run().model
    tested = random_examples(60, "hamd17", seed=1)
    outputs, scale = run_model(model, tested.inputs), SCALES["hamd17"]
    assert outputs["severity"].shape == (60, 4) and 40 < outputs["high"].max() <= 52
    assert ((outputs["screening"][:, 1] > 0.5) == scale.is_positive(tested.scores)).mean() > 0.85
    assert (outputs["severity"].argmax(1) == scale.band_index(tested.scores)).mean() > 0.7


def test_adapting_follows_a_shifted_sample_and_sizes_the_interval_there():
    start = new_fit(random_examples(60, signal=["audio"])).run().model
    before = start.digest_weights()
    local, tested = (random_examples(people, signal=["audio"], seed=people, shift=6) for people in (20, 200))
    adapted = new_fit(local, epochs=1, start=start).run().model
    assert error(adapted, tested) < 0.6 * error(start, tested) and start.digest_weights() == before

    def coverage(model):
        outputs = run_model(model, tested.inputs)
        return ((outputs["low"] <= tested.scores) & (tested.scores <= outputs["high"])).mean()

    assert coverage(start) < 0.7 and coverage(adapted) > 0.8


def test_resuming_restores_the_loss_scale_and_survives_a_damaged_file(tmp_path):
    network, path = torch.nn.Linear(2, 1), tmp_path / "state"
    optimizer, scaler = torch.optim.AdamW(network.parameters()), torch.amp.GradScaler("cpu")
    save_state(path, network, optimizer, torch.amp.GradScaler("cpu", init_scale=128.0), 7)
    assert restore_state(path, network, optimizer, scaler) == 7 and scaler.get_scale() == 128
    path.write_bytes(path.read_bytes()[:50])
    assert restore_state(path, network, optimizer, scaler) == 0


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


def test_the_interval_leans_outwards_and_covers_every_band():
    random, scale = np.random.default_rng(0), SCALES["phq9"]
    scores = np.round(27 * random.beta(1, 2, 4000))
    estimates = (4 + 0.55 * scores + random.normal(0, 2.5, 4000)).clip(0, 27)
    below, above = fit_margins(estimates[:2000], scores[:2000], list(map(str, range(2000))), scale)
    assert below[0] > above[0] and above[1] > below[1]
    errors = scores - estimates
    covered = (-np.interp(estimates, [0, 27], below) <= errors) & (errors <= np.interp(estimates, [0, 27], above))
    bands = scale.band_index(scores[2000:])
    assert min(covered[2000:][bands == band].mean() for band in range(5)) > 0.8
    constant = np.abs(errors) <= conformal_margin(errors, range(4000))
    assert constant[2000:][bands == 4].mean() < 0.6


def test_the_error_of_change_leaves_out_what_a_persons_visits_share():
    random = np.random.default_rng(0)
    errors = np.repeat(random.normal(0, 4, 500), 2) + random.normal(0, 1, 1000)
    visits = [Interview([], person=str(row // 2), visit_number=row % 2 + 1, score=0.0) for row in range(1000)]
    assert error_of_change(visits, errors) == (pytest.approx(1.645 * 2**0.5, rel=0.1), 500)
    strangers = [replace(visit, person=str(row)) for row, visit in enumerate(visits)]
    assert error_of_change(strangers, errors) == (pytest.approx(1.645 * 34**0.5, rel=0.1), 0)
    assert error_of_change(visits[:16], errors[:16]) == (None, 0)


@pytest.mark.parametrize(
    ("low", "high", "p_positive", "band", "expected"),
    [
        (5, 14, 0.3, 2, False),
        (5, 14, 0.7, 1, False),
        (2, 9, 0.7, 1, True),
        (10, 20, 0.3, 2, True),
        (5, 14, 0.7, 3, True),
    ],
)
def test_stages_disagree_only_beyond_the_interval(low, high, p_positive, band, expected):
    assert stages_disagree(SCALES["phq9"], low, high, p_positive, np.eye(5)[band]) == expected
