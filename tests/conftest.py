import json
import os
import shutil
from pathlib import Path

import pytest

import cohlab.platform.store  # noqa: F401  (keeps Ray and MLflow on loopback; must precede their import)

# A stray Ray call would start a plain Ray, which asks the cloud metadata addresses. Ray reads this as it is imported.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

# Ray's workers are nice by default, and would wait while other tests' drivers poll for theirs.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

pytest_plugins = ["no_skips", "pytester"]

AWKWARD_NAME = "née 100%25 #1?&'"


def pytest_itemcollected(item):
    if item.originalname == "test_learns_on_a_gpu":  # users run the contract too, and their pytest lacks our marker
        item.add_marker("cuda")


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    """No test touches the user's home, storage, databases or cluster."""
    with pytest.MonkeyPatch.context() as patch:
        path = tmp_path_factory.mktemp("home")
        patch.setenv("COHLAB_HOME", str(path))
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "COHLAB_STORAGE", "COHLAB_OPTUNA_URI"):
            patch.delenv(name, raising=False)
        patch.delenv("PYTEST_ADDOPTS", raising=False)  # a pytest that a test starts knows none of our options
        yield path


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home for one test."""
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def local_ray(session_home):
    """One Ray for all in-process tests. Its workers keep the environment that it started with."""
    from cohlab.platform.execution.session import ray_session

    # Ray would end its idle workers whenever a search starts actors, and their successors import torch anew.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_num_workers_soft_limit", "6")
        with ray_session():
            yield


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("COHLAB_DATA"):
        pytest.skip("COHLAB_DATA is not set")
    return Path(os.environ["COHLAB_DATA"])


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    import toy

    return toy.write_corpus(tmp_path_factory.mktemp("toy") / "corpus")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process; returns its exit status, stdout and stderr."""
    from cohlab.platform.cli.main import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["cohlab", *map(str, words)])
        capsys.readouterr()
        try:
            main()
        except SystemExit as stop:
            return (stop.code, *capsys.readouterr())
        return (0, *capsys.readouterr())

    return run


@pytest.fixture
def cli_json(cli):
    """Run a command that must succeed; returns what it prints with format=json."""

    def run(*words):
        status, out, err = cli(*words, "format=json")
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def released(request, tmp_path, monkeypatch, cli):
    """A release's home, at a path full of what a URL has to escape. An indirect parameter names a later release."""
    from released_home import MADE_IN, RELEASES, ExampleHome, unpack

    release = getattr(request, "param", RELEASES[0])
    yield ExampleHome(unpack(release, tmp_path / AWKWARD_NAME), monkeypatch, cli)
    assert not MADE_IN.exists()


@pytest.fixture(scope="session")
def filled_once(tmp_path_factory, local_ray):
    from released_home import fill

    return fill(tmp_path_factory.mktemp("filled") / "original")


@pytest.fixture
def filled(filled_once, tmp_path, monkeypatch, cli):
    """A copy of a home in which today's code has prepared a corpus, trained a model and finished a study."""
    from released_home import ExampleHome

    return ExampleHome(shutil.copytree(filled_once, tmp_path / AWKWARD_NAME), monkeypatch, cli)
