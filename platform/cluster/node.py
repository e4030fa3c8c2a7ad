"""Run Ray on one node of a Slurm job: `python -m cohlab.platform.cluster.node head IP`, or `worker`.

It checks itself, and a worker then reads the head's address from its input. Once Ray runs it prints `ready`, the
address and its folder. Ray ends when the input does, so also when the process that started this one is killed.
"""

import io
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from unittest.mock import patch

import psutil

from cohlab.models.errors import UserError
from cohlab.platform.cluster.check import check, promised_gpus
from cohlab.platform.execution.local_node import is_slow_start
from cohlab.platform.execution.session import START_ATTEMPTS, node_settings

READY = "ready "
# Of the temporary folder's path. Ray's sockets add about 85 characters to it, and a socket's path has 107 at most.
MAX_TEMP_PATH_LENGTH = 20
MIN_OBJECT_STORE_BYTES = 100 << 20


def allocated() -> list[str]:
    """Return the options of `ray start` that limit Ray to what Slurm gave. It would offer the whole machine."""
    cores = int(os.environ["SLURM_CPUS_ON_NODE"])
    memory = _allocated_bytes(cores)
    object_store = min(memory // 4, psutil.disk_usage("/dev/shm").free // 2)
    sizes = {
        "num-cpus": cores,
        "num-gpus": promised_gpus(),
        "object-store-memory": max(MIN_OBJECT_STORE_BYTES, object_store),
        "memory": memory * 3 // 4,
    }
    return [f"--{name}={size}" for name, size in sizes.items()]


def _allocated_bytes(cores: int) -> int:
    """Return the memory that Slurm gave, or if it does not say, the share that goes with these cores."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE") or cores * int(os.environ.get("SLURM_MEM_PER_CPU") or 0))
    if megabytes:
        return megabytes << 20
    all_cores = max(cores, os.cpu_count() or 1)
    return psutil.virtual_memory().total * cores // all_cores


def _start_ray(options: list[str]) -> None:
    from ray._private.node import Node
    from ray.scripts.scripts import start

    # Other jobs on the node may have Ray's usual ports, so any free ones are taken.
    free_ports = [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
    no_monitors = ["--no-monitor", "--include-log-monitor=false"]  # nothing autoscales, and no log is forwarded
    arguments = [*options, *allocated(), *free_ports, *no_monitors, "--log-style=pretty"]
    for attempt in range(1, START_ATTEMPTS + 1):
        try:
            # No option turns off the server for ray:// clients, which would listen on a fixed port of a shared node.
            with node_settings(), patch.object(Node, "start_ray_client_server"), redirect_stdout(io.StringIO()):
                start.main(arguments, standalone_mode=False)
            return
        except Exception as error:
            if attempt == START_ATTEMPTS or not is_slow_start(error):
                raise
            _end_ray()


def _end_ray() -> None:
    """Kill the processes that this one started. `ray stop` would also end the user's other jobs on this node."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=2)


def serve(head_ip: str | None) -> None:
    """Run Ray until the input ends: as the head if given this node's address, and otherwise as a worker."""
    parent = gettempdir() if len(gettempdir()) <= MAX_TEMP_PATH_LENGTH else "/tmp"
    # Ray opens its own folder to all users, and the sockets there ask for no token. The one around it is private.
    with TemporaryDirectory(prefix="cohlab", dir=parent, ignore_cleanup_errors=True) as private_folder:
        os.environ["RAY_TMPDIR"] = private_folder
        if not head_ip:
            os.environ["COHLAB_HOME"] = f"{private_folder}/home"
        # The check runs in a process of its own, or this one would hold every GPU to the end.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            print(pool.submit(check, head=bool(head_ip)).result(), file=sys.stderr, flush=True)
        ray_folder = Path(private_folder, "ray")
        role = ["--head", "--port=0", f"--node-ip-address={head_ip}"] if head_ip else [f"--address={input()}"]
        try:
            _start_ray([*role, f"--temp-dir={ray_folder}"])
            address = (ray_folder / "ray_current_cluster").read_text().strip()
            if head_ip:  # the command needs the head until it has stopped, and then the input ends
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            print(f"{READY}{address} {private_folder}", flush=True)
            sys.stdin.read()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _end_ray()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt, EOFError):
            serve(sys.argv[2] if sys.argv[1] == "head" else None)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
