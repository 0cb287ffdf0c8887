"""What the review page costs on a large study, in the server's CPU seconds.

python -m benchmarks.review [INTERVIEWS...]
"""

import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil

from datasets_dsg.finding import Finding, Findings
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Interview, Turn
from datasets_dsg.roster import DATASET
from dsg.assessment.build import build_assessment
from dsg.report import ReportFolder
from modeling_dsg.scales import ITEMS

TURNS, WORDS_A_TURN, FINDINGS = 60, 25, 16
FLAGGED_SHARE = 0.1
WORDS = ("and", "the", "week", "really", "morning", "work", "because", "tired", "home", "sometimes", "I", "was")


def write_study(folder: Path, interviews: int) -> None:
    """Two visits a person, of 1,500 words each."""
    choose = random.Random(0)
    with OutputFolder(folder) as run, ReportFolder(folder / "reports", run) as reports:
        for number in range(interviews):
            turns = [Turn(" ".join(choose.choices(WORDS, k=WORDS_A_TURN)), "And then?") for _ in range(TURNS)]
            found = [Finding(turn + 1, 0, 40, ITEMS[turn % 8], "reported", "now", 0.9) for turn in range(FINDINGS)]
            if choose.random() < FLAGGED_SHARE:
                found.append(Finding(TURNS, 0, 40, "self_harm", "reported", "now", 0.9, "thoughts"))
            interview = Interview(turns, id=f"i{number}", person=f"p{number // 2}", findings=Findings(tuple(found)))
            reports.add(build_assessment(interview, withheld=["no_model"]), DATASET)
        reports.refresh()


@contextmanager
def timed(title: str, server: psutil.Process, since: float | None = None) -> Iterator[None]:
    before = sum(server.cpu_times()[:2]) if since is None else since
    yield
    print(f"{title:40} {sum(server.cpu_times()[:2]) - before:5.2f} s")


def measure(folder: Path) -> None:
    command = [sys.executable, "-m", "dsg", "review", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            server = psutil.Process(process.pid)
            address = next(line.strip() for line in process.stdout if "http://" in line)
            root, origin = address.partition("?")[0], "/".join(address.split("/")[:3])
            client = httpx2.Client(base_url=root, headers={"Origin": origin}, trust_env=False, timeout=600)
            with timed("Start, up to the first queue", server, since=0):
                client.get(address, follow_redirects=True).raise_for_status()
            for title, asked in [
                ("The queue again", "?show=unreviewed"),
                ("The first search", "?search=tired+week"),
                ("A later search", "?search=home+work"),
                ("The first interview", "interview?id=i0"),
            ]:
                with timed(title, server):
                    page = client.get(asked).raise_for_status().text
            seen = {"report": re.findall(r'data-report="(\w+)"', page)[0], "corrections": 0}
            decision = {"by": "A", "changes": [{"action": "status", "item": "mood", "status": "denied"}]} | seen
            with timed("A decision, saved and shown", server):
                client.post("corrections?id=i0", json=decision).raise_for_status()
                client.get("interview?id=i0").raise_for_status()
            print(f"{'Memory':40} {server.memory_info().rss / 2**20:5.0f} MiB")
        finally:
            process.kill()


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (40, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            write_study(Path(folder), size)
            print(f"{size:,} interviews")
            measure(Path(folder))
