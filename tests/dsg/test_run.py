import json
import shutil
import sys

import pandas as pd
import pytest
from datasets import concatenate_datasets, load_dataset
from transformers import AutoProcessor

from modeling_dsg import DsgError
from tests.support.helpers import ROOT, dsg, finish, read_csv, rows_by_id, start, write
from tests.support.openai_api import completion, plausible_reply, prompt_of


def relabelled(study, folder, choose):
    shutil.copytree(study, folder)
    labels = pd.read_csv(folder / "labels.csv")
    items = labels.filter(like="phq8").columns
    labels.loc[choose(labels), items] = 3 - labels.loc[choose(labels), items]
    labels.to_csv(folder / "labels.csv", index=False)
    return folder


def estimates(run):
    return [
        [row[name] for name in ("id", "prediction", "low", "high", "p_positive", "baseline_ridge")]
        for row in read_csv(run / "predictions.csv")
    ]


def test_a_second_run_does_nothing(study, own_run, quick):
    stamps = {path: path.stat().st_mtime_ns for path in own_run.rglob("*")}
    printed = dsg("run", study, "--out", own_run, *quick)
    assert stamps == {path: path.stat().st_mtime_ns for path in own_run.rglob("*")}
    assert printed.splitlines()[-1].startswith(f"Report: {own_run}/reports/simulated-")


def test_the_test_labels_change_no_prediction(study, run, quick, tmp_path):
    dsg(
        "run",
        relabelled(study, tmp_path / "study", lambda labels: labels.split == "test"),
        "--out",
        tmp_path / "run",
        *quick,
    )
    assert estimates(tmp_path / "run") == estimates(run)
    assert read_csv(tmp_path / "run/predictions.csv") != read_csv(run / "predictions.csv")


def test_a_corrected_label_trains_again_without_summarising_again(study, run, own_run, quick, steady_server, tmp_path):
    calls = len(steady_server.calls)
    dsg("run", relabelled(study, tmp_path / "study", lambda labels: labels.index == 0), "--out", own_run, *quick)
    assert len(steady_server.calls) == calls and estimates(own_run) != estimates(run)
    (earlier,) = own_run.glob("earlier-models/*/model.safetensors")
    assert earlier.read_bytes() == (run / "model/model.safetensors").read_bytes()


def test_a_model_folder_holds_nothing_of_anyone_and_files_are_private(run, study):
    stored = b"".join(path.read_bytes() for path in (run / "model").iterdir())
    secrets = [
        text for row in rows_by_id(run / "data").values() for text in (row["id"], row["text"][0], row["summary_note"])
    ]
    assert not [
        secret for secret in (*secrets, str(study), str(run), str(ROOT), "127.0.0.1") if secret.encode() in stored
    ]
    assert not [path for path in run.rglob("*") if path.stat().st_mode & 0o077]


def test_rows_from_another_llm_are_refused(own_run, steady_server, tmp_path):
    ours = load_dataset(str(own_run / "data"), split="test")
    dsg("summarize", own_run / "data", "--llm", "openai:other", "--base-url", steady_server.url)
    printed = dsg("evaluate", own_run / "model", own_run / "data", "--out", tmp_path, fails=True)
    assert "openai:other instead of openai:stand-in" in printed
    mixed = concatenate_datasets([ours, load_dataset(str(own_run / "data"), split="test")])
    with pytest.raises(DsgError, match="openai:other"):
        AutoProcessor.from_pretrained(own_run / "model")(mixed)


def test_refused_and_unlabelled_people_stay_and_ids_stay_text(quick, steady_server, tmp_path, monkeypatch):
    said = "I have been thinking about suicide for a month or two."
    rows = [f"p{n},train,{n},I sleep {n} hours and I walk the dog every day." for n in range(12)]
    rows += [f"=cmd()/../x,test,20,{said}", "index,test,3,I am well.", "INDEX,train,,I am quite well."]
    table = write(tmp_path / "table.csv", "\n".join(["id,split,phq8,text", *rows]))
    monkeypatch.setattr(
        steady_server,
        "reply",
        lambda body: completion(None, refusal="No.") if said in prompt_of(body) else plausible_reply(body),
    )
    assert "=cmd()/../x: refused" in dsg("run", table, "--out", tmp_path / "run", *quick, fails=True)
    assert "SELF-HARM FLAG raised for 1" in dsg("run", table, "--out", tmp_path / "run", *quick, "--keep-failed")
    refused, _, unlabelled = read_csv(tmp_path / "run/predictions.csv")
    assert (refused["id"], refused["self_harm"], refused["masked_summaries"]) == ("'=cmd()/../x", "raised", "True")
    assert unlabelled["score"] == "" and 0 <= float(unlabelled["prediction"]) <= 24
    results = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (results["people"], results["masked_summaries"], results["left_out"]["unlabelled"]) == (2, 1, 1)
    assert len({path.name.casefold() for path in (tmp_path / "run/reports").glob("*.html")}) == 4


def test_the_demo_runs_offline_with_real_models(tmp_path):
    """Only the downloads need a connection, and this makes them first."""
    from datasets_dsg.evidence import judge_for
    from dsg.presets import PRESETS
    from modeling_dsg.pretrained import find_pretrained

    find_pretrained(PRESETS["tiny"].llm), find_pretrained(PRESETS["tiny"].embedder), judge_for("en")
    script = (
        "import sys, dsg.cli\n"
        "def no_network(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'): sys.exit('used the network')\n"
        "sys.addaudithook(no_network)\n"
        "sys.exit(dsg.cli.main(sys.argv[1:]))"
    )
    printed = finish(start("-c", script, "demo", "--out", tmp_path, "--people", 5, "--epochs", 1))
    assert printed.splitlines()[-1] == f"Report: {tmp_path}/reports/simulated-005.html"
    assert "SIMULATED" in printed and "SIMULATED" in (tmp_path / "reports/simulated-005.html").read_text()

    no_models = "import transformers; transformers.PreTrainedModel.from_pretrained = None\n"
    again = finish(start("-c", no_models + script, "demo", "--out", tmp_path, "--people", 5, "--epochs", 1))
    assert "The model is up to date" in again and again.splitlines()[-1] == printed.splitlines()[-1]


def test_help_imports_nothing_heavy():
    script = "import sys, dsg.cli; dsg.cli.build_parser().format_help(); print(*sys.modules)"
    imported = {name.partition(".")[0] for name in finish(start("-c", script)).split()}
    assert {name for name in imported - sys.stdlib_module_names if not name.startswith("_")} <= {"dsg", "sitecustomize"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prepare", "absent.csv", "--out", "x"], "absent.csv does not exist"),
        (["prepare", ".", "--out", "x"], "is not a study"),
        (["summarize", "."], "not a DSG dataset"),
        (["train", ".", "--out", "x"], "not a DSG dataset"),
        (["evaluate", ".", ".", "--out", "x"], "not a trained DSG model"),
        (["assess", "a/talk.txt", "b/Talk.vtt", "--out", "x"], "would both be written"),
        (["push", ".", "me/mine"], "neither a DSG model nor a DSG dataset"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = dsg(*arguments, fails=True).splitlines()
    assert message in line and not list(tmp_path.iterdir())
