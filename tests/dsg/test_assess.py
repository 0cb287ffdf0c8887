import json
import os
import shutil

import pytest
from transformers import pipeline

from datasets_dsg.findings import Finder
from dsg import Assessment, Assessor, DsgError
from dsg.checkpoint import Checkpoint
from dsg.pipeline import DepressionAssessmentPipeline
from tests.support.helpers import dsg, interrupt, read_csv, rows_by_id, served_by, split_numbers, write
from tests.support.openai_api import completion

WORRYING = """Interviewer: How are you sleeping?
Participant: <script>document.title = 'ran'</script> I can hardly sleep, most nights. {{ 7 * 7 }}
Interviewer: Have you had thoughts of ending your life?
Participant: Yes.
"""
WELL = "Interviewer: How are you?\nParticipant: Very well. I walk the dog along the river every morning.\n"
WALKER = "Participant: I took the bus to the station, and then I walked the rest of the way to the office."


@pytest.fixture
def assess(run, steady_server, tmp_path):
    def run_assess(*arguments, fails=False, model=run / "model"):
        printed = dsg(
            "assess", *arguments, "--model", model, "--out", tmp_path / "out", *served_by(steady_server), fails=fails
        )
        return printed, {path.stem: json.loads(path.read_text()) for path in (tmp_path / "out").glob("*.json")}

    return run_assess


def simulated(folder, transcript):
    write(folder / "SIMULATED.txt", "")
    return write(folder / "transcript.txt", transcript).parent


def test_assess_and_the_pipeline_equal_evaluate(assess, run, study, steady_server):
    rows = read_csv(run / "predictions.csv")[:3]
    printed, reports = assess(*(study / row["id"] for row in rows))
    assert all(f"{row['id']}: participant: " in printed for row in rows)
    for row in rows:
        report = reports[row["id"]]
        assert [report[name] for name in ("prediction", "low", "high")] == pytest.approx(
            [float(row[name]) for name in ("prediction", "low", "high")], abs=1e-4
        )
        assert report["self_harm"] == row["self_harm"]
        assert report["contributions"].keys() >= {"text", "audio", "video", "summaries"}
        quotes = [quote for item in report["items"] for quote in item["quotes"]]
        assert all(quote["text"] in report["transcript"][quote["turn"] - 1]["text"] for quote in quotes)
    assert any(item["quotes"] for report in reports.values() for item in report["items"])

    assessor = pipeline(
        "depression-assessment", model=str(run / "model"), llm="openai:stand-in", base_url=steady_server.url
    )
    assert isinstance(assessor, DepressionAssessmentPipeline)
    words, numbers = split_numbers(
        [assessor(str(study / rows[0]["id"])), *assessor([study / row["id"] for row in rows])]
    )
    written = split_numbers([reports[row["id"]] for row in (rows[0], *rows)])
    assert words == written[0] and numbers == pytest.approx(written[1], abs=1e-4)


def test_a_contribution_is_what_leaving_the_input_out_changes(assess, study):
    whole = assess(study / "simulated-005")[1]["simulated-005"]
    mute = assess(study / "simulated-005", "--audio", "none")[1]["simulated-005"]
    assert whole["contributions"]["audio"] == pytest.approx(whole["prediction"] - mute["prediction"], abs=1e-4)
    assert mute["model"]["missing_inputs"] == ["audio"] and mute["low"] < mute["prediction"] < mute["high"]


def test_an_interview_that_cannot_be_scored_says_why(assess, study, tmp_path):
    real = shutil.copytree(study / "simulated-005", tmp_path / "real", ignore=shutil.ignore_patterns("SIMULATED.txt"))
    recipe = (
        "Participant: Preheat the oven, whisk the eggs with the sugar, and fold in the flour and the melted butter. "
        * 3
    )
    _, reports = assess(
        real,
        simulated(tmp_path / "short", "Participant: Fine."),
        simulated(tmp_path / "chinese", "受访者：" + "我最近一直睡不好，白天也没有精神，什么事情都不想做。" * 4),
        simulated(tmp_path / "recipe", recipe),
    )
    assert {name: report["no_score_reasons"] for name, report in reports.items()} == {
        "real": ["simulated_model"],
        "short": ["too_little_speech"],
        "chinese": ["other_language"],
        "recipe": ["unlike_training"],
    }
    assert all(report["prediction"] is None for report in reports.values())


def test_a_model_that_does_not_beat_the_mean_gives_no_score(assess, study, copied_run):
    config = json.loads((path := copied_run / "model/config.json").read_text())
    config["training"]["held_out"]["mae"] = config["training"]["held_out"]["mae_of_mean"]
    path.write_text(json.dumps(config))
    assert assess(study / "simulated-005", model=path.parent)[1]["simulated-005"]["no_score_reasons"] == [
        "no_better_than_mean"
    ]


def test_other_features_are_refused_by_name(assess, study, tmp_path):
    folder = shutil.copytree(study / "simulated-005", tmp_path / "other")
    write(folder / "audio.csv", (folder / "audio.csv").read_text().replace("jitter", "shimmer"))
    printed, reports = assess(folder, fails=True)
    assert "jitter mean" in printed and reports["other"]["no_score_reasons"] == ["failed"]


def test_a_checkpoints_llm_is_no_consent(run, study, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    arguments = ["assess", study / "simulated-005", "--model", run / "model", "--out", tmp_path / "out"]
    assert "--llm openai:stand-in" in dsg(*arguments, fails=True)
    assert "openai:other instead of openai:stand-in" in dsg(*arguments, "--llm", "openai:other", fails=True)
    assert "--llm openai:stand-in" in dsg("summarize", run / "data", "--like", run / "model", fails=True)
    with pytest.raises(ValueError, match="runs on a server"):
        pipeline("depression-assessment", model=str(run / "model"))(str(study / "simulated-005"))
    assert not server.calls


@pytest.mark.parametrize("trouble", ["refuses", "denies access"])
def test_the_flag_outlives_a_failing_llm_and_an_unreadable_neighbour(
    trouble, assess, steady_server, tmp_path, monkeypatch
):
    reply = completion(None, refusal="No.") if trouble == "refuses" else (401, {})
    monkeypatch.setattr(steady_server, "reply", lambda body: reply)
    printed, reports = assess(
        write(tmp_path / "blank.txt", ""), write(tmp_path / "ann.txt", WORRYING + trouble), fails=True
    )
    assert printed.count("SELF-HARM FLAG raised for 1: ann") == 1 and "blank.txt" in printed and "hardly" not in printed
    assert (reports["ann"]["self_harm"], reports["ann"]["no_score_reasons"]) == ("raised", ["llm_failed"])


def test_without_a_model_an_unmeasured_llm_gives_an_uncalibrated_total(steady_server, tmp_path):
    low = "Participant: I feel sad and hopeless every day, and I can hardly sleep. I have no interest in anything."
    paths = [write(tmp_path / f"{name}.txt", text) for name, text in {"low": low, "walker": WALKER}.items()]
    dsg("assess", *paths, "--out", tmp_path, *served_by(steady_server))
    report, walker = (Assessment.read(path.with_suffix(".json")) for path in paths)
    assert report.prediction is not None and report.low is None and report.rated_by.llm == "openai:stand-in"
    assert report.items[2].status == "reported" and report.summaries["note"]
    assert "uncalibrated" in (tmp_path / "low.html").read_text()
    assert (walker.prediction, walker.no_score_reasons) == (None, ["no_model", "too_little_on_mood"])


def test_a_report_never_replaces_its_transcript(steady_server, tmp_path):
    words = json.dumps([{"speaker": "Participant", "text": "I am very well."}])
    printed = dsg(
        "assess", write(tmp_path / "ann.json", words), "--out", tmp_path, *served_by(steady_server), fails=True
    )
    assert "ann.json was not written by DSG" in printed and (tmp_path / "ann.json").read_text() == words


def test_another_persons_interview_of_the_same_name_is_refused_and_its_flag_still_named(assess, tmp_path):
    assess(write(tmp_path / "mon/interview.txt", WELL))
    printed, reports = assess(write(tmp_path / "tue/interview.txt", WORRYING), fails=True)
    assert "another interview named interview" in printed and "SELF-HARM FLAG so far, for 1: interview" in printed
    assert "river" in reports["interview"]["transcript"][0]["text"]


def test_one_bad_interview_costs_no_other_its_report(assess, tmp_path, monkeypatch):
    def predict(self, interviews):
        # Stands for any fault in a library, whose message may quote the transcript.
        if any(interview.id == "faulty" for interview in interviews):
            raise RuntimeError(WELL)
        return sound_predict(self, interviews)

    sound_predict = Checkpoint.predict
    monkeypatch.setattr(Checkpoint, "predict", predict)
    unreadable = [write(tmp_path / "deep.json", "[" * 100_000), tmp_path / "absent.txt"]
    half_an_emoji = json.dumps([{"speaker": "Participant", "text": "I sleep well \ud83d"}])
    odd = [write(tmp_path / f"{name}.txt", WELL) for name in ("index", "a" * 251, os.fsdecode(b"Ren\xe9e"), "faulty")]
    paths = [*unreadable, write(tmp_path / "emoji.json", half_an_emoji), *odd, write(tmp_path / "ann.txt", WORRYING)]
    printed, reports = assess(*paths, fails=True)
    by_id = {report["id"]: report for report in reports.values()}
    assert {"ann", "index", "a" * 251, "Ren\\udce9e", "faulty"} <= by_id.keys() and "ann (thoughts)" in printed
    assert by_id["faulty"]["no_score_reasons"] == ["failed"] and by_id["ann"]["no_score_reasons"] != ["failed"]
    assert all(path.name in printed for path in unreadable) and "RuntimeError" in printed and "river" not in printed
    assert "ann.html" in (tmp_path / "out/index.html").read_text()


def test_the_flag_is_named_before_ctrl_c_can_lose_it(assess, tmp_path, monkeypatch):
    monkeypatch.setattr(Finder, "find", interrupt)
    printed, _ = assess(write(tmp_path / "ann.txt", WORRYING), fails=True)
    assert "SELF-HARM FLAG so far, for 1: ann" in printed and "Stopped" in printed


@pytest.mark.parametrize(
    "mistake", [["--llm", "openai:any", "--base-url", "nowhere"], ["--llm", "./absent"], ["--prompts", "absent.toml"]]
)
def test_a_wrong_option_for_the_llm_stops_assess_only_after_the_flag(mistake, tmp_path):
    ann = write(tmp_path / "ann.txt", WORRYING)
    printed = dsg("assess", ann, "--out", tmp_path / "out", "--preset", "tiny", *mistake, fails=True)
    assert "SELF-HARM FLAG so far, for 1: ann" in printed
    assert Assessment.read(tmp_path / "out/ann.json").self_harm == "raised"


def test_the_assessor_takes_a_path_a_row_turns_or_a_transcript(run, study, steady_server, tmp_path):
    assessor = Assessor.from_pretrained(run / "model", llm="openai:stand-in", base_url=steady_server.url)
    expected = read_csv(run / "predictions.csv")[0]
    by_path, by_row = assessor(study / expected["id"]), assessor(rows_by_id(run / "data")[expected["id"]])
    assert [by_path.prediction, by_row.prediction] == pytest.approx([float(expected["prediction"])] * 2, abs=1e-4)
    assert by_row.label == float(expected["score"]) and by_path.items == by_row.items

    turns = [tuple(line.split(": ", 1)) for line in WORRYING.splitlines()]
    from_file = assessor(write(tmp_path / "ann.txt", WORRYING))
    assert assessor(WORRYING, "ann") == assessor(turns, "ann") == from_file and from_file.self_harm == "raised"
    with pytest.raises(DsgError) as refusal:
        assessor("I have told nobody that I lie awake all night")
    assert "awake" not in str(refusal.value)


def test_the_pipeline_makes_one_assessor_and_quotes_no_transcript(run, steady_server, monkeypatch):
    made = []
    monkeypatch.setattr(
        "dsg.pipeline.Assessor", lambda *given, **options: made.append(1) or Assessor(*given, **options)
    )
    assess = pipeline("depression-assessment", str(run / "model"), llm="openai:stand-in", base_url=steady_server.url)
    assert [assess(text)["self_harm"] for text in (WORRYING, WELL)] == ["raised", "not found"] and len(made) == 1
    with pytest.raises(DsgError) as refusal:
        assess("I have told nobody that I lie awake all night. " * 20)
    assert "awake" not in str(refusal.value)
