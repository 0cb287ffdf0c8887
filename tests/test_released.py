"""What users stored with earlier releases opens whole. `released/make_0_1.py` made the archive of release 0.1.0.

It holds two runs on one simulated study: `local` (default recipe, the tiny preset's LLM) and `served` (paper recipe, a
server), with the server's reply cache, that release's prompts, and one tested person's folder. The last tests here
open release 0.2.0's archive, which `released/make_0_2.py` describes.
"""

import json
import re
import sqlite3
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
import torch
from datasets import load_dataset
from filelock import FileLock
from transformers import AutoModel, AutoProcessor

from datasets_dsg import read_dataset
from datasets_dsg.runtime.store import REPLIES, Store, cache_folder
from dsg.assessment.record import Assessment
from dsg.review.workspace import Workspace
from modeling_dsg import DsgError
from tests.released import unpack
from tests.released.make_0_1 import PORT
from tests.support.helpers import dsg, holding, read_csv, write
from tests.support.openai_api import OpenAIStandIn

RUNS = ["local", "served"]
SERVER = ["--llm", "openai:stand-in", "--base-url", f"http://127.0.0.1:{PORT}/v1"]


@pytest.fixture
def released(tmp_path):
    return unpack(tmp_path / "released")


@pytest.fixture
def paid_again(released, monkeypatch):
    """Serves at the address that the released cache knows. Call it for the released prompts that were sent anew."""
    for free in ("findings.sqlite", "embeddings.sqlite"):  # Only to save time.
        (released / "cache" / free).symlink_to(cache_folder() / free)
    monkeypatch.setenv("DSG_CACHE", str(released / "cache"))
    prompts = tomllib.loads((released / "prompts.toml").read_text("utf-8"))
    wording = [prompts["en"]["rules"][:50], prompts["ratings"]["task"][:50]]
    # Other runs of the tests want the same port.
    with FileLock(Path(tempfile.gettempdir(), f"dsg-tests-{PORT}.lock")), OpenAIStandIn(PORT) as server:
        yield lambda: [body for body in server.answered if any(part in str(body["messages"]) for part in wording)]


def stored_rows(data):
    return {path.name.partition("-")[0]: pyarrow.parquet.read_table(path) for path in data.glob("data/*.parquet")}


def reports_in(folder):
    return {report["id"]: report for report in (json.loads(path.read_bytes()) for path in folder.glob("[!.]*.json"))}


def first_report(run):
    return reports_in(run / "reports")[pd.read_csv(run / "predictions.csv").id[0]]


@pytest.mark.parametrize("name", RUNS)
def test_a_dataset_keeps_every_cell(released, name):
    opened = read_dataset(released / name / "data")
    for split, table in stored_rows(released / name / "data").items():
        assert opened[split].with_format("arrow")[:].select(table.column_names).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_gives_its_dataset_the_same_scores(released, name):
    run = released / name
    model, processor = AutoModel.from_pretrained(run / "model"), AutoProcessor.from_pretrained(run / "model")
    output, before = model(**processor(load_dataset(str(run / "data"))["test"])), pd.read_csv(run / "predictions.csv")
    now = {"prediction": output.score, "low": output.low, "high": output.high}
    now |= {"p_positive": output.screening_logits.softmax(1)[:, 1], "p_mild": output.severity_logits.softmax(1)[:, 1]}
    for column, values in now.items():
        assert values.tolist() == pytest.approx(list(before[column]), abs=1e-3), column


@pytest.mark.parametrize("name", RUNS)
def test_evaluating_again_keeps_every_column_and_key(released, name):
    run = released / name
    before, old = pd.read_csv(run / "predictions.csv"), json.loads((run / "metrics.json").read_bytes())
    dsg("evaluate", run / "model", run / "data", "--out", run)
    after, new = pd.read_csv(run / "predictions.csv"), json.loads((run / "metrics.json").read_bytes())
    # A better detector may change a flag.
    columns = before.columns.drop("self_harm")
    assert list(after.columns[: len(before.columns)]) == list(before.columns)
    pd.testing.assert_frame_equal(after[columns], before[columns], atol=1e-3, check_dtype=False)
    assert set(pd.json_normalize(old)) <= set(pd.json_normalize(new))
    assert new["metrics"]["mae"] == pytest.approx(old["metrics"]["mae"], abs=1e-3)
    assert "trained on" in dsg(
        "evaluate", run / "model", run / "data", "--out", released / "out", "--split", "train", fails=True
    )


def test_assess_works_with_a_local_llms_checkpoint(released):
    dsg("assess", released / "interview", "--model", released / "local/model", "--out", released / "out")
    (report,), before = reports_in(released / "out").values(), first_report(released / "local")
    # The LLM's arithmetic differs a little between machines, and so may its words.
    assert report["prediction"] == pytest.approx(before["prediction"], abs=1) and before.keys() <= report.keys()


def test_assess_works_with_a_servers_checkpoint_and_pays_nothing_again(released, paid_again):
    dsg("assess", released / "interview", "--model", released / "served/model", "--out", released / "out", *SERVER)
    (report,), before = reports_in(released / "out").values(), first_report(released / "served")
    for key in ("prediction", "low", "high"):
        assert report[key] == pytest.approx(before[key], abs=1e-3)
    assert not paid_again()


@pytest.mark.parametrize("keeping", [("--like", "served/model"), ("--prompts", "prompts.toml")], ids=lambda o: o[0])
def test_a_paid_reply_is_not_asked_for_again_while_its_prompt_is_kept(released, paid_again, keeping):
    dsg("summarize", released / "local/data", *SERVER, keeping[0], released / keeping[1])
    now, paid = stored_rows(released / "local/data"), stored_rows(released / "served/data")
    columns = ["summary_screening", "summary_severity_positive", "summary_note", "item_probabilities"]
    assert now["train"].select(columns).to_pylist() == paid["train"].select(columns).to_pylist()
    assert not paid_again()


def test_a_report_opens(released):
    for path in (released / "local/reports").glob("*.json"):
        before, report = json.loads(path.read_bytes()), Assessment.read(path)
        assert (report.id, report.prediction, report.self_harm) == (
            before["id"], before["prediction"], before["self_harm"],
        )  # fmt: skip
        assert [turn.text for turn in report.transcript] == [turn["text"] for turn in before["transcript"]]


def test_new_reports_join_released_ones_on_the_index(released, paid_again):
    reports = released / "served/reports"
    before = reports_in(reports)
    dsg("assess", released / "interview", "--model", released / "served/model", "--out", reports, *SERVER)
    assert before.items() < reports_in(reports).items()
    assert all(f"{name}.html" in (reports / "index.html").read_text("utf-8") for name in [*before, "interview"])


def test_a_released_run_is_run_again_and_its_model_kept(released, paid_again):
    run, labels = released / "served", []
    for split, table in stored_rows(run / "data").items():
        for row in table.to_pylist():
            lines = (
                f"Interviewer: {asked}\nParticipant: {said}\n"
                for asked, said in zip(row["questions"], row["text"], strict=True)
            )
            write(released / "study" / row["id"] / "transcript.txt", "".join(lines))
            labels.append({"id": row["id"], "split": split, "phq8": row["score"]})
    pd.DataFrame(labels).to_csv(released / "study/labels.csv", index=False)
    weights = (run / "model/model.safetensors").read_bytes()
    options = ["--prompts", released / "prompts.toml", "--preset", "tiny", "--recipe", "paper", "--epochs", 1]
    dsg("run", released / "study", "--out", run, *SERVER, *options)
    assert [path.read_bytes() for path in run.glob("earlier-models/*/model.safetensors")] == [weights]
    assert json.loads((run / "metrics.json").read_bytes())["people"] == 6 and not paid_again()


def from_the_future(path):
    text, count = re.subn(r'(format_version"?: )1\b', r"\g<1>99", path.read_text("utf-8"))
    assert count
    path.write_text(text, "utf-8")


@pytest.mark.parametrize("file", ["data/README.md", "model/config.json"])
def test_a_dataset_or_checkpoint_that_is_too_new_gets_a_message(released, file):
    run = released / "local"
    from_the_future(run / file)
    assert "Upgrade DSG" in dsg("evaluate", run / "model", run / "data", "--out", released / "out", fails=True)


def test_a_report_or_metrics_that_are_too_new_get_a_message(released):
    from_the_future(report := released / "local/reports/simulated-005.json")
    with pytest.raises(DsgError, match="Upgrade DSG"):
        Assessment.read(report)
    from_the_future(released / "local/metrics.json")
    assert "Upgrade DSG" in dsg("compare", released / "local", released / "served", fails=True)


def test_a_cache_that_is_too_new_gets_a_message(released, paid_again):
    with closing(sqlite3.connect(released / "cache/replies.sqlite")) as cache:
        cache.execute("PRAGMA user_version = 99")
    assert "Upgrade DSG" in dsg("summarize", released / "local/data", *SERVER, fails=True)


@pytest.fixture
def second(tmp_path, monkeypatch):
    monkeypatch.setenv("DSG_CACHE", str(tmp_path / "second/cache"))
    return unpack(tmp_path / "second", "0.2.0")


def progress_in(folder):
    return {entry.id: entry.progress for entry in Workspace(folder).entries()}


@pytest.mark.parametrize("name", ["run", "cv"])
def test_the_second_releases_checkpoints_predict_the_same(second, name, monkeypatch):
    # They were stored on a processor without VNNI, where weights are rounded to fewer bits.
    capabilities = {**torch.cpu.get_capabilities(), "avx512_vnni": False}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    dsg("evaluate", second / name / "model", second / "run/data", "--out", second / "again")
    before, after = (pd.read_csv(second / folder / "predictions.csv") for folder in (name, "again"))
    columns = ["id", "prediction", "low", "high", "p_positive"]
    # A processor without int8 instructions embeds a little otherwise.
    pd.testing.assert_frame_equal(after[columns], before[columns], atol=0.05)


def test_the_second_releases_dataset_keeps_every_cell(second):
    opened = read_dataset(second / "run/data")
    for split, table in stored_rows(second / "run/data").items():
        assert opened[split].with_format("arrow")[:].to_pylist() == table.to_pylist()


def test_the_second_releases_corrections_signatures_and_withdrawal_last_through_a_follow_up(second):
    screening, workspace = second / "screening", Workspace(second / "screening")
    reviewed = {"S01": "signed", "S02": "in progress", "S03": "unreviewed", "walk-in": "signed"}
    assert progress_in(screening) == reviewed and workspace.is_added("walk-in") and not workspace.is_added("S01")
    corrections = workspace.review("S01").corrections

    with (second / "clinic.csv").open("a") as table:
        table.write("S03,week 4,1,I still sleep well and my kohlrabi has won a prize.\n")
    dsg("screen", second / "clinic.csv", "--out", screening, "--preset", "tiny")
    assert {row["person"] for row in read_csv(screening / "screen.csv")} == {"S01", "S02", "S03"}
    review = Workspace(screening).review("S01_baseline")
    assert review.corrections == corrections and len(corrections) == 3
    assert progress_in(screening)["walk-in"] == "signed"


def test_forgetting_in_the_second_releases_folder_spares_the_others_replies_and_signatures(second):
    screening, replies = second / "screening", Store(REPLIES)
    others = {key for key, value in replies.items() if b"They said" in value and b"gazpacho" not in value}
    assert others and "replies.sqlite" in holding("gazpacho", second / "cache")
    dsg("forget", screening, "S02", "walk-in", "--yes")
    assert not any(holding(word, screening, second / "cache") for word in ("ocarina", "gazpacho", "Telephoned"))
    assert progress_in(screening) == {"S01": "signed", "S03": "unreviewed"} and all(map(replies.get, others))
