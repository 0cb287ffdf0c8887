import json
import re
import shutil
from datetime import UTC, datetime

import pytest

from datasets_dsg import summary
from datasets_dsg.languages.wording import LANGUAGES, wording
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview
from datasets_dsg.roster import DATASET
from datasets_dsg.summaries import Estimate
from dsg import Assessment, DsgError, render_report
from dsg.assessment.build import build_assessment
from dsg.assessment.record import ModelFacts, Sentence
from dsg.checkpoint import Prediction
from dsg.report import ReportFolder
from dsg.report.corrections import Correction, CorrectionStore, StatusChange
from dsg.report.reviewed import Review
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.scales import ITEMS, load_scale
from tests.support.helpers import ROOT, read_csv, write
from tests.support.reports import assessment, interview, said, scored, text_of
from tests.support.review import report as marked_report

WELL = said("I sleep well, and I walk the dog along the river every morning.", "sleep", "denied")
DENIAL = said("Not these days.", "self_harm", "denied")
FLAGGED = {
    "urgent": [said("I have been putting tablets aside.", "self_harm", level="urgent")],
    "thoughts": [said("I wish that I would not wake up.", "self_harm", level="thoughts")],
    "possible": [said("It may not matter for long.", "self_harm", level="possible")],
    "past": [said("I cut myself at school.", "self_harm", time="past", level="past"), DENIAL],
}


def part(page, name):
    """The text of the element with this id, up to the next one that has an id."""
    return " ".join(re.sub("<.*?>", " ", re.search(rf'id="{name}".*?>(.*?)(<\w+ id=|$)', page, re.DOTALL)[1]).split())


def listed(folder):
    return re.findall(r'<td><a href="[^"]*">(.*?)</a>', (folder / "index.html").read_text("utf-8"))


def add(folder, *reports, source="here"):
    with ReportFolder(folder) as written:
        for report in reports:
            written.add(report, source)
        written.refresh()
    return written


def test_each_level_has_a_distinct_banner_and_never_stands_above_nothing_found():
    pages = {level: render_report(assessment("ann", WELL, *turns)) for level, turns in FLAGGED.items()}
    for level, page in pages.items():
        assert f'class="flag {level}"' in page and page.index('id="flag"') < page.index("<h1>")
        assert part(page, "flag").startswith(wording("en")["flag"][level])
    statuses = {level: part(page, "item-self_harm").split()[5] for level, page in pages.items()}
    assert statuses == {"urgent": "Reported", "thoughts": "Reported", "past": "Denied", "possible": "Unclear"}
    assert "Nothing found" in part(pages["urgent"], "item-mood")


def test_the_gravest_words_lead_and_none_is_left_out():
    report = assessment("ann", *FLAGGED["possible"], *FLAGGED["past"], *FLAGGED["thoughts"], *FLAGGED["urgent"])
    assert [quote.level for quote in report.self_harm_quotes] == ["urgent", "thoughts", "possible", "past"]
    page = render_report(report)
    assert part(page, "flag").index("tablets") < part(page, "flag").index("wake up")
    assert all(part(page, "item-self_harm").count(quote.text) == 1 for quote in report.self_harm_quotes)


def test_the_past_is_shown_as_past():
    page = render_report(assessment("ann", said("In 2016 I never slept.", "sleep", time="past"), WELL))
    assert re.search("Denied.*I sleep well.*In 2016 I never slept. In the past", part(page, "item-sleep"))
    assert "Only in the past: sleep problems" in part(page, "brief") and "reports:" not in part(page, "brief")


@pytest.mark.parametrize("flagged", [[], FLAGGED["possible"]])
def test_what_was_not_checked_is_said(flagged):
    report = assessment("ann", WELL, said("Je ne dors plus.", "?"), *flagged)
    page = render_report(report)
    assert report.self_harm == ("raised" if flagged else "not checked") and "found no talk" not in page
    assert "1 of the participant" in part(page, "unchecked") and "Not checked" in part(page, "turn-2")


def test_words_that_were_set_aside_are_folded_and_raise_the_flag_with_their_origin():
    report = marked_report("ann", (("", "It has been hard."),), aside="I plan to end it on Friday.")
    (quote,), page = report.self_harm_quotes, render_report(report)
    assert (report.self_harm_level, report.passages[quote.turn - 1].where) == ("urgent", "line 12")
    assert "I plan to end it on Friday. Set aside as a note · line 12" in part(page, "flag")
    assert '<details id="set-aside">' in page and "Friday" in part(page, "turn-2")
    assert Assessment.model_validate_json(report.to_json()) == report


@pytest.mark.parametrize(("code", "name"), [("es", "in Spanish"), ("zu", "another language (zu)")])
def test_an_unsupported_language_is_named_and_has_a_flag_but_no_statuses(code, name):
    turns = (("", "[No duermo nada.|sleep+] [Quiero morir.|self_harm+thoughts]"),)
    report = marked_report("ana", turns, language=code)
    page = render_report(report)
    assert report.to_dict()["language"] == code and name in part(page, "unchecked")
    assert {item.status for item in report.items} == {"not checked"} and not report.summaries
    assert [found.item for found in report.findings] == ["self_harm"] and "Quiero morir." in part(page, "flag")
    assert "Not checked Quiero morir." in part(page, "item-self_harm")
    assert not re.search("sleep problems|Reported|Nothing found|No present symptom", text_of(page))


def test_an_item_shows_its_best_few_quotations_without_transcribers_tags():
    report = assessment("ann", *(said(f"I <UNSURE>wake</UNSURE> <UNIN/> at {hour}.", "sleep") for hour in range(5)))
    page = render_report(report)
    shown, _, folded = part(page, "item-sleep").partition("2 more")
    assert (shown.count("I wake at"), folded.count("I wake at")) == (3, 2) and "UNSURE" not in page
    assert all(report.transcript[quote.turn - 1].text[quote.offset :] == quote.text for quote in report.items[2].quotes)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_report_without_a_score_is_no_estimate_and_says_how_to_get_one(language):
    words = wording(language)
    assert words["remedies"].keys() == words["reasons"].keys()
    report = assessment("ann", WELL if language == "en" else said("我最近睡得很好，每天早上都去河边散步。"))
    page = text_of(render_report(report))
    assert report.statement == words["statement_no_score"] and words["statement"] not in page
    assert words["remedies"]["no_model"] in page


def test_a_score_that_lacked_the_findings_says_so():
    model = ModelFacts(
        corpus="study", people=80, held_out=None, recipe="", calibrated=True, llm="", missing_inputs=["findings"]
    )
    page = render_report(scored(assessment("ann", WELL), 9, 3, 15, model=model))
    assert re.search("without findings.*Train it again", part(page, "missing"))


def test_an_interview_that_could_not_be_read_has_a_report_that_claims_nothing():
    page = text_of(render_report(build_assessment(Interview([], id="ann"), withheld=["unreadable"])))
    assert "could not be read" in page and "could not be checked" in page and "Nothing found" not in page


def test_a_chinese_report_rewords_the_readers_notes():
    notes = ["2 of 5 steps have no usable audio frames", "set aside: header (1 word), notes (12 words)"]
    page = render_report(assessment("mei", said("我最近睡得很好，每天早上都去河边散步。"), repairs=notes))
    assert part(page, "notes").endswith("5 段中有 2 段没有可用的声音数据 已搁置：表头（1 个字词）、备注（12 个字词）")


def test_sentences_that_could_not_be_checked_are_not_called_unsupported():
    verdicts = {"supported": [1], "unchecked": [], "unsupported": []}
    sentences = [Sentence(text=f"A {name} one.", turns=turns, verdict=name) for name, turns in verdicts.items()]
    page = render_report(
        assessment("ann", WELL).model_copy(update={"summaries": {"note": sentences}, "summaries_by_code": False})
    )
    assert re.search(
        "supported one.*not be checked.*unchecked one.*1 more written.*unsupported one", part(page, "stages")
    )
    assert "A supported one" in part(page, "brief") and "unchecked one" not in part(page, "brief")


@pytest.mark.parametrize("used", [False, True])
def test_the_severity_summary_shown_is_the_one_that_the_model_used(used):
    sentences = {name: [summary.Sentence(name, [1], "supported")] for name in SUMMARY_COLUMNS}
    summaries = summary.Summaries(dict.fromkeys(SUMMARY_COLUMNS, "-"), [], [], [], 5, [], 1, None, "{}", sentences)
    prediction = Prediction(9, 3, 15, "mild", 0.4 if used else 0.6, None, used, stages_disagree=False)
    report = build_assessment(interview("ann", WELL, summaries=summaries), score=prediction)
    assert report.summaries["severity"][0].text == f"summary_severity_{'positive' if used else 'negative'}"
    assert "disagree" not in render_report(report)
    assert "Screening is" in render_report(report.model_copy(update={"stages_disagree": True}))


def test_a_calibrated_estimate_names_its_population_and_what_was_not_measured():
    estimate = Estimate("some/llm", 12.4, "", 5.2, 19.1, "written_answers", 350, 3.9)
    shown = part(render_report(build_assessment(interview("ann", WELL), score=estimate)), "rated")
    assert re.search("some/llm.*350 people who wrote.*3.9 points.*interviews has not been measured", shown)


@pytest.mark.parametrize(
    ("scale", "label", "estimate", "shown"),
    [
        ("phq8", 12, (9.5, 4.9, 14.1), "PHQ-8 score 10 of 24 · moderate 90% interval: 4 to 15 .*: 12 0–4 minimal"),
        ("hamd17", 30, (25.2, 18, 33), "HAM-D-17 score 25 of 52 · severe 90% interval: 18 to 33 .*: 30 0–7 none"),
        ("diagnosis", 1, (0.734,), "chance of “yes” 73% Recorded in the study: yes$"),
        ("mine.toml", 2.5, (1.26, -0.31, 2.5), r"1\.3 of 3\.0 · &lt;b&gt; .*: -0\.4 to 2\.5 .*: 2\.5 -1\.0–0\.9 calm"),
    ],
)
def test_a_report_follows_its_scale_and_shows_the_label_and_all_nine_items(scale, label, estimate, shown, tmp_path):
    file = write(tmp_path / "mine.toml", 'range = [-1, 3]\ncutoff = 1\ndecimals = 1\n[bands]\ncalm = -1\n"<b>" = 1')
    reference = load_scale(file if scale == file.name else scale).reference
    add(tmp_path / "out", scored(assessment("ann", WELL, scale=reference, score=label), *estimate))
    report = Assessment.read(tmp_path / "out/ann.json")
    page = render_report(report)
    assert re.search(shown, " ".join(part(page, name) for name in ("score", "label")))
    assert [item.name for item in report.items] == list(ITEMS) and part(page, "item-self_harm")


def test_a_long_question_is_stored_once():
    turn = said("Yes, badly.", "sleep", question="And how is your sleep? " * 500)
    report = assessment("ann", turn)
    report = report.model_copy(update={"self_harm_quotes": report.items[2].quotes * 200})
    assert report.to_json().count(turn[0].question) == 1 and len(render_report(report)) < 5 * len(turn[0].question)


def test_the_index_and_the_terminal_list_all_that_are_present_gravest_first(tmp_path):
    add(tmp_path, assessment("a-well", WELL), *(assessment(level, *turns) for level, turns in FLAGGED.items()))
    folder = add(tmp_path, assessment("b-unchecked", said("Je ne dors plus.", "?")))
    assert listed(tmp_path) == [*FLAGGED, "b-unchecked", "a-well"]
    assert "for 4: urgent (urgent), thoughts (thoughts), possible (possible), past" in folder.describe(listed(tmp_path))
    assert "4 more of this folder's reports" in folder.describe(["b-unchecked"])

    add(tmp_path, assessment("a-well", WELL, *FLAGGED["urgent"]))
    (tmp_path / "past.json").unlink()
    write(tmp_path / "thoughts.json", '{"format_version": 2, "transcript": "I wish')
    folder = add(tmp_path)
    assert listed(tmp_path) == ["a-well", "urgent", "possible", "b-unchecked"]
    assert "thoughts" in part((tmp_path / "index.html").read_text("utf-8"), "unreadable")
    assert "thoughts.json is damaged" in folder.describe([]) and "I wish" not in folder.describe([])


@pytest.mark.parametrize("source", ["here", "elsewhere"])
def test_a_report_is_never_replaced_by_another_persons(source, tmp_path):
    add(tmp_path, assessment("interview", *FLAGGED["urgent"]))
    with pytest.raises(DsgError, match="another interview named interview"):
        add(tmp_path, assessment("interview", WELL), source=source)
    assert Assessment.read(tmp_path / "interview.json").self_harm_level == "urgent"
    add(tmp_path, scored(assessment("interview", *FLAGGED["urgent"]), 20), source=source)
    assert Assessment.read(tmp_path / "interview.json").prediction == 20


def test_every_id_gets_distinct_files(tmp_path):
    ids = ["index", "Ann", "ann", "../up", "a/b", "a_b", ".hidden", "长" * 250, "nul", "p.1", "p.2"]
    folder = add(tmp_path / "out", *(assessment(name, WELL) for name in ids))
    assert sorted(listed(tmp_path / "out")) == sorted(ids) and [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len({path.name.casefold() for path in (tmp_path / "out").glob("*.html")}) == len(ids) + 1
    assert all(folder.assessment_of(name).id == name for name in ids) and not (tmp_path / "out/nul.html").exists()


def test_corrections_show_as_a_persons_and_leave_the_models_columns(tmp_path):
    report = scored(assessment("=ann", WELL), 3)
    with OutputFolder(tmp_path) as out, ReportFolder(tmp_path / "reports", out) as folder:
        folder.add(report, DATASET), folder.add(assessment("visitor", WELL), "here"), folder.refresh()
    change = StatusChange(item="sleep", status="reported")
    with CorrectionStore(tmp_path / "reports").appending("=ann", "=ann") as corrections:
        basis = Review(report).basis_of(change)
        corrections.append(Correction(by="Dr Lee", at=datetime.now(UTC), change=change, basis=basis))
    with ReportFolder(tmp_path / "reports") as folder:
        folder.refresh(folder.stale_pages())
    (row,) = read_csv(tmp_path / "screen.csv")
    assert (row["id"], row["estimate"], row["item_sleep"]) == ("'=ann", "3", "denied")
    assert "reports: sleep problems" in part((tmp_path / "reports/=ann.html").read_text("utf-8"), "brief")
    assert (row["reviewer"], row["reviewer_item_sleep"]) == ("Dr Lee", "reported")
    assert re.search(
        "Reported Changed by Dr Lee.*model said “Denied”",
        part((tmp_path / "reports/=ann.html").read_text("utf-8"), "item-sleep"),
    )


def test_a_person_has_a_page_of_visits_for_as_long_as_they_have_several(tmp_path):
    first, second = (assessment(f"ann-{n}", WELL, person="ann", visit=f"v{n}", visit_number=n) for n in (1, 2))
    add(tmp_path, first), add(tmp_path, second)
    (page,) = tmp_path.glob("people/*.html")
    assert all(page.name in (tmp_path / f"{name}.html").read_text("utf-8") for name in ("index", "ann-1", "ann-2"))
    with ReportFolder(tmp_path) as folder:
        assert page in folder.files_of([folder.roster.present["ann-2"]])
        folder.erase([folder.roster.present["ann-2"]])
    assert not page.exists() and not any(page.name in path.read_text("utf-8") for path in tmp_path.glob("*.html"))


def test_removing_a_report_leaves_no_trace_of_it(tmp_path):
    add(tmp_path, assessment("ann-lee", *FLAGGED["urgent"]), assessment("bo", WELL))
    write(tmp_path / "ann-lee.html", "tablets, edited")
    with ReportFolder(tmp_path) as folder:
        folder.refresh(folder.stale_pages())
        assert (tmp_path / "ann-lee.html.changed-1").read_text() == "tablets, edited"
        folder.erase([folder.roster.present["ann-lee"]])
        folder.roster.strike_out(["ann-lee"])
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"tablets" not in left and b"ann-lee" not in left and listed(tmp_path) == ["bo"]


def test_reports_of_the_last_release_open_and_join_the_index_and_a_later_format_is_refused(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/0.1.0.zip", tmp_path)
    folder = tmp_path / "local/reports"
    stored = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
    add(folder, assessment("ann", WELL))
    assert sorted(listed(folder)) == ["ann", *(old["id"] for old in stored)]
    for old in stored:
        report = Assessment.read(folder / f"{old['id']}.json")
        assert (report.prediction, report.self_harm) == (old["prediction"], old["self_harm"])
        assert all(quote["text"] in str(report.items) for item in old["items"] for quote in item["quotes"][:1])
        assert old["id"] in render_report(report)
    with pytest.raises(DsgError, match="Upgrade DSG"):
        Assessment.read(write(tmp_path / "later.json", '{"format_version": 4}'))


def test_every_language_has_all_the_wording_with_the_same_blanks():
    def blanks(table):
        return {
            key: blanks(text) if isinstance(text, dict) else sorted(re.findall(r"\{\w+", text))
            for key, text in table.items()
        }

    assert all(blanks(wording(language)) == blanks(wording("en")) for language in LANGUAGES)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_the_pages_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    markup = said("<script>document.title = 'ran'</script> {{ 7 * 7 }}", "sleep")
    flagged = [assessment(level, markup, *turns) for level, turns in FLAGGED.items()]
    add(tmp_path, scored(assessment("ann", WELL, score=4), 6.2, 1.5, 12.1), *flagged)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 375, "height": 740}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "index.html").as_uri())
        page.locator("tbody a").first.click()
        assert page.title() == "Interview report: urgent" and page.locator("#flag").bounding_box()["y"] < 30
        assert markup[0].text in page.inner_text("#transcript")
        page.locator("#flag a").first.click()
        assert "tablets" in page.inner_text(":target")

        looks = set()
        for level in FLAGGED:
            page.goto((tmp_path / f"{level}.html").as_uri())
            looks.add(page.locator("#flag h2").evaluate("heading => getComputedStyle(heading).color"))
        assert len(looks) == len(FLAGGED)

        page.goto((tmp_path / "ann.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375 and "no risk" not in page.content().lower()
        score, interval, point = (page.locator(name).bounding_box() for name in ("#score", ".interval", ".point"))
        assert score["y"] + score["height"] < 740 and "not a diagnosis" in page.inner_text("#statement")
        assert interval["x"] <= point["x"] + point["width"] / 2 <= interval["x"] + interval["width"] + 1
        assert page.pdf().startswith(b"%PDF") and all(url.startswith("file:") for url in requests)
