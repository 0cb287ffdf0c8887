"""What users stored with release 0.1.0 opens whole. `released/make_0_1.py` made the archive with that release's code.

It holds two runs on one simulated study: `local` (default recipe, the tiny preset's LLM) and `served` (paper recipe, a
server), with the server's reply cache, that release's prompts, and one tested person's folder.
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
from datasets import load_dataset
from filelock import FileLock
from transformers import AutoModel, AutoProcessor

from datasets_dsg import read_dataset
from datasets_dsg.runtime.store import cache_folder
from dsg.assessment.record import Assessment
from modeling_dsg import DsgError
from tests.released import unpack
from tests.released.make_0_1 import PORT
from tests.support.helpers import dsg, write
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
