"""A study changes over the months, and each person's data stays theirs. Screenings serve, since they train nothing."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from datasets_dsg import prepare, read_interview
from datasets_dsg.runtime.store import Store
from dsg import Assessment, Assessor
from dsg.review.decisions import Decision, Refused
from dsg.review.workspace import Workspace
from tests.support.helpers import dsg, holding, read_csv, rows_by_id, served_by, write
from tests.support.openai_api import completion, plausible_reply, prompt_of
from tests.support.review import report, write_run
from tests.support.sound import needs_synthesiser, save, voiced

# Nobody else names the instrument.
ANN = "I can hardly sleep, so I practise the marimba until three in the morning."
BO = "I have been thinking about suicide for a month or two. I gave away my ocarina."
CY = "I enjoy my work very much, and on Sundays I play the sousaphone in a band."
DI = "My appetite is poor, and the harpsichord has stood untouched since the spring."
TINY = ["--preset", "tiny"]


@dataclass
class Clinic:
    source: Path
    out: Path
    cache: Path

    def screen(self, header, *rows, options=TINY, fails=False):
        lines = [",".join(f'"{cell}"' for cell in row) for row in rows]
        return dsg("screen", write(self.source, "\n".join([header, *lines])), "--out", self.out, *options, fails=fails)

    def numbered(self, *texts, **options):
        """A table whose ids are only the numbers of its rows."""
        return self.screen("id,text", *enumerate(texts, 1), **options)

    def assess(self, name, text, folder="reports"):
        dsg(
            "assess",
            write(self.source.with_name(f"{name}.txt"), f"Participant: {text}"),
            "--out",
            self.out / folder,
            *TINY,
        )

    def sign(self, name):
        workspace = Workspace(self.out)
        review = workspace.review(name)
        shown = {"report": review.report_digest, "corrections": len(review.corrections)}
        with workspace.publishing():
            workspace.decide(name, Decision(by="Dr Lee", changes=[{"action": "sign"}], **shown))

    def forget(self, *people):
        return dsg("forget", self.out, *people, "--yes")

    @property
    def signed(self):
        return {entry.id for entry in Workspace(self.out).entries() if entry.progress == "signed"}

    @property
    def flags(self):
        return {row["id"]: row["self_harm"] for row in read_csv(self.out / "screen.csv")}

    def holding(self, word):
        return holding(word, self.out, self.cache)


@pytest.fixture
def clinic(tmp_path, empty_cache):
    return Clinic(tmp_path / "export.csv", tmp_path / "screening", empty_cache)


def test_a_signature_outlasts_the_first_follow_up_a_move_and_an_exclusion(clinic, tmp_path):
    header, first = "id,visit,text", [("S00", "baseline", ANN), ("S01", "baseline", CY)]
    clinic.screen(header, *first)
    clinic.sign("S00")
    clinic.screen(header, *first, ("S01", "week 4", DI))
    assert clinic.signed == {"S00_baseline"} and not (clinic.out / "reports/S00.html").exists()
    assert [row["id"] for row in read_csv(clinic.out / "screen.csv") if row["review"] == "signed"] == ["S00_baseline"]

    clinic.out, clinic.source = clinic.out.rename(tmp_path / "moved"), tmp_path / "renamed.csv"
    clinic.screen(header, *first, ("S01", "week 4", DI), options=[*TINY, "--exclude", "S00"])
    assert not clinic.signed
    clinic.screen(header, *first, ("S01", "week 4", DI))
    assert clinic.signed == {"S00_baseline"}
    dsg("review", clinic.out, "--export", tmp_path / "labels")
    assert {row["id"] for row in read_csv(tmp_path / "labels/labels.csv") if "id" in row} <= {"S00_baseline"}


def test_a_signature_follows_its_words_when_the_rows_are_renumbered(clinic):
    clinic.numbered(ANN, CY)
    clinic.sign("1")
    clinic.numbered(DI, CY, ANN)
    assert clinic.signed == {"3"} and not Workspace(clinic.out).review("1").corrections
    clinic.forget("3")
    assert not clinic.holding("marimba") and not list(clinic.out.glob("reports/corrections/*.json"))
    assert clinic.flags.keys() == {"1", "2"}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([BO, CY], {"1": "raised", "2": "not found"}),
        ([BO, CY, ANN], {"1": "raised", "2": "not found"}),
        ([ANN.replace("three", "four"), CY], {"2": "not found"}),
    ],
    ids=["their row is deleted", "their row moves", "their words are corrected"],
)
@pytest.mark.parametrize("out", ["screening", "another"])
def test_a_withdrawal_stays_with_the_person_and_not_with_the_id(clinic, later, expected, out):
    clinic.numbered(ANN, CY)
    clinic.forget("1")
    clinic.out = clinic.out.with_name(out)
    printed = clinic.numbered(*later)
    assert clinic.flags == expected and not clinic.holding("marimba") and "withdrew" in printed


def test_forgetting_an_id_spares_whoever_had_it_before(clinic):
    clinic.numbered(ANN, CY, DI)
    clinic.sign("1")
    clinic.numbered(CY, DI)
    clinic.forget("1")
    clinic.numbered(ANN, CY, DI)
    assert clinic.flags.keys() == {"1", "3"} and clinic.signed == {"1"}


def test_a_withdrawal_covers_later_visits_and_opens_no_unchanged_file(clinic, tmp_path, monkeypatch):
    study = tmp_path / "study"
    for name, text in {"ann/baseline": ANN, "cy/baseline": CY}.items():
        write(study / name / "transcript.txt", f"Participant: {text}")
    write(study / "labels.csv", "id,visit,phq8\nann,baseline,9\nann,week 4,\ncy,baseline,1\n")
    dsg("screen", study, "--out", clinic.out, *TINY)
    clinic.forget("ann")
    write(study / "ann/week 4/transcript.txt", f"Participant: {DI}")
    with monkeypatch.context() as patch:
        patch.setattr(Store, "put", lambda *_: pytest.fail("Their files were read."))
        prepare(study, clinic.out / "data")
    shutil.rmtree(study / "ann/baseline")
    dsg("screen", study, "--out", clinic.out, *TINY)
    assert list(clinic.flags) == ["cy_baseline"] and not clinic.holding("marimba") | clinic.holding("harpsichord")


def test_other_peoples_rows_under_the_same_file_name_replace_nothing(clinic):
    clinic.numbered(BO, ANN)
    assert "other people" in clinic.numbered(CY, DI, fails=True)
    assert clinic.flags == {"1": "raised", "2": "not found"} and "1.html" in clinic.holding("ocarina")
    assert "The words that raised the flag of 1 are no longer" in clinic.numbered(CY, ANN)


def test_one_faulty_interview_costs_nobody_their_flag(clinic):
    rows = [("ann", 3, ANN), ("bo", 99, BO), ("blank", 3, "")]
    printed = clinic.screen("id,phq8,text", *rows, fails=True)
    assert clinic.flags == {"bo": "raised", "blank": "not checked", "ann": "not found"}
    assert "2 of 3 interviews" in printed and "raised for 1: bo" in printed
    assert rows_by_id(clinic.out / "data")["bo"]["score"] is None
    assert "2 of 3 interviews" in clinic.screen("id,phq8,text", *rows, fails=True)

    clinic.screen("id,phq8,text", rows[0], ("bo", 9, ""), ("blank", 3, CY), fails=True)
    assert clinic.flags == {"bo": "raised", "blank": "not found", "ann": "not found"}


def test_speakers_columns_and_redaction_are_said_once(clinic, tmp_path):
    def transcript(name, said):
        note = f"Note: seen with the sister of {name}.\n\n"
        return f"{note}Orla Finch: How are you?\n{name}: My name is {name}, and I live in Aberdeen. {said}\n"

    study = tmp_path / "study"
    write(study / "labels.csv", "code,total\nS1,9\nS2,1\n")
    write(study / "S1/transcript.txt", transcript("Helena Lindqvist", ANN))
    write(study / "S2/transcript.txt", transcript("Tomas Okonkwo", CY))
    reading = ["--interviewer", "Orla Finch", "--id-column", "code", "--score-column", "total", "--scale", "phq8"]
    dsg("screen", study, "--out", clinic.out, *TINY, *reading, "--redact")
    write(study / "S3/transcript.txt", transcript("Priya Raman", DI))
    assert "--interviewer" in dsg("screen", study, "--out", clinic.out, *TINY)
    dsg("assess", write(tmp_path / "S4.txt", transcript("Femi Oyelaran", BO)), "--out", clinic.out / "reports", *TINY)
    assert rows_by_id(clinic.out / "data")["S1"]["score"] == 9
    assert all(clinic.holding(word) for word in ("marimba", "harpsichord", "ocarina"))
    for word in ("Lindqvist", "Okonkwo", "Raman", "Oyelaran", "Aberdeen", "Finch"):
        assert not clinic.holding(word), word


@needs_synthesiser
def test_a_recordings_words_are_not_saved_before_redaction_and_go_with_their_speaker(clinic, tmp_path):
    lines = ["How is your mood these days?", "I feel sad and hopeless every day."]
    save(tmp_path / "study/ann/interview.wav", *voiced(tmp_path, lines)[:2])
    screening = ["screen", tmp_path / "study", *TINY, "--participant-channel", 2, "--out"]
    dsg(*screening, clinic.out, "--redact")
    assert "interviews.sqlite" in clinic.holding("hopeless") and not (clinic.cache / "transcriptions.sqlite").exists()
    assert Workspace(clinic.out).recording("ann").samefile(tmp_path / "study/ann/interview.wav")
    dsg(*screening, tmp_path / "plain")
    assert "transcriptions.sqlite" in clinic.holding("hopeless")
    dsg("forget", clinic.out, tmp_path / "plain", "ann", "--yes")
    assert not holding("sad and hopeless", clinic.out, clinic.cache, tmp_path / "plain")


def test_remembered_speakers_read_nothing_again(tmp_path, empty_cache, monkeypatch):
    source = write(tmp_path / "study/ann/transcript.txt", f"Sam: {CY}\nAlex: {ANN}\n").parents[1]
    before = prepare(source, tmp_path / "data", scale="phq8", participant="Alex")
    monkeypatch.setattr(Store, "put", lambda *_: pytest.fail("The transcript was read again."))
    assert prepare(source, tmp_path / "data") == before and not holding("Alex", tmp_path / "data")


def test_a_flag_from_an_llm_outlasts_an_edit_and_a_refusal(clinic, server):
    def raising(body):
        is_asked = '{"findings": [' in prompt_of(body) and "marimba" in prompt_of(body)
        flag = '{"findings": [{"statement": "A0", "item": "self_harm", "verdict": "reported"}]}'
        return completion(flag) if is_asked else plausible_reply(body)

    served = [*served_by(server), "--keep-failed"]
    server.reply = raising
    clinic.numbered(ANN, CY, options=served)
    assert clinic.flags["1"] == "raised"
    for reply, fails in [((401, {}), True), (completion(None, refusal="No."), False)]:
        server.reply = lambda body, reply=reply: reply
        clinic.numbered(ANN.replace("three", "four"), CY, options=served, fails=fails)
        assert clinic.flags["1"] == "raised"
    server.reply = plausible_reply
    clinic.numbered(ANN.replace("three", "four"), CY, options=served)
    assert clinic.flags["1"] == "not found"


def test_what_was_dropped_into_an_empty_folder_stays_in_sight(clinic):
    clinic.assess("bo", BO, folder="")
    clinic.assess("ann", ANN)
    assert [entry.id for entry in Workspace(clinic.out).entries()] == ["bo", "ann"]
    clinic.forget("bo", "ann")
    assert not clinic.holding("ocarina") | clinic.holding("marimba") and not Workspace(clinic.out).entries()


def test_an_added_interview_makes_way_for_the_study_and_can_be_renamed_and_removed(clinic):
    clinic.numbered(ANN)
    clinic.assess("2", DI)
    clinic.assess("walk-in", CY)
    clinic.sign("2"), clinic.sign("walk-in")
    clinic.numbered(ANN, BO, CY)
    assert clinic.signed == {"2 (added)", "3"} and clinic.flags["2"] == "raised"

    workspace = Workspace(clinic.out)
    with pytest.raises(Refused, match="name_taken"):
        workspace.rename("2 (added)", "1")
    with pytest.raises(Refused, match="not_added"):
        workspace.remove("1")
    workspace.rename("2 (added)", "di")
    assert clinic.signed == {"di", "3"}
    workspace.remove("di")
    assert not clinic.holding("harpsichord") and len(workspace.entries()) == 3


def test_a_dropped_file_is_a_study_of_one(clinic, tmp_path):
    clinic.out.mkdir()
    workspace, file = Workspace(clinic.out), write(tmp_path / "bo.txt", f"Participant: {BO}")
    assert "absent" in workspace.add(Assessor(llm=str(tmp_path / "absent")), read_interview(file), file)
    assert workspace.review("bo").report.self_harm == "raised"
    write(file, f"Participant: {CY}")
    assert workspace.add(Assessor(preset="tiny"), read_interview(file), file, replaces=True) == ""
    assert workspace.review("bo").report.self_harm == "not found"


def test_a_copied_report_counts_once(clinic):
    clinic.numbered(ANN, BO)
    for suffix in ("html", "json"):
        shutil.copy(clinic.out / f"reports/2.{suffix}", clinic.out / f"reports/2 copy.{suffix}")
    assert [entry.name for entry in Workspace(clinic.out).entries()] == ["2", "1"]


def test_somebody_who_was_excluded_or_read_only_by_a_failed_command_is_forgotten_whole(clinic, tmp_path):
    study = tmp_path / "study"
    for name, text in {"ann": ANN, "cy": CY, "di": DI}.items():
        write(study / name / "transcript.txt", f"Participant: {text}")
    write(study / "labels.csv", "id,phq8\nann,3\ncy,1\ndi,99\n")
    dsg("prepare", study, "--out", clinic.out / "data", fails=True)
    dsg("screen", study, "--out", clinic.out, *TINY, "--exclude", "di")
    with (clinic.out / "reports/ann.html").open("a") as page:
        page.write("My note.")
    dsg("screen", study, "--out", clinic.out, *TINY, "--exclude", "di", "ann")
    assert "ann.html.changed-1" in clinic.holding("marimba") and clinic.holding("harpsichord")
    clinic.forget("ann", "di")
    assert not clinic.holding("marimba") | clinic.holding("harpsichord") and clinic.holding("sousaphone")


def test_several_runs_are_cleared_at_once_and_the_same_words_of_another_stay_paid_for(clinic, server, tmp_path):
    rows, served = [("ann", ANN), ("twin", ANN), ("cy", CY)], served_by(server)
    clinic.screen("id,text", *rows, options=served)
    dsg("prepare", clinic.source, "--out", tmp_path / "data", "--scale", "phq9")
    dsg("forget", clinic.out, tmp_path / "data", "cy", "twin", "--yes")
    assert not holding("sousaphone", clinic.out, clinic.cache, tmp_path / "data")
    server.answered.clear()
    clinic.screen("id,text", *rows, options=served)
    assert list(clinic.flags) == list(rows_by_id(tmp_path / "data")) == ["ann"] and not server.answered


def test_replies_on_earlier_words_go_though_the_run_that_asked_for_them_was_deleted(clinic, server):
    clinic.numbered(ANN, DI, options=served_by(server))
    dsg("summarize", clinic.out / "data", *served_by(server))
    shutil.rmtree(clinic.out)
    clinic.numbered(CY, DI)
    assert clinic.holding("marimba") == {"replies.sqlite"}
    clinic.forget("1")
    assert not clinic.holding("marimba") and "replies.sqlite" in clinic.holding("harpsichord")


@pytest.mark.parametrize("moved", ["screening", "."])
def test_a_recording_is_found_after_the_folder_is_moved_with_it_or_without(tmp_path, moved):
    recording = write(tmp_path / "site/ada.wav", "sound")
    write_run(tmp_path / "site/screening", report("ada"), recording=recording)
    shutil.move((tmp_path / "site" / moved).resolve(), tmp_path / "elsewhere")
    assert Workspace(next(tmp_path.rglob("screen.csv")).parent).recording("ada").read_text() == "sound"


@pytest.mark.parametrize("name", ["findings", "interviews", "owners"])
def test_a_damaged_cache_costs_no_flag(clinic, name, tmp_path):
    write(clinic.cache / f"{name}.sqlite", "No database. " * 100)
    for person, text in {"ann": ANN, "bo": BO, "cy": CY}.items():
        write(tmp_path / "study" / person / "transcript.txt", f"Participant: {text}")
    dsg("screen", tmp_path / "study", "--out", clinic.out, *TINY)
    assert Assessment.read(clinic.out / "reports/bo.json").self_harm == "raised"
    clinic.forget("bo")
    assert not clinic.holding("ocarina")


def test_a_damaged_roster_stops_a_screening_only_after_the_flag(clinic):
    clinic.numbered(ANN)
    write(clinic.out / "reports/.dsg-roster", "{")
    printed = clinic.numbered(ANN, BO, fails=True)
    assert "SELF-HARM FLAG so far, for 1: 2" in printed and "is damaged. Restore it" in printed
