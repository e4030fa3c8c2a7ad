"""What a node does before it joins: apt, the order of CUDA's libraries, its check, and its share of a Slurm job."""

import _ctypes
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from servers import free_port

from cohlab.models.errors import UserError
from cohlab.platform.cluster import check, libraries, node, slurm

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def no_gpu_is_promised(monkeypatch):
    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def private_apt(tmp_path):
    """The environment of an apt that has no sources, and keeps everything in a folder of its own."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt")
    for each in ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "var/lib/dpkg", "etc/apt/apt.conf.d"):
        (tmp_path / each).mkdir(parents=True)
    (tmp_path / "var/lib/dpkg/status").touch()
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}/"; Dir::State::status "{tmp_path}/var/lib/dpkg/status";')
    return os.environ | {"APT_CONFIG": str(tmp_path / "apt.conf")}


def test_apt_waits_for_the_lock_that_its_own_timeout_does_not_cover(private_apt, tmp_path):
    with (tmp_path / "var/lib/apt/lists/lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        plain = ["apt-get", "-o", "DPkg::Lock::Timeout=600", "update"]
        assert subprocess.run(plain, env=private_apt, capture_output=True, timeout=60).returncode == 100
        script = subprocess.Popen(["bash", ROOT / "cluster/apt.sh"], env=private_apt, stderr=subprocess.PIPE, text=True)
        assert script.stderr.readline() == "Waiting for another apt\n"
    assert (script.communicate()[1], script.returncode) == ("", 0)


def test_apt_does_not_wait_on_any_other_fault(private_apt):
    done = subprocess.run(["bash", ROOT / "cluster/apt.sh", "absent"], env=private_apt, capture_output=True, text=True)
    assert (done.returncode, "Unable to locate package absent" in done.stderr) == (1, True)


@pytest.mark.skipif(not hasattr(_ctypes, "__file__"), reason="needs a shared library to copy")
def test_the_loader_finds_the_cudnn_of_the_wheel_before_the_machines(tmp_path, monkeypatch):
    wheel, system = tmp_path / "packages/nvidia/cudnn/lib", tmp_path / "cuda/lib"
    for folder in (wheel, system):
        folder.mkdir(parents=True)
        shutil.copy(_ctypes.__file__, folder / "libcudnn.so.9")
    monkeypatch.syspath_prepend(tmp_path / "packages")
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{system}:")
    code = "import ctypes; ctypes.CDLL('libcudnn.so.9'); print(open('/proc/self/maps').read())"
    for path, loaded in ((os.environ["LD_LIBRARY_PATH"], system), (libraries.library_path(), wheel)):
        maps = subprocess.check_output([sys.executable, "-c", code], env={"LD_LIBRARY_PATH": path}, text=True)
        assert {line.split()[-1] for line in maps.splitlines() if "cudnn.so" in line} == {f"{loaded}/libcudnn.so.9"}
    assert libraries.library_path().endswith(f":{system}")


def test_a_sound_head_passes():
    assert check.check(head=True).endswith("; a step on the CPU; MLflow.")


@pytest.mark.cuda
def test_a_gpu_takes_the_step():
    check.train_a_step("cuda:0")
    assert torch.cuda.max_memory_allocated(0) > 0


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("RAY_OVERRIDE_RESOURCES", '{"CPU": 4, "GPU": 99}', r"check of training\. .* 99 GPU"),
        ("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(99))), r"check of training\. .* 99 GPU"),
        ("COHLAB_STORAGE", f"{__file__}/shared", r"check of storage\. .*test_setup\.py"),
        ("MLFLOW_TRACKING_URI", "http://ann:hunter2@127.0.0.1:PORT", r"check of tracking\. MLflow cannot be reached"),
        ("COHLAB_OPTUNA_URI", "postgresql://ann:hunter2@127.0.0.1:PORT/x", r"check of tracking\. .*COHLAB_OPTUNA_URI"),
    ],
    ids=["declared GPUs", "given GPUs", "storage", "MLflow", "PostgreSQL"],
)
def test_a_fault_is_named(name, value, message, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv(name, value.replace("PORT", str(free_port())))
    with pytest.raises(UserError, match=message) as refusal:
        check.check(head=True)
    assert "hunter2" not in str(refusal.value)


def test_a_step_that_learns_nothing_fails(monkeypatch):
    monkeypatch.setattr(torch.autograd, "grad", lambda loss, weights: [each.detach() * torch.nan for each in weights])
    with pytest.raises(UserError, match=r"took the loss from .* to nan"):
        check.check(head=False)


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "1200"}, {"SLURM_MEM_PER_CPU": "400"}])
def test_ray_is_offered_only_what_slurm_gave(memory, monkeypatch):
    monkeypatch.setattr(os, "environ", memory | {"SLURM_CPUS_ON_NODE": "3", "CUDA_VISIBLE_DEVICES": "2,5"})
    sizes = {name: int(size) for name, size in (each.split("=") for each in node.allocated())}
    assert (sizes["--num-cpus"], sizes["--num-gpus"], sizes["--memory"]) == (3, 2, 900 << 20)
    assert sizes["--object-store-memory"] <= 300 << 20


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("cohlab tune", True),
        ("/env/bin/python3.11 -m platform.ablate model=dcm", True),
        ("cohlab tune study=mine", False),
        ("cohlab train", False),
        ("python tune.py", False),
    ],
)
def test_a_search_without_a_name_gets_the_jobs(command, added):
    assert slurm.resumable(command.split(), "7") == command.split() + ["study=slurm-7"] * added
