import json
import shutil
from collections import Counter

import pandas as pd
import pyarrow.parquet
import pytest
from datasets import concatenate_datasets, load_dataset
from transformers import AutoProcessor

from datasets_dsg import simulate_study
from datasets_dsg.finding import Findings
from datasets_dsg.findings import Finder
from datasets_dsg.folder import read_manifest
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview, Turn
from dsg import Assessment, DsgError
from dsg.checkpoint import Checkpoint
from tests.support.helpers import ROOT, dsg, finish, read_csv, rows_by_id, served_by, start, write
from tests.support.openai_api import completion, plausible_reply, prompt_of

SUICIDAL = "I have been thinking about suicide for a month or two."


def cohort(path, *more):
    rows = [
        f"p{n},{'test' if n > 11 else 'train'},{n},I sleep {n} hours and I walk the dog every day." for n in range(14)
    ]
    return write(path, "\n".join(["id,split,phq8,text", *rows, *more]))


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


def test_a_second_run_does_nothing(study, copied_run, quick):
    stamps = {path: path.stat().st_mtime_ns for path in copied_run.rglob("*")}
    printed = dsg("run", study, "--out", copied_run, *quick)
    assert stamps == {path: path.stat().st_mtime_ns for path in copied_run.rglob("*")}
    assert printed.splitlines()[-1].startswith(f"Report: {copied_run}/reports/simulated-")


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


def test_a_corrected_label_trains_again_without_summarising_again(
    study, run, copied_run, quick, steady_server, tmp_path
):
    calls = len(steady_server.calls)
    dsg("run", relabelled(study, tmp_path / "study", lambda labels: labels.index == 0), "--out", copied_run, *quick)
    assert len(steady_server.calls) == calls and estimates(copied_run) != estimates(run)
    (earlier,) = copied_run.glob("earlier-models/*/model.safetensors")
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


def test_rows_from_another_llm_are_refused(copied_run, steady_server, tmp_path):
    ours = load_dataset(str(copied_run / "data"), split="test")
    dsg("summarize", copied_run / "data", "--llm", "openai:other", "--base-url", steady_server.url)
    printed = dsg("evaluate", copied_run / "model", copied_run / "data", "--out", tmp_path, fails=True)
    assert "openai:other instead of openai:stand-in" in printed
    mixed = concatenate_datasets([ours, load_dataset(str(copied_run / "data"), split="test")])
    with pytest.raises(DsgError, match="openai:other"):
        AutoProcessor.from_pretrained(copied_run / "model")(mixed)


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
    assert len({path.name.casefold() for path in (tmp_path / "run/reports").glob("*.html")}) == 16


def test_the_demo_runs_offline_with_real_models(tmp_path):
    """Only the downloads need a connection, and this makes them first."""
    from datasets_dsg.runtime.pretrained import find_pretrained
    from dsg.presets import PRESETS

    find_pretrained(PRESETS["tiny"].llm), find_pretrained(PRESETS["tiny"].embedder)
    Finder().check([Interview([Turn("I am well.")])])
    script = (
        "import sys, dsg.cli\n"
        "def no_network(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'): sys.exit('used the network')\n"
        "sys.addaudithook(no_network)\n"
        "sys.exit(dsg.cli.main(sys.argv[1:]))"
    )
    printed = finish(start("-c", script, "demo", "--out", tmp_path, "--people", 5, "--epochs", 1))
    report, review = printed.splitlines()[-2:]
    assert report.startswith(f"Report: {tmp_path}/reports/simulated-00") and review.endswith(f"dsg review {tmp_path}")
    assert "SIMULATED" in printed and "SIMULATED" in (tmp_path / "reports/simulated-005.html").read_text()

    no_models = "import transformers; transformers.PreTrainedModel.from_pretrained = None\n"
    again = finish(start("-c", no_models + script, "demo", "--out", tmp_path, "--people", 5, "--epochs", 1))
    assert "The model is up to date" in again and again.splitlines()[-2] == report


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json", "screen.csv", "reports/simulated-005.html"])
def test_a_users_file_is_never_replaced(name, study, quick, tmp_path):
    theirs = write(tmp_path / name, "mine")
    assert f"{theirs} was not written by DSG" in dsg("run", study, "--out", tmp_path, *quick, fails=True)
    assert theirs.read_text() == "mine" and not (tmp_path / "model").exists()


def test_two_commands_never_write_to_one_folder(study, run, quick, tmp_path):
    training = ["train", run / "data", "--preset", "tiny", "--epochs", 1]
    with OutputFolder(tmp_path / "out"):
        for command in (["run", study, *quick], ["screen", study], ["prepare", study], training):
            assert "Another DSG command is writing" in dsg(*command, "--out", tmp_path / "out", fails=True)


def test_a_run_never_replaces_its_source(quick, tmp_path):
    table = cohort(tmp_path / "predictions.csv")
    before = table.read_bytes()
    assert "was not written by DSG" in dsg("run", table, "--out", tmp_path, *quick, fails=True)
    assert table.read_bytes() == before


def test_everyone_is_screened_and_the_flagged_are_named_before_anything_can_fail(server, tmp_path):
    server.reply = lambda body: (401, {})
    table = cohort(tmp_path / "table.csv", f"trainee,train,20,{SUICIDAL}")
    for mistake in (served_by(server), ["--llm", tmp_path / "absent"], ["--cv", 99, *served_by(server)]):
        out = tmp_path / f"run-{len(mistake)}"
        printed = dsg("run", table, "--out", out, "--preset", "tiny", *mistake, fails=True)
        rows = read_csv(out / "screen.csv")
        assert "SELF-HARM FLAG so far, for 1: trainee (thoughts)" in printed and SUICIDAL not in printed
        assert (len(rows), rows[0]["id"], rows[0]["self_harm_level"]) == (15, "trainee", "thoughts")
        assert SUICIDAL in (out / "reports/trainee.html").read_text()


def test_screen_csv_has_everyone_and_estimates_only_for_the_unseen(run):
    rows, tested = read_csv(run / "screen.csv"), {row["id"]: row for row in read_csv(run / "predictions.csv")}
    assert {row["id"] for row in rows} == rows_by_id(run / "data").keys()
    assert {row["id"]: (row["estimate"], row["low"]) for row in rows if row["estimate"]} == {
        name: (row["prediction"], row["low"]) for name, row in tested.items()
    }
    trained = Assessment.read(run / "reports/simulated-001.json")
    assert trained.no_score_reasons == ["used_for_training"] and trained.label is not None


def test_a_run_reads_its_dataset_once_and_predicts_once(study, copied_run, quick, monkeypatch):
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **options: calls.update([name]) or original(*given, **options))

    count(pyarrow.parquet.ParquetFile, "read"), count(Checkpoint, "predict")
    (copied_run / "metrics.json").unlink()
    write(copied_run / ".run.json", '{"dig')
    dsg("run", study, "--out", copied_run, *quick)
    assert calls == {"read": len(read_manifest(copied_run / "data").splits), "predict": 1}


def test_damaged_and_missing_outputs_are_made_again(study, run, copied_run, quick):
    for damaged in (["reports/index.html", "reports/simulated-005.html", "screen.csv"], ["metrics.json"]):
        for name in damaged:
            write(copied_run / name, (run / name).read_bytes()[:50])
        (copied_run / "reports/simulated-010.html").unlink()
        dsg("run", study, "--out", copied_run, *quick)
        for name in [*damaged, "reports/simulated-010.html"]:
            assert (copied_run / name).read_bytes() == (run / name).read_bytes(), name


def test_another_cohorts_results_are_never_taken_for_the_runs(study, run, copied_run, quick, steady_server, tmp_path):
    dsg("prepare", simulate_study(tmp_path / "other", people=5, seed=7), "--out", tmp_path / "data")
    dsg("summarize", tmp_path / "data", *served_by(steady_server))
    assert "another source" in dsg("evaluate", copied_run / "model", tmp_path / "data", "--out", copied_run, fails=True)
    dsg("run", study, "--out", copied_run, *quick)
    assert (copied_run / "metrics.json").read_bytes() == (run / "metrics.json").read_bytes()


def test_a_changed_source_drops_only_the_runs_reports(quick, steady_server, tmp_path):
    arguments = ["run", cohort(tmp_path / "table.csv"), "--out", tmp_path / "run", *quick]
    dsg(*arguments)
    visitor = write(tmp_path / "visitor.txt", f"Participant: {SUICIDAL}")
    dsg("assess", visitor, "--out", tmp_path / "run/reports", *served_by(steady_server))
    dsg(*arguments, "--exclude", "p0")
    index = (tmp_path / "run/reports/index.html").read_text()
    assert "visitor.html" in index and "p0.html" not in index and not (tmp_path / "run/reports/p0.json").exists()
    assert len(read_csv(tmp_path / "run/screen.csv")) == 13


def test_a_better_detector_reaches_a_finished_run(quick, tmp_path, monkeypatch):
    def blind(self, interviews):
        return [Findings((), (), (0.0,) * 9, '{"version": -1}')] * len(interviews)

    arguments = ["run", cohort(tmp_path / "table.csv", f"ann,test,20,{SUICIDAL}"), "--out", tmp_path / "run", *quick]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Finder, "check", blind), earlier_release.setattr(Finder, "find", blind)
        assert "SELF-HARM" not in dsg(*arguments)
    assert "SELF-HARM FLAG raised for 1: ann" in dsg(*arguments)
    for name in ("screen.csv", "predictions.csv"):
        assert [row["id"] for row in read_csv(tmp_path / "run" / name) if row["self_harm"] == "raised"] == ["ann"]


def test_a_full_disk_gives_one_message_and_leaves_no_half_file(tmp_path):
    resource = pytest.importorskip("resource")
    table, limits = cohort(tmp_path / "table.csv"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        printed = dsg("run", table, "--out", tmp_path / "run", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert printed.splitlines()[-1].startswith("dsg run: ") and not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prepare", "absent.csv", "--out", "x"], "absent.csv does not exist"),
        (["prepare", ".", "--out", "x"], "has no labels table"),
        (["summarize", "."], "not a DSG dataset"),
        (["train", ".", "--out", "x"], "not a DSG dataset"),
        (["evaluate", ".", ".", "--out", "x"], "not a trained DSG model"),
        (["assess", "a.txt", "--model", ".", "--out", "x"], "not a trained DSG model"),
        (["assess", "a/talk.txt", "b/Talk.vtt", "--out", "x"], "would both be written"),
        (["screen", "absent.csv", "--out", "x"], "absent.csv does not exist"),
        (["push", ".", "me/mine"], "neither a DSG model nor a DSG dataset"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = dsg(*arguments, fails=True).splitlines()
    assert message in line and not list(tmp_path.iterdir())


def test_the_same_words_on_both_sides_stop_a_run_before_the_llm(server, tmp_path):
    table = cohort(tmp_path / "table.csv", "twin,test,3,I sleep 3 hours and I walk the dog every day.")
    write(table, table.read_text().replace("every day", "along the river every day"))
    printed = dsg("run", table, "--out", tmp_path / "run", *served_by(server), "--preset", "tiny", fails=True)
    assert "twin and p3" in printed and not server.calls
