import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from cohlab.platform.tracking.requirements import own_wheel

ROOT = Path(__file__).parents[1]


def output(*line, **options):
    return subprocess.run(list(map(str, line)), capture_output=True, text=True, check=True, **options).stdout


def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(tmp_path):
    output(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    packages = sysconfig.get_path("purelib", vars={"base": tmp_path / "venv"})
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
    # This environment's libraries, but not its .pth files and so not its cohlab.
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    Path(packages, "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "venv/bin/python"
    assert "model.clique_size=3" in output(python, "-m", "platform.tune", "--help", **options)
    assert packages in output(python, "-c", "import cohlab.models.loading.registry as r; print(r.SPACES)", **options)
    # A stored model carries the same code from an installed wheel as from the checkout; the name holds its hash.
    carried = "from cohlab.platform.tracking.requirements import own_wheel; print(own_wheel().path)"
    assert output(python, "-c", carried, **options).strip() == own_wheel().path


def test_windows_is_told_to_use_wsl():
    script = "import sys; sys.platform = 'win32'; import cohlab"
    assert "WSL 2" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize("existed", [False, True])
def test_a_failed_install_leaves_no_new_environment(existed, tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\nmkdir -p "$3/bin"; ln -s "$(which false)" "$3/bin/pip"\n')
    python.chmod(0o755)
    if existed:
        (tmp_path / ".venv").mkdir()
    done = subprocess.run([shutil.copy(ROOT / "run", tmp_path), "true"], env=os.environ | {"PYTHON": str(python)})
    assert (done.returncode, (tmp_path / ".venv").exists()) == (1, existed)


def test_the_standard_platform_module_is_left_alone():
    assert "usage: cohlab train" in output(sys.executable, "-m", "platform.train", "--help", cwd=ROOT)
    script = "import platform; print(hasattr(platform, '__path__'), bool(platform.python_version()))"
    assert output(sys.executable, "-c", script, cwd=ROOT) == "False True\n"
