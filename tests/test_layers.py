"""Imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = (
    "runtime",
    "corpus",
    "evaluation",
    "training",
    "explanation",
    "tracking",
    "search",
    "ablation",
    "reproduction",
)
RANKS = {package: rank for rank, package in enumerate(LAYERS)}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path, each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, node.module


def test_models_know_nothing_of_the_platform():
    assert [each for each in imports("models") if each[1].startswith(("ray", "mlflow", "cohlab.platform"))] == []


@pytest.mark.parametrize("package", RANKS)
def test_packages_import_downwards(package):
    ours = [
        (path, name.split(".")[2])
        for path, name in imports(f"platform/{package}")
        if name.startswith("cohlab.platform.")
    ]
    assert [each for each in ours if RANKS.get(each[1], 99) > RANKS[package]] == []


def test_only_tracking_imports_mlflow():
    assert {path.parent.name for path, name in imports("platform") if name.startswith("mlflow")} == {"tracking"}


def test_training_knows_no_concrete_model():
    concrete = {f"cohlab.models.{path.stem}" for path in (ROOT / "search_spaces").glob("*.yaml")}
    assert [each for each in imports("platform") if each[1] in concrete] == []


BARE_HOST = """
import sys
from importlib.machinery import PathFinder
from pathlib import Path

class Absent:
    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name, path, target)
        return None if name in ABSENT else spec

ABSENT = "ray mlflow optuna gensim nltk scipy pandas sklearn matplotlib yaml psutil sentencex".split()
sys.meta_path[sys.meta_path.index(PathFinder)] = Absent()
from cohlab.models.dcm import DcmConfig
from cohlab.platform.training import execution, runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.resources import Resources

job = Job("dcm", DcmConfig(epochs=1), Path(sys.argv[1]), "tau")
print(execution.complete(job, Resources(), ["test"]).error, len(runs.results(job, "test")))
"""


def test_the_loop_needs_only_torch_numpy_and_pyarrow(toy_corpus, home):
    done = subprocess.run([sys.executable, "-c", BARE_HOST, toy_corpus], capture_output=True, text=True)
    assert done.stdout == "None 60\n", done.stderr
