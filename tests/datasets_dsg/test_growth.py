"""Large and hostile files take time in proportion to their size, or are refused at once."""

import contextlib
import io
import json
import time
import timeit
import tracemalloc
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from datasets_dsg import ReadOptions, TableBuilder
from datasets_dsg.read.files import File
from datasets_dsg.read.transcripts import read_transcript
from modeling_dsg import DsgError
from tests.support.helpers import write

CUE = "00:01.000 --> 00:02.000\n"
TRANSCRIPTS = {
    "one speaker's lines.txt": lambda n: "Interviewer: Well?\n" + "Participant: and so on\n" * n,
    "one turn's lines.txt": lambda n: "Interviewer: Well?\nParticipant: So\n" + "and so on\n" * n,
    "a label a line.txt": lambda n: "".join(f"Name{index}: hello\n" for index in range(n)),
    "colons.txt": lambda n: "Interviewer: Well?\nParticipant: " + "So. Then: " * n,
    "capitals.txt": lambda n: ("A" * 70 + " b: " + "A" * 70 + " b\n") * (n // 10),
    "spaces.txt": lambda n: "Participant: a" + " " * 20 * n + "b",
    "brackets.txt": lambda n: "Participant: " + "[(" * 10 * n,
    "dashes.txt": lambda n: "- > " * 10 * n,
    "tags.vtt": lambda n: f"WEBVTT\n\n{CUE}Participant: " + "<v <" * 5 * n,
    "rolling.vtt": lambda n: "WEBVTT\n\n" + f"{CUE}Participant: again\n\n" * (n // 2),
    "keys.json": lambda n: json.dumps([{"speaker": "patient", "text": "hi", f"k{index}": 1} for index in range(n)]),
}
TABLES = {
    "digits.csv": lambda n: f"id,phq8,text\na,{'1' * 20 * n}x,hi",
    "keys.jsonl": lambda n: "\n".join(
        json.dumps({"id": index, "phq8": 1, "text": "hi", f"k{index}": 1}) for index in range(n)
    ),
    "columns.csv": lambda n: "id,phq8,text," + ",".join(f"c{index}" for index in range(n)) + "\na,1,hi",
    "people.csv": lambda n: "id,visit,phq8,text\n" + "".join(f"{index // 2},{index % 2},1,hi\n" for index in range(n)),
}


def seconds(work):
    def attempt():
        with contextlib.suppress(DsgError):
            work()

    # timeit holds off the garbage collector, whose pauses depend on what earlier tests left in memory.
    return timeit.timeit(attempt, timer=time.process_time, number=1)


@pytest.mark.parametrize("name", [*TRANSCRIPTS, *TABLES])
def test_eight_times_the_input_takes_about_eight_times_as_long(name, tmp_path):
    def read(size):
        if name in TABLES:
            path = write(tmp_path / name, TABLES[name](size))
            return seconds(lambda: TableBuilder(path, tmp_path / "cache"))
        file = File(name, TRANSCRIPTS[name](size).encode())
        return seconds(lambda: read_transcript(file, ReadOptions(participant_only=True)))

    small, large = read(500), read(4000)
    assert large < min(5, 20 * small + 0.05)


@pytest.mark.parametrize("as_list", [False, True])
def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused_unread(as_list, tmp_path):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 800, ["x" * 1_000_000])
    texts = pyarrow.ListArray.from_arrays([0, 800], texts) if as_list else texts
    pyarrow.parquet.write_table(
        pyarrow.table({"text": texts}), tmp_path / "a.parquet", store_schema=False, dictionary_pagesize_limit=2**24
    )
    assert (tmp_path / "a.parquet").stat().st_size < 200_000
    peak = pyarrow.default_memory_pool().max_memory()
    tracemalloc.start()
    try:
        with pytest.raises(DsgError, match="unpacked, holds 763 MiB"):
            TableBuilder(tmp_path / "a.parquet", tmp_path / "cache")
        assert tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory() - peak < 50e6
    finally:
        tracemalloc.stop()


def test_a_small_word_document_that_unpacks_past_the_limit_is_refused():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 70_000_000)
    with pytest.raises(DsgError, match="unpacked, holds"):
        read_transcript(File("a.docx", content.getvalue()), ReadOptions())


@pytest.mark.parametrize("name", ["a.txt", "a.vtt", "a.csv"])
def test_300_000_turns_are_refused_at_once(name):
    turn = {"a.txt": "{0}: hi\n", "a.vtt": f"{CUE}{{0}}: hi\n\n", "a.csv": "{0},hi\n"}[name]
    header = "speaker,text\n" if name == "a.csv" else ""
    file = File(name, (header + (turn.format("Doctor") + turn.format("Patient")) * 150_000).encode())
    started = time.process_time()
    with pytest.raises(DsgError, match="limit"):
        read_transcript(file, ReadOptions())
    assert time.process_time() - started < 4
