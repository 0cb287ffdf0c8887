import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from datasets_dsg import TableBuilder
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.runtime.store import Store
from dsg.report import ReportFolder
from dsg.report.corrections import Correction, CorrectionStore, Remark
from tests.released import unpack
from tests.support.helpers import dsg, holding, read_csv, rows_by_id, served_by, write
from tests.support.openai_api import OpenAIStandIn

TRAINED, TESTED = "P01", "P16"
# Nobody else says these words.
MARKS = {TRAINED: "marzipan", TESTED: "xylophone"}


def table(mark=MARKS.get):
    rows = ["id,person,visit,phq8,split,text"]
    for number in range(1, 17):
        person, split = f"P{number:02}", "train" if number <= 12 else "test"
        for visit in (1, 2):
            hobby = mark(person) or f"garden number {number}"
            said = (
                f"I have not cared about my {hobby} since week {visit} at all. I sleep badly {number} nights a month."
            )
            rows.append(f"{person}-{visit},{person},{visit},{number + visit},{split},{said}")
    return "\n".join(rows)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass
class Finished:
    source: Path
    run: Path
    cache: Path
    server: OpenAIStandIn

    def run_again(self, *options):
        return dsg(
            "run", self.source, "--out", self.run, *served_by(self.server), "--preset", "tiny", "--epochs", 1, *options
        )

    def forget(self, *people, **options):
        return dsg("forget", self.run, *people, "--yes", **options)

    @property
    def receipt(self):
        return max(self.run.glob("receipts/*")).read_text("utf-8")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("forget")
    with OpenAIStandIn() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSG_CACHE", str(root / "cache"))
        study = Finished(write(root / "study.csv", table()), root / "run", root / "cache", server)
        study.run_again()
        yield study


@pytest.fixture
def study(finished, empty_cache, tmp_path):
    shutil.copytree(finished.cache, empty_cache)
    write(finished.source, table())
    finished.server.answered.clear()
    return Finished(finished.source, shutil.copytree(finished.run, tmp_path / "run"), empty_cache, finished.server)


def test_no_byte_is_left_nobody_pays_again_and_they_do_not_come_back(study, tmp_path):
    reports = study.run / "reports"
    for name, person in [("P01-1", TRAINED), ("P02-1", "P02")]:
        with CorrectionStore(reports).appending(name, person) as corrections:
            note = Remark(action="note", text=f"Spoke of {MARKS.get(person)}.")
            corrections.append(Correction(by="Ana", at=datetime.now(UTC), change=note))
    write(ReportFolder(reports).upload_folder("P01-2") / "interview.wav", "marzipan")
    write(study.run / "model/notes.txt", "My notes.")
    write(study.run / "model.unfinished" / ("a" * 32) / "weights", "marzipan")
    TableBuilder(study.source).download_and_prepare()
    write(reports / "uploads/.incoming-0a/1b/new visit.txt", "I have not cared about my marzipan since week 1 at all.")
    somebody_else = write(reports / "uploads/.incoming-0a/2c/P30.txt", "Participant: I am quite well, thank you.")
    # An entry that was replaced stays in a free page.
    with closing(sqlite3.connect(Store("transcriptions").path)) as db, db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("INSERT INTO entries VALUES ('clip', ?)", (b"marzipan " * 2000,))
        db.execute("DELETE FROM entries")
    assert {"replies.sqlite", "transcriptions.sqlite", "P01-1.html", "table-train.arrow"} <= holding(
        "marzipan", study.run, study.cache
    )

    study.forget(TRAINED)
    assert not holding("marzipan", study.run, study.cache)
    assert holding("P01-1", study.run, study.cache) <= {path.name for path in study.run.glob("receipts/*")}
    assert [path.name for path in study.run.glob("model/[!.]*")] == ["notes.txt"] and somebody_else.exists()
    assert len(read_csv(study.run / "screen.csv")) == len(rows_by_id(study.run / "data")) == 30
    assert CorrectionStore(reports).read("P02-1") and "replies.sqlite" in holding("xylophone", study.cache)
    assert all(part in study.receipt for part in ("`P01`", "Interviews: 2", "`model`", "openai:stand-in", "No file in"))

    study.run_again()
    dsg("prepare", study.source, "--out", tmp_path / "elsewhere")
    assert study.server.answered == []
    assert not holding("marzipan", study.run, study.cache, tmp_path / "elsewhere")
    assert (study.run / "metrics.json").exists() and len(read_csv(study.run / "screen.csv")) == 30


def test_the_run_remembers_without_the_cache_until_it_is_undone(study):
    study.forget(TESTED)
    shutil.rmtree(study.cache)
    dsg("prepare", study.source, "--out", study.run / "data")
    assert "P16-1" not in rows_by_id(study.run / "data")
    assert "P02 was not forgotten" in dsg("forget", study.run, "P02", "--undo", fails=True)
    dsg("forget", study.run, TESTED, "--undo")
    dsg("prepare", study.source, "--out", study.run / "data")
    assert "P16-1" in rows_by_id(study.run / "data")


def test_a_model_that_never_saw_them_stays_and_its_results_go(study):
    weights = snapshot(study.run / "model")
    study.forget(TESTED)
    assert snapshot(study.run / "model") == weights
    assert not holding("xylophone", study.run, study.cache)
    assert holding("P16-1", study.run) <= {path.name for path in study.run.glob("receipts/*")}
    assert not (study.run / "metrics.json").exists()
    assert "nothing of theirs is left" in study.forget(TESTED)


def test_an_earlier_transcript_goes_with_the_model_that_was_trained_on_it(study):
    write(study.source, table({TRAINED: "trombone"}.get))
    study.run_again()
    assert list(study.run.glob("earlier-models/*/model.safetensors")) and holding("marzipan", study.cache)
    study.forget(TRAINED)
    assert not holding("marzipan", study.run, study.cache) | holding("trombone", study.run, study.cache)
    assert not list(study.run.rglob("*.safetensors"))


def test_other_studies_and_other_programs_keep_their_entries(study):
    Store("replies").put({"kept": b'"They sleep well."', "unfiled": b'"Who knows whose."'})
    Store("replies").file([("another study", "kept")])
    with closing(sqlite3.connect(study.cache / "bookmarks.sqlite")) as db:
        db.execute("CREATE TABLE entries (url TEXT)")
    others = [write(study.cache / name, "mine") for name in ("datasets/mine.csv", "tmpabcdefgh/mine.csv")]
    before = [path.read_bytes() for path in (study.cache / "bookmarks.sqlite", *others)]
    study.forget(TRAINED)
    assert [key for key in ("kept", "unfiled") if Store("replies").get(key)] == ["kept"]
    assert [path.read_bytes() for path in (study.cache / "bookmarks.sqlite", *others)] == before


def test_a_model_behind_a_link_goes_too(study, tmp_path):
    elsewhere = (study.run / "model").rename(tmp_path / "large disk")
    (study.run / "model").symlink_to(elsewhere)
    study.forget(TRAINED)
    assert not list(elsewhere.rglob("*.safetensors"))


def test_the_users_copies_are_named_and_kept(study):
    shutil.copy(study.run / "reports/P16-1.html", study.run / "for the clinic.html")
    with (study.run / "predictions.csv").open("a") as file:
        file.write("my note\n")
    printed = study.forget(TESTED)
    assert "were edited: for the clinic.html, predictions.csv.changed-1" in printed
    assert "`for the clinic.html`" in study.receipt and (study.run / "for the clinic.html").exists()


@pytest.mark.parametrize("answer", ["no", "", EOFError])
def test_it_lists_and_asks_first(study, monkeypatch, answer):
    def ask(_):
        if answer is EOFError:
            raise EOFError
        return answer

    monkeypatch.setattr("builtins.input", ask)
    before = snapshot(study.run)
    printed = dsg("forget", study.run, TRAINED, fails=True)
    assert "reports/P01-1.html" in printed and "Nothing was removed" in printed
    assert snapshot(study.run) == before and holding("marzipan", study.cache)


@pytest.mark.parametrize(
    ("folder", "people", "message"),
    [
        (".", ["P01", "P99"], "has no person P99"),
        (".", ["p01"], "Did you mean P01?"),
        (".", ["P01-2"], "one interview of P01"),
        ("reports", ["P01"], "only a part of the run"),
        ("data", ["P01"], "only a part of the run"),
        ("model", ["P01"], "holds no dataset or reports"),
        ("missing", ["P01"], "holds no dataset or reports"),
    ],
)
def test_wrong_use_removes_nothing(study, folder, people, message):
    before = snapshot(study.run)
    assert message in dsg("forget", study.run / folder, *people, "--yes", fails=True)
    assert snapshot(study.run) == before


def test_it_waits_for_a_running_command_and_for_an_open_batch_job(study):
    with OutputFolder(study.run):
        assert "Another DSG command" in study.forget(TRAINED, fails=True)
    replies = Store("replies")
    key, *_ = (key for key, value in replies.items() if b"marzipan" in value)
    replies.put({"llm/open-jobs": b'[["job"]]', "llm/job": json.dumps([key]).encode()})
    assert "A batch job" in study.forget(TRAINED, fails=True)


FILE_OPERATIONS = {"os.rename", "os.remove", "os.rmdir", "sqlite3.connect"}


def forget_killed_before(operation, arguments):
    """In a child that exits, with no clearing up, just before its nth change to a file. False if it got to the end."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    count = iter(range(operation))

    def die_in_time(event, details):
        is_change = event in FILE_OPERATIONS or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and next(count, None) is None:
            os._exit(9)

    sys.addaudithook(die_in_time)
    try:
        dsg(*arguments)
    finally:
        os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("person", MARKS)
def test_after_a_kill_before_any_file_operation_the_same_command_finishes(study, tmp_path, person):
    """Every thirteenth operation is tried. DSG_KILL_EVERY=1 tries them all."""
    note = Correction(by="Ana", at=datetime.now(UTC), change=Remark(action="note", text=MARKS[person]))
    with CorrectionStore(study.run / "reports").appending(f"{person}-1", person) as corrections:
        corrections.append(note)
    originals = {folder: folder.rename(tmp_path / f"original {folder.name}") for folder in (study.run, study.cache)}
    for operation in range(0, 1000, int(os.environ.get("DSG_KILL_EVERY", 13))):
        for folder, original in originals.items():
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(original, folder)
        was_killed = forget_killed_before(operation, ["forget", study.run, person, "--yes"])
        assert "NOT REMOVED" not in study.forget(person), operation
        assert not holding(MARKS[person], study.run, study.cache), operation
        assert holding(f"{person}-1", study.run) <= {path.name for path in study.run.glob("receipts/*")}, operation
        assert bool(list(study.run.rglob("*.safetensors"))) == (person == TESTED), operation
        assert len(read_csv(study.run / "screen.csv")) == len(rows_by_id(study.run / "data")) == 30, operation
        if not was_killed:
            break
    assert 40 < operation < 990


def test_a_lone_dataset_and_a_lone_folder_of_reports(study, tmp_path):
    data, reports = (shutil.move(study.run / name, tmp_path / f"my {name}") for name in ("data", "reports"))
    dsg("forget", reports, TRAINED, "--yes")
    dsg("forget", data, *(f"P{number:02}" for number in range(1, 17)), "--yes")
    assert not holding("marzipan", data, reports, study.cache) and (reports / "P02-1.html").exists()
    assert not list(data.rglob("*.parquet"))


def test_a_run_and_a_cache_of_the_first_release(tmp_path, monkeypatch):
    unpack(tmp_path)
    monkeypatch.setenv("DSG_CACHE", str(tmp_path / "cache"))
    run, rows = tmp_path / "served", rows_by_id(tmp_path / "served/data")
    person = next(name for name, row in rows.items() if row["split"] == "train")
    replies = Store("replies")
    before = len(list(replies.items()))
    dsg("forget", run, person, "--yes")
    # That release asked for four summaries and the ratings.
    assert before - len(list(replies.items())) == 5
    assert rows_by_id(run / "data").keys() == rows.keys() - {person}
    assert not list(run.rglob("*.safetensors"))

    tested = read_csv(run / "predictions.csv")[0]["id"]
    dsg("forget", run, tested, "--yes")
    assert holding(tested, run) == {max(run.glob("receipts/*")).name}
