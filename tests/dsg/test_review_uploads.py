"""Files that are dropped on the page, over HTTP, and through the real readers and models."""

import html
import re
import shutil
import time
import wave
from contextlib import contextmanager
from io import BytesIO

import pytest

from dsg import Assessment, Assessor
from dsg.cli.review import assessor_for
from dsg.review.workspace import Workspace
from tests.support.helpers import dsg, holding
from tests.support.reports import text_of
from tests.support.review import RESOLVE, client_of, post, report, serving, write_run

TALK = """Kim: How have you been since we last spoke about all of this?
Sam: Not good at all. I have been thinking about killing myself.
Kim: And how is your sleep these days?
Sam: I cannot sleep, and I lie awake for hours every night with the marimba next door.
Kim: How would you describe your mood?
Sam: I feel sad and hopeless nearly every day.
"""
LINES = [
    "Good morning. How have you been getting on?",
    "I have been working in the garden all week.",
    "What did you plant this year?",
    "I planted beans and a row of potatoes.",
    "Do you enjoy your work?",
    "I like my work and the people there.",
]


@contextmanager
def page_over(folder, **options):
    folder.mkdir(exist_ok=True)
    with (
        serving(folder, lambda: assessor_for(Workspace(folder), options)) as server,
        client_of(server.address) as client,
    ):
        yield client


def card(client):
    """The newest upload's, once it is at rest."""
    deadline = time.monotonic() + 400
    while "data-working" in (page := client.get("uploads").text):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return re.search('<section class="sheet padded upload".*?</section>', page, re.DOTALL)[0]


def drop(client, name, content):
    assert client.put("uploads", params={"name": name}, content=content).status_code == 202
    return card(client)


def answer(client, asking, times=1, **fields):
    address = re.search('<form action="(.*?)"', asking)[1]
    assert [client.post(address, json=fields).status_code for _ in range(times)] == [202] * times
    return card(client)


def test_with_the_small_preset_a_file_is_assessed_renamed_and_removed(tmp_path, empty_cache):
    folder = tmp_path / "clinic"
    with page_over(folder) as client:
        done = answer(client, drop(client, "sam.txt", TALK), times=2, name="sam", participant=["Sam"])
        stored = Assessment.read(folder / "sam.json")
        assert "Review sam" in done and stored.self_harm == "raised" and stored.items[2].status == "reported"
        assert "To get a score" in client.get("interview?id=sam").text

        assert "Resolve the flag" in client.delete("interview?id=sam").text
        post(client, "sam", RESOLVE, {"action": "sign"})
        assert client.patch("interview?id=sam", json={"name": "P7"}).status_code == 204
        assert "Signed off" in client.get("interview?id=P7").text and "Review sam" not in client.get("uploads").text
        assert client.delete("interview?id=P7").status_code == 204
        assert client.get("interview?id=P7").status_code == 404
    assert not holding("marimba", folder, empty_cache) and not list(folder.glob("corrections/*.json"))


def test_with_an_llm_server_a_file_gets_an_estimate_and_its_summaries(tmp_path, server):
    with page_over(tmp_path / "clinic", llm="openai:stand-in", base_url=server.url) as client:
        answer(client, drop(client, "sam.txt", TALK), name="sam", participant=["Sam"])
        page = text_of(client.get("interview?id=sam").text)
    assert "Estimated PHQ-9 score" in page and "A language model wrote these summaries" in page
    assert "marimba" in str(server.answered) and "sam.txt" not in str(server.answered)


def test_a_studys_interview_is_not_renamed_or_removed_here(tmp_path):
    with page_over(write_run(tmp_path, report("ada"))) as client:
        for refused in (client.delete("interview?id=ada"), client.patch("interview?id=ada", json={"name": "bo"})):
            assert refused.status_code == 409 and "belongs to the study" in refused.text


REFUSED = {
    "people.csv": ("id,text\nA,I want to die.\nB,I sleep well.\nC,I am tired of it.\n", "several people"),
    "study.csv": ("id,phq9,text\n1,4,I sleep well enough.\n2,20,I am low all day.\n", "several people"),
    "columns.csv": ("said,reply\nI am low all the time.,And I am not.\nIt goes on.,It does.\n", "column named “text”"),
    "broken.json": ("{", "could not be read as a transcript"),
    "call.wav": ("Not sound.", "could not be read as a recording"),
}


def test_a_refusal_is_in_the_screens_language_and_names_no_option(tmp_path):
    folder = tmp_path / "clinic"
    with page_over(folder) as client:
        for name, (content, expected) in REFUSED.items():
            client.cookies.set("dsg_language", "en")
            said = text_of(drop(client, name, content))
            assert expected in said and "--" not in said and str(folder) not in said
            client.cookies.set("dsg_language", "zh")
            unfolded = re.sub("<details>.*?</details>", "", card(client))
            assert not re.search("[a-z]{2,} [a-z]{2,}", text_of(unfolded))
    assert not list(folder.rglob("*.json"))


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on PATH")
def test_a_recordings_voices_are_played_chosen_and_corrected(tmp_path):
    sound = pytest.importorskip("tests.support.sound")
    interviewer, participant, _ = sound.voiced(tmp_path, LINES)
    recording, folder = sound.save(tmp_path / "visit.wav", (interviewer + participant) / 2), tmp_path / "clinic"
    folder.mkdir()

    def turns():
        card(client)
        return Assessment.read(folder / "visit.json").transcript

    assessor = Assessor(preset="tiny", asr=sound.ASR, audio="none")
    with serving(folder, lambda: assessor) as server, client_of(server.address) as client:
        asking = drop(client, "visit.wav", recording.read_bytes())
        assert "Speaker 2" in asking and "all week" in asking and "channel" not in asking
        sample = client.get(html.unescape(re.search('data-play="(.*?)"', asking)[1]))
        with wave.open(BytesIO(sample.content)) as played:
            assert 1 < played.getnframes() / played.getframerate() < 8

        answer(client, asking, name="visit", voice="Speaker 1")
        assert turns()[0].text.startswith("Good morning")
        assert post(client, "visit", {"action": "speakers"}).status_code == 202
        first, *rest = turns()
        assert "all week" in first.text
        post(client, "visit", {"action": "speakers", "seconds": [first.start, first.end], "to_participant": False})
        assert [turn.text for turn in turns()] == [turn.text for turn in rest]
        post(client, "visit", {"action": "undo", "number": 2})
        assert turns()[0] == first and client.get("sound?id=visit&turn=1").status_code == 200
        page = text_of(client.get("interview?id=visit").text)
        assert "Speakers corrected by =Dr Lee" in page and "no longer apply" not in page


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on PATH")
def test_assessing_a_recording_again_keeps_the_corrected_speakers(tmp_path):
    sound = pytest.importorskip("tests.support.sound")
    interviewer, participant, _ = sound.voiced(tmp_path, LINES)
    recording, folder = sound.save(tmp_path / "visit.wav", (interviewer + participant) / 2), tmp_path / "clinic"
    command = ["assess", recording, "--out", folder, "--preset", "tiny", "--asr", sound.ASR]
    dsg(*command, "--participant", "Speaker 1")
    with serving(folder, lambda: Assessor(preset="tiny", asr=sound.ASR)) as server, client_of(server.address) as client:
        post(client, "visit", {"action": "speakers"})
        card(client)
    dsg(*command, "--participant", "Speaker 1")
    assert "all week" in Assessment.read(folder / "visit.json").transcript[0].text
