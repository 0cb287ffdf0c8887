"""The docs stay true: their Python runs, their commands parse and their links lead somewhere."""

import re
import shlex
import textwrap

import pytest

from dsg.cli import build_parser
from tests.support.helpers import ROOT, dsg

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("model_cards/*.md"))]


def blocks(text, language):
    return list(map(textwrap.dedent, re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)))


def pages(holding, but=""):
    chosen = [page for page in PAGES if holding in page.read_text("utf-8") and page.name != but]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A folder as `make demo` leaves it, with a smaller demo."""
    folder = tmp_path_factory.mktemp("clone")
    dsg("demo", "--out", folder / "runs/demo", "--people", 16, "--epochs", 1)
    return folder


def run_python(text, name):
    """A page's snippets run in turn, as in one notebook."""
    snippets, variables = blocks(text, "python"), {"__name__": "__main__"}
    assert snippets
    for number, snippet in enumerate(snippets, 1):
        exec(compile(snippet, f"{name}, snippet {number}", "exec"), variables)


# The walk-through's Python needs its commands, and is tested apart.
@pages("```python", but="walkthrough.md")
def test_the_python_runs(page, clone, monkeypatch):
    monkeypatch.chdir(clone)
    run_python(page.read_text("utf-8"), page.name)


def test_the_model_cards_python_runs(clone, monkeypatch):
    monkeypatch.chdir(clone / "runs/demo")
    run_python((clone / "runs/demo/model/README.md").read_text("utf-8").replace("path/to/", ""), "the card")


@pages("\ndsg ")
def test_the_commands_parse(page):
    lines = "\n".join(blocks(page.read_text("utf-8"), r"\w*")).replace("\\\n", " ").splitlines()
    for command in (shlex.split(line, comments=True) for line in lines if line.startswith("dsg ")):
        build_parser().parse_args(command[1:])


@pages("](")
def test_the_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}, file
