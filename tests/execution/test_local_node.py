"""A start of Ray that fails leaves no process, and its folder only if that may say why."""

import json
import os
import subprocess
import sys
from tempfile import TemporaryDirectory

FAILING_STARTS = """
import glob, json, os, psutil
from unittest.mock import patch
from cohlab.platform.execution.session import ray_session

errors = [Exception("The current node timed out during startup."), ValueError("no raylet")]
with patch("ray._private.services.start_raylet", side_effect=errors) as starts:
    try:
        with ray_session():
            pass
    except ValueError:
        folders = glob.glob(os.environ["RAY_TMPDIR"] + "/ray/session_2*")
        print(json.dumps([starts.call_count, len(psutil.Process().children()), len(folders)]))
"""


def test_a_slow_start_is_cleared_away_and_a_failed_one_leaves_only_its_logs():
    with TemporaryDirectory(dir="/tmp") as short:  # the paths of Ray's sockets have little room
        environment = os.environ | {"RAY_TMPDIR": short}
        done = subprocess.run([sys.executable, "-c", FAILING_STARTS], env=environment, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == [2, 0, 1], done.stderr
