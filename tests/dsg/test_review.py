"""The review page over HTTP: who may use it, the queue, and the files that follow a correction."""

import codecs
import io
import re
import wave
import zipfile

import httpx2
import numpy as np
import pytest

from datasets_dsg.finding import Place
from datasets_dsg.languages.wording import LANGUAGES, wording
from dsg.cli.review import assessor_for
from dsg.report.corrections import CorrectionStore
from dsg.review import uploads
from dsg.review.queue import PEOPLE_A_PAGE
from dsg.review.workspace import Workspace
from tests.support.helpers import ROOT, dsg, read_csv, write
from tests.support.reports import scored, text_of
from tests.support.review import ADA, RESOLVE, client_of, post, report, serving, shown, write_run

CALM = (("How are you?", "[I sleep like a log.|sleep-]"),)
NOTE = {"action": "note", "text": "Seen again."}


def flagged(name, level, **fields):
    return report(name, (("", f"[Words of {name}.|self_harm+{level}]"),), **fields)


def listed(client, **filters):
    return re.findall(r'class="interview"[^>]*>([^<]*)', client.get("", params=filters).text)


@pytest.fixture
def folder(tmp_path):
    return write_run(tmp_path / "run", scored(report("ada"), 14), report("bo", CALM))


@pytest.fixture
def client(folder):
    with serving(folder) as server, client_of(server.address) as client:
        yield client


def test_the_secret_works_once_and_nothing_is_served_without_it(folder):
    with serving(folder) as server, httpx2.Client(trust_env=False) as stranger:
        first, root = server.address, server.address.partition("?")[0]
        assert first.startswith("http://127.0.0.1:")
        for address in (root, f"{root}?secret=é", f"{root}interview?id=ada", f"{root}static/page.js"):
            assert stranger.get(address).status_code == 403
        with client_of(first) as client:
            assert stranger.get(first).status_code == 403 and client.get("").status_code == 200
        welcome = stranger.get(server.address)
        assert "HttpOnly" in welcome.headers["set-cookie"] and "secret" not in welcome.headers["location"]


def test_other_hosts_and_origins_are_refused(client, folder):
    page = client.get("")
    assert (
        "default-src 'none'" in page.headers["content-security-policy"] and page.headers["cache-control"] == "no-store"
    )
    assert client.get("", headers={"Host": f"other.example:{client.base_url.port}"}).status_code == 403
    seen = shown(client, "ada")
    for origin in ("http://other.example", "http://127.0.0.1", "null"):
        client.headers["Origin"] = origin
        assert post(client, "ada", NOTE, seen=seen).status_code == client.get("").status_code == 403
    del client.headers["Origin"]
    assert post(client, "ada", NOTE, seen=seen).status_code == 403
    assert not CorrectionStore(folder / "reports").read("ada")


def test_no_file_is_served_by_its_name_or_through_a_link(client, folder, tmp_path):
    outside = write_run(tmp_path / "other", flagged("cy", "urgent")) / "reports"
    for name in ("cy.json", "cy.html"):
        (folder / "reports" / name).symlink_to(outside / name)
    for address in ("static/%2e%2e/app.py", "ada.json", "interview?id=../../other/reports/cy", "interview?id=cy"):
        assert client.get(address).status_code == 404
    assert "Words of cy" not in client.get("").text and listed(client, search="Words of cy") == []


def test_the_queue_leads_with_open_flags_and_keeps_a_persons_visits_together(tmp_path):
    reports = [
        *(report(name, CALM) for name in ("a-signed", "b-new", "c-begun")),
        flagged("d-resolved", "urgent"),
        flagged("e-unclear", "possible"),
        flagged("f-late", "thoughts", person="f", visit="week 10", visit_number=2),
        report("f-soon", CALM, person="f", visit="week 2", visit_number=1),
        flagged("g-urgent", "urgent"),
    ]
    with serving(write_run(tmp_path, *reports)) as server, client_of(server.address) as client:
        for name, change in [("a-signed", {"action": "sign"}), ("c-begun", NOTE), ("d-resolved", RESOLVE)]:
            assert post(client, name, change).status_code == 204
        order = ["g-urgent", "f-late", "f-soon", "e-unclear", "c-begun", "d-resolved", "b-new", "a-signed"]
        assert listed(client) == order and "Words of g-urgent." in client.get("").text
        assert client.get("next").headers["location"] == "interview?id=g-urgent"
        assert listed(client, show="flagged") == ["g-urgent", "f-late", "e-unclear"]
        assert listed(client, level="urgent") == ["g-urgent", "d-resolved"]
        assert listed(client, search="LIKE A LOG", show="signed") == ["a-signed"]
        assert listed(client, search="week 10") == ["f-late"] and listed(client, item="sleep") == []
        post(client, "b-new", {"action": "status", "item": "sleep", "status": "reported"})
        assert listed(client, item="sleep") == ["b-new"]


def test_each_state_has_a_filter_and_an_open_flag_stands_above_a_resolved_one(tmp_path):
    partly = flagged("partly", "possible").model_copy(update={"unchecked": [Place(1, 0, 5)]})
    folder = write_run(tmp_path, flagged("resolved", "urgent"), partly, report("signed", CALM))
    with serving(folder) as server, client_of(server.address) as client:
        post(client, "resolved", RESOLVE), post(client, "signed", {"action": "sign"})
        tabs = {"unreviewed": "partly", "flagged": "partly", "resolved": "resolved", "begun": "resolved"}
        assert all(listed(client, show=tab) == [name] for tab, name in (tabs | {"signed": "signed"}).items())
        assert listed(client, level="not checked") == ["partly"] and "Not checked in full" in client.get("").text
    index = (folder / "reports/index.html").read_text("utf-8")
    assert index.index("partly.html") < index.index("resolved.html") and "1 of 3" in index


def test_an_exact_id_comes_first_and_each_row_says_why_it_matched(tmp_path):
    reports = [report(str(number), CALM) for number in (70, 7, 17, 8)]
    reports += [flagged("27", "urgent"), report("9", (("", "I wake at 7, or at 17."),)), report("1", (("", "At 17."),))]
    with serving(write_run(tmp_path, *reports)) as server, client_of(server.address) as client:
        assert listed(client) == ["27", "1", "7", "8", "9", "17", "70"]
        assert listed(client, search="7") == listed(client, search="７") == ["7", "27", "17", "70", "9"]
        found = text_of(client.get("?search=7").text)
        assert re.search("7 Matches the id.*27 Matches part of the name.*what was said.*I wake at 7", found)
        assert client.get("next?search=7").headers["location"] == "interview?search=7&id=7"
        post(client, "7", {"action": "sign"})
        assert 'href="next?search=7"' in client.get("interview?search=7&id=7").text
        assert client.get("next?search=7").headers["location"] == "interview?search=7&id=27"


def test_a_persons_heading_has_their_gravest_open_flag_and_leads_to_their_visits(tmp_path):
    def visit(week):
        return {"person": "P1", "visit": f"week {week}", "visit_number": week}

    reports = report("P1_week 1", CALM, **visit(1)), flagged("P1_week 12", "urgent", **visit(12))
    with serving(write_run(tmp_path, *reports)) as server, client_of(server.address) as client:
        assert listed(client, search="P1 week 12") == listed(client, search="ｐ１ ｗｅｅｋ １２") == ["P1_week 12"]
        for query in ("", "?search=like+a+log"):
            page = client.get(query).text
            assert "P1 · 2 visits Urgent Open flag at week 12" in text_of(page) and 'href="person?id=P1"' in page
        visits = client.get("person?id=P1").text
        assert "The change cannot be judged" in visits and 'href="interview?id=P1_week+12#item-sleep"' in visits


def test_problems_are_in_the_screens_language(tmp_path):
    folder = write_run(tmp_path, *(report(name, (("", "我最近睡得很好，每天早上都去散步。"),)) for name in "ab"))
    with serving(folder) as server, client_of(server.address) as client:
        (folder / "reports/b.json").write_text("{")
        for address in ("nowhere", "interview?id=b", ""):
            page = client.get(address, headers={"Accept": "text/html"}).text
            main = text_of(page[page.index("<main") : page.index("</main>")])
            assert '<html lang="zh">' in page and not re.search("[a-z]{2,} [a-z]{2,}", main)


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_wording_names_a_command_line_option(language):
    assert not any(re.search("--[a-z]", str(wording(language, topic))) for topic in ("review", "report", "person"))
    assert not re.search("--[a-z]", str(wording(language, "notes").values()))


def test_a_long_queue_comes_in_pages(tmp_path):
    names = [f"{number:03}" for number in range(PEOPLE_A_PAGE + 1)]
    one = report("one", CALM)
    folder = write_run(tmp_path, *(one.model_copy(update={"id": name, "person": name}) for name in names))
    with serving(folder) as server, client_of(server.address) as client:
        assert (listed(client), listed(client, page=2)) == (names[:-1], names[-1:])


def test_two_tabs_lose_nothing_and_neither_signs_what_it_has_not_seen(client, folder):
    first, second = shown(client, "bo"), shown(client, "bo")
    assert post(client, "bo", NOTE, seen=first).status_code == 204
    assert post(client, "bo", NOTE | {"text": "Other tab."}, seen=second).status_code == 204
    refused = post(client, "bo", {"action": "sign"}, seen=first)
    assert refused.status_code == 409 and "another tab" in refused.text
    write_run(folder, flagged("bo", "urgent"))
    assert "made again" in post(client, "bo", NOTE, seen=first).text
    assert [made.change.text for made in CorrectionStore(folder / "reports").read("bo")] == [
        "Seen again.",
        "Other tab.",
    ]


def test_the_static_files_show_corrections_as_a_persons_and_keep_the_models_answer(folder, tmp_path):
    before = (folder / "reports/ada.json").read_bytes()
    assert "Nobody has reviewed" in dsg("review", folder, "--export", tmp_path / "labels", fails=True)
    with serving(folder) as server, client_of(server.address) as client:
        post(client, "ada", {"action": "status", "item": "sleep", "status": "denied"})
        post(client, "ada", RESOLVE, {"action": "sign"})
        downloaded = client.get("labels.csv").content
    page, row = (folder / "reports/ada.html").read_text("utf-8"), read_csv(folder / "screen.csv")[0]
    assert all(part in text_of(page) for part in ("Signed off by =Dr Lee", "Rang her.", "Changed by =Dr Lee"))
    assert (row["estimate"], row["item_sleep"], row["self_harm_level"]) == ("14", "reported", "thoughts")
    assert (row["review"], row["reviewer_item_sleep"], row["flag"]) == ("signed", "denied", "resolved")
    assert row["reviewer"] == "'=Dr Lee" and (folder / "reports/ada.json").read_bytes() == before

    assert "on 8 of 9 items" in dsg("review", folder, "--export", tmp_path / "labels")
    assert (tmp_path / "labels/labels.csv").read_bytes() == downloaded
    assert all(table.startswith(codecs.BOM_UTF8) for table in (downloaded, (folder / "screen.csv").read_bytes()))
    assert {row["about"]: row["agreed"] for row in read_csv(tmp_path / "labels/agreement.csv")}["sleep"] == "0"


def test_after_a_rerun_an_outdated_correction_is_shown_as_such(client, folder):
    words = {"turn": 1, "start": 0, "end": 10, "words": "Not great.", "item": "energy", "status": "reported"}
    post(client, "ada", words | {"action": "add"})
    write_run(folder, report("ada", ((ADA[0][0], ADA[0][1].replace("Not great.", "Fine.")), *ADA[1:])))
    page, static = client.get("interview?id=ada").text, (folder / "reports/ada.html").read_text("utf-8")
    assert "Not great." in page and "The words have changed since" in page and "Changed since" in client.get("").text
    # The rerun may have been made to redact them.
    assert "no longer apply" in static and "Not great." not in static


def test_damaged_files_are_named_and_hide_no_other_flag(client, folder):
    post(client, "ada", NOTE)
    corrections = CorrectionStore(folder / "reports").path("ada")
    for path in (corrections, folder / "reports/bo.json"):
        path.write_text("{")
    queue = client.get("").text
    assert listed(client, show="flagged") == ["ada"] and "bo.json" in queue and corrections.name in queue
    assert "corrections are damaged" in client.get("interview?id=ada").text
    assert post(client, "ada", NOTE).status_code == client.get("labels.csv").status_code == 500
    assert corrections.read_text() == "{"


@pytest.fixture
def released_run(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/released/0.1.0.zip") as released:
        released.extractall(tmp_path / "released", [name for name in released.namelist() if "local/" in name])
    return next(tmp_path.glob("released/**/local"))


def test_a_new_interview_gets_the_runs_model_and_its_redaction(released_run, folder):
    assessor = assessor_for(Workspace(released_run), {})
    assert assessor.checkpoint and not assessor.reading.redact
    write_run(folder, report("cy", CALM).model_copy(update={"redacted": True}))
    assessor = assessor_for(Workspace(folder), {})
    assert assessor.checkpoint is None and assessor.reading.redact


def test_reports_of_the_first_release_can_be_reviewed(released_run):
    reports = released_run / "reports"
    with serving(released_run) as server, client_of(server.address) as client:
        names = listed(client)
        assert len(names) == len(list(reports.glob("*.json"))) > 1
        assert any("<mark" in client.get("interview", params={"id": name}).text for name in names)
        assert post(client, names[0], NOTE).status_code == 204
    assert "Seen again." in (reports / f"{names[0]}.html").read_text("utf-8")


@pytest.mark.parametrize("suffix", ["wav", "m4a"])
def test_a_turn_plays_from_its_seconds_of_the_recording(tmp_path, suffix):
    av = pytest.importorskip("av")
    time = np.arange(8 * 16_000) / 16_000
    samples = (8000 * np.sin(2 * np.pi * 440 * time) * ((time >= 4) & (time < 5))).astype(np.int16)
    recording = tmp_path / f"ada.{suffix}"
    with av.open(recording, "w") as file:
        stream = file.add_stream({"wav": "pcm_s16le", "m4a": "aac"}[suffix], rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = 16_000
        file.mux([*stream.encode(frame), *stream.encode(None)])
    folder = write_run(tmp_path / "run", report("ada"), recording=recording)
    with serving(folder) as server, client_of(server.address) as client:
        with wave.open(io.BytesIO(client.get("sound?id=ada&turn=2").content)) as sound:
            rate = sound.getframerate()
            heard = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
        loud = np.flatnonzero(abs(heard) > 2000) / rate
        assert (loud[0], loud[-1], len(heard) / rate) == pytest.approx((0.4, 1.4, 1.8), abs=0.08)
        assert recording.name not in client.get("interview?id=ada").text
        recording.write_text("Not a recording.")
        assert client.get("sound?id=ada&turn=2").status_code == client.get("sound?id=ada&turn=9").status_code == 404


def test_an_upload_is_held_to_its_limit_and_to_a_plain_name(client, folder, monkeypatch):
    assert f"{uploads.UPLOAD_BYTES // 2**20:,} MB" in client.get("uploads").text
    for name in ("../up.txt", "..", "a\\b.txt", "a\0.txt", "x" * 300):
        assert client.put("uploads", params={"name": name}, content=b"Hello").status_code == 422
    monkeypatch.setattr(uploads, "UPLOAD_BYTES", 10)
    refused = client.put("uploads?name=long.txt&size=1", content=b"More than it said.")
    assert refused.status_code == 413 and "long.txt is larger" in refused.text
    assert not list(folder.rglob("*.txt"))


def test_mistakes_on_the_command_line_get_one_message(folder, tmp_path, client):
    assert "is not a folder" in dsg("review", tmp_path / "missing", fails=True)
    assert "holds no DSG reports" in dsg("review", write(tmp_path / "papers/a.txt", "Mine.").parent, fails=True)
    assert "is in use" in dsg("review", folder, "--port", client.base_url.port, fails=True)
    post(client, "ada", {"action": "status", "item": "sleep", "status": "denied"})
    mine = write(tmp_path / "out/labels.csv", "Mine.")
    assert "not written by DSG" in dsg("review", folder, "--export", mine.parent, fails=True)
    assert mine.read_text() == "Mine."
