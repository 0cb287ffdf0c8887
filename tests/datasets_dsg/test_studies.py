"""Study folders as they are exported, and the dataset that `prepare` keeps of them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

from datasets_dsg import (
    ReadOptions,
    StudyBuilder,
    prepare,
    read_dataset,
    read_interview,
    simulate_redcap_study,
    simulate_study,
)
from datasets_dsg.corpora import base
from datasets_dsg.finding import Findings
from datasets_dsg.folder import read_manifest, write_dataset
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import interviews_of
from modeling_dsg import DsgError
from tests.support.helpers import dsg, write

ZOOM = "2026-03-02 10.15.00 {} 81234567890"


def talk(answer):
    return f"WEBVTT\n\n00:01.000 --> 00:04.000\nDoctor: Well?\n\n00:05.000 --> 00:09.000\nPatient: {answer}\n"


def study_of(folder, labels, *names):
    """Each transcript's answer is its own path, and other files are empty."""
    for name in names:
        write(folder / name, talk(name) if name.endswith((".vtt", ".txt", ".srt")) else "")
    if labels:
        write(folder / "labels.csv", labels)
    return folder


def prepared(study, **options):
    prepare(study, out := study.with_name("data"), **options)
    return {one.id: one for one in interviews_of(read_dataset(out))}


@pytest.mark.parametrize(
    "names",
    [
        ["007/interview.txt", "007/notes.txt"],
        ["007/Teo.txt"],
        ["007.vtt", "protocol.txt"],
        [
            "007/GMT20260302-101500_Recording.transcript.vtt",
            "007/GMT20260302-101500_Recording.cc.vtt",
            "007/GMT20260302-101500_RecordingnewChat.txt",
        ],
        [
            f"007/{ZOOM.format('Intake')}/meeting_saved_closed_caption.txt",
            f"007/{ZOOM.format('Intake')}/meeting_saved_chat.txt",
        ],
        [f"{ZOOM.format('Interview 007')}/closed_caption.txt", "docs/protocol.txt"],
    ],
)
def test_an_interview_is_found_under_the_tools_names(names, tmp_path):
    (interview,) = prepared(study_of(tmp_path / "study", "id,phq8\n7,3", *names)).values()
    assert (interview.score, interview.texts) == (3, names[:1])


@pytest.mark.parametrize("layout", ["{}/{}/a.vtt", "{}_{}/a.vtt", "{}-{}_arm_1.vtt", ZOOM.format("{} {}") + "/a.vtt"])
def test_each_visit_finds_its_folder(layout, tmp_path):
    labels = "record_id,redcap_event_name,phq8\n1,baseline_arm_1,9\n1,month_6_arm_1,4\n"
    labels += "11,baseline_arm_1,2\n11,month_6_arm_1,"
    names = [layout.format(*visit) for visit in (("001", "baseline"), ("001", "Month 6"), ("011", "baseline"))]
    found = prepared(study_of(tmp_path / "study", labels, *names))
    assert {one.texts[0]: (one.person, one.visit_number, one.score) for one in found.values()} == dict(
        zip(names, [("1", 1, 9), ("1", 2, 4), ("11", 1, 2)], strict=True)
    )


def test_the_labels_can_name_each_folder_and_participant(tmp_path):
    study = study_of(
        tmp_path / "study", "id,phq8,folder,participant_speaker\na,3,Monday,Doctor\nb,4,,", "Monday/a.vtt", "b/a.vtt"
    )
    assert {name: one.texts for name, one in prepared(study).items()} == {"a": ["Well?"], "b": ["b/a.vtt"]}


def test_nobody_without_a_label_is_lost(tmp_path):
    study = study_of(
        tmp_path / "study",
        "id,phq8\na,3",
        "a/a.vtt",
        "b/interview.txt",
        "a_later/transcript.txt",
        "c/c.pdf",
        "plots/a.png",
    )
    with pytest.raises(DsgError, match=r"c\.pdf is a PDF.*--exclude c"):
        prepared(study)
    found = prepared(study, exclude=["c"])
    assert {name: one.person for name, one in found.items()} == {"a": "a", "b": "b", "a_later": "a"}
    assert list(StudyBuilder(study).list_contents().unread) == ["plots/a.png"]


def test_a_folder_without_labels_can_be_screened(tmp_path):
    study = study_of(tmp_path / "study", "", "a.vtt", "b/Teo.txt", "c.txt", "README.txt")
    with pytest.raises(DsgError, match="no labels table"):
        prepared(study)
    assert prepared(study, needs_labels=False).keys() == {"a", "b", "c"}


def test_all_faults_are_reported_in_one_go(tmp_path):
    study = study_of(
        tmp_path / "study", "id,phq8\na,3\nb,99\nc,3\nd,3\ne,3\nf,3", "a/a.vtt", "b/a.vtt", "d/one.vtt", "d/two.vtt"
    )
    write(study / "e/transcript.txt", "Ann: Hello.\nBo: Hi.")
    write(study / "f/transcript.json", "[" * 100_000)
    with pytest.raises(base.FaultyInterviews, match=r"(?s)5 of 6 interviews.*--exclude b c d e f$") as refusal:
        prepared(study)
    causes = ["score 99", "no interview", "both one.vtt and two.vtt", "The speakers are 'Ann'", "nested too deeply"]
    assert all(cause in fault for cause, fault in zip(causes, refusal.value.faults.values(), strict=True))
    assert not (tmp_path / "data").exists()


def test_prepare_says_who_spoke_every_time_and_stores_no_name(tmp_path):
    study = simulate_redcap_study(tmp_path / "study", people=3)
    for _ in range(2):
        printed = dsg("prepare", study, "--out", tmp_path / "data", "--interviewer", "Orla Finch")
        assert (
            "simulated-001_baseline_arm_1: participant: 'Teo Marsh' (" in printed and "others: 'Orla Finch'" in printed
        )
    assert "Orla" not in (tmp_path / "data/README.md").read_text()
    for scale in ("phq8", "gad7"):
        found = prepared(study, interviewer=["Orla Finch"], scale=scale).values()
        assert sorted(one.visit_number for one in found) == [1, 1, 1, 2, 2, 2]
        assert all(
            one.simulated and one.gender and one.score == sum(one.item_scores) and "Orla" not in str(one.row())
            for one in found
        )


def test_a_demo_folder_does_not_make_a_study_simulated(tmp_path):
    demo, study = simulate_study(tmp_path / "demo", 1), study_of(tmp_path / "study", "id,phq8\na,3", "a/transcript.vtt")
    shutil.copytree(demo / "simulated-001", study / "example")
    with pytest.raises(DsgError, match=r"mixes simulated interviews.*--exclude example"):
        prepared(study)
    shutil.copy(demo / "simulated-001/SIMULATED.txt", study / "a")
    assert not prepared(study, exclude=["example"])["a"].simulated


def test_a_mixed_study_that_release_0_1_called_simulated_is_real(tmp_path):
    prepared(study_of(tmp_path / "study", "id,phq8\na,3", "a/a.vtt"))
    card = tmp_path / "data/README.md"
    card.write_text(
        card.read_text()
        .replace("simulated: false", "simulated: true")
        .replace("format_version: 3", "format_version: 1")
    )
    assert yaml.safe_load(card.read_text().partition("\n---\n")[0])["dsg"]["simulated"]
    assert not read_manifest(tmp_path / "data").simulated


@pytest.fixture
def screened(tmp_path):
    study = study_of(tmp_path / "study", "id,phq8,split\na,3,train\nb,4,train", "a/a.vtt", "b/a.vtt")
    found = [replace(interview, findings=Findings(found_by="somebody")) for interview in prepared(study).values()]
    with OutputFolder(tmp_path / "data") as folder:
        write_dataset(found, read_manifest(folder.path), folder)
    return study


def test_another_sources_dataset_is_never_replaced_and_a_moved_one_keeps_its_findings(screened, tmp_path):
    before = read_manifest(tmp_path / "data")
    with pytest.raises(DsgError, match="another source"):
        prepared(study_of(tmp_path / "other", "id,phq8\nc,3", "c/a.vtt"))
    assert prepared(screened.rename(tmp_path / "moved"))["a"].findings.found_by == "somebody"
    after = read_manifest(tmp_path / "data")
    assert (after.origin, after.splits) == (before.origin, before.splits)


def test_a_damaged_dataset_is_noticed_and_made_again(screened, tmp_path):
    (rows,) = (tmp_path / "data/data").iterdir()
    rows.write_bytes(rows.read_bytes().replace(b"Well?", b"Hell?"))
    with pytest.raises(DsgError, match=r"damaged or altered. Run dsg prepare again"):
        read_dataset(tmp_path / "data")
    leftover = write(tmp_path / "data/.train-123.partial", "")
    assert prepared(screened)["a"].turns[0].question == "Well?"
    assert not leftover.exists() and len(list(rows.parent.iterdir())) == 1


def test_two_commands_cannot_prepare_into_one_folder(screened, tmp_path):
    with OutputFolder(tmp_path / "data"), pytest.raises(DsgError, match="Another DSG command"):
        prepared(screened)


def test_a_new_version_of_the_readers_reads_again(screened, tmp_path, monkeypatch):
    before = prepare(screened, tmp_path / "data")
    assert prepare(screened, tmp_path / "data") == before
    monkeypatch.setattr(base, "VERSION", base.VERSION + 1)
    assert prepare(screened, tmp_path / "data").prepared != before.prepared


def test_a_limit_on_the_size_of_files_gives_a_message_and_loses_nothing(tmp_path, empty_cache):
    resource = pytest.importorskip("resource")
    table, data = write(tmp_path / "table.csv", "id,phq8,text\na,1,0 1 2 3 4 5 6 7 8 9 10 11"), tmp_path / "data"
    before = prepare(table, data)
    write(table, "id,phq8,text\na,1," + " ".join(map(str, range(100_000))))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, usual[1]))
    try:
        printed = dsg("prepare", table, "--out", data, fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "too large" in printed and read_manifest(data) == before and read_dataset(data)


def test_an_interviews_recording_is_found(tmp_path):
    meeting = f"7/baseline/{ZOOM.format('Intake')}"
    names = [
        f"{meeting}/{name}"
        for name in ("video1123456789.mp4", "audio1123456789.m4a", "Audio Record/audioTeo21123456789.m4a")
    ]
    study = study_of(tmp_path / "study", "id,visit,phq8\n7,baseline,3\n7,later,4", *names, "7/later/a.vtt")
    recordings = {entry.label.id: entry.recording for entry in StudyBuilder(study).entries}
    assert recordings == {"7_baseline": study / names[1], "7_later": None}
    write(study / meeting / "transcript.txt", talk("Tired."))
    assert read_interview(study / meeting, ReadOptions(audio="none")).recording == study / names[1]


def voice(tmp_path, frames, transcript=None, **options):
    write(tmp_path / "transcript.txt", transcript or talk("Tired."))
    write(tmp_path / "audio.csv", frames)
    steps = read_interview(tmp_path, ReadOptions(**options)).audio
    return dict(zip(steps.names, steps.values[0].tolist(), strict=True))


@pytest.mark.parametrize("name", ["F0semitoneFrom27.5Hz_sma3nz", "F0final_sma", "pitch"])
def test_unvoiced_zeros_are_no_pitch(name, tmp_path):
    frames = f"name;frameTime;{name};Loudness_sma3\n" + "".join(
        f"'unknown';{5 + n};{pitch};{n % 2}\n" for n, pitch in enumerate([28, 0, 32, 0])
    )
    pooled = voice(tmp_path, frames)
    assert (pooled[f"{name} mean"], pooled[f"{name} std"], pooled["Loudness_sma3 mean"]) == (30, 2, 0.5)
    assert voice(tmp_path, frames, unvoiced="zero")[f"{name} mean"] == 15


@pytest.mark.parametrize(
    ("header", "unit"),
    [("Time (s),x", 1), ("timestamp_ms,x", 1000), ("start_time,x", 1), ("Time in seconds,x", 1), ("t,x", 1)],
)
def test_a_time_column_under_any_usual_name(header, unit, tmp_path):
    frames = "\n".join([header, *(f"{time * unit},{1 if 5 <= time < 9 else 9}" for time in range(12))])
    assert voice(tmp_path, frames) == {"x mean": 1, "x std": 0}


def test_a_turn_of_zero_length_has_frames(tmp_path):
    frames = "\n".join(["time,x", *(f"{time},{1 if 5 <= time < 9 else 9}" for time in np.arange(0, 12, 0.5))])
    assert voice(tmp_path, frames, "start,end,speaker,text\n1,1,doctor,Well?\n5,5,patient,Tired.")["x mean"] == 1


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ("time,x\n0,1\n5000,1\n9000,1", "another unit"),
        ("name;frameTime;x\n'unknown';0;1", "times of day, another unit, or no frames"),
        ("time,x\n5,1\n6,1\n5,9\n6,9", "several recordings"),
        ("frame,timestamp,x\n1,0,1\n2,0,1", "all its frames one time"),
        ("frame,x\n1,1", "no column 'time'"),
        ("time,x\n5,1\n6,I want to die", "row 3 holds something that is no number. Mend"),
    ],
)
def test_frames_that_would_be_pooled_wrongly_are_refused(frames, message, tmp_path):
    with pytest.raises(DsgError, match=message):
        voice(tmp_path, frames)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.TextGrid", "", "Praat TextGrid.*Down to Table"),
        ("a.txt", "{\\rtf1 hello}", "rich text.*Save it as .docx"),
        ("a.txt", "@Begin\n*PAR:\thello .", "CHAT"),
        ("a.csv", "start,speaker,text\n1e400,patient,hi", "the time is '1e400'"),
        ("a.csv", "speaker,when (local time),text\npatient,5,hi", "seems to hold times"),
    ],
)
def test_what_is_not_read_is_named(name, content, message, tmp_path):
    with pytest.raises(DsgError, match=message):
        read_interview(write(tmp_path / name, content))


def test_half_an_emoji_and_a_name_in_another_encoding_are_read(tmp_path):
    write(tmp_path / "study/caf\udce9/transcript.json", '[{"speaker": "patient", "text": "Low \\ud83d"}]')
    (interview,) = prepared(tmp_path / "study", scale="phq8").values()
    assert (interview.id, interview.texts) == ("caf\ufffd", ["Low \ufffd"])


def test_every_file_of_a_study_is_read_or_named(tmp_path):
    scored = ["002/transcript.txt", "002/week6/transcript.txt", "003/transcript.txt", "005.txt", "010_followup.txt"]
    checked, others = ["002/transcript_part2.txt", "003.txt"], ["002/consent.pdf", "003/old/a.png", "protocol.txt"]
    others += ["002_scan.pdf"]
    study = study_of(tmp_path / "study", "id,phq8\n002,3\n003,4", *scored, *checked, *others)
    found = prepared(study).values()
    assert sorted(interview.texts[0] for interview in found) == scored
    assert sorted(aside.text for interview in found for aside in interview.set_aside) == checked
    assert {(one.person, one.visit) for one in found if one.visit} == {("002", "week6"), ("010", "followup")}
    assert StudyBuilder(study).list_contents().unread.keys() == {*checked, *others}


@pytest.mark.parametrize("labels", ["id,visit,phq8\n001,baseline,3", "id,phq8\n001,3"])
def test_a_study_with_only_its_first_visit(labels, tmp_path):
    (interview,) = prepared(study_of(tmp_path / "study", labels, "001/baseline/a.vtt")).values()
    assert (interview.person, interview.visit, interview.score) == ("001", "baseline", 3)


def test_visits_folders_are_put_in_order_without_labels(tmp_path):
    study = study_of(tmp_path / "study", "", *(f"001/month_{month}/a.vtt" for month in (3, 12, 6)))
    found = prepared(study, needs_labels=False).values()
    assert {one.visit: one.visit_number for one in found} == {"month_3": 1, "month_6": 2, "month_12": 3}


@pytest.mark.parametrize(
    "frames",
    [
        "FaceRectX,FaceScore,x_0,Pitch,Identity,Identity_1,frame,approx_time\n"
        "9,0.99,9,0,Person_0,9,0,00:05\n9,0.99,9,2,Person_0,9,1,00:06\n9,0.1,9,50,Person_0,9,2,00:07",
        "frame_idx,frame_time_in_ms,Pitch,lm_mp_0_x\n0,5000,0,9\n1,6000,2,9",
    ],
)
def test_a_face_tracker_gives_no_feature_that_tells_who_it_is(frames, tmp_path):
    assert voice(tmp_path, frames) == {"Pitch mean": 1, "Pitch std": 1}
