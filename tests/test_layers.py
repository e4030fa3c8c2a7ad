"""Imports point one way."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_contracts_of_pyproject_are_kept():
    line = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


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
from cohlab.platform.training import outcomes
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.training.job import Job
from cohlab.platform.execution.resources import Resources

job = Job("dcm", DcmConfig(epochs=1), Path(sys.argv[1]), "tau")
print(next(run_jobs([job], Resources(), ["test"])).error, len(outcomes.results(job, "test")))
"""


def test_the_loop_needs_only_torch_numpy_and_pyarrow(toy_corpus, home):
    done = subprocess.run([sys.executable, "-c", BARE_HOST, toy_corpus], capture_output=True, text=True)
    assert done.stdout == "None 60\n", done.stderr
