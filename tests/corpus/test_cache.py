import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from cohlab.platform.corpus.cache import ensure

KILLED = """
import os, pathlib, signal, sys
from cohlab.platform.corpus.cache import ensure

def build(draft):
    (draft / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)

ensure(pathlib.Path(sys.argv[1]), build)
"""


def fill(draft):
    (draft / "whole").touch()


def test_a_killed_run_leaves_nothing_finished_and_its_draft_is_removed(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a-1"]).returncode == -signal.SIGKILL
    assert not (tmp_path / "a-1").exists()
    assert list(tmp_path.glob(".draft-*/half"))
    assert ensure(tmp_path / "b-2", fill)
    assert not list(tmp_path.glob(".draft-*"))
    assert ensure(tmp_path / "a-1", fill)


def test_a_failed_build_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        ensure(tmp_path / "a", lambda draft: 1 / 0)
    assert [each.name for each in tmp_path.iterdir()] == [".locks"]


def test_a_twin_waits_and_a_live_draft_is_left_alone(tmp_path):
    started, finish = Event(), Event()

    def slow(draft):
        started.set()
        finish.wait(30)
        fill(draft)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(ensure, tmp_path / "a", slow)
        started.wait(30)
        twin = pool.submit(ensure, tmp_path / "a", fill)
        assert ensure(tmp_path / "b", fill)
        finish.set()
        assert (first.result(), twin.result()) == (True, False)
    assert (tmp_path / "a" / "whole").exists()
