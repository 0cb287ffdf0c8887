import os
import shutil

import pytest
from hypothesis import settings

from datasets_dsg import simulate_study
from tests.support.helpers import dsg, served_by
from tests.support.openai_api import OpenAIStandIn

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Tests touch none of the user's caches, and no key or address of theirs is in reach."""
    import datasets

    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY", "DSG_API_KEY"):
        os.environ.pop(name, None)
    os.environ["DSG_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_MODULES_CACHE"] = str(tmp_path_factory.mktemp("modules"))
    os.environ["HF_DATASETS_CACHE"] = datasets.config.HF_DATASETS_CACHE = str(tmp_path_factory.mktemp("datasets"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DSG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(empty_cache):
    """A server for one test to misconfigure. A later one may get its port, so its replies need a new cache."""
    with OpenAIStandIn() as running:
        yield running


@pytest.fixture(scope="session")
def steady_server():
    with OpenAIStandIn() as running:
        yield running


@pytest.fixture(scope="session")
def quick(steady_server):
    """Options for a whole run in seconds."""
    return [*served_by(steady_server), "--preset", "tiny", "--epochs", 2]


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return simulate_study(tmp_path_factory.mktemp("study"), people=60, audio_signal=1, video_signal=1)


@pytest.fixture(scope="session")
def run(study, quick, tmp_path_factory):
    """A finished run on the simulated study. Tests that change it take `copied_run`."""
    out = tmp_path_factory.mktemp("run")
    dsg("run", study, "--out", out, *quick)
    return out


@pytest.fixture
def copied_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")
