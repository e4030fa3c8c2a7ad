"""`order`, `score` and `load` need little: few libraries, and no write to the home."""

import json
import shutil
import subprocess
import sys

import pytest

UNNEEDED = {"mlflow", "sqlalchemy", "nltk", "scipy", "sklearn", "hydra", "ray", "optuna", "matplotlib"}
USING = """
import json, sys
from pathlib import Path

import cohlab
from cohlab.platform.cli.main import main

run, text = sys.argv[1], 'The fire is out. It began on Monday.'
Path("text.txt").write_text(text)
for command in ("order", "score"):
    sys.argv = ["cohlab", command, f"run={run}", "input=text.txt", "format=json"]
    main()
print(json.dumps(cohlab.load(run).order([text])[0].order))
print(json.dumps([name.partition(".")[0] for name in sys.modules]))
"""
READ_ONLY = 'mount --bind "$COHLAB_HOME" "$COHLAB_HOME" && mount -o remount,ro,bind "$COHLAB_HOME" && exec "$@"'


def test_they_load_few_libraries_and_work_in_a_read_only_home_that_has_moved(released):
    line = ["unshare", "--map-root-user", "--mount", "sh", "-c", READ_ONLY, "sh"]
    if not shutil.which("unshare") or subprocess.run([*line, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    done = subprocess.run([*line, sys.executable, "-c", USING, released.run_id("finished")], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    ordered, scored, loaded, modules = map(json.loads, done.stdout.splitlines())
    assert (sorted(loaded), ordered["order"], type(scored["score"])) == ([0, 1], loaded, float)
    assert not UNNEEDED & set(modules)
    assert not (released.path / "home.json").exists()
