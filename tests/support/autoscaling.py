"""Ray's real autoscaler, whose nodes are processes on loopback with GPUs that only the scheduler believes in."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from processes import kill
from seaweed import free_ports

HEAD_ID = "f" * 51 + "00000"  # what Ray's stand-in provider calls its head
WORKER, WORKERS = {"CPU": 4, "GPU": 1}, 2


def config(address):
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {f"{each}_commands": [] for each in commands} | {
        "cluster_name": "test",
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "max_workers": WORKERS,
        "upscaling_speed": WORKERS,
        "idle_timeout_minutes": 60,
        "provider": {
            "type": "external",  # under its own name it needs a file that Ray's wheel lacks
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": WORKER | {"object_store_memory": 10**8}, "node_config": {}, "max_workers": WORKERS},
        },
    }


@contextmanager
def cluster(folder):
    """A head with no core or GPU. Yields its process, and the environment of a driver."""
    (port,) = free_ports(1)
    launched = folder / "ray_bootstrap_config.yaml"  # in HOME it also keeps Ray from asking cloud metadata addresses
    launched.write_text(json.dumps(config(f"127.0.0.1:{port}")))
    with TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as short:  # a socket's path is short
        driver = {
            "HOME": str(folder),
            "RAY_TMPDIR": short,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "COHLAB_HOME": str(folder / "head"),
            "COHLAB_STORAGE": str(folder / "shared"),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]),
        }
        nodes = {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_health_check_period_ms": "300",
            "RAY_health_check_initial_delay_ms": "300",
            "COHLAB_HOME": str(folder / "workers"),
            "COHLAB_CHECKPOINT_SECONDS": "0",
        }
        line = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", f"--port={port}"]
        line += ["--num-cpus=0", "--object-store-memory=100000000", "--include-dashboard=false"]
        line += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        line += [f"--autoscaling-config={launched}"]
        for _ in range(3):  # Ray gives its agents 15 s to start, which a busy machine can miss
            if head := _started(line, os.environ | driver | nodes, folder / "log"):
                break
        assert head, (folder / "log").read_text()
        try:
            yield head, driver | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
        finally:
            kill(head)


def _started(line, environment, log):
    with log.open("w") as stream:
        head = psutil.Popen(line, env=environment, stdout=stream, stderr=subprocess.STDOUT)
    while head.poll() is None:
        if "runtime started" in log.read_text():
            return head
        time.sleep(0.2)
    return None


def node_of(worker):
    return next(each for each in worker.parents() if each.name() == "raylet")
