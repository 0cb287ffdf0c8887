import json
import re
import shutil

import pytest
from datasets import load_dataset
from huggingface_hub import ModelCard
from transformers import AutoModel, pipeline

import dsg.pipeline as _registers_the_pipeline  # noqa: F401
from datasets_dsg import prepare
from dsg.hub.card import write_card
from modeling_dsg import DsgError
from tests.released import unpack
from tests.support.corpora import write_cmdc
from tests.support.helpers import ROOT, dsg, finish, read_csv, served_by, start, write
from tests.support.hub_api import Repository, serving_hub


@pytest.fixture
def hub(tmp_path_factory):
    with serving_hub(tmp_path_factory.mktemp("hub")) as running:
        yield running


def test_a_pushed_model_is_private_whole_and_runs_its_card_without_the_package(hub, copied_run):
    write(copied_run / "model/notes.txt", "Ann said...")
    shutil.copy(copied_run / "predictions.csv", copied_run / "model")
    assert (copied_run / "model/trained-interviews.json").exists()
    dsg("push", copied_run / "model", "me/model")
    repo = hub.repos["me/model"]
    assert repo.private and {name for name in repo.files if not name.endswith(".py")} == {
        "README.md", "config.json", "processor_config.json", "model.safetensors", "baselines.safetensors",
    }  # fmt: skip

    card, results = ModelCard(repo.files["README.md"].decode()), json.loads((copied_run / "metrics.json").read_text())
    listed = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert listed["mae"] == round(results["metrics"]["mae"]["value"], 4)
    assert listed["network_share"] == round(results["network_share"], 4)
    assert all(text in card.text for text in ("SIMULATED", "openai:stand-in", "| female", "The networks alone"))
    snippet = re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1].replace(
        "path/to/data", str(copied_run / "data")
    )
    uninstalled = "import sys; sys.modules.update(dict.fromkeys(['dsg', 'datasets_dsg', 'modeling_dsg']))\n"
    printed = finish(start("-c", uninstalled + snippet.replace('"train"', '"test"')))
    rows = read_csv(copied_run / "predictions.csv")[:2]
    expected = [float(row[name]) for name in ("prediction", "low", "high") for row in rows]
    assert list(map(float, re.findall(r"[\d.]+", printed.splitlines()[-1]))) == pytest.approx(expected, abs=1e-4)


def test_the_pipeline_loads_a_model_by_name_from_an_empty_cache(hub, run, study, steady_server):
    dsg("push", run / "model", "me/model")
    row = read_csv(run / "predictions.csv")[0]
    assess = pipeline("depression-assessment", model="me/model")
    report = assess(str(study / row["id"]), llm="openai:stand-in", base_url=steady_server.url)
    assert report["prediction"] == pytest.approx(float(row["prediction"]), abs=1e-3)


def test_assess_and_evaluate_take_the_newest_push_or_a_revision(hub, run, study, steady_server, tmp_path):
    def assessed(*options):
        out = tmp_path / f"reports-{len(list(tmp_path.iterdir()))}"
        dsg("assess", study / row["id"], "--model", "me/model", "--out", out, *served_by(steady_server), *options)
        return json.loads((out / f"{row['id']}.json").read_bytes())["model"]["recipe"]

    row = read_csv(run / "predictions.csv")[0]
    dsg("push", run / "model", "me/model")
    first = hub.repos["me/model"].head
    assert assessed() == "default"
    training = ["--preset", "tiny", "--epochs", 1, "--recipe", "paper", "--config", "hidden_size=8"]
    dsg("train", run / "data", "--out", tmp_path / "model", *training, "--push-to-hub", "me/model")
    assert b"model-index" in hub.repos["me/model"].files["README.md"]
    assert (assessed(), assessed("--revision", first)) == ("paper", "default")

    evaluate = ["evaluate", "me/model", run / "data", "--out", tmp_path / "results", "--revision"]
    dsg(*evaluate, first)
    assert read_csv(tmp_path / "results/predictions.csv")[0]["prediction"] == row["prediction"]
    assert "trained on the people" in dsg(*evaluate, first, "--split", "train", fails=True)
    assert "me/model" in dsg(*evaluate, "no-such-tag", fails=True)


def test_a_public_repository_needs_the_flag(hub, run):
    hub.repos["me/open"] = Repository(private=False)
    assert "is public" in dsg("push", run / "model", "me/open", fails=True) and not hub.repos["me/open"].files
    dsg("push", run / "model", "me/open", "--public")
    assert hub.repos["me/open"].files
    assert "neither" in dsg("push", run, "me/whole-run", fails=True)


def test_training_checks_the_target_first(hub, run, tmp_path, monkeypatch):
    hub.repos["me/open"] = Repository(private=False)
    arguments = ["train", run / "data", "--out", tmp_path / "model", "--preset", "tiny", "--epochs", 1, "--push-to-hub"]
    assert "is public" in dsg(*arguments, "me/open", fails=True)
    with monkeypatch.context() as without_token:
        without_token.delenv("HF_TOKEN")
        assert "needs a Hugging Face token" in dsg(*arguments, "me/new", fails=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("folder", "file"), [("model", "*.safetensors"), ("data", "data/*.parquet")])
def test_damaged_files_are_not_pushed(hub, copied_run, folder, file):
    for path in (copied_run / folder).glob(file):
        path.write_bytes(path.read_bytes()[:-50])
    assert "damaged" in dsg("push", copied_run / folder, "me/damaged", fails=True) and not hub.repos


def test_real_rows_need_their_own_flag_and_licensed_rows_stay_private(hub, run, tmp_path):
    dsg("push", run / "data", "me/simulated")
    for score in (3, 4):
        prepare(write(tmp_path / "table.csv", f"id,split,phq8,text\na,train,{score},hi"), tmp_path / "data")
        assert "--real-data" in dsg("push", tmp_path / "data", "me/real", fails=True)
        dsg("push", tmp_path / "data", "me/real", "--real-data")
    assert len(hub.repos["me/real"].files) == 2 and hub.repos["me/real"].private
    for name, content in hub.repos["me/real"].files.items():
        write(tmp_path / "downloaded" / name, content)
    assert load_dataset(str(tmp_path / "downloaded"))["train"]["score"] == [4]

    prepare(write_cmdc(tmp_path / "cmdc"), tmp_path / "licensed")
    printed = dsg("push", tmp_path / "licensed", "me/cmdc", "--real-data", "--public", fails=True)
    assert "never pushed publicly" in printed and "me/cmdc" not in hub.repos


def test_real_rows_never_go_up_as_simulated(hub, tmp_path):
    prepare(write(tmp_path / "table.csv", "id,phq8,text\nann,12,Tired most days"), data := tmp_path / "data")
    write(card := data / "README.md", card.read_text().replace("simulated: false", "simulated: true"))
    for options in ([], ["--real-data"]):
        assert "calls real people's interviews simulated" in dsg("push", data, "me/data", *options, fails=True)
    assert not hub.repos


def edit_card(path):
    """In each place where a user might. Returns the additions."""
    text = path.read_text().replace("license: apache-2.0", "license: mit")
    text = text.replace("## Use\n", "## Ethics\n\nApproved as 12/345.\n\n## Use\n")
    text = text.replace("## Limits\n", "Our table:\n\n| Site | MAE |\n|---|---|\n| York | 3 |\n\n## Limits\n")
    path.write_text(f"{text}- Adults only.\n")
    return ["license: mit", "Approved as 12/345.", "| Site | MAE |\n|---|---|\n| York | 3 |", "- Adults only."]


@pytest.mark.parametrize("made_by", ["this release", "0.1.0"])
def test_a_users_additions_to_the_card_stay(tmp_path, made_by):
    run = unpack(tmp_path / "released") / "served"
    if made_by != "0.1.0":
        write_card(run / "model")
        (run / "model/README.md.changed-1").unlink()
    card = run / "model/README.md"
    additions, texts = edit_card(card), []
    for _ in range(2):
        dsg("evaluate", run / "model", run / "data", "--out", tmp_path / "out")
        texts.append(card.read_text())
    assert texts[0] == texts[1] and all(addition in texts[0] for addition in additions)
    assert texts[0].count("Tested on") == texts[0].count("| Screening") == texts[0].count("type: mae") == 1
    write_card(run / "model")
    assert additions[1] in (run / "model/README.md.changed-1").read_text() and "Not evaluated" in card.read_text()


@pytest.mark.parametrize("name", ["dsg-edaic", "dsg-cmdc"])
def test_the_unmade_models_cards_claim_no_result(name):
    card = ModelCard.load(ROOT / "model_cards" / f"{name}.md")
    assert card.data.eval_results is None and "No trained weights exist" in card.text


def test_a_models_push_to_hub_is_private_and_has_a_true_card(hub, run):
    model = AutoModel.from_pretrained(run / "model")
    model.push_to_hub("me/pushed")
    repo = hub.repos["me/pushed"]
    assert repo.private and repo.files["README.md"] == (run / "model/README.md").read_bytes()
    assert "processor_config.json" in repo.files and "trained-interviews.json" not in repo.files
    model.blend.intercept += 1
    model.push_to_hub("me/pushed")
    assert b"No results were saved" in hub.repos["me/pushed"].files["README.md"]
    hub.repos["me/seen"] = Repository(private=False)
    with pytest.raises(DsgError, match="is public"):
        model.push_to_hub("me/seen")
    assert not hub.repos["me/seen"].files
