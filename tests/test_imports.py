import ast
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pytest

from tests.support.helpers import ROOT, finish, start

# Each may use only those before it.
FOLDERS = {
    "modeling_dsg": [],
    "datasets_dsg": [
        "languages",
        "runtime",
        "read",
        "recordings",
        "redaction",
        "corpora",
        "simulation",
        "findings",
        "summaries",
    ],
    "dsg": ["baselines", "checkpoint", "training", "evaluation", "assessment", "report", "review", "hub", "cli"],
}
PACKAGES = list(FOLDERS)
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(PATHS[module].read_bytes())))


def imported_by(module):
    """Also inside functions, and for type checking only."""
    package = PATHS[module].parent.relative_to(ROOT).parts
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) - node.level + 1] if node.level else ()
            home = ".".join([*parent, *filter(None, [node.module])])
            yield from (f"{home}.{alias.name}" if f"{home}.{alias.name}" in PATHS else home for alias in node.names)


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " <- ".join(error.args[1])


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_before_it(package):
    used = {
        name.partition(".")[0] for module in PATHS if module.split(".")[0] == package for name in imported_by(module)
    }
    assert used & {*PACKAGES, "tests", "benchmarks"} - {package} == set(PACKAGES[: PACKAGES.index(package)])


def test_no_files_import_each_other_in_a_circle():
    assert circle_in({module: set(imported_by(module)) & PATHS.keys() for module in PATHS}) is None


@pytest.mark.parametrize("package", PACKAGES[1:])
def test_a_folder_uses_only_those_before_it_even_by_way_of_a_loose_file(package):
    listed = FOLDERS[package]
    present = {module.split(".")[1] for module, path in PATHS.items() if path.parent.parent == ROOT / package}
    assert present <= set(listed), "Give the new folder its place in FOLDERS and in docs/development.md."
    graph = {later: {earlier} for earlier, later in pairwise(listed)}
    for module in (module for module in PATHS if module.startswith(f"{package}.")):
        folder = module.split(".")[1]
        used = {name.split(".")[1] for name in imported_by(module) if name.startswith(f"{package}.")}
        graph.setdefault(folder, set()).update(used - {folder})
    assert circle_in(graph) is None


def test_only_commands_and_scripts_print():
    def prints(module):
        return any(isinstance(node, ast.Name) and node.id == "print" for node in nodes(module))

    library = [
        name for name, path in PATHS.items() if "cli" not in path.parts and b'"__main__"' not in path.read_bytes()
    ]
    assert not list(filter(prints, library))


def test_the_package_and_its_help_import_nothing_heavy():
    script = "import sys, dsg, dsg.cli; dsg.cli.build_parser().format_help(); print(*sys.modules)"
    imported = {name.partition(".")[0] for name in finish(start("-c", script)).split()}
    assert {name for name in imported - sys.stdlib_module_names if not name.startswith("_")} <= {"dsg", "sitecustomize"}
