"""Makes an archive of all that release 0.1.0 (commit 1c13f45) stores, on simulated people.

Run it with that release's code, and never again with a later one:

    cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=. python THIS_FILE ARCHIVE.zip
"""

import os
import shutil
import sys
import tempfile
import zipfile
from http.server import ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

# A server's address is part of its replies' keys, so the test serves on this port too.
PORT = 18437


def make(root):
    # What that release's editable install provides.
    sys.modules["dsg.model_cards"] = import_module("model_cards")
    data, run = import_module("datasets_dsg"), import_module("dsg.run")
    summarizer_of = import_module("dsg.summarize").chosen_summarizer
    options_of = import_module("dsg.training.recipes").TrainOptions
    helpers = import_module("tests.support.helpers")
    study, kept = data.simulate_study(root / "study", 32, 0, 1, 1), root / "kept"

    def run_with(name, summarizer, recipe, epochs, width):
        data.prepare(study, kept / name / "data")
        small = {"hidden_size": width, "num_attention_heads": 1, "intermediate_size": 4}
        options = options_of(helpers.EMBEDDER, recipe, epochs=epochs, architecture=small)
        run.run_prepared(kept / name, summarizer, options, True, print)

    run_with("local", summarizer_of("tiny"), "default", 3, 4)

    os.environ["DSG_CACHE"] = str(root / "paid-cache")
    server = import_module("tests.support.openai_api").OpenAIStandIn()
    server.server = ThreadingHTTPServer(("127.0.0.1", PORT), server.server.RequestHandlerClass)
    with server:
        run_with(
            "served", summarizer_of(llm="openai:stand-in", base_url=f"http://127.0.0.1:{PORT}/v1"), "paper", 100, 16
        )
    (kept / "cache").mkdir()
    shutil.copy(root / "paid-cache/replies.sqlite", kept / "cache")
    shutil.copy(Path(data.__file__).parent / "summaries/prompts.toml", kept)
    shutil.copytree(study / helpers.read_csv(kept / "local/predictions.csv")[0]["id"], kept / "interview")
    return kept


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive:
        folder = make(Path(scratch))
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(path, path.relative_to(folder))
