import contextlib
import csv
import io
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet

from datasets_dsg import read_dataset
from datasets_dsg.record import interviews_of
from dsg.cli import main

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def dsg(*arguments, fails=False):
    """Run a command in this process, and return all that it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = main(list(map(str, arguments)))
    assert bool(status) == fails, printed.getvalue()
    return printed.getvalue()


def interrupt(*_):
    raise KeyboardInterrupt


def start(*arguments, cwd=ROOT, **environment):
    """Run Python in another process."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=cwd, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    printed = process.communicate(timeout=400)[0]
    assert process.returncode == 0, printed
    return printed


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)


def kill_when(condition, process):
    try:
        wait_until(condition, process)
    finally:
        process.kill()
        process.communicate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def rows_by_id(data):
    return {one.id: one.row() | {"split": one.split} for one in interviews_of(read_dataset(data))}


def comparable(data):
    rows = rows_by_id(data).items()
    return {name: row | {"audio": row["audio"].tolist(), "video": row["video"].tolist()} for name, row in rows}


def split_numbers(value):
    """Its JSON without the fractions, and those, which may differ slightly between batches and machines."""
    numbers = []
    return json.loads(json.dumps(value, sort_keys=True), parse_float=lambda text: numbers.append(float(text))), numbers


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def holding(word, *folders):
    """The files that have it in any byte, or once unpacked."""

    def content(path):
        return str(pyarrow.parquet.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else b""

    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in paths if word.encode() in path.read_bytes() + content(path)}


def served_by(server, prefix="openai"):
    return ["--llm", f"{prefix}:stand-in", "--base-url", server.url]
