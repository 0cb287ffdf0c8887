"""The review page in Chromium, as a clinician uses it."""

import json
import re
import shutil
import threading
import wave
from contextlib import contextmanager

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect, sync_playwright

from dsg import Assessor
from dsg.assessment.record import Sentence
from dsg.report.corrections import CorrectionStore
from tests.support.helpers import read_csv, served_by, start, wait_until, write
from tests.support.reports import scored
from tests.support.review import report, serving, write_run

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
expect.set_options(timeout=120_000)
MARKUP = "<img src=x onerror=alert(1)> </p></script> {{ 7 * 7 }}"
CHINESE = (("睡眠怎么样？", "[总是半夜醒来，再也睡不着。|sleep+][有时候觉得不如死了算了。|self_harm+thoughts]"),)
TALK = """Kim: How have you been since we last spoke about all of this?
Sam: Not good at all. I have been thinking about killing myself.
Kim: And how is your sleep these days?
Sam: I lie awake for hours every night.
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It must end with no script error, and no request to anywhere else."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(120_000)
    page, errors, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda alert: (errors.append(alert.message), alert.dismiss()))
    context.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert not errors and all(re.match(r"(blob:)?http://127\.0\.0\.1:", address) for address in requests)


@pytest.fixture
def folder(tmp_path):
    with wave.open(str(tmp_path / "ada.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * 8000 * 9))
    reports = scored(report("ada"), 14, 9, 20), report("bo", ((MARKUP, f"A\r\nB [{MARKUP}|mood+] so tired"),))
    return write_run(tmp_path / "run", *reports, recording=tmp_path / "ada.wav")


def at_rest(page):
    """Until the page takes the next action."""
    expect(page.locator("body:is(.working, .settling, .typing)")).to_have_count(0)


def open_interview(page, address, name):
    page.goto(address)
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator(".step:visible")).to_have_count(1)
    at_rest(page)


def press(page, *keys, then=None):
    """`then` is what the one visible step says afterwards."""
    for key in keys:
        page.keyboard.press(key)
    if then:
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator(".step:visible")).to_contain_text(then)
    at_rest(page)


def resolve(page, reason, judgement="Present thoughts", then=None):
    press(page, "r")
    page.keyboard.type(reason)
    page.locator("#resolve-dialog").get_by_label(judgement).check()
    press(page, "Enter", then=then)


def select(page, first, last=None):
    """From the first words to the end of the last, in the transcript."""
    page.evaluate(
        """([first, last]) => {
          const walker = document.createTreeWalker(document.querySelector("#transcript"), NodeFilter.SHOW_TEXT);
          const nodes = [];
          while (walker.nextNode()) nodes.push(walker.currentNode);
          const [from, to] = [first, last].map((words) => nodes.find((node) => node.data.includes(words)));
          getSelection().setBaseAndExtent(from, from.data.indexOf(first), to, to.data.indexOf(last) + last.length);
        }""",
        [first, last or first],
    )


def saved(folder, name):
    return [made.change for made in CorrectionStore(folder / "reports").read(name)]


def test_a_whole_review_by_keyboard(page, folder):
    with serving(folder) as server:
        page.goto(server.address)
        press(page, "Enter", then="I wish I would not wake up")
        press(page, "s", then="Resolve the flag before you sign off")
        press(page, "r")
        page.keyboard.type("Rang her, and agreed a safety plan.")
        press(page, "Tab", "ArrowDown", "Enter")
        page.keyboard.type("Dr Lee")
        press(page, "Enter", then="I feel flat")
        press(page, "x", then="Sleep problems")
        press(page, "u", then="Low mood Reported")
        press(page, "a", then="Sleep problems")
        press(page, "x", then="I eat well")
        press(page, "c", "Tab", "ArrowUp", "Enter", then="In the past")
        # Turn 2 starts with a character that JavaScript counts twice.
        press(page, "f", "Control+a", "2", "Tab", "Control+End", *["Shift+ArrowLeft"] * 12, "Tab", "Tab", "7")
        press(page, "Enter", then="Trouble concentrating")
        press(page, "4", "d", then="Sign as Dr Lee")
        expect(page.locator("#item-energy")).to_contain_text("Denied")
        press(page, "n")
        page.keyboard.type("See again in a week.")
        press(page, "Control+Enter", then="Sign as Dr Lee")
        press(page, "Enter", then="Signed off")
        expect(page.locator("#score .headline b")).to_have_text("14")
        page.emulate_media(media="print")
        printed = page.inner_text("body")
        parts = ("Signed off by Dr Lee", "Rejected by Dr Lee", "safety plan", "in a week")
        assert all(part in printed for part in parts) and "Undo" not in printed
        page.emulate_media(media="screen")
        press(page, "Enter")
        expect(page.locator(".heading h1")).to_have_text("bo")
    row = read_csv(folder / "screen.csv")[0]
    statuses = [row[f"reviewer_item_{name}"] for name in ("mood", "sleep", "energy", "appetite", "concentration")]
    assert statuses == ["reported", "not discussed", "denied", "not discussed", "reported"]
    added = [(change.words, change.time) for change in saved(folder, "ada") if change.action == "add"]
    assert added == [("I eat well enough.", "past"), ("when I read.", "now")]


def test_items_tags_and_summaries_lead_to_their_words_and_back(page, tmp_path):
    talk = "We went on about the garden. " * 120
    long = report(
        "cy", (("", f"[I am low.|mood+] {talk}[I wake at four.|sleep+]"), ("", talk), ("", "[No sleep.|sleep+]"))
    )
    sentences = [
        Sentence(text=text, turns=[turn], verdict="supported")
        for text, turn in [("They wake at four.", 1), ("They garden.", 2)]
    ]
    folder = write_run(tmp_path, long.model_copy(update={"summaries": {"note": sentences}}))
    with serving(folder, reviewer="Dr Lee") as server:
        open_interview(page, server.address, "cy")
        words = page.locator("mark.current")
        page.click("#item-sleep button")
        expect(words).to_have_text("I wake at four."), expect(words).to_be_in_viewport()
        press(page, "ArrowRight", then="Quotation 2 of 2")
        expect(words).to_have_text("No sleep."), expect(words).to_be_in_viewport()
        page.get_by_role("button", name="Low mood · Reported").click()
        expect(page.locator(".item.current")).to_contain_text("Low mood")
        page.click("#stages a[href='#turn-1']")
        expect(words).to_have_text("I wake at four."), expect(words).to_be_in_viewport()
        page.click("#stages a[href='#turn-2']")
        press(page, "x", then="Nothing was found in this turn")
    assert saved(folder, "cy") == []


def test_a_second_click_a_held_key_and_typing_on_decide_nothing(page, folder):
    with serving(folder, reviewer="Dr Lee") as server:
        open_interview(page, server.address, "ada")
        resolve(page, "Rang her.", then="Low mood")
        page.locator(".step:visible .confirm").dblclick(delay=120)
        press(page, then="Sleep problems")
        for _ in range(12):
            page.keyboard.down("x")
            page.wait_for_timeout(80)
        page.keyboard.up("x")
        press(page, then="Poor appetite")
        press(page, "n")
        page.keyboard.type("First line.\nAnd a second.")
        page.keyboard.press("Control+Enter")
        expect(page.locator("dialog[open]")).to_have_count(0)
        page.keyboard.type("and sad, as usual\n", delay=120)
        press(page, then="Poor appetite")
        press(page, "s")
        page.locator("#sign").dblclick(delay=120)
        press(page, then="Signed off")
        expect(page.locator(".heading h1")).to_have_text("ada")
    changes = saved(folder, "ada")
    assert [change.action for change in changes[2:]] == ["status", "confirm", "status", "reject", "note", "sign"]
    assert changes[-2].text == "First line.\nAnd a second."


def test_a_selection_is_quoted_whole_and_a_change_keeps_its_meaning(page, folder):
    with serving(folder, reviewer="Dr Lee") as server:
        open_interview(page, server.address, "ada")
        select(page, "your appetite")
        press(page, "f")
        expect(page.locator("#problem")).to_contain_text("the interviewer's words")
        select(page, "when I read.", "Some nights")
        press(page, "f")
        expect(page.locator("#without-question")).to_be_visible()
        page.select_option("[name=item]", "concentration")
        press(page, "Enter", then="Trouble concentrating")
        press(page, "5", "c")
        page.select_option("[name=item]", "energy")
        press(page, "Enter", then="Tiredness Denied")
    added = [(change.words, change.status) for change in saved(folder, "ada") if change.action == "add"]
    assert added == [("when I read.", "reported"), ("Some nights", "reported"), ("I eat well enough.", "denied")]


def test_undoing_another_reviewers_flag_asks_why_and_the_history_names_both(page, folder):
    with serving(folder, reviewer="Dr Lee") as server:
        open_interview(page, server.address, "bo")
        press(page, "s", "Enter", then="Signed off")
        press(page, "9", "x", "Space", "Enter", then="Resolve the flag")
        expect(page.locator("#history .void")).to_have_text("Signed")
        page.click("#reviewer")
        page.get_by_label("Your name").fill("Dr Roy")
        press(page, "Enter", then="Resolve the flag")
        page.locator("#history button").first.click()
        page.get_by_label("Why it is withdrawn").fill("Meant for another interview.")
        press(page, "Control+Enter", then="Nothing found")
        expect(page.locator("#history .undone")).to_contain_text(re.compile("by Dr Lee.*Undone by Dr Roy", re.DOTALL))
        page.get_by_role("button", name="中文").click()
        expect(page.locator("html")).to_have_attribute("lang", "zh")
    with serving(folder) as server:
        page.goto(server.address)
        assert (page.inner_text("#reviewer"), page.get_attribute("html", "lang")) == ("Dr Roy", "zh")
    with serving(folder, reviewer="Dr Lee") as server:
        page.goto(server.address)
        assert page.inner_text("#reviewer") == "Dr Lee"


def test_selected_words_become_a_finding_and_markup_stays_text(page, folder):
    pytest.importorskip("av")
    with serving(folder, reviewer=MARKUP) as server:
        open_interview(page, server.address, "bo")
        select(page, "so tired")
        page.click("#add-here")
        page.select_option("[name=item]", "energy")
        press(page, "Enter", then="Tiredness")
        page.click("#note")
        page.fill("#note-dialog textarea", MARKUP)
        press(page, "Control+Enter", then="so tired")
        assert page.locator("mark").all_inner_texts() == [MARKUP, "so tired"] and page.locator("img").count() == 0
        assert page.inner_text("#remarks").count(MARKUP) == 2
        with page.expect_request(re.compile("^blob:")):
            press(page, "p")
        expect(page.locator(".step:visible .play")).to_have_attribute("aria-pressed", "false")
        assert page.inner_text("#problem") == ""


@contextmanager
def command(*arguments):
    """The real command, killed without warning. Yields its address, the process, and what it imported to start."""
    process = start("-X", "importtime", "-m", "dsg", "review", *arguments)
    try:
        imported = set()
        for line in process.stdout:
            if line.strip().startswith("http://"):
                break
            imported.add(line.rpartition("|")[2].strip())
        yield line.strip(), process, imported
    finally:
        process.kill()
        process.wait()


def test_corrections_survive_a_crash_and_the_page_starts_without_a_model(page, folder):
    with command(folder, "--reviewer", "Dr Lee") as (address, _, imported):
        assert "starlette" in imported and not imported & {"torch", "transformers", "datasets", "pandas", "scipy"}
        open_interview(page, address, "ada")
        press(page, "2", "a", then="Resolve the flag")
    press(page, "n")
    page.keyboard.type("Typed while it was down.")
    press(page, "Control+Enter")
    expect(page.locator("#note-dialog .problem")).to_contain_text("was not saved")
    expect(page.locator("#note-dialog textarea")).to_have_value("Typed while it was down.")

    with command(folder) as (address, process, _):
        open_interview(page, address, "ada")
        expect(page.locator("#history li")).to_contain_text(["Confirmed"])
        wait_until(lambda: "Dr Lee" in (folder / "reports/ada.html").read_text("utf-8"), process)


def test_a_tab_that_is_behind_is_told_so_and_keeps_what_was_typed(page, folder):
    with serving(folder, reviewer="Dr Lee") as server:
        open_interview(page, server.address, "ada")
        other = page.context.new_page()
        other.goto(page.url)
        at_rest(other)
        press(other, "3", "a", then="Resolve the flag")
        resolve(page, "Rang her.")
        expect(page.locator("#resolve-dialog .problem")).to_contain_text("another tab")
        press(page, "Enter", then="I feel flat")
        expect(page.locator("#history li")).to_contain_text(["Rang her.", "Confirmed"])


def drop(page, name, text):
    files = (
        "([name, text]) => { const drop = new DataTransfer(); drop.items.add(new File([text], name)); return drop; }"
    )
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(files, [name, text])})


def violations(page):
    """Of WCAG 2.2 at levels A and AA, contrast among them, and sideways scrolling."""
    page.evaluate(AXE_SCRIPT)
    rules = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"], "resultTypes": ["violations"]}
    found = page.evaluate("async (rules) => (await axe.run(rules)).violations", rules)
    too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return [(rule["id"], rule["nodes"][0]) for rule in found] + ["wide"] * too_wide


def test_a_dropped_interview_is_asked_about_assessed_and_queued(page, folder, steady_server, tmp_path):
    """With the real command, which loads its libraries only now."""
    with command(folder, *served_by(steady_server)) as (address, process, _):
        # Its list of imports would fill the pipe.
        threading.Thread(target=process.stdout.read, daemon=True).start()
        page.goto(address)
        drop(page, "ada.txt", TALK)
        page.get_by_label("Sam").check()
        page.get_by_label("Kim").uncheck()
        page.get_by_role("button", name="Assess").click()
        expect(page.locator("#problem")).to_contain_text("already an interview named ada")
        page.set_input_files("#file", write(tmp_path / "broken.json", "{"))
        expect(page.locator(".upload .problem")).to_contain_text("broken.json")
        assert str(folder) not in page.inner_text("main") and violations(page) == []
        page.get_by_label("Name for this interview").fill("cy")
        page.get_by_role("button", name="Assess").dblclick(delay=120)
        expect(page.locator(".stages [aria-current]")).to_be_visible()
        assert page.inner_text("#problem") == ""
        page.get_by_role("link", name="Review cy").click()
        expect(page.locator(".said .words")).to_contain_text(["Not good at all.", "I lie awake"])
        expect(page.locator("#flag")).to_be_visible()
        assert not list((folder / "reports/uploads").rglob("*.txt"))
    assert "cy.html" in (folder / "reports/index.html").read_text("utf-8")


def test_a_file_that_leaves_its_speakers_open_is_asked_about_until_it_does_not(page, folder, steady_server):
    turns = [("Kim", "How have you been?"), ("Sam", "Tired."), ("", "And are you sleeping at all?"), ("Sam", "No.")]
    cues = json.dumps([{"text": text} | ({"speaker": name} if name else {}) for name, text in turns])
    with serving(folder, lambda: Assessor(llm="openai:stand-in", base_url=steady_server.url)) as server:
        page.goto(server.address)
        drop(page, "diary.txt", "I have been low all week.")
        page.get_by_label("Every word in it is the participant's").wait_for()
        page.get_by_role("button", name="Discard").click()
        expect(page.locator(".upload")).to_have_count(0)
        drop(page, "gaps.json", cues)
        page.get_by_label("Sam").check()
        page.get_by_role("button", name="Assess").click()
        page.get_by_label("Somebody else's").check()
        page.get_by_role("button", name="Assess").click()
        page.get_by_role("link", name="Review gaps").click()
        expect(page.locator(".said .words")).to_have_text(["Tired.", "No."])
        page.get_by_role("button", name="Rename").click()
        page.get_by_label("Name for this interview").fill("P 12")
        press(page, "Enter")
        expect(page.locator(".heading h1")).to_have_text("P 12")
        at_rest(page)
        page.get_by_role("button", name="Remove").click()
        press(page, "Space", "Tab", "Enter")
        expect(page.locator(".interview")).to_have_text(["ada", "bo"])
        drop(page, "call.wav", "Not sound.")
        expect(page.locator(".upload .problem")).to_contain_text("call.wav")
        assert not [path for path in (folder / "reports/uploads").rglob("*") if path.suffix and path.is_file()]


def test_the_queue_searches_as_one_types(page, folder):
    with serving(folder) as server:
        page.goto(server.address)
        page.keyboard.type("/so tired")
        expect(page.locator(".interview")).to_have_text(["bo"])
        page.keyboard.press("Enter")
        expect(page.locator(".interview")).to_be_focused()
        page.get_by_label("Search").fill("")
        expect(page.locator(".interview")).to_have_text(["ada", "bo"])
        page.locator("h1").click()
        press(page, "j", "j", "Enter")
        expect(page.locator(".heading h1")).to_have_text("bo")


@pytest.mark.parametrize(("width", "name"), [(1280, "ada"), (768, "mei"), (320, "ada")])
def test_every_screen_meets_wcag_aa(page, folder, width, name):
    write_run(folder, report("mei", CHINESE), report("ada-2", person="ada", aside="I plan to end it on Friday."))
    # Tall, since contrast cannot be judged in what is scrolled out of view.
    page.set_viewport_size({"width": width, "height": 2000})
    with serving(folder, reviewer="Dr Lee") as server:
        page.goto(server.address)
        assert violations(page) == []
        open_interview(page, server.address, name)
        assert page.get_attribute("html", "lang") == {"ada": "en", "mei": "zh"}[name] and violations(page) == []
        for key in ("f", "r", "?") if width == 1280 else ("f",):
            press(page, key)
            assert violations(page) == []
            press(page, "Escape")
        press(page, "w")
        press(page, "r", "x", "Tab", "Space", "Enter")
        expect(page.locator("dialog[open]")).to_have_count(0)
        at_rest(page)
        press(page, "s", "Enter")
        expect(page.locator(".heading .signed")).to_be_visible()
        assert violations(page) == []
        press(page, "l")
        expect(page.locator("table")).to_be_visible()
        assert violations(page) == []
        press(page, "q")
        page.locator(".person a").first.click()
        expect(page.locator("#symptoms")).to_be_visible()
        assert violations(page) == []
