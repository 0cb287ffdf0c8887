"""Runs docs/walkthrough.md as it is written, but for a served LLM and short trainings, and then misuses each step."""

import json
import re
import shlex
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.helpers import ROOT, dsg, read_csv, rows_by_id, served_by, write
from tests.support.openai_api import OpenAIStandIn, prompt_of

PAGE = (ROOT / "docs/walkthrough.md").read_text("utf-8")
READING = ["--interviewer", "Orla Finch", "--redact"]
IDENTIFIERS = re.compile("Teo|Marsh|Okafor|Lindqvist|Callum|Priya|Orla|Leeds|Cardiff|Dundee|Norwich|Belfast")
WITHDRAWN = "simulated-003"


def quickly(arguments, server):
    served, short = served_by(server), ["--epochs", 1]
    return [
        *arguments,
        *{"screen": served, "summarize": served, "run": served + short, "train": short}.get(arguments[0], []),
    ]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".dsg-lock"}


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """The page's folder, with what each command printed and asked, and the files as they were before `forget`."""
    folder, printed, asked, before = tmp_path_factory.mktemp("walkthrough"), [], [], {}
    with OpenAIStandIn() as server, chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSG_CACHE", str(tmp_path_factory.mktemp("walkthrough-cache")))
        patch.setattr("builtins.input", lambda _: "yes")
        for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
            if language == "python":
                exec(code, {})
            for _, *arguments in map(shlex.split, code.splitlines() if language == "sh" else ()):
                before = before or (contents(".") if arguments[0] == "forget" else {})
                sent = len(server.answered)
                printed.append(dsg(*quickly(arguments, server)))
                asked.append(len(server.answered) - sent)
        yield SimpleNamespace(printed=printed, asked=asked, before=before, server=server)


def test_no_name_or_town_reaches_the_server_or_any_output(walked):
    sent = " ".join(map(prompt_of, walked.server.answered))
    assert "[NAME_1]" in sent and not IDENTIFIERS.search(sent) and not re.search("simulated-|arm_1", sent)
    written = [
        path for path in walked.before if path.parts[0] == "runs" and path.suffix in (".html", ".json", ".csv", ".md")
    ]
    assert not [path for path in written if IDENTIFIERS.search(walked.before[path].decode())]
    rows = rows_by_id("runs/phq/data")
    assert rows["simulated-001_baseline_arm_1"]["text"][0] == "I'm [NAME_1], and I live in [PLACE_1]."
    assert not IDENTIFIERS.search(str([row["text"] for row in rows.values()]))


def test_every_file_that_the_page_names_is_written(walked):
    names = ["metrics.csv", "predictions.csv", "items.csv", "methods.md", "figures/change.pdf", "reports/index.html"]
    paths = [*(f"runs/phq/{name}" for name in names), "comparison/comparison.md", "runs/screening/screen.csv"]
    assert set(map(Path, paths)) <= walked.before.keys()
    assert sum(path.parent == Path("runs/phq/reports/people") for path in walked.before) == 24


def test_the_second_outcome_has_its_scale_and_still_the_nine_items(walked):
    report = json.loads(Path("runs/gad/reports/simulated-001_baseline_arm_1.json").read_bytes())
    assert (report["scale"], len(report["items"])) == ("gad7", 9)


def test_adapted_weights_get_a_new_interval_or_none(walked):
    first, adapted, tuned = (
        json.loads(walked.before[Path("runs/phq", name, "config.json")])["margins"]
        for name in ("model", "clinic-model", "tuned")
    )
    assert first and adapted and adapted != first and not tuned


def test_the_withdrawn_person_is_gone_and_nobody_else_is_paid_for_again(walked):
    # The second screening, the paper recipe's run, and the run after forgetting.
    assert walked.asked[1] == walked.asked[4] == walked.asked[-1] == 0
    naming = {path.parent.name for path, content in contents("runs").items() if WITHDRAWN.encode() in content}
    assert naming == {"receipts"}
    assert not [*Path("runs/phq/clinic-model").glob("*.safetensors"), *Path("runs/phq/tuned").glob("*.safetensors")]
    assert len(read_csv(Path("runs/phq/predictions.csv"))) == 46


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["run", "clinic", "--out", "runs/phq", *READING, "--preset", "tiny"], "another source"),
        (["screen", "study", "--out", "runs/phq", *READING, "--preset", "tiny"], "holds a run"),
        (["prepare", "study", "--out", "new", *READING, "--scale", "gad"], "gad7"),
        (["prepare", "study", "--out", "new", *READING, "--scale", "hamd17"], "hamd17"),
        (["prepare", "study", "--out", "new", *READING, "--scale", "scale.toml"], "cutoff"),
        (["prepare", "study", "--out", "new", *READING, "--visit-column", "wave"], "wave"),
        (["compare", "runs/phq", "runs/screening"], "runs/screening"),
        (["compare", "runs/phq", "runs/phq"], "only once"),
        (["train", "runs/phq/data", "--from", "runs/phq/model", "--out", "new"], "was trained on"),
        (["train", "runs/gad/data", "--from", "runs/phq/model", "--out", "new"], "GAD-7"),
        (["train", "clinic-data", "--from", "runs/phq", "--out", "new"], "runs/phq"),
        (["forget", "runs/phq", "simulated-001_baseline_arm_1", "--yes"], "one interview of simulated-001"),
        (["forget", "study", "simulated-001", "--yes"], "holds no dataset"),
    ],
)
def test_wrong_use_gets_one_clear_error_and_loses_nothing(walked, command, message):
    write(Path("scale.toml"), "range = [0, 10]\ncutoff = 20\n[bands]\nlow = 0\nhigh = 5\n")
    before = contents(".")
    error = dsg(*quickly(command, walked.server), fails=True).partition(f"dsg {command[0]}: ")[2]
    assert message in error
    assert contents(".") == before
