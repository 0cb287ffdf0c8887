import json
import os
import pickle
import shutil
from pathlib import PurePath

import numpy as np
import pandas as pd
import pytest
from datasets import load_dataset

from datasets_dsg import EdaicBuilder, limits, prepare
from modeling_dsg import DsgError
from tests.support import corpora
from tests.support.corpora import person
from tests.support.helpers import comparable, dsg, read_csv, rows_by_id, served_by, write

EXCLUDED = {"edaic": [], "daic-woz": ["--exclude", "440"], "cmdc": []}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora")
    writers = {"edaic": corpora.write_edaic, "daic-woz": corpora.write_daic_woz, "cmdc": corpora.write_cmdc}
    return {name: writer(root / name) for name, writer in writers.items()}


@pytest.fixture(scope="module")
def runs(sources, quick, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, source in sources.items():
        dsg("run", source, "--out", root / name, *quick, "--recipe", "paper", "--epochs", 1, *EXCLUDED[name])
    return root


def read(source, out, **options):
    prepare(source, out, **options)
    return rows_by_id(out)


def test_each_corpus_runs_and_opens_with_its_official_splits(runs):
    sizes = {name: load_dataset(str(runs / name / "data")).num_rows for name in EXCLUDED}
    assert sizes == {
        "edaic": {"train": 6, "validation": 2, "test": 2},
        "daic-woz": {"train": 5, "validation": 2, "test": 2},
        "cmdc": {"train": 10},
    }
    assert "interviewer's words" in (runs / "edaic/model/README.md").read_text()
    assert "may hold some of the interviewer" in (runs / "edaic/reports/600.html").read_text()


def test_cmdc_averages_its_official_folds(runs):
    rows = pd.read_csv(runs / "cmdc/predictions.csv")
    tested = {fold: sorted(one.id) for fold, one in rows.groupby("fold")}
    assert tested[1] == ["HC41", "HC49", "MDD21"] and tested[5] == ["HC41", "MDD20", "MDD21"]
    by_fold = (rows.prediction - rows.score).abs().groupby(rows.fold).mean()
    assert json.loads((runs / "cmdc/metrics.json").read_text())["metrics"]["mae"]["value"] == pytest.approx(
        by_fold.mean(), 1e-4
    )
    assert "不是诊断" in (runs / "cmdc/reports/HC01.html").read_text()


def test_the_papers_figures_stand_beside_the_ablations(runs, tmp_path):
    printed = dsg("ablate", runs / "edaic/data", "--out", tmp_path, "--preset", "tiny", "--epochs", 1, "--seeds", 1)
    assert "Paper's CCC" in printed and "GPT-o3" in printed
    rows = read_csv(tmp_path / "ablations.csv")
    assert len(rows) == 14 and all(row["ccc"] for row in rows) and rows[0]["paper_ccc"] == "0.577"


@pytest.mark.parametrize(
    ("model", "data", "split"),
    [("edaic", "daic-woz", "test"), ("daic-woz", "edaic", "validation"), ("edaic", "edaic", "train")],
)
def test_a_model_is_not_tested_on_its_own_people(model, data, split, runs, tmp_path):
    printed = dsg(
        "evaluate", runs / model / "model", runs / data / "data", "--split", split, "--out", tmp_path, fails=True
    )
    assert "trained on" in printed


@pytest.mark.parametrize(
    ("corpus", "name"), [("edaic", "data/600_P.tar.gz"), ("daic-woz", "300_P.zip"), ("cmdc", "HC13")]
)
def test_assess_reads_a_participant_as_prepare_does(corpus, name, sources, runs, steady_server, tmp_path):
    dsg(
        "assess",
        sources[corpus] / name,
        "--model",
        runs / corpus / "model",
        "--out",
        tmp_path,
        *served_by(steady_server),
    )
    stem = PurePath(name).name.partition(".")[0]
    report = json.loads((tmp_path / f"{stem}.json").read_text())
    assert [turn["text"] for turn in report["transcript"]] == rows_by_id(runs / corpus / "data")[
        stem.removesuffix("_P")
    ]["text"]
    assert report["model"]["missing_inputs"] == []


def test_edaic_and_its_faults(sources, tmp_path):
    account = dsg("prepare", sources["edaic"], "--out", tmp_path)
    rows = rows_by_id(tmp_path)
    assert all(
        (row["score"], row["item_scores"]) == (sum(person(int(n))[0]), person(int(n))[0]) for n, row in rows.items()
    )
    assert (rows["301"]["gender"], rows["305"]["audio"].shape[1], rows["305"]["video"].shape[1]) == ("female", 78, 98)
    assert all(np.isfinite(row[name]).all() for row in rows.values() for name in ("audio", "video"))
    assert rows["305"]["audio"][1, 0] == 13.25 and rows["305"]["video"].max() < 200
    assert rows["300"]["text"] == [turn.answer for turn in person(300)[1]]
    assert rows["300"]["start"][-1] == rows["300"]["end"][-2]
    assert (rows["301"]["start"][1], rows["301"]["end"][1]) == (11, 16)
    assert len(rows["301"]["audio"]) == len(rows["301"]["text"]) - 1 == len(person(301)[1]) - 2
    assert 0 < len(rows["302"]["video"]) < len(rows["302"]["audio"])
    for repair in ("300: transcript row", "301: 1 transcript rows without text", "304: the binary label contradicts"):
        assert repair in account and repair in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    "place",
    [
        lambda split, number, member: f"data/{member}",
        lambda split, number, member: f"labels/{number}/{PurePath(member).name}",
        lambda split, number, member: f"{split}/{member}",
    ],
)
def test_unpacked_edaic_equals_the_archives(place, sources, tmp_path):
    prepare(sources["edaic"], tmp_path / "packed")
    prepare(corpora.write_edaic(tmp_path / "tree", place), tmp_path / "unpacked")
    assert comparable(tmp_path / "unpacked") == comparable(tmp_path / "packed")


def test_edaics_other_feature_sets(sources, tmp_path):
    rows = read(sources["edaic"], tmp_path, audio="egemaps", video="vgg")
    assert rows["300"]["audio"][0].tolist() == [1, -20, 0, 0]
    assert len(rows["300"]["video"]) and not len(rows["303"]["video"]) and "missing" in rows["303"]["repairs"][0]
    rows = read(sources["edaic"], tmp_path, audio="boaw-mfcc", video="bovw")
    assert rows["305"]["audio"][0, 0] == rows["600"]["audio"][0, 99] == rows["600"]["video"][0, 0] == 3.25
    assert read(sources["edaic"], tmp_path, audio="vgg16", video="none")["305"]["audio_names"][0] == "neuron_0 mean"


def test_a_build_resumes_and_notices_a_changed_archive(sources, tmp_path, monkeypatch):
    source = shutil.copytree(sources["edaic"], tmp_path / "edaic")
    archive = source / "data/601_P.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-4])
    with pytest.raises(DsgError, match=r"601_P\.tar\.gz is truncated or damaged.*--exclude 601"):
        prepare(source, tmp_path / "data")

    opened, original, stamp = [], EdaicBuilder.read, archive.stat()
    monkeypatch.setattr(EdaicBuilder, "read", staticmethod(lambda files, o: opened.append(files) or original(files, o)))
    for words in (b"First.", b"Other."):
        corpora.write_tar(archive, {"601_Transcript.csv": b"Start_Time,End_Time,Text\n1,2," + words})
        os.utime(archive, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
        assert read(source, tmp_path / "data")["601"]["text"] == [words.decode()]
    assert opened == [[archive], [archive]]


def test_edaic_without_its_test_labels_keeps_those_people(sources, tmp_path):
    source = shutil.copytree(sources["edaic"], tmp_path / "edaic", ignore=shutil.ignore_patterns("test_split.csv"))
    row = read(source, tmp_path / "data")["600"]
    assert (row["split"], row["score"]) == ("test", None)


def test_an_archive_that_unpacks_past_the_limit_is_refused(sources, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr(limits, "UNPACKED_ARCHIVE_BYTES", 1000)
    with pytest.raises(DsgError, match="unpacked, holds"):
        prepare(sources["edaic"], tmp_path / "data")


def test_daic_woz_and_its_faults(sources, tmp_path):
    with pytest.raises(DsgError, match=r"440_P\.zip is truncated.*--exclude 440"):
        prepare(sources["daic-woz"], tmp_path / "data")
    rows = read(sources["daic-woz"], tmp_path / "data", exclude=["440"])
    for number in (303, 451, 487):
        assert rows[str(number)]["text"] == [f'{turn.answer} "so yeah' for turn in person(number)[1]]
    assert rows["487"]["questions"] == [turn.question for turn in person(487)[1]] and not any(rows["451"]["questions"])
    assert rows["318"]["start"][0] == pytest.approx(37.32)
    assert rows["303"]["audio"].tolist()[0] == [2] + [1] * 73 + [0] * 74
    assert rows["303"]["video"].shape[1] == 76 and len(rows["402"]["video"]) == 2
    assert (rows["303"]["gender"], rows["303"]["item_scores"], rows["306"]["item_scores"]) == (
        "male",
        person(303)[0],
        [],
    )
    assert "contradicts" in rows["303"]["repairs"][0] and rows["300"]["score"] == sum(person(300)[0])
    prepare(corpora.write_daic_woz(tmp_path / "tree", unpacked=True), tmp_path / "unpacked", exclude=["440"])
    assert comparable(tmp_path / "unpacked") == comparable(tmp_path / "data")


def test_cmdc_and_its_faults(sources, tmp_path):
    rows = read(sources["cmdc"], tmp_path)
    assert all(row["text"][-1].startswith("第12题，") and row["text"][1].startswith("第2题") for row in rows.values())
    assert rows["HC25"]["audio"][:, 0].tolist() == rows["HC13"]["video"][:, 0].tolist() == list(range(1, 13))
    assert (rows["HC01"]["audio"].shape, rows["HC01"]["video"].shape) == ((12, 256), (12, 768))
    assert (len(rows["HC13"]["text"]), len(rows["HC41"]["audio"]), len(rows["HC49"]["video"])) == (11, 11, 0)
    assert rows["MDD21"]["item_scores"] == [*person(9)[0], 0] and "second MDD20" in rows["MDD21"]["repairs"][0]
    others = read(sources["cmdc"], tmp_path, audio="egemaps", video="openface")["HC01"]
    assert others["audio"].tolist() == [[1.5] * 88] * 12 and others["video"].shape == (12, 34)


def test_rearranged_cmdc_gives_the_same_dataset(sources, tmp_path):
    root = corpora.write_cmdc(tmp_path / "cmdc", lambda subject: f"people/{subject[:-2]}/{subject}")
    pd.read_excel(root / "SubjectInfo.xlsx").to_csv(root / "SubjectInfo.csv", index=False, encoding="gb18030")
    (root / "SubjectInfo.xlsx").unlink()
    prepare(root / "people", tmp_path / "moved")
    prepare(sources["cmdc"], tmp_path / "flat")
    assert comparable(tmp_path / "moved") == comparable(tmp_path / "flat")


def test_cmdcs_pickles_run_no_code_and_its_archives_must_be_unpacked(sources, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source = shutil.copytree(sources["cmdc"], tmp_path / "cmdc")
    write(source / "HC01/Q1.pkl", pickle.dumps(MakesAFolder()))
    with pytest.raises(DsgError, match=r"Q1\.pkl.*asks to run"):
        prepare(source, tmp_path / "data")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(DsgError, match=r"encrypted\. Unpack them"):
        prepare(write(tmp_path / "download/part1.zip", "PK").parent, tmp_path / "data")
