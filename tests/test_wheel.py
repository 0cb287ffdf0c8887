"""What users run after `pip install .`. Every other test imports the clone."""

import shutil
import subprocess
import sys

import pytest

from datasets_dsg import simulate_study
from tests.support.helpers import EMBEDDER, ROOT, dsg, finish, served_by, start

PACKAGES = ("modeling_dsg", "datasets_dsg", "dsg")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "train.py", "summarize.py"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder, clone], check=True)
    return folder


def test_the_wheel_holds_every_file_of_the_packages(clone, installed):
    def files(folder):
        paths = (path for name in PACKAGES for path in (folder / name).rglob("*"))
        return {path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".pyc"}

    assert files(installed) == files(clone)


def test_the_scripts_run_from_a_clone_and_the_command_from_anywhere(clone, installed, steady_server, tmp_path):
    def run(*arguments, cwd):
        return finish(start(*arguments, cwd=cwd, PYTHONPATH=str(installed)))

    study, data, model = simulate_study(tmp_path / "study", people=12), tmp_path / "data", tmp_path / "model"
    dsg("prepare", study, "--out", data)
    run("summarize.py", data, *served_by(steady_server), cwd=clone)
    run("train.py", data, "--out", model, "--embedder", EMBEDDER, "--epochs", 1, cwd=clone)
    assert "not a diagnos" in (model / "README.md").read_text("utf-8").lower()
    assess = ["assess", study / "simulated-005", "--model", model, "--out", "reports", *served_by(steady_server)]
    script = "import sys, dsg.cli; print(dsg.__file__); sys.exit(dsg.cli.main())"
    assert str(installed) in run("-c", script, *assess, cwd=tmp_path)
    assert (tmp_path / "reports/simulated-005.html").is_file()
