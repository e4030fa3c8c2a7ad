"""Ctrl-C and SIGTERM leave nothing broken and nothing behind. tests/support/interrupted_caller.py meets them."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil
import pytest
import toy
from kill_search import wait_for_end

CALLER = Path(__file__).parents[1] / "support" / "interrupted_caller.py"


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    (folder / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in toy.texts(40)))
    with TemporaryDirectory(dir="/tmp") as short:  # the paths of Ray's sockets have little room
        environment = os.environ | {"COHLAB_HOME": str(folder / "home"), "RAY_TMPDIR": short}
        line = [sys.executable, CALLER, "texts.jsonl"]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True, start_new_session=True)
        assert done.returncode == -signal.SIGTERM, done.stderr
        found = json.loads((folder / "found.json").read_text())
        yield SimpleNamespace(**found, stderr=done.stderr, home=folder / "home", ray_folder=Path(short, "ray"))


def test_a_call_works_after_ctrl_c_within_each_librarys_import(called):
    assert set(called.pressed) == {"numpy", "torch", "mlflow", "ray", "raylet"}
    assert called.interrupted[0]["at"] != "raylet"  # one of these took effect before Ray started
    assert "tau" in called.trained


def test_an_interrupted_start_of_ray_leaves_no_process(called):
    assert {"at": "raylet", "processes": []} in called.interrupted


def test_sigterm_closes_the_open_runs_without_a_word_from_ray(called):
    with closing(sqlite3.connect(called.home / "mlflow.db")) as database:
        statuses = {status for (status,) in database.execute("SELECT status FROM runs")}
    assert statuses == {"FINISHED", "KILLED"}
    assert "Traceback" not in called.stderr
    assert "autoscaler" not in called.stderr


def test_rays_processes_and_folders_go_with_it(called):
    assert called.processes
    survivors = []
    for pid in called.processes:
        with suppress(psutil.NoSuchProcess):
            survivors.append(psutil.Process(pid))
    wait_for_end(survivors)
    assert list(called.ray_folder.iterdir()) == []
