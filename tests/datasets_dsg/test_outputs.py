import json

import pytest

from datasets_dsg.outputs import RECORD, OutputFolder
from modeling_dsg import DsgError


def listed(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith(".dsg-"))


def test_only_our_files_from_the_same_source_are_replaced(tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with OutputFolder(tmp_path) as out:
        out.write("a/table.csv", "first", source="one")
    with OutputFolder(tmp_path) as out:
        with pytest.raises(DsgError, match=r"metrics\.json was not written by DSG"):
            out.write("metrics.json", "ours")
        with pytest.raises(DsgError, match="another source"):
            out.write("a/table.csv", "other", source="two")
        out.write("a/table.csv", "second", source="one")
        assert (tmp_path / "a/table.csv").read_text() == "second"
        out.remove(["metrics.json", "a/table.csv"])
    assert listed(tmp_path) == ["metrics.json"] and (tmp_path / "metrics.json").read_text() == "mine"


def test_a_changed_file_is_stale_and_is_kept_when_it_is_made_again(tmp_path):
    with OutputFolder(tmp_path) as out:
        out.write("a.txt", "ours"), out.write("b.txt", "ours")
        assert not out.is_current("key")
        out.finish(["a.txt", "b.txt"], "key")
    assert OutputFolder(tmp_path).is_current("key") and not OutputFolder(tmp_path).is_current("other")
    (tmp_path / "b.txt").write_text("edited")
    with OutputFolder(tmp_path) as out:
        assert not out.is_current("key")
        out.write("b.txt", "ours")
        assert [path.read_text() for path in out.changed_copies("b.txt")] == ["edited"]


def test_a_step_is_not_current_once_another_has_rewritten_one_of_its_files(tmp_path):
    with OutputFolder(tmp_path) as out:
        out.write("a.txt", "ours"), out.write("b.txt", "ours")
        out.finish(["a.txt", "b.txt"], "key")
        out.write("b.txt", "another step's")
    assert not OutputFolder(tmp_path).is_current("key")


def test_a_folder_has_one_writer_who_clears_up_after_a_killed_one(tmp_path):
    for name in (".abcd_123.partial", ".my-download.partial"):
        (tmp_path / name).touch()
    with OutputFolder(tmp_path), pytest.raises(DsgError, match="Another DSG command"):
        OutputFolder(tmp_path).__enter__()
    assert listed(tmp_path) == [".my-download.partial"]


def test_a_failed_write_changes_nothing(tmp_path):
    with pytest.raises(OSError), OutputFolder(tmp_path / "new/out") as out, out.file("a.txt") as temporary:
        temporary.write_text("half")
        raise OSError
    assert not list(tmp_path.iterdir())


def test_the_old_version_that_a_kill_left_in_place_is_not_taken_for_an_edit(tmp_path):
    with OutputFolder(tmp_path) as out:
        out.write("a.txt", "old")
        out.write("a.txt", "new")
        at_the_kill = (tmp_path / RECORD).read_bytes()
    (tmp_path / RECORD).write_bytes(at_the_kill)
    (tmp_path / "a.txt").write_text("old")
    with OutputFolder(tmp_path) as out:
        out.write("a.txt", "new")
    assert listed(tmp_path) == ["a.txt"]


def test_staged_files_move_in_all_together_or_not_at_all(tmp_path):
    (staged := tmp_path / "staged").mkdir()
    (folder := tmp_path / "out").mkdir()
    for path in (staged / "a", staged / "b", folder / "b"):
        path.write_text(path.parent.name)
    with OutputFolder(folder) as out:
        with pytest.raises(DsgError):
            out.move_in(staged)
        assert listed(folder) == ["b"]
        (folder / "b").unlink()
        assert out.move_in(staged, key="key") == ["a", "b"] and out.is_current("key")


def test_a_cut_record_is_read_as_far_as_it_goes_and_a_later_one_is_refused(tmp_path):
    with OutputFolder(tmp_path) as out:
        out.write("a.txt", "ours"), out.write("b.txt", "ours")
    record = tmp_path / RECORD
    record.write_bytes(record.read_bytes()[:-20])
    assert OutputFolder(tmp_path).names() == ["a.txt"]
    record.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(DsgError, match="Upgrade DSG"):
        OutputFolder(tmp_path)
