"""Several commands in a row, as a study would use them, against a stand-in for the LLM's service."""

import json
import time
from types import SimpleNamespace

from datasets_dsg.languages.wording import wording
from tests.support import finder_replies
from tests.support.helpers import dsg, holding, interrupt, read_csv, served_by, write
from tests.support.reports import text_of
from tests.support.review import client_of, post, serving

CLINIC = """id,text
S01,"I feel hopeless most of the day. I cannot sleep, and lie listening to the marimba next door."
S02,"I feel sad and hopeless, and I am tired all the time. I gave up the ocarina last month."
"""
CHINESE = """医生：最近心情怎么样？
患者：我这两个星期一直情绪低落，每天都觉得很难过，做什么都提不起兴趣。
医生：睡眠怎么样？
患者：我总是半夜醒来，再也睡不着，白天一点力气都没有。
"""


def test_forgetting_waits_for_an_open_batch_job_and_then_leaves_nothing(tmp_path, server, empty_cache, monkeypatch):
    out = tmp_path / "screening"
    screen = ("screen", write(tmp_path / "clinic.csv", CLINIC), "--out", out, *served_by(server, "openai-batch"))
    server.hold_jobs = True
    with monkeypatch.context() as patch:
        patch.setattr("datasets_dsg.runtime.batch.time", SimpleNamespace(time=time.time, sleep=interrupt))
        assert "Stopped" in dsg(*screen, fails=True)
    assert b"marimba" in b"".join(content for _, content in server.files.values())
    assert "A batch job" in dsg("forget", out, "S01", "--yes", fails=True) and (out / "reports/S01.html").exists()

    server.hold_jobs = False
    dsg(*screen)
    dsg("forget", out, "S01", "--yes")
    assert not holding("marimba", out, empty_cache) and not server.files
    server.answered.clear()
    dsg(*screen)
    assert [row["id"] for row in read_csv(out / "screen.csv")] == ["S02"] and not server.answered


def test_a_chinese_interview_gets_an_estimate_and_summaries_and_is_signed(tmp_path, server, monkeypatch):
    monkeypatch.setattr(finder_replies, "KEYWORDS", {"低落": "mood", "睡不着": "sleep"})
    out, words = tmp_path / "reports", wording("zh")
    dsg("assess", write(tmp_path / "小梅.txt", CHINESE), "--out", out, *served_by(server))
    stored = json.loads((out / "小梅.json").read_bytes())
    assert (stored["language"], stored["summaries_by_code"]) == ("zh", False) and stored["prediction"] is not None

    with serving(out) as review, client_of(review.address) as client:
        screen = text_of(client.get("interview?id=小梅").text)
        assert post(client, "小梅", {"action": "sign"}).status_code == 204
    for page in (screen, text_of((out / "小梅.html").read_text("utf-8"))):
        assert all(part in page for part in ("PHQ-9 估计得分", words["stages_note"], words["rated_uncalibrated"]))
    dsg("review", out, "--export", tmp_path / "labels")
    labels = {(row["id"], row["item"]): row["human"] for row in read_csv(tmp_path / "labels/labels.csv")}
    assert labels["小梅", "sleep"] == labels["小梅", "mood"] == "reported"
