"""A folder of invented reports, and the review page over it."""

import re
import threading
from contextlib import contextmanager

import httpx2

from datasets_dsg.finding import Finding, Findings
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Aside, Interview, Turn
from datasets_dsg.roster import DATASET
from dsg.assessment.build import build_assessment
from dsg.report import ReportFolder
from dsg.report.reviewed import Review
from dsg.review.decisions import Decision, corrections_for
from dsg.review.server import ReviewServer
from dsg.review.workspace import Workspace

_FINDING = re.compile(r"\[(.+?)\|(\w+)([-+<])(\w*)\]", re.DOTALL)
RESOLVE = {"action": "resolve", "text": "Rang her."}
ADA = (
    ("How have you been?", "Not great. [I feel flat most of the day.|mood+] [My sister sleeps badly.|sleep+]"),
    ("And your appetite?", "🙂 [I eat well enough.|appetite-] I lose the thread when I read."),
    ("Any thoughts of death?", "[Some nights I wish I would not wake up.|self_harm+thoughts]"),
)


def report(name, turns=ADA, aside="", language="", **fields):
    """Turns are (question, answer). In an answer, `[words|item+level]` is a finding: + reported, - denied, < past.

    `aside` is a note that was set aside, all of which is urgent. `language` is the code of an unsupported one.
    """
    spoken, found = [], []
    for number, (question, marked) in enumerate(turns, 1):
        for match in _FINDING.finditer(marked):
            words, item, sign, level = match.groups()
            start = len(_FINDING.sub(r"\1", marked[: match.start()]))
            status, time = "denied" if sign == "-" else "reported", "past" if sign == "<" else "now"
            found.append(Finding(number, start, start + len(words), item, status, time, 0.9, level or "none"))
        spoken.append(Turn(_FINDING.sub(r"\1", marked), question, 2.0 * number, 2.0 * number + 1))
    aside_flags = (Finding(1, 0, len(aside), "self_harm", "reported", "now", 0.9, "urgent"),) if aside else ()
    fields |= {"set_aside": [Aside(aside, "note", "line 12")]} if aside else {}
    findings = Findings(tuple(found), (), (0.0,) * 9, "{}", aside_flags, language)
    interview = Interview(spoken, id=name, findings=findings, **{"person": name} | fields)
    return build_assessment(interview, withheld=["no_model"])


def decide(review, *changes, by="Dr Lee"):
    decision = Decision(by=by, changes=changes, report=review.report_digest, corrections=len(review.corrections))
    return Review(review.report, [*review.corrections, *corrections_for(decision, review)])


def write_run(folder, *reports, recording=None):
    """As `dsg screen` does, also over an earlier run."""
    with OutputFolder(folder) as run, ReportFolder(folder / "reports", run) as written:
        for assessment in reports:
            written.add(assessment, DATASET, recording)
        written.refresh()
    return folder


def no_assessor():
    raise AssertionError("Reviewing must load no model.")


@contextmanager
def serving(folder, make_assessor=no_assessor, reviewer=""):
    server = ReviewServer(Workspace(folder), make_assessor, reviewer=reviewer)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


@contextmanager
def client_of(address):
    """It has opened the printed address, and sends an Origin as a browser does."""
    url = httpx2.URL(address)
    headers = {"Origin": f"http://{url.host}:{url.port}"}
    with httpx2.Client(base_url=address.partition("?")[0], headers=headers, trust_env=False, timeout=60) as client:
        assert client.get(address).status_code == 303
        yield client


def shown(client, name):
    """What a tab that has opened the interview sends with each decision."""
    page = client.get("interview", params={"id": name}).text
    digest, count = re.search(r'data-report="(\w+)" data-corrections="(\d+)"', page).groups()
    return {"report": digest, "corrections": int(count)}


def post(client, name, *changes, seen=None):
    """One decision, as the page sends it."""
    body = {"by": "=Dr Lee", "changes": changes} | (seen or shown(client, name))
    return client.post("corrections", params={"id": name}, json=body)
