import json
import re
import shutil

import pytest
from datasets import load_dataset
from huggingface_hub import ModelCard, constants

from datasets_dsg import prepare
from tests.support.corpora import write_cmdc
from tests.support.helpers import ROOT, dsg, finish, read_csv, start, write
from tests.support.hub_api import HubStandIn


@pytest.fixture
def hub(monkeypatch, run):
    with HubStandIn() as running:
        monkeypatch.setattr(constants, "ENDPOINT", running.address)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", "no-token-file")
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        yield running


def test_a_pushed_model_is_private_whole_and_runs_its_card_without_the_package(hub, own_run, tmp_path):
    write(own_run / "model/notes.txt", "Ann said...")
    shutil.copy(own_run / "predictions.csv", own_run / "model")
    dsg("push", own_run / "model", "me/model")
    assert hub.repos["me/model"]["private"]
    assert {name for name in hub.repos["me/model"]["files"] if not name.endswith(".py")} == {
        "README.md", "config.json", "processor_config.json", "model.safetensors", "baselines.safetensors",
    }  # fmt: skip

    folder = hub.download("me/model", tmp_path / "downloaded")
    card = ModelCard.load(folder / "README.md")
    results = json.loads((own_run / "metrics.json").read_text())["metrics"]
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["mae"] == round(
        results["mae"]["value"], 4
    )
    assert "SIMULATED" in card.text and "openai:stand-in" in card.text and "| female" in card.text
    snippet = re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1]
    snippet = snippet.replace("me/model", str(folder)).replace("path/to/data", str(own_run / "data"))
    uninstalled = "import sys; sys.modules.update(dict.fromkeys(['dsg', 'datasets_dsg', 'modeling_dsg']))\n"
    printed = finish(start("-c", uninstalled + snippet.replace('"train"', '"test"')))
    expected = [
        float(row[name]) for name in ("prediction", "low", "high") for row in read_csv(own_run / "predictions.csv")[:2]
    ]
    assert list(map(float, re.findall(r"[\d.]+", printed.splitlines()[-1]))) == pytest.approx(expected, abs=1e-4)


def test_a_public_repository_needs_the_flag(hub, run):
    hub.repos["me/open"] = {"private": False, "files": {}}
    assert "is public" in dsg("push", run / "model", "me/open", fails=True) and not hub.repos["me/open"]["files"]
    dsg("push", run / "model", "me/open", "--public")
    assert hub.repos["me/open"]["files"]
    assert "neither" in dsg("push", run, "me/whole-run", fails=True)


def test_training_checks_the_target_first_and_pushes_after(hub, run, tmp_path, monkeypatch):
    hub.repos["me/open"] = {"private": False, "files": {}}
    arguments = ["train", run / "data", "--out", tmp_path / "model", "--preset", "tiny", "--epochs", 1, "--push-to-hub"]
    assert "is public" in dsg(*arguments, "me/open", fails=True)
    with monkeypatch.context() as without_token:
        without_token.delenv("HF_TOKEN")
        assert "needs a Hugging Face token" in dsg(*arguments, "me/new", fails=True)
    assert not list(tmp_path.iterdir())
    dsg(*arguments, "me/new")
    assert b"model-index" in hub.repos["me/new"]["files"]["README.md"]


def test_real_rows_need_their_own_flag_and_licensed_rows_stay_private(hub, run, tmp_path):
    dsg("push", run / "data", "me/simulated")
    for score in (3, 4):
        prepare(write(tmp_path / "table.csv", f"id,split,phq8,text\na,train,{score},hi"), tmp_path / "data")
        assert "--real-data" in dsg("push", tmp_path / "data", "me/real", fails=True)
        dsg("push", tmp_path / "data", "me/real", "--real-data")
    assert len(hub.repos["me/real"]["files"]) == 2 and hub.repos["me/real"]["private"]
    assert load_dataset(str(hub.download("me/real", tmp_path / "downloaded")))["train"]["score"] == [4]

    prepare(write_cmdc(tmp_path / "cmdc"), tmp_path / "licensed")
    assert "never pushed publicly" in dsg(
        "push", tmp_path / "licensed", "me/cmdc", "--real-data", "--public", fails=True
    )
    assert "me/cmdc" not in hub.repos


@pytest.mark.parametrize("name", ["dsg-edaic", "dsg-cmdc"])
def test_the_unmade_models_cards_claim_no_result(name):
    card = ModelCard.load(ROOT / "model_cards" / f"{name}.md")
    assert card.data.eval_results is None and "No trained weights exist" in card.text
