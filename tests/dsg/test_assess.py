import json
import shutil

import pytest
from transformers import pipeline

from dsg.pipeline import DepressionAssessmentPipeline
from tests.support.helpers import dsg, read_csv, served_by, write
from tests.support.openai_api import completion

WORRYING = """Interviewer: How are you sleeping?
Participant: <script>document.title = 'ran'</script> I can hardly sleep, most nights. {{ 7 * 7 }}
Interviewer: Have you had thoughts of ending your life?
Participant: Yes.
"""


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
    _, reports = assess(*(study / row["id"] for row in rows))
    for row in rows:
        report = reports[row["id"]]
        assert [report[name] for name in ("prediction", "low", "high")] == pytest.approx(
            [float(row[name]) for name in ("prediction", "low", "high")], abs=1e-4
        )
        assert report["self_harm"] == row["self_harm"] and report["contributions"].keys() == {
            "text",
            "audio",
            "video",
            "summaries",
        }
        quotes = [quote for item in report["items"] for quote in item["quotes"]]
        assert quotes and all(quote["text"] in report["transcript"][quote["turn"] - 1]["text"] for quote in quotes)

    assessor = pipeline(
        "depression-assessment", model=str(run / "model"), llm="openai:stand-in", base_url=steady_server.url
    )
    assert isinstance(assessor, DepressionAssessmentPipeline)
    assert assessor(str(study / rows[0]["id"])) == reports[rows[0]["id"]]
    assert assessor([study / row["id"] for row in rows]) == [reports[row["id"]] for row in rows]


def test_a_contribution_is_what_leaving_the_input_out_changes(assess, study, run):
    whole = assess(study / "simulated-005")[1]["simulated-005"]
    mute = assess(study / "simulated-005", "--audio", "none")[1]["simulated-005"]
    assert whole["contributions"]["audio"] == pytest.approx(whole["prediction"] - mute["prediction"], abs=1e-4)
    margin = json.loads((run / "model/config.json").read_text())["margins"]["text+video+summaries"]
    assert mute["model"]["missing_inputs"] == ["audio"] and mute["high"] == pytest.approx(
        min(24, mute["prediction"] + margin)
    )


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


def test_a_model_that_does_not_beat_the_mean_gives_no_score(assess, study, own_run):
    config = json.loads((path := own_run / "model/config.json").read_text())
    config["training"]["held_out"]["mae"] = config["training"]["held_out"]["mae_of_mean"]
    path.write_text(json.dumps(config))
    assert assess(study / "simulated-005", model=path.parent)[1]["simulated-005"]["no_score_reasons"] == [
        "no_better_than_mean"
    ]


def test_other_features_are_refused_by_name(assess, study, tmp_path):
    folder = shutil.copytree(study / "simulated-005", tmp_path / "other")
    write(folder / "audio.csv", (folder / "audio.csv").read_text().replace("jitter", "shimmer"))
    printed, reports = assess(folder, fails=True)
    assert "jitter mean" in printed and not reports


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


def test_without_a_model_there_is_evidence_but_no_score(steady_server, tmp_path):
    dsg("assess", write(tmp_path / "ann.txt", WORRYING), "--out", tmp_path, *served_by(steady_server))
    report = json.loads((tmp_path / "ann.json").read_text())
    assert report["prediction"] is None and report["items"][2]["status"] == "reported" and report["summaries"]["note"]


def test_a_report_never_replaces_its_own_transcript(tmp_path):
    transcript = write(tmp_path / "ann.json", '{"segments": []}')
    assert "not a DSG report" in dsg("assess", transcript, "--out", tmp_path, fails=True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_the_pages_in_a_browser(assess, study, tmp_path):
    from playwright.sync_api import sync_playwright

    assess(study / "simulated-005", simulated(tmp_path / "worrying", WORRYING))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 375, "height": 740}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "out/index.html").as_uri())
        page.locator("tbody a").first.click()
        assert page.title() == "Interview report: worrying" and page.locator("#flag").bounding_box()["y"] < 30
        assert "<script>" in page.inner_text("#transcript") and "{{ 7 * 7 }}" in page.inner_text("#transcript")
        page.locator("#flag a").first.click()
        assert "Yes." in page.inner_text(":target")

        page.goto((tmp_path / "out/simulated-005.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375 and "no risk" not in page.content().lower()
        score, interval, point = (page.locator(part).bounding_box() for part in ("#score", ".interval", ".point"))
        assert score["y"] + score["height"] < 740 and "not a diagnosis" in page.inner_text("#statement")
        assert interval["x"] <= point["x"] + point["width"] / 2 <= interval["x"] + interval["width"] + 1
        assert page.pdf().startswith(b"%PDF") and all(url.startswith("file:") for url in requests)
