"""Calls from Python leave the caller's program as it was. tests/support/caller.py is that program."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import network_trace
import pytest

CALLER = Path(__file__).parents[1] / "support" / "caller.py"
# What keeps Ray and MLflow quiet in the tests' own process. MLflow also looks at the last three.
PRECAUTIONS = (
    "RAY_USAGE_STATS_ENABLED",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
    "MLFLOW_DISABLE_TELEMETRY",
    "PYTEST_CURRENT_TEST",
    "CI",
    "GITHUB_ACTIONS",
)


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    """Only where there is no route out does the caller import Ray and MLflow without those precautions."""
    folder = tmp_path_factory.mktemp("caller")
    line, environment = [sys.executable, CALLER], os.environ | {"COHLAB_HOME": str(folder / "home")}
    if isolation := network_trace.prefix(folder / "trace"):
        line = [*isolation, *line]
        environment = {name: value for name, value in environment.items() if name not in PRECAUTIONS}
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "found.json").read_text()), done, folder


@pytest.mark.parametrize("moment", ["interrupted", "after"])
def test_the_callers_settings_and_mlflow_run_are_unchanged(called, moment):
    assert called[0][moment] == called[0]["before"]


def test_the_callers_log_file_is_still_written(called):
    assert "still logging" in (called[2] / "mine.log").read_text()


def test_stdout_is_the_callers_and_stderr_has_only_progress(called):
    assert called[1].stdout == "the caller's own line\n"
    progress = called[1].stderr[re.search(r"data: \d+ train", called[1].stderr).start() :]
    assert "trial 3/3" in progress
    assert not re.search(r"INFO|WARNING|Traceback|pid=|\[[DI] \d", progress)


def test_calls_work_after_one_from_a_thread_and_after_ctrl_c_with_one_ray(called):
    found = called[0]
    assert sum(found["in_thread"].values()) == 9
    assert (found["trials"]["complete"], found["starts"]) == (3, 1)
    assert "tau" in found["trained"]


def test_loopback_only_although_ray_and_mlflow_were_imported_first(called):
    addresses = network_trace.addresses(called[2] / "trace")
    assert addresses
    assert addresses <= network_trace.LOOPBACK
