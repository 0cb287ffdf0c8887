import pytest

from datasets_dsg.findings import Finder
from modeling_dsg.scales import ITEMS
from tests.support.helpers import dsg, interrupt, read_csv, rows_by_id, served_by, write

TABLE = """id,text
well,"I sleep well, and I enjoy my work and my garden very much."
=low,I have been thinking about suicide for a month or two. I can hardly sleep.
french,"Je ne dors plus du tout, et je ne vois plus personne depuis des semaines."
"""


@pytest.fixture
def arguments(tmp_path):
    return ["screen", write(tmp_path / "answers.csv", TABLE), "--out", tmp_path / "out"]


def test_screen_needs_no_labels_and_lists_everyone_gravest_first(arguments, tmp_path, monkeypatch):
    printed = dsg(*arguments, "--preset", "tiny")
    rows = read_csv(tmp_path / "out/screen.csv")
    fixed = ["id", "self_harm", "self_harm_level", "estimate", "low", "high", *(f"item_{item}" for item in ITEMS)]
    assert list(rows[0])[: len(fixed)] == fixed
    assert [list(row.values())[:4] for row in rows] == [
        ["'=low", "raised", "thoughts", ""],
        ["french", "not checked", "none", ""],
        ["well", "not found", "none", ""],
    ]
    assert [rows[0]["item_sleep"], rows[0]["item_self_harm"], rows[2]["item_sleep"]] == [
        "reported",
        "reported",
        "denied",
    ]
    assert "raised for 1: =low (thoughts)" in printed and "in full, for 1: french" in printed and "sleep" not in printed
    stored = rows_by_id(tmp_path / "out/data")["=low"]
    assert stored["findings"] and "summary_note" not in stored

    stamps = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    monkeypatch.setattr(Finder, "find", interrupt)
    assert "raised for 1: =low" in dsg(*arguments, "--preset", "tiny")
    assert stamps == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}


def test_the_table_outlives_a_server_that_denies_access(arguments, server, tmp_path):
    server.reply = lambda body: (401, {})
    assert "=low (thoughts)" in dsg(*arguments, *served_by(server), fails=True)
    assert [row["self_harm"] for row in read_csv(tmp_path / "out/screen.csv")] == ["raised", "not checked", "not found"]


def test_a_screening_never_replaces_a_runs_scores(study, copied_run):
    assert "holds a run" in dsg("screen", study, "--out", copied_run, "--preset", "tiny", fails=True)
