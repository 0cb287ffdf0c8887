"""A step's stored work is reused while its key holds, so its output may change only together with its VERSION.

Each step gets small fixed inputs. Its words are compared exactly, and its numbers within what CPUs differ by.
After raising a VERSION, record the new outputs: DSG_RECORD_OUTPUTS=1 pytest tests/test_versions.py
"""

import json
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from datasets_dsg import LLMOptions, prepare
from datasets_dsg.findings import Finder
from datasets_dsg.folder import Manifest
from datasets_dsg.outputs import OutputFolder
from datasets_dsg.record import Steps
from datasets_dsg.redaction import shared_redactor
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries import Summarizer
from datasets_dsg.summary import Summaries
from dsg import render_report
from dsg.checkpoint import Checkpoint, SummarizedDataset
from dsg.evaluation import Evaluation
from dsg.training.job import TrainingJob
from dsg.training.options import TrainOptions
from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from tests.support.helpers import EMBEDDER, LLM, comparable, split_numbers, write
from tests.support.reports import assessment, interview, said, scored

RECORDED = Path(__file__).with_name("step_outputs.json")
TOLERANCE = 0.05
TURNS = [
    said("I can hardly sleep, and I lie awake every night.", "sleep", question="How are you sleeping?"),
    said("My appetite is good, and I eat well.", "appetite", "denied"),
    said("I think about killing myself every day.", "self_harm", level="thoughts"),
]
SUBTITLES = """WEBVTT

00:00.000 --> 00:01.000
<v Interviewer>How are you?

00:01.000 --> 00:03.000
<v Participant>Tired,   mostly.

00:03.000 --> 00:04.000
<v Participant>And low.
"""


def version(*modules):
    return [import_module(module).VERSION for module in modules]


@pytest.fixture(scope="module", autouse=True)
def on_the_cpu():
    """A GPU draws other random numbers, and processors differ in their integers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSG_DEVICE", "cpu")
        patch.setenv("DSG_PRECISION", "no")
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On rows that no earlier step made."""
    record = json.dumps({"llm": {"name": "openai:none"}, "prompts": {"version": 1}, "questions": True, "ratings": ""})
    interviews = []
    for n in range(24):
        texts = dict.fromkeys(SUMMARY_COLUMNS, f"They sleep {n % 9} hours.")
        summaries = Summaries(texts, [[0.2] * 5] * 9, ["reported"] * 9, [[1]] * 9, n / 2, [], 1, None, record)
        person = interview(
            f"p{n}", said(f"I have {n} bad days a month."), *TURNS[: n % 4], score=n, summaries=summaries
        )
        audio = Steps(["pitch"], np.full((len(person.turns), 1), n % 7, np.float32))
        interviews.append(replace(person, split="test" if n % 4 == 1 else "train", audio=audio))
    features = {"audio": "own", "video": "none"}
    manifest = Manifest(
        "table", "phq9", False, features, True, "", [], "origin", "key", splits={"train": "a", "test": "b"}
    )
    dataset, model = SummarizedDataset(manifest, interviews), tmp_path_factory.mktemp("versions") / "model"
    TrainingJob(dataset, TrainOptions(EMBEDDER, epochs=2, mixed_precision="no")).run(model)
    return dataset, model


def reading(folder, _):
    for name in "abcde":
        write(folder / f"study/{name}/transcript.vtt", SUBTITLES)
        write(folder / f"study/{name}/audio.csv", "time,pitch\n" + "".join(f"{n / 2},{n * n}\n" for n in range(8)))
    write(folder / "study/labels.csv", "id,phq9,gender\na,1,F\nb,5,M\nc,10,F\nd,15,M\ne,20,F\n")
    prepare(folder / "study", folder / "data")
    return version("datasets_dsg.corpora.base"), comparable(folder / "data")


def redaction(*_):
    turn = said("My name is Maria Jones, I live at 12 Harbour Road in Leeds, and I was born on 3 May 1980.")
    return shared_redactor().key, shared_redactor().redact(interview("a", turn)).texts


def findings(*_):
    (found,) = Finder().check([interview("a", *TURNS)])
    return digest(found.found_by), [found.level, found.item_chances, [found.status(claim[0]) for _, claim in TURNS]]


def summaries(*_):
    summarizer = Summarizer(LLMOptions(LLM, precision="float32", max_tokens=16))
    (made,) = summarizer.summarize([interview("a", *TURNS)])
    key = [*version("datasets_dsg.summaries.summarizer", "datasets_dsg.runtime.local"), digest(summarizer.prompts)]
    return key, [made.texts, made.item_probabilities[2], made.zero_shot_score, made.impression[:5]]


def training(_, request):
    dataset, model = request.getfixturevalue("trained")
    predictions = Checkpoint.load(model).predict(dataset.interviews[1::8])
    return version("dsg.training.job"), [[one.score, one.low, one.high, one.p_positive] for one in predictions]


def evaluation(folder, request):
    dataset, model = request.getfixturevalue("trained")
    tests = Evaluation(model, dataset)
    with OutputFolder(folder) as out:
        results = tests.write(out, tests.predict()).model_dump()
    headers = {path.name: path.read_text("utf-8").partition("\n")[0] for path in folder.glob("*.csv")}
    output = [sorted(out.names()), headers, [*results, *results["metrics"]], results["metrics"]["mae"]]
    return version("dsg.training.job", "dsg.evaluation"), output


def report_data(*_):
    return version("dsg.assessment.build", "datasets_dsg.summaries.summarizer"), assessment("a", *TURNS).to_dict()


def report_page(*_):
    report = scored(assessment("a", *TURNS, score=12), 14.2, 8.1, 20.5, summaries={})
    return version("dsg.report.page"), render_report(report)


@pytest.mark.parametrize(
    "step", [reading, redaction, findings, summaries, training, evaluation, report_data, report_page]
)
def test_an_output_changes_only_with_its_version(step, tmp_path, request, empty_cache):
    key, output = step(tmp_path, request)
    words, numbers = split_numbers(output)
    now = {"version": key, "words": digest(words), "numbers": [round(number, 3) for number in numbers]}
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    before = recorded.get(step.__name__, {})
    if before.get("version") == key:
        same = now["words"] == before["words"] and numbers == pytest.approx(before["numbers"], abs=TOLERANCE)
        assert same, (
            f"The output of {step.__name__} has changed, and finished runs would keep the old one. Raise VERSION."
        )
    elif os.environ.get("DSG_RECORD_OUTPUTS"):
        lines = (f" {json.dumps(name)}: {json.dumps(one)}" for name, one in (recorded | {step.__name__: now}).items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    else:
        pytest.fail("This version's output is not recorded. Run: DSG_RECORD_OUTPUTS=1 pytest tests/test_versions.py")
