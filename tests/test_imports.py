import ast
from pathlib import Path

import pytest

PACKAGES = ["modeling_dsg", "datasets_dsg", "dsg"]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_before_it(package):
    imported = set()
    for path in (Path(__file__).parents[1] / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported & {*PACKAGES, "tests", "benchmarks"} - {package} == set(PACKAGES[: PACKAGES.index(package)])
