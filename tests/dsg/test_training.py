"""`dsg train`, and the folder that it writes."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from accelerate.tracking import GeneralTracker
from datasets import DatasetDict, load_dataset
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoProcessor, Trainer, TrainingArguments, pipeline

import dsg.pipeline as _registers  # noqa: F401
from datasets_dsg import prepare, simulate_study
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Turn
from dsg.checkpoint import Checkpoint, SummarizedDataset, fold_folder, read_record
from dsg.checkpoint.examples import attach_embedder
from dsg.training import job, loop
from dsg.training.job import TrainingJob
from dsg.training.options import TrainOptions
from modeling_dsg import DsgError
from modeling_dsg.losses import ccc_loss
from tests.support.helpers import EMBEDDER, dsg, read_csv, served_by, write

NARROW = {"hidden_size": 16, "intermediate_size": 16}
SMALL = ["--preset", "tiny", "--config", *(f"{name}={size}" for name, size in NARROW.items())]
QUICK = [*SMALL, "--epochs", 1]
OPTIONS = TrainOptions(EMBEDDER, epochs=1, config=NARROW)


def weights(model):
    return load_file(model / "model.safetensors")


@pytest.fixture(scope="module")
def data(run):
    return run / "data"


@pytest.fixture(scope="module")
def dataset(data):
    return SummarizedDataset.read(data)


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "model"
    dsg("train", data, "--out", out, *QUICK)
    return out


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


@pytest.fixture(scope="module")
def other_data(tmp_path_factory, steady_server):
    root = tmp_path_factory.mktemp("other")
    prepare(simulate_study(root / "study", 20, seed=7), root / "data")
    dsg("summarize", root / "data", *served_by(steady_server))
    return root / "data"


def train_on(interviews, dataset, out, **options):
    manifest = replace(dataset.manifest, scale=interviews[0].scale)
    TrainingJob(SummarizedDataset(manifest, interviews), replace(OPTIONS, **options)).run(out)
    return Checkpoint.load(out)


def test_a_stopped_training_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    arguments = ["train", data, *SMALL, "--recipe", "paper", "--epochs", 3, "--out"]
    dsg(*arguments, tmp_path / "whole")
    save_state = loop.save_state

    def save_and_stop(path, *state):
        save_state(path, *state)
        if path.stem == "severity":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(loop, "save_state", save_and_stop)
        dsg(*arguments, tmp_path / "stopped", fails=True)
    (state,) = tmp_path.glob("stopped.unfinished/*/checkpoints/severity.safetensors")
    assert not (tmp_path / "stopped").exists() and load_file(state)["progress/epoch"] == 1
    (state.parents[1] / "model/curves.jsonl").unlink()

    dsg(*arguments, tmp_path / "stopped")
    torch.testing.assert_close(weights(tmp_path / "stopped"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert "screening" not in (tmp_path / "stopped/curves.jsonl").read_text()
    assert not (tmp_path / "stopped.unfinished").exists()


def test_a_finished_model_is_never_overwritten_unasked(data, model, tmp_path):
    arguments, before = ["train", data, *QUICK, "--out"], (model / "model.safetensors").read_bytes()
    assert "already holds" in dsg(*arguments, model)
    assert "--overwrite" in dsg(*arguments, model, "--seed", 1, fails=True)
    assert "not a DSG model" in dsg(*arguments, write(tmp_path / "mine/a.txt", "").parent, "--overwrite", fails=True)
    for mistake in (["--config", "hidden_size=wide"], ["--config", "use_vidoe=false"], ["--report-to", "nothing"]):
        assert mistake[0] in dsg(*arguments, model, "--overwrite", "--seed", 1, *mistake, fails=True)
    assert (model / "model.safetensors").read_bytes() == before


def test_overwriting_replaces_the_model_and_keeps_notes_and_data(data, model):
    notes, inside = write(model / "notes.txt", "Mine."), shutil.copytree(data, model / "data")
    dsg("train", inside, *QUICK, "--out", model, "--overwrite", "--seed", 1)
    assert read_record(model).seed == 1 and notes.read_text() == "Mine."
    assert len(SummarizedDataset.read(inside).interviews) == 60


def test_a_second_training_into_one_folder_is_refused(data, tmp_path):
    with OutputFolder(tmp_path / "model"):
        assert "Another DSG command" in dsg("train", data, *QUICK, "--out", tmp_path / "model", fails=True)
    assert not list(tmp_path.iterdir())


def test_the_digest_follows_the_precision_and_the_method(dataset, monkeypatch):
    digests = {TrainingJob(dataset, replace(OPTIONS, mixed_precision=name)).digest for name in (None, "no", "bf16")}
    monkeypatch.setattr(job, "VERSION", job.VERSION + 1)
    assert len(digests | {TrainingJob(dataset, OPTIONS).digest}) == 3


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


def double(path):
    save_file({name: 2 * values for name, values in load_file(path).items()}, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", truncate),
        ("model.safetensors", double),
        ("baselines.safetensors", truncate),
        ("processor_config.json", truncate),
        ("processor_config.json", lambda path: path.unlink()),
        ("trained-interviews.json", truncate),
    ],
)
def test_a_damaged_model_is_refused_and_does_not_count_as_done(name, damage, dataset, model):
    training = TrainingJob(dataset, OPTIONS)
    assert training.is_done(model)
    damage(model / name)
    with pytest.raises(DsgError, match="Copy or train"):
        Checkpoint.load(model)
    assert not training.is_done(model)


def test_training_again_mends_a_damaged_model(data, trained, model):
    truncate(model / "model.safetensors")
    dsg("train", data, *QUICK, "--out", model)
    assert Checkpoint.load(model).model.digest_weights() == Checkpoint.load(trained).model.digest_weights()


def test_trained_interviews_are_recognised_under_other_ids_and_layouts(dataset, trained):
    checkpoint = Checkpoint.load(trained)
    for interview in dataset.interviews:
        copied = replace(interview, id="x", person="x", score=1.0, turns=[Turn("  ".join(interview.texts).upper())])
        assert checkpoint.role_of(copied) == (None if interview.split == "test" else "trained")
        assert interview.id not in (trained / "trained-interviews.json").read_text()


def test_a_model_of_six_people_gives_no_score(dataset, tmp_path):
    checkpoint = train_on(
        [replace(interview, split="train") for interview in dataset.interviews[:6]], dataset, tmp_path / "model"
    )
    (prediction,) = checkpoint.predict(dataset.interviews[:1])
    assert prediction.no_score_reasons == ["too_few_people"] and prediction.low is None


def test_folds_keep_a_person_together_and_share_the_cross_validations_verdict(dataset, tmp_path):
    visits = [
        replace(interview, person=str(row // 2), split="train") for row, interview in enumerate(dataset.interviews[:24])
    ]
    train_on(visits, dataset, tmp_path / "model", cv=2)
    errors = []
    for checkpoint in (Checkpoint.load(fold_folder(tmp_path / "model", fold)) for fold in (1, 2)):
        tested = [visit for visit in visits if checkpoint.role_of(visit) is None]
        assert (len(tested), len({visit.person for visit in tested})) == (12, 6)
        errors += [
            abs(predicted.score - visit.score)
            for predicted, visit in zip(checkpoint.predict(tested), tested, strict=True)
        ]
    assert checkpoint.record.held_out.mae == pytest.approx(sum(errors) / 24, abs=1e-4)
    assert read_record(tmp_path / "model").change_people == 12
    train_on(visits, dataset, tmp_path / "model")
    assert not (tmp_path / "model/folds").exists()


def test_a_diagnosis_is_estimated_as_a_probability(dataset, tmp_path):
    interviews = [
        replace(interview, scale="diagnosis", score=float(interview.score >= 7)) for interview in dataset.interviews
    ]
    predictions = train_on(interviews, dataset, tmp_path / "model").predict(interviews)
    for predicted in predictions:
        assert (
            predicted.score == pytest.approx(predicted.p_positive, abs=1e-6)
            and predicted.band == ("no", "yes")[predicted.score >= 0.5]
        )
        assert (predicted.low, predicted.band_probabilities, predicted.stages_disagree) == (None, None, False)
        assert "zero_shot" not in predicted.baselines
    assert (
        sum((predicted.band == "yes") == row.score for predicted, row in zip(predictions, interviews, strict=True)) > 45
    )


def test_findings_from_another_finder_count_as_missing(dataset, trained):
    interview = dataset.interviews[0]
    other = replace(interview, findings=replace(interview.findings, found_by="{}"))
    usual, changed, absent = Checkpoint.load(trained).predict([interview, other, replace(interview, findings=None)])
    assert "findings" in usual.contributions and changed.missing_inputs == ["findings"]
    assert (changed.score, changed.low) == pytest.approx((absent.score, absent.low)) and changed.low is not None


def test_from_adapts_a_model_to_new_people(data, other_data, dataset, trained, tmp_path):
    dsg("train", other_data, "--from", trained, "--out", tmp_path / "adapted", "--epochs", 1)
    start, adapted = Checkpoint.load(trained), Checkpoint.load(tmp_path / "adapted")
    local = [interview for interview in SummarizedDataset.read(other_data).interviews if interview.split != "test"]
    assert adapted.record.adapted_from == start.model.digest_weights() != adapted.model.digest_weights()
    assert adapted.record.held_out.people == len(local) and adapted.model.config.margins != start.model.config.margins
    earlier = next(interview for interview in dataset.interviews if interview.split == "train")
    assert adapted.role_of(earlier) == adapted.role_of(local[0]) == "trained"

    arguments = ["--from", trained, "--out", tmp_path / "refused"]
    assert "was trained on 48 of these" in dsg("train", data, *arguments, fails=True)
    assert "keeps that model's recipe" in dsg("train", other_data, *arguments, "--recipe", "paper", fails=True)
    assert "would be lost" in dsg("train", other_data, *arguments[:3], trained, "--overwrite", fails=True)
    assert not (tmp_path / "refused").exists()


def test_what_trainer_saves_loads_in_the_pipeline_without_the_old_interval(
    data, other_data, trained, steady_server, tmp_path
):
    model, processor = AutoModel.from_pretrained(trained), AutoProcessor.from_pretrained(trained)
    rows = load_dataset(str(data), split="train").take(12)
    settings = {"num_train_epochs": 8, "learning_rate": 1e-2, "save_strategy": "no", "disable_tqdm": True}
    arguments = TrainingArguments(tmp_path / "work", remove_unused_columns=False, use_cpu=True, **settings)
    trainer = Trainer(model, arguments, processor.collate, rows)
    before = trainer.predict(rows)
    assert before.predictions.shape == (len(rows),) and model(**processor(rows)).low.isfinite().all()
    trainer.train()
    assert trainer.predict(rows).metrics["test_loss"] < before.metrics["test_loss"]
    assert model.eval()(**processor(rows)).low.isnan().all()
    trainer.save_model(tmp_path / "tuned")

    assessment = pipeline("depression-assessment", model=str(tmp_path / "tuned"))(
        rows[0], llm="openai:stand-in", base_url=steady_server.url
    )
    assert assessment["prediction"] == pytest.approx(model(**processor(rows[0])).score.item(), abs=1e-4)
    assert assessment["low"] is None and read_record(tmp_path / "tuned").held_out is None
    adapting = ["--from", tmp_path / "tuned", "--out", tmp_path / "sized", "--epochs", 1]
    assert "was trained on some of these" in dsg("train", data, *adapting, fails=True)
    dsg("train", other_data, *adapting)
    assert Checkpoint.load(tmp_path / "sized").model.config.margins


def test_saving_keeps_the_interval_only_while_the_weights_are_the_same(trained, tmp_path):
    model = AutoModel.from_pretrained(trained)
    for name, change in {"same": 0, "changed": 1}.items():
        model.blend.intercept += change
        model.save_pretrained(tmp_path / name)
        assert bool(json.loads((tmp_path / name / "config.json").read_text())["margins"]) == (name == "same")
        assert Checkpoint.load(tmp_path / name).record.population.people == 48


def test_trainers_default_of_dropping_columns_gets_a_remedy(trained):
    with pytest.raises(DsgError, match="remove_unused_columns=False"):
        AutoProcessor.from_pretrained(trained).collate([{"text": ["Fine."]}])


@pytest.mark.parametrize("blended", [False, True])
def test_trainer_trains_a_new_model_once_it_is_scaled(blended, data, trained, tmp_path):
    processor, rows = AutoProcessor.from_pretrained(trained), load_dataset(str(data), split="train")
    rows = rows.map(lambda row: {"score": row["score"] / 2})
    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.from_pretrained(trained, use_blend=blended, num_members=1))
    settings = {"num_train_epochs": 4, "learning_rate": 1e-2, "save_strategy": "no", "disable_tqdm": True}
    arguments = TrainingArguments(tmp_path, remove_unused_columns=False, use_cpu=True, **settings)
    attach_embedder(processor)
    with pytest.raises(DsgError, match="fit_scalers"):
        Trainer(model, arguments, processor.collate, rows).train()
    model.fit_scalers(**processor.collate(rows))
    trainer = Trainer(model, arguments, processor.collate, rows, processing_class=processor)
    trainer.train()
    trainer.save_model()
    model, processor = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    attach_embedder(processor)
    assert ccc_loss(model(**processor(rows)).score, torch.tensor(list(rows["score"]))) < 0.4


def test_a_mapped_dataset_trains_and_is_tested(data, tmp_path):
    splits = load_dataset(str(data))
    for name, factor in {"halved": 0.5, "same": 1}.items():
        splits.map(lambda row, factor=factor: {"score": row["score"] * factor}).save_to_disk(tmp_path / name)
    dsg("train", tmp_path / "halved", "--out", tmp_path / "model", *QUICK)
    dsg("evaluate", tmp_path / "model", tmp_path / "halved", "--out", tmp_path / "results")
    scores = [float(row["score"]) for row in read_csv(tmp_path / "results/predictions.csv")]
    assert scores == [score / 2 for score in splits["test"]["score"]]
    assert "--overwrite" in dsg("train", tmp_path / "same", "--out", tmp_path / "model", *QUICK, fails=True)
    splits["test"].to_parquet(tmp_path / "parquet/test.parquet")
    splits["test"].save_to_disk(tmp_path / "one")
    assert [len(SummarizedDataset.read(tmp_path / name).in_split("test")) for name in ("parquet", "one")] == [12, 12]
    with pytest.raises(DsgError, match="in two splits"):
        SummarizedDataset.read(DatasetDict(train=splits["train"], test=splits["train"]))
    with pytest.raises(DsgError, match="lacks one of DSG's columns"):
        SummarizedDataset.read(splits.remove_columns("questions"))


class RisingSteps(GeneralTracker):
    """Like W&B, it drops what is logged at an earlier step."""

    name, requires_logging_directory, tracker = "rising", False, None

    def __init__(self):
        super().__init__()
        self.step, self.curves = 0, {}

    def store_init_configuration(self, values):
        self.settings = values

    def log(self, values, step=None):
        for name, value in values.items() if step >= self.step else ():
            self.curves.setdefault(name, []).append(value)
        self.step = max(step, self.step)


def test_a_tracker_gets_the_settings_and_every_curve(dataset, tmp_path):
    tracker = RisingSteps()
    train_on(
        dataset.interviews, dataset, tmp_path / "model", epochs=2, learning_rate=0.01, batch_size=8, report_to=[tracker]
    )
    assert (tracker.settings["batch_size"], tracker.settings["hidden_size"]) == (8, "16")
    assert tracker.curves["score-5/learning_rate"] == [0.01, 0.01]
    assert [len(curve) for name, curve in tracker.curves.items() if name.endswith("/validation_loss")] == [2] * 15
    assert (
        TrainOptions.like(read_record(tmp_path / "model")).resolve("table") == read_record(tmp_path / "model").settings
    )
