"""Reads what the finder learns from: the written dialogues in text/, and real ones with their labels in labels/."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal

TEXT, LABELS = Path(__file__).with_name("text"), Path(__file__).with_name("labels")
SPEECH = {name: f"speech/{name}.csv" for name in ("thinkaloud", "aci-bench", "mts-dialog", "ami", "hkcancor", "tang")}
SPEECH |= {"fareez": "speech/fareez.csv", "primock57": "primock57/utterances.csv"}
POSTS = {name: f"human-labels/{name}.csv" for name in ("self-harm-en", "self-harm-zh")}
# Every so-manyth dialogue of these sources is only ever used to measure.
TEST_EVERY = {"fareez": 1, "thinkaloud": 3, "self-harm-en": 4, "self-harm-zh": 4}
CALIBRATION_EVERY = 6
Split = Literal["train", "calibration", "test"]


@dataclass(frozen=True)
class Line:
    """Some of the participant's words. A question opens a new turn."""

    text: str
    labels: tuple[str, ...] = ()
    question: str = ""


@dataclass(frozen=True)
class Dialogue:
    source: str
    id: str
    lines: list[Line]
    split: Split = "train"
    # For a post, whether the people who labelled its source found talk of self-harm in it.
    mention: bool | None = None


def _split(source: str, number: int, key: str) -> Split:
    if source in TEST_EVERY and (number + 1) % TEST_EVERY[source] == 0:
        return "test"
    return "train" if zlib.crc32(key.encode()) % CALIBRATION_EVERY else "calibration"


def read_written() -> Iterator[Dialogue]:
    """A line is `Q: question` or `A: words | labels`, and a blank line ends a dialogue."""
    for path in sorted(TEXT.glob("*.txt")):
        for number, block in enumerate(path.read_text("utf-8").strip().split("\n\n")):
            lines, question = [], ""
            for line in block.splitlines():
                if line.startswith("Q:"):
                    question += line[2:]
                else:
                    text, _, labels = line[2:].rpartition("|")
                    lines.append(Line(text.strip(), tuple(labels.split()), question.strip()))
                    question = ""
            yield Dialogue(path.stem, str(number), lines, _split(path.stem, number, lines[0].text))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _labelled(text: str, spans: list[dict[str, str]], question: str) -> Iterator[Line]:
    labels = {int(span["start"]): tuple(span["labels"].split()) for span in spans}
    cuts = sorted({0, len(text), *(int(span[edge]) for span in spans for edge in ("start", "end"))})
    for start, end in pairwise(cuts):
        if words := text[start:end].strip():
            yield Line(words, labels.get(start, ()), question)
            question = ""


def read_real(data: Path, source: str, labels: Path = LABELS) -> Iterator[Dialogue]:
    """A label names a dialogue, a row of it and characters of that row, so that no real words are in labels/."""
    spans = defaultdict(list)
    for span in read_rows(labels / f"{source}.csv"):
        spans[span["id"], int(span["row"])].append(span)
    table = read_rows(data / (SPEECH | POSTS)[source])
    for number, (name, rows) in enumerate(groupby(table, lambda row: row.get("id") or row["consultation"])):
        lines: list[Line] = []
        question, mention = "", None
        for index, row in enumerate(rows):
            mention = row["mention"] == "1" if source in POSTS else None
            if row.get("speaker") in ("Interviewer", "doctor"):
                question += f" {row['text']}"
            else:
                lines += _labelled(row["text"], spans[name, index], question.strip())
                question = ""
        if lines:
            yield Dialogue(source, name, lines, _split(source, number, name), mention)


def read_all(data: Path, split: Split) -> list[Dialogue]:
    real = (dialogue for source in SPEECH | POSTS for dialogue in read_real(data, source))
    return [dialogue for dialogue in (*real, *read_written()) if dialogue.split == split]
