"""open a local page on which a clinician checks, corrects and signs reports"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING

from .assess import chosen_assessor
from .common import Options, Parser, add_code_options, add_embedder, add_preset, at_least, load_libraries, say
from .prepare import add_interview_options
from .summarize import add_llm_options

if TYPE_CHECKING:
    from ..assessor import Assessor
    from ..review.workspace import Workspace

LIGHT = True
# Where nothing names a model. It runs on any clinician's machine.
UPLOAD_PRESET = "small"


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a run, or a folder of reports")
    add("--reviewer", metavar="NAME", help="saved with each correction (default: the page asks)")
    add("--port", metavar="N", type=at_least(1), help="default: any free one")
    add("--no-browser", action="store_true", help="only print the address")
    add("--export", metavar="OUT", type=Path, help="write labels.csv and agreement.csv into this folder, and stop")
    add("--model", help="for new interviews, like the options below, which are those of assess (default: the run's)")
    add("--revision", help="a branch, tag or commit of a model on the Hub")
    for add_more in (add_code_options, add_preset, add_embedder, add_interview_options, add_llm_options):
        add_more(parser)


def execute(options: Options) -> None:
    finish_import = _postpone_import("modeling_dsg")
    from ..review.workspace import Workspace

    workspace = Workspace(options["folder"])
    if "export" in options:
        _export(workspace, options["export"])
        return

    def make_assessor() -> "Assessor":
        finish_import()
        load_libraries()
        return assessor_for(workspace, options)

    _serve(workspace, make_assessor, options)


def _postpone_import(name: str) -> Callable[[], None]:
    """Make a package's modules importable without running its `__init__`, until the result is called.

    `modeling_dsg` registers itself with transformers there, which takes seconds that only a new interview needs.
    """
    spec = None if name in sys.modules else find_spec(name)
    if spec is None or spec.loader is None:
        return lambda: None
    sys.modules[name] = package = module_from_spec(spec)
    return cache(partial(spec.loader.exec_module, package))


def _export(workspace: "Workspace", out: Path) -> None:
    from datasets_dsg.outputs import OutputFolder
    from datasets_dsg.runtime.store import digest
    from modeling_dsg.errors import DsgError

    from ..review.labels import ALL_ITEMS, TABLES, agreement, all_labels, tables

    labels = all_labels(workspace.reviews())
    if faults := workspace.faults():
        raise DsgError("\n".join(fault.describe("en") for fault in faults))
    if not labels:
        raise DsgError(f"Nobody has reviewed the reports in {workspace.path} yet. Leave --export out to begin.")
    source, written = digest(str(workspace.path.resolve())), tables(labels)
    with OutputFolder(out) as folder:
        folder.check(TABLES, source)
        folder.remove(set(TABLES) - set(written))
        for name, table in written.items():
            folder.write(name, table, source)
    say(f"{len(labels):,} human labels are in {out / TABLES[0]}")
    for row in agreement(labels):
        if row.about == ALL_ITEMS:
            say(f"On signed interviews, reviewers agree with the model on {row.agreed:,} of {row.labels:,} items.")


def _serve(workspace: "Workspace", make_assessor: Callable[[], "Assessor"], options: Options) -> None:
    import webbrowser

    from ..review.server import ReviewServer

    server = ReviewServer(workspace, make_assessor, options.get("port", 0), options.get("reviewer", "").strip())
    say(f"Reviewing {workspace.path}. Open this address, which works once and only on this machine:")
    say(f"  {server.address}\nEach correction is saved at once. Ctrl-C stops the page.")
    if "no_browser" not in options and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()


def assessor_for(workspace: "Workspace", options: Options) -> "Assessor":
    from ..checkpoint import read_record
    from ..report.folder import REPORTS

    folder = workspace.path.resolve()
    if "model" not in options and folder.name == REPORTS and read_record(folder.parent / "model"):
        options = options | {"model": folder.parent / "model"}
    if not options.keys() & {"model", "preset", "llm"}:
        options = options | {"preset": UPLOAD_PRESET}
    say(f"New interviews are assessed with {options.get('model') or options.get('llm') or options['preset']}.")
    return chosen_assessor(workspace.path, options)
