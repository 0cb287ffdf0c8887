"""A user's network, the rivals, and the benchmark that sets them side by side."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from datasets import load_dataset
from transformers import AutoModel, AutoProcessor, pipeline

import dsg.pipeline as _registers  # noqa: F401
from datasets_dsg import simulate_study
from datasets_dsg.record import Steps
from dsg.baselines import RIVALS
from dsg.checkpoint import Checkpoint, SummarizedDataset, estimate_scores, read_record
from dsg.checkpoint.examples import Examples
from dsg.evaluation.benchmark import Benchmark
from dsg.evaluation.paper import PUBLISHED
from dsg.training import components
from dsg.training.job import TrainingJob
from dsg.training.options import TrainOptions
from modeling_dsg import Architecture, DsgConfig, DsgError, DsgModel, fusion
from modeling_dsg.inputs import Padded, Ragged
from tests.released import unpack
from tests.support.examples import correlation, new_fit, random_examples
from tests.support.helpers import EMBEDDER, ROOT, dsg, finish, served_by, start, write
from tests.support.hub_api import serving_hub

NETWORKS = ["avec2019", "bilstm", "mult", "cubemlp", "emotion-prompt"]
QUICK = ["--preset", "tiny", "--epochs", 1]
MINE = ["--architecture", "my_fusion:GatedFusion"]
# It would load wrongly if its constructor's work were thrown away, and leaves a trace when it is imported.
UNUSUAL = """
import os, torch
from helpers.sizes import FACTOR
os.environ["IMPORTED"] = "yes"

class Net(torch.nn.Module):
    def __init__(self, config, outputs, shift=0.0):
        super().__init__()
        self.linear, self.plain = torch.nn.Linear(config.text_size, outputs, bias=False), torch.full((1,), shift)
        torch.nn.init.constant_(self.linear.weight, 0.25)
        self.register_buffer("unsaved", torch.full((1,), FACTOR), persistent=False)

    def forward(self, inputs, summary):
        return self.linear(inputs.text.means()) * self.unsaved + self.plain
"""


def example_of_the_manual():
    return re.search(r"```python\n(# my_fusion\.py.*?)```", (ROOT / "docs/benchmark.md").read_text("utf-8"), re.S)[1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"), "0.2.0") / "run/data"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "my_fusion.py", example_of_the_manual())
    return tmp_path


@pytest.mark.parametrize("modality", ["text", "audio", "video"])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_rival_learns_a_signal_planted_in_each_modality(network, modality):
    examples, tested = (random_examples(72, signal=[modality], seed=seed) for seed in (0, 1))
    sizes = {"video_size": 2, "hidden_size": 32}
    model = new_fit(examples, "paper", 10, network=network, stages=["score"], **sizes).run().model
    assert correlation(estimate_scores(model, tested), tested) > 0.6


def test_item_ratings_learns_from_the_ratings_alone():
    def planted(seed):
        examples = random_examples(72, seed=seed)
        logits = examples.inputs.ratings.values.log()
        logits[..., 3] += torch.tensor(examples.scores).float()[:, None] / 5
        ratings = Padded(logits.softmax(2), examples.inputs.ratings.mask)
        return Examples(examples.interviews, replace(examples.inputs, ratings=ratings))

    model, tested = new_fit(planted(0), "paper", 5, network="item-ratings", stages=["score"]).run().model, planted(1)
    assert correlation(estimate_scores(model, tested), tested) > 0.8
    assert torch.equal(model(**tested.inputs).score, model(**tested.inputs.without(["text", "audio"])).score)


@pytest.mark.parametrize("network", [*NETWORKS, "item-ratings"])
def test_a_rival_scores_an_interview_the_same_in_any_batch_and_after_saving(network, tmp_path):
    examples = random_examples(6)
    audio = Ragged([steps[: row % 3] for row, steps in enumerate(examples.inputs.audio.rows)])
    inputs, model = replace(examples.inputs, audio=audio), new_fit(examples, "paper", 1, network=network).run().model
    alone = torch.cat([model.estimate(row).network_score for row in inputs.batches(1)])
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    torch.testing.assert_close(loaded.estimate(inputs).network_score, alone, atol=1e-4, rtol=1e-4)


def test_the_manuals_network_trains_and_runs_only_with_its_code(project, data):
    dsg("train", data, "--out", "model", *QUICK, *MINE, "--config", "width=8")
    record, card = read_record(Path("model")), Path("model/README.md").read_text()
    assert record.architecture == "my_fusion:GatedFusion" and "GatedFusion" in card
    assert "already holds" in dsg("train", data, "--out", "model", *QUICK, *MINE, "--config", "width=8")

    evaluate = ["evaluate", "model", data, "--out", "results"]
    assert "--trust-remote-code" in dsg(*evaluate, fails=True)
    dsg(*evaluate, *MINE)
    predictions = pd.read_csv("results/predictions.csv")
    assert predictions.low.notna().all() and "GatedFusion" in Path("results/methods.md").read_text()

    write(project / "my_fusion.py", example_of_the_manual().replace("softmax", "log_softmax"))
    assert "other code" in dsg(*evaluate, *MINE, fails=True)
    assert "--overwrite" in dsg("train", data, "--out", "model", *QUICK, *MINE, "--config", "width=8", fails=True)
    dsg(*evaluate, "--trust-remote-code")
    pd.testing.assert_frame_equal(pd.read_csv("results/predictions.csv"), predictions)

    with serving_hub(project / "hub") as hub:
        dsg("push", "model", "me/fusion")
        assert "architecture/my_fusion.py" in hub.repos["me/fusion"].files
        assert Checkpoint.load("me/fusion", trust_remote_code=True).record == record
    shutil.copy("my_fusion.py", "model/architecture")
    assert "was edited" in dsg(*evaluate, "--trust-remote-code", fails=True)


def test_a_rivals_checkpoint_needs_no_flag_and_runs_without_the_package(data, tmp_path):
    dsg("train", data, "--out", tmp_path / "model", *QUICK, "--architecture", "avec2019", "--recipe", "paper")
    checkpoint, rows = Checkpoint.load(tmp_path / "model"), load_dataset(str(data), split="test")[:1]
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['dsg', 'datasets_dsg', 'modeling_dsg']))\n"
        "import datasets, transformers\n"
        "model, processor = (kind.from_pretrained(sys.argv[1], trust_remote_code=True)\n"
        "    for kind in (transformers.AutoModel, transformers.AutoProcessor))\n"
        "print(model(**processor(datasets.load_dataset(sys.argv[2], split='test')[:1])).score.item())"
    )
    printed = finish(start("-c", script, tmp_path / "model", data))
    expected = checkpoint.model(**AutoProcessor.from_pretrained(tmp_path / "model")(rows)).score.item()
    assert float(printed.split()[-1]) == pytest.approx(expected, abs=1e-4)


def test_a_networks_helpers_and_constructor_are_kept_and_nothing_runs_unasked(project, monkeypatch):
    write(project / "code/unusual.py", UNUSUAL)
    write(project / "code/helpers/__init__.py", "")
    write(project / "code/helpers/sizes.py", "FACTOR = 2.0")
    write(project / "code/unrelated.py", "")
    monkeypatch.setenv("IMPORTED", "no")
    architecture = Architecture.named("code/unusual.py:Net")
    assert list(architecture.sources) == ["helpers/__init__.py", "helpers/sizes.py", "unusual.py"]
    config = DsgConfig(text_size=2, stages=["score"], network_options={"shift": 3.0})
    DsgModel(config, architecture).save_pretrained("model")

    monkeypatch.setenv("IMPORTED", "no")
    with pytest.raises(DsgError, match="needs its code"):
        AutoModel.from_pretrained("model")
    assert os.environ["IMPORTED"] == "no"
    for permission in ({"architecture": "code/unusual.py:Net"}, {"trust_remote_code": True}):
        assert AutoModel.from_pretrained("model", **permission)(torch.ones(1, 1, 2)).score.item() == 4

    write(project / "code/helpers/sizes.py", "FACTOR = 3.0")
    with pytest.raises(DsgError, match="other code"):
        AutoModel.from_pretrained("model", architecture="code/unusual.py:Net")


def test_a_config_cannot_name_a_file_outside_its_folder():
    with pytest.raises(DsgError, match="plain names"):
        DsgConfig(network={"entry": "a:B", "files": {"../secret.py": ""}})


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("mlut", "choose one of: dsg, avec2019"),
        ("zero-shot", "nothing to train"),
        ("nowhere:Net", "was not found"),
        ("nowhere.py:Net", "does not exist"),
        ("my_fusion:Other", "no class Other"),
        ("broken:Net", "SyntaxError"),
        ("plain:Net", r"Class\(config, outputs\)"),
    ],
)
def test_a_mistaken_architecture_gets_a_remedy(name, remedy, project):
    write(project / "broken.py", "class Net(:")
    write(project / "plain.py", "import torch\nclass Net(torch.nn.Module):\n    def __init__(self): ...")
    with pytest.raises(DsgError, match=remedy):
        components.load_architecture(name)


def test_an_edit_to_dsgs_network_trains_again_and_refuses_the_old_weights(data, tmp_path, monkeypatch):
    job = TrainingJob(SummarizedDataset.read(data), TrainOptions(EMBEDDER))
    before, edited = job.digest, shutil.copytree(ROOT / "modeling_dsg", tmp_path / "edited")
    write(edited / "fusion.py", (edited / "fusion.py").read_text().replace(".sigmoid()", ".tanh()"))
    monkeypatch.setattr("modeling_dsg.__file__", str(edited / "__init__.py"))
    assert job.digest != before

    with monkeypatch.context() as patch:
        patch.setattr(fusion, "sinusoids", lambda length, width, device: torch.zeros(length, width))
        new_fit(random_examples(12), epochs=1).run().model.save_pretrained(tmp_path / "model")
    with pytest.raises(DsgError, match="trained with other code"):
        AutoModel.from_pretrained(tmp_path / "model")

    released = shutil.copytree(data.parent / "model", tmp_path / "released")
    Checkpoint.load(released)
    shutil.copy(edited / "fusion.py", released)
    with pytest.raises(DsgError, match="trained with other code"):
        Checkpoint.load(released)


def test_the_benchmark_gives_a_users_network_its_row_and_resumes(project, data):
    arguments = ["benchmark", data, "--out", "table", *QUICK, "--seeds", 2, "--cv", 2, *MINE, "--config", "width=8"]
    printed, table = dsg(*arguments), pd.read_csv("table/benchmark.csv", index_col="system")
    assert set(table.index) == {"dsg", *RIVALS, "my_fusion:GatedFusion"}
    assert ((table.mae_low < table.mae) & (table.mae < table.mae_high)).all()
    assert table.mae_minus_dsg[1:].tolist() == pytest.approx(list(table.mae[1:] - table.mae["dsg"]), abs=1e-4)
    assert "SIMULATED" in printed and "reimplementations" in printed and "quoted" not in printed

    shared = Path("table/benchmark.json").read_text()
    assert json.loads(shared)["systems"]["mult"]["metrics"]["mae"]["value"] == pytest.approx(table.mae["mult"], 1e-4)
    for interview in SummarizedDataset.read(data).interviews:
        assert not any(secret in shared for secret in (interview.id, max(interview.texts, key=len), str(project)))

    finished = {path: path.stat().st_mtime_ns for path in Path("table/fits").iterdir()}
    write(project / "my_fusion.py", example_of_the_manual().replace("softmax", "log_softmax"))
    dsg(*arguments)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    # Three rates and two seeds in each fold, for the edited network alone.
    assert len(list(Path("table/fits").iterdir())) == len(finished) + 10


def test_tested_labels_decide_nothing_and_published_rows_are_marked_as_quoted(data, tmp_path):
    dataset, chosen = SummarizedDataset.read(data), []
    flipped = [replace(row, score=20 - row.score) if row.split == "test" else row for row in dataset.interviews]
    for corpus, interviews in (("edaic", dataset.interviews), ("cmdc", flipped)):
        changed = SummarizedDataset(replace(dataset.manifest, corpus=corpus), interviews)
        options = TrainOptions(EMBEDDER, epochs=3, config={"hidden_size": 8})
        table = Benchmark(changed, options, ["item-ratings"]).run(tmp_path / corpus, [0])
        assert all(f"| {name} (quoted)" in table for name in PUBLISHED[corpus])
        systems = json.loads((tmp_path / corpus / "benchmark.json").read_text())["systems"]
        chosen.append([systems[name]["tuned"] for name in ("dsg", "item-ratings")])
    assert chosen[0] == chosen[1]


def test_a_run_with_a_users_network_reports_and_follows_an_edit(project, steady_server):
    interview = simulate_study(project / "study", 20) / "simulated-001"
    arguments = ["run", "study", "--out", "run", *QUICK, *MINE, *served_by(steady_server)]
    dsg(*arguments)
    assess = ["assess", interview, "--model", "run/model", "--out", "reports", *served_by(steady_server)]
    assert "--trust-remote-code" in dsg(*assess, fails=True)
    dsg(*assess, *MINE)
    assessed = pipeline("depression-assessment", model="run/model", trust_remote_code=True)(
        str(interview), llm="openai:stand-in", base_url=steady_server.url
    )
    report = json.loads(Path("reports/simulated-001.json").read_text())
    assert assessed["model"] == report["model"] and assessed["prediction"] == report["prediction"]

    assert "up to date" in dsg(*arguments) and not Path("run/earlier-models").exists()
    write(project / "my_fusion.py", example_of_the_manual().replace("softmax", "log_softmax"))
    assert "The earlier model is kept" in dsg(*arguments)
    table = dsg("ablate", "run/data", "--out", "ablations", *QUICK, *MINE, "--seeds", 1)
    assert "GatedFusion" in table and "Table 3" in table and "Table 4" not in table


def test_a_network_that_divides_by_zero_steps_gives_no_false_number(project, data):
    write(project / "my_fusion.py", example_of_the_manual().replace(".clamp(min=1)", ""))
    dsg("train", data, "--out", "model", *QUICK, *MINE)
    checkpoint, interview = Checkpoint.load("model", trust_remote_code=True), SummarizedDataset.read(data).interviews[0]
    (prediction,) = checkpoint.predict([interview])
    assert "summaries" in prediction.contributions and "text" not in prediction.contributions
    with pytest.raises(DsgError, match="gave no number"):
        checkpoint.predict([replace(interview, audio=Steps())])

    write(project / "my_fusion.py", example_of_the_manual().replace("total / mask", "total / 0 / mask"))
    printed = dsg("benchmark", data, "--out", "table", *QUICK, *MINE, "--systems", "dsg", "--seeds", 1, fails=True)
    assert "my_fusion:GatedFusion is not a number at any learning rate" in printed
