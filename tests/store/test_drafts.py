"""The drafts of killed processes are swept, and those that may have a live writer are not."""

import os
import signal
import subprocess
import sys

import pytest

from cohlab.platform.store.outside_drafts import atomically_outside
from cohlab.platform.store.storage import remove_atomically, sweep_drafts

FOLDER_DRAFT, FILE_DRAFT = ".draft-0a1b2c3d-my-corpus", ".draft-4e5f6a7b-list.json"
KILLED = """
import os, pathlib, signal, sys
from cohlab.platform.store.outside_drafts import atomically_outside
with atomically_outside(pathlib.Path(sys.argv[1])) as draft:
    (draft / "half").mkdir(parents=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, set()),
        ({"of": "my-corpus"}, {FILE_DRAFT}),
        ({"idle_seconds": 3600}, {FOLDER_DRAFT}),
        ({"is_locked": lambda name: name == "my-corpus"}, {FOLDER_DRAFT}),
    ],
)
def test_a_sweep_removes_only_the_drafts_that_it_is_told_to(tmp_path, options, left):
    for name in ("my-corpus", FOLDER_DRAFT):
        (tmp_path / name / "inner").mkdir(parents=True)
    (tmp_path / FILE_DRAFT).touch()
    os.utime(tmp_path / FILE_DRAFT, (0, 0))
    sweep_drafts(tmp_path, **options)
    assert set(os.listdir(tmp_path)) == {"my-corpus", *left}


def test_a_removal_that_is_cut_short_leaves_only_a_draft(tmp_path, monkeypatch):
    (tmp_path / "corpus" / "inner").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *arguments, **options: None)
        remove_atomically(tmp_path / "corpus")
    assert not (tmp_path / "corpus").exists()
    sweep_drafts(tmp_path, "corpus")
    assert os.listdir(tmp_path) == []


def test_a_write_among_the_users_files_clears_a_killed_writers_draft_and_no_live_one(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "killed"]).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".*/*/half"))
    with atomically_outside(tmp_path / "slow") as slow:
        slow.write_text("whole")
        with atomically_outside(tmp_path / "quick") as quick:
            quick.mkdir()
    assert set(os.listdir(tmp_path)) == {"slow", "quick"}
    assert (tmp_path / "slow").read_text() == "whole"
