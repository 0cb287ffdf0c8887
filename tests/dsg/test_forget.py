import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet
import pytest

from datasets_dsg.folder import read_manifest
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.runtime.owners import claim, owner_of, study_member
from datasets_dsg.runtime.store import Store
from dsg.report.corrections import Correction, CorrectionStore, Remark
from dsg.review.uploads import kept_folder
from tests.support.helpers import ROOT, dsg, read_csv, rows_by_id, served_by, write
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


def holding(word, *folders):
    """The files that have it in any byte, or once unpacked."""

    def content(path):
        return str(pyarrow.parquet.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else b""

    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in paths if word.encode() in path.read_bytes() + content(path)}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass
class Study:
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
        study = Study(write(root / "study.csv", table()), root / "run", root / "cache", server)
        study.run_again()
        yield study


@pytest.fixture
def own(finished, empty_cache, tmp_path):
    shutil.copytree(finished.cache, empty_cache)
    write(finished.source, table())
    finished.server.answered.clear()
    return Study(finished.source, shutil.copytree(finished.run, tmp_path / "run"), empty_cache, finished.server)


def test_no_byte_is_left_nobody_pays_again_and_they_do_not_come_back(own, tmp_path):
    reports = own.run / "reports"
    for name, person in [("P01-1", TRAINED), ("P02-1", "P02")]:
        with CorrectionStore(reports).appending(name, person) as corrections:
            note = Remark(action="note", text=f"Spoke of {MARKS.get(person)}.")
            corrections.append(Correction(by="Ana", at=datetime.now(UTC), change=note))
    write(kept_folder(reports, "P01-2") / "interview.wav", "marzipan")
    write(own.run / "model/notes.txt", "My notes.")
    write(own.run / "model.unfinished" / ("a" * 32) / "weights", "marzipan")
    write(own.cache / "datasets/table_builder/default/rows.arrow", "marzipan")
    # An entry that was replaced stays in a free page.
    with closing(sqlite3.connect(Store("transcriptions").path)) as db, db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("INSERT INTO entries VALUES ('clip', ?)", (b"marzipan " * 2000,))
        db.execute("DELETE FROM entries")
    assert {"replies.sqlite", "transcriptions.sqlite", "P01-1.html"} <= holding("marzipan", own.run, own.cache)

    own.forget(TRAINED)
    assert not holding("marzipan", own.run, own.cache)
    assert holding("P01-1", own.run, own.cache) <= {path.name for path in own.run.glob("receipts/*")}
    assert [path.name for path in own.run.glob("model/[!.]*")] == ["notes.txt"]
    assert len(read_csv(own.run / "screen.csv")) == len(rows_by_id(own.run / "data")) == 30
    assert CorrectionStore(reports).read("P02-1") and "replies.sqlite" in holding("xylophone", own.cache)
    assert all(part in own.receipt for part in ("`P01`", "Interviews: 2", "`model`", "openai:stand-in", "No file in"))

    own.run_again()
    dsg("prepare", own.source, "--out", tmp_path / "elsewhere")
    assert own.server.answered == []
    assert not holding("marzipan", own.run, own.cache, tmp_path / "elsewhere")
    assert (own.run / "metrics.json").exists() and len(read_csv(own.run / "screen.csv")) == 30


def test_the_run_remembers_without_the_cache_until_it_is_undone(own):
    own.forget(TESTED)
    shutil.rmtree(own.cache)
    dsg("prepare", own.source, "--out", own.run / "data")
    assert "P16-1" not in rows_by_id(own.run / "data")
    assert "P02 was not forgotten" in dsg("forget", own.run, "P02", "--undo", fails=True)
    dsg("forget", own.run, TESTED, "--undo")
    dsg("prepare", own.source, "--out", own.run / "data")
    assert "P16-1" in rows_by_id(own.run / "data")


def test_a_model_that_never_saw_them_stays_and_its_results_go(own):
    weights = snapshot(own.run / "model")
    own.forget(TESTED)
    assert snapshot(own.run / "model") == weights
    assert not holding("xylophone", own.run, own.cache)
    assert holding("P16-1", own.run) <= {path.name for path in own.run.glob("receipts/*")}
    assert not (own.run / "metrics.json").exists()
    assert "nothing of theirs is left" in own.forget(TESTED)


def test_an_earlier_transcript_goes_with_the_model_that_was_trained_on_it(own):
    write(own.source, table({TRAINED: "trombone"}.get))
    own.run_again()
    assert list(own.run.glob("earlier-models/*/model.safetensors")) and holding("marzipan", own.cache)
    own.forget(TRAINED)
    assert not holding("marzipan", own.run, own.cache) | holding("trombone", own.run, own.cache)
    assert not list(own.run.rglob("*.safetensors"))


def test_an_interview_that_was_once_filed_under_somebody_else_goes_too(own):
    data = own.run / "data"
    claim([(study_member(read_manifest(data).origin, "P02"), owner_of(rows_by_id(data)["P01-1"]["text"]))])
    own.forget(TRAINED)
    assert not holding("marzipan", own.cache)


def test_other_studies_and_other_programs_keep_their_entries_unless_they_quote_them(own):
    quoted = b'"I have not cared about my marzipan since week 1 at all."'
    Store("replies").put({"kept": b'"They sleep well."', "quoting": quoted, "unowned": b'"Who knows whose."'})
    claim([("another study", "kept"), ("another study", "quoting")])
    with closing(sqlite3.connect(own.cache / "bookmarks.sqlite")) as db:
        db.execute("CREATE TABLE entries (url TEXT)")
    others = [write(own.cache / name, "mine") for name in ("datasets/mine.csv", "tmpabcdefgh/mine.csv")]
    before = [path.read_bytes() for path in (own.cache / "bookmarks.sqlite", *others)]
    own.forget(TRAINED)
    assert [key for key in ("kept", "quoting", "unowned") if Store("replies").get(key)] == ["kept"]
    assert [path.read_bytes() for path in (own.cache / "bookmarks.sqlite", *others)] == before


def test_the_user_s_own_copies_are_named_and_kept(own):
    shutil.copy(own.run / "reports/P16-1.html", own.run / "for the clinic.html")
    with (own.run / "predictions.csv").open("a") as file:
        file.write("my note\n")
    printed = own.forget(TESTED)
    assert "were edited: for the clinic.html, predictions.csv.changed-1" in printed
    assert "`for the clinic.html`" in own.receipt and (own.run / "for the clinic.html").exists()


@pytest.mark.parametrize("answer", ["no", "", EOFError])
def test_it_lists_and_asks_first(own, monkeypatch, answer):
    def ask(_):
        if answer is EOFError:
            raise EOFError
        return answer

    monkeypatch.setattr("builtins.input", ask)
    before = snapshot(own.run)
    printed = dsg("forget", own.run, TRAINED, fails=True)
    assert "reports/P01-1.html" in printed and "Nothing was removed" in printed
    assert snapshot(own.run) == before and holding("marzipan", own.cache)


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
def test_wrong_use_removes_nothing(own, folder, people, message):
    before = snapshot(own.run)
    assert message in dsg("forget", own.run / folder, *people, "--yes", fails=True)
    assert snapshot(own.run) == before


def test_it_waits_for_a_running_command_and_for_an_open_batch_job(own):
    with OutputFolder(own.run):
        assert "Another DSG command" in own.forget(TRAINED, fails=True)
    replies = Store("replies")
    key, *_ = (key for key, value in replies.items() if b"marzipan" in value)
    replies.put({"llm/open-jobs": b'[["job"]]', "llm/job": json.dumps([key]).encode()})
    assert "A batch job" in own.forget(TRAINED, fails=True)


def test_an_interrupted_removal_is_finished_by_the_same_command(own, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("dsg.forgetting.files.write_dataset", interrupt)
        own.forget(TRAINED, fails=True)
    own.forget(TRAINED)
    assert not holding("marzipan", own.run, own.cache)


def test_a_lone_dataset_and_a_lone_folder_of_reports(own, tmp_path):
    data, reports = (shutil.move(own.run / name, tmp_path / f"my {name}") for name in ("data", "reports"))
    dsg("forget", reports, TRAINED, "--yes")
    dsg("forget", data, *(f"P{number:02}" for number in range(1, 17)), "--yes")
    assert not holding("marzipan", data, reports, own.cache) and (reports / "P02-1.html").exists()
    assert not list(data.rglob("*.parquet"))


def test_a_run_and_a_cache_of_the_first_release(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/released/0.1.0.zip", tmp_path)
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
