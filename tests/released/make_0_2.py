"""Makes an archive of all that release 0.2.0 (commit 74f64e2) stores, on simulated and invented people.

Run it with that release's code, and never again with a later one:

    cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=. python THIS_FILE ARCHIVE.zip

study/        The source of run/ and cv/
run/          A finished `dsg run`, with the reports of its test split
cv/           The model and the predictions of `--cv 2`
clinic.csv    The source of screening/. Everybody has had one visit, so the ids name none
screening/    Reviewed: S01 is corrected and signed, and S02 has an open flag and a note. S04 was forgotten, and
              "walk-in" was added as a dropped file is, and signed
cache/        The server's replies, their owners, and the withdrawal
"""

import os
import shutil
import sys
import tempfile
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

# A server's address is part of its replies' keys, so the test serves on this port too.
PORT = 18437
CLINIC = """id,visit,phq9,text
S01,baseline,14,"I feel low most of the day. I cannot sleep, and lie listening to the marimba next door."
S02,baseline,19,"I have been thinking about killing myself. I cannot concentrate on my ocarina practice."
S03,baseline,2,"I sleep well and I enjoy my food. My allotment is full of kohlrabi."
S04,baseline,8,"I am tired all the time. I gave up the harpsichord last month."
"""
WALK_IN = "Interviewer: How have you been?\nParticipant: I have no appetite at all, not even for gazpacho.\n"


def review(folder):
    workspace = import_module("dsg.review.workspace").Workspace(folder)
    decision_of = import_module("dsg.review.decisions").Decision

    def decide(name, **change):
        so_far = workspace.review(name)
        shown = {"report": so_far.report_digest, "corrections": len(so_far.corrections)}
        workspace.decide(name, decision_of(by="Dr Reviewer", changes=[change], **shown))

    with workspace.publishing():
        first = workspace.review("S01").findings[0]
        claim = {name: getattr(first.finding, name) for name in ("turn", "start", "end", "item", "status", "time")}
        decide("S01", action="confirm", words=first.words, **claim)
        decide("S01", action="status", item="appetite", status="denied")
        decide("S01", action="sign")
        decide("S02", action="note", text="Telephoned the same day.")
        decide("walk-in", action="sign")


def make(root):
    os.environ["DSG_CACHE"] = str(root / "cache")
    helpers, command = import_module("tests.support.helpers"), import_module("dsg.cli.run")
    usual, small = command.train_options, {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
    command.train_options = lambda *given: replace(usual(*given), architecture=small)
    import_module("datasets_dsg").simulate_study(root / "study", 20, 0, 1, 1)
    (root / "clinic.csv").write_text(CLINIC, "utf-8")
    (root / "walk-in.txt").write_text(WALK_IN, "utf-8")

    with import_module("tests.support.openai_api").OpenAIStandIn(PORT) as server:
        served = [*helpers.served_by(server), "--preset", "tiny"]
        helpers.dsg("screen", root / "clinic.csv", "--out", root / "screening", *served)
        helpers.dsg("assess", root / "walk-in.txt", "--out", root / "screening/reports", *served)
        review(root / "screening")
        helpers.dsg("forget", root / "screening", "S04", "--yes")
        helpers.dsg("run", root / "study", "--out", root / "run", *served, "--epochs", 2)
        helpers.dsg("run", root / "study", "--out", root / "cv", *served, "--epochs", 1, "--cv", 2)

    for name in ("run/figures", "cv/figures", "cv/data", "cv/reports"):
        shutil.rmtree(root / name)
    for name in ("embeddings", "findings", "file-digests", "interviews"):
        (root / f"cache/{name}.sqlite").unlink(missing_ok=True)
    for path in [*root.glob("*/*.png"), *root.glob("cache/*.lock")]:
        path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive:
        make(Path(scratch))
        for path in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            archive.write(path, path.relative_to(scratch))
