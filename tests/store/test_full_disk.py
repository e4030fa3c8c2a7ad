"""A real disk that fills: a small tmpfs, in a mount namespace of the test's own."""

import json
import shutil
import subprocess
import sys

import pytest

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]

SCENARIO = """
import shutil, subprocess, sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
import numpy as np, pytest, toy
from cohlab.platform.corpus.cache import ensure
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import entries, home
from cohlab.platform.execution.worker import run_job
from cohlab.platform.training import outcomes
from cohlab.platform.execution.resources import Resources

corpus, elsewhere = map(Path, sys.argv[1:])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", home()], check=True)
outcomes.CHECKPOINT_SECONDS = 0
stored, broken = (toy.job("cnn", corpus, seed=seed, epoch_steps=4) for seed in (0, 1))
toy.complete(stored, Resources(), ["test"])
with closing(run_job(broken, Resources())) as epochs:
    first = next(epochs)
files = {each.name for each in entries(home())}

for room in (16384, 0):  # for the history and not the checkpoint; then for nothing
    (home() / "ballast").unlink(missing_ok=True)
    (home() / "ballast").write_bytes(bytes(shutil.disk_usage(home()).free - room))
    with pytest.raises(StorageFailed, match=f"The disk is full at {home()}"):
        toy.complete(broken, Resources(), ["dev"])
    with pytest.raises(StorageFailed, match="The disk is full"):  # NumPy's own error has no errno
        ensure(home() / "corpora" / "new-1", lambda draft: np.save(draft / "vectors.npy", np.ones(10**5)))
    assert {each.name for each in entries(home()) if each.size} - files == {"ballast"}
    assert toy.complete(stored, Resources(), ["test"]).reused
    assert (len(outcomes.results(stored, "test")), len(outcomes.weights(stored))) == (60, 1)

(home() / "ballast").unlink()
unbroken = toy.complete(replace(broken, root=elsewhere), Resources(), [])
assert toy.complete(broken, Resources(), []).error is None
assert outcomes.history(broken)[0] == first
assert [each.loss for each in outcomes.history(broken)] == [each.loss for each in unbroken.history]
"""


@pytest.fixture
def run_with_own_mounts(pytestconfig, monkeypatch, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    def run(*words):
        (tmp_path / "home").mkdir()
        monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("PYTHONPATH", ":".join(map(str, pytestconfig.getini("pythonpath"))), prepend=":")
        return subprocess.run([*PRIVATE_MOUNTS, sys.executable, *words], capture_output=True, text=True)

    return run


def test_a_full_disk_is_named_and_loses_nothing(run_with_own_mounts, toy_corpus, tmp_path):
    done = run_with_own_mounts("-c", SCENARIO, toy_corpus, tmp_path / "elsewhere")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_search_stops_on_a_full_disk_and_goes_on_once_there_is_room(run_with_own_mounts, cli, local_ray, tmp_path):
    corpus = json.loads(cli("prepare", "format=json")[1])["path"]
    done = run_with_own_mounts("-m", "full_disk_search", corpus, tmp_path)
    assert done.returncode == 0, done.stderr
