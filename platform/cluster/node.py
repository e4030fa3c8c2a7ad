"""One node of a Slurm job: `python -m cohlab.platform.cluster.node head IP`, or `worker`.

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

import psutil

from cohlab.models.errors import UserError
from cohlab.platform.cluster.check import check, promised_gpus
from cohlab.platform.execution.session import START_ATTEMPTS, is_slow_start, without_helpers

READY = "ready "
LONGEST_TEMPORARY = 20  # Ray's sockets lie about 85 characters below it, and a socket's path has 107 at most


def allocated() -> list[str]:
    """Ray would offer the whole machine's cores and memory."""
    cores = int(os.environ["SLURM_CPUS_ON_NODE"])
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE") or cores * int(os.environ.get("SLURM_MEM_PER_CPU") or 0))
    memory = megabytes << 20 or psutil.virtual_memory().total * cores // max(cores, os.cpu_count() or 1)
    objects = max(100 << 20, min(memory // 4, psutil.disk_usage("/dev/shm").free // 2))
    sizes = {"num-cpus": cores, "num-gpus": promised_gpus(), "object-store-memory": objects, "memory": memory * 3 // 4}
    return [f"--{name}={size}" for name, size in sizes.items()]


def _start_ray(options: list[str]) -> None:
    from ray.scripts.scripts import start

    # Other jobs on the node may have Ray's usual ports.
    ports = ("min-worker", "max-worker", "dashboard-agent-listen")
    line = [*options, *allocated(), *(f"--{each}-port=0" for each in ports), "--log-style=pretty"]
    for left in reversed(range(START_ATTEMPTS)):
        try:
            with without_helpers(), redirect_stdout(io.StringIO()):
                start.main(line, standalone_mode=False)
            return
        except Exception as error:
            if not (left and is_slow_start(error)):
                raise
            _end_ray()


def _end_ray() -> None:
    """`ray stop` would also end the user's other jobs on this node."""
    started = psutil.Process().children(recursive=True)
    for each in started:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    psutil.wait_procs(started, timeout=2)


def serve(own_address: str | None) -> None:
    """As the head, if it is given its address."""
    parent = gettempdir() if len(gettempdir()) <= LONGEST_TEMPORARY else "/tmp"
    # Ray opens its own folder to all users, and the sockets there ask for no token. The one around it is private.
    with TemporaryDirectory(prefix="cohlab", dir=parent, ignore_cleanup_errors=True) as private:
        os.environ["RAY_TMPDIR"] = private
        if not own_address:
            os.environ["COHLAB_HOME"] = f"{private}/home"
        with ProcessPoolExecutor(1, get_context("fork")) as apart:  # or this process would hold every GPU to the end
            print(apart.submit(check, head=bool(own_address)).result(), file=sys.stderr, flush=True)
        folder = Path(private, "ray")
        role = ["--head", "--port=0", f"--node-ip-address={own_address}"] if own_address else [f"--address={input()}"]
        try:
            _start_ray([*role, f"--temp-dir={folder}"])
            print(f"{READY}{(folder / 'ray_current_cluster').read_text().strip()} {private}", flush=True)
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
