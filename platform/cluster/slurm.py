"""The body of cluster/slurm.sbatch: start Ray over the allocation, run a command, and requeue at the time limit."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep

import psutil

from cohlab.models.errors import UserError
from cohlab.platform.cluster.libraries import library_path
from cohlab.platform.cluster.node import READY
from cohlab.platform.store.claims import claimed
from cohlab.platform.store.storage import storage

TIME_LIMIT_SIGNAL = signal.SIGUSR1  # what the script asks Slurm to send before the time limit
SHUTDOWN_SECONDS = 40  # for the command to close its runs
SLURM_SIGTERM_SECONDS = 12  # for it to end by Slurm's own SIGTERM, before it is sent another
NODE_COMMAND = [sys.executable, "-m", "cohlab.platform.cluster.node"]
USAGE = "sbatch [OPTIONS] cluster/slurm.sbatch COMMAND [WORD ...]"


class Signalled(BaseException):
    """Slurm has sent the signal whose number is this exception's argument."""


def _on_signal(number: int, frame: object) -> None:
    _ignore_signals()
    raise Signalled(number)


def _ignore_signals() -> None:
    for number in (TIME_LIMIT_SIGNAL, signal.SIGTERM):
        signal.signal(number, lambda *_: None)


def _report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def resumable(command: Sequence[str], job: str) -> list[str]:
    """Name a search that has no `study=` after the Slurm job, so that it resumes when the job is requeued."""
    line = " ".join([Path(command[0]).name, *command[1:]])
    has_name = any(word.startswith("study=") for word in command)
    is_search = re.match(r"(cohlab |python[\d.]*( -\w+)* -m (cohlab\.)?platform\.)(tune|ablate)( |$)", line)
    return [*command, f"study=slurm-{job}"] if is_search and not has_name else list(command)


def _scontrol(*words: str) -> str:
    result = subprocess.run(["scontrol", *words], capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"`scontrol {' '.join(words)}` failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def _address_toward(node: str) -> str:
    """Return this machine's address on the route to `node`.

    Its own name may stand for a loopback, and its default route for a network that the other nodes are not on.
    """
    node_address = _scontrol("show", "node", node).partition("NodeAddr=")[2].split()[0]
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((node_address, 1))  # which sends nothing
            return probe.getsockname()[0]
    except OSError as error:
        raise UserError(
            f"{socket.gethostname()} has no IPv4 route to the node {node} at {node_address}: {error}"
        ) from None


def _environment(several_nodes: bool) -> dict[str, str]:
    """Return the environment of Ray's nodes, with a new authentication token."""
    if os.environ.get("MLFLOW_TRACKING_URI", "").startswith("sqlite"):
        raise UserError(
            "MLFLOW_TRACKING_URI names a SQLite file, which jobs must not share. Unset it, or use a server."
        )
    # A step on one node could not have the job's total of GPUs. Without it, it gets those that the job has there.
    dropped = ("SLURM_GPUS", "RAY_AUTH_TOKEN_PATH", "RAY_AUTH_SKIP_METRICS", "RAY_OVERRIDE_RESOURCES")
    return {name: value for name, value in os.environ.items() if name not in dropped} | {
        "RAY_ADDRESS": "auto",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # other users can read a command line, but no environment
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(several_nodes)),  # one node listens on loopback alone
        "RAY_grpc_client_keepalive_time_ms": "20000",  # as in cluster/install.sh
        "COHLAB_STORAGE": os.environ["COHLAB_STORAGE"] if not isinstance(storage(), Path) else str(storage()),
        "LD_LIBRARY_PATH": library_path(),
        "SLURM_EXPORT_ENV": "ALL",
    }


@contextmanager
def _node_process(command: list[str], environment: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    """Keep the process of one Ray node running within the block."""
    process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        try:
            process.communicate(timeout=20)  # it ends with its input
        except subprocess.TimeoutExpired:
            process.terminate()


def _wait_until_ready(process: "subprocess.Popen[str]", name: str) -> list[str]:
    """Wait for Ray to run on a node, and return the cluster's address and the node's temporary folder."""
    for line in process.stdout or ():
        if line.startswith(READY):
            return line.removeprefix(READY).rstrip("\n").split(" ", 1)
    raise UserError(f"Ray did not start on {name}; the cause is above.")


@contextmanager
def _ray() -> Iterator[dict[str, str]]:
    """Run Ray on all of the job's nodes within the block, and yield the environment for its driver."""
    head_name = os.environ["SLURMD_NODENAME"]
    all_names = _scontrol("show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    worker_names = [name for name in all_names if name != head_name]
    environment = _environment(several_nodes=bool(worker_names))
    # Each worker is a Slurm step of its own, so that one can die alone.
    srun = ["srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--quiet"]
    with ExitStack() as stack:
        head_ip = _address_toward(worker_names[0]) if worker_names else "127.0.0.1"
        head = stack.enter_context(_node_process([*NODE_COMMAND, "head", head_ip], environment))
        workers = {
            name: stack.enter_context(_node_process([*srun, f"-w{name}", *NODE_COMMAND, "worker"], environment))
            for name in worker_names
        }
        address, folder = _wait_until_ready(head, head_name)
        for worker in workers.values():
            with suppress(BrokenPipeError):
                print(address, file=worker.stdin, flush=True)
        for name, worker in workers.items():
            _wait_until_ready(worker, name)
        _report(f"Ray runs on {1 + len(workers)} node(s), at {address}.")
        yield environment | {"RAY_ADDRESS": address, "RAY_TMPDIR": folder}


def _run(command: list[str], environment: dict[str, str]) -> tuple[int, int | None]:
    """Run the command. Return its exit status, and the signal that interrupted it, if one did."""
    process = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL)
    interrupted_by = None
    try:
        process.wait()
        _ignore_signals()
    except Signalled as signalled:
        (interrupted_by,) = signalled.args
        # Slurm's own SIGTERM may have reached the command too, and a second would cut its shutdown short.
        _stop(process, wait_seconds=0 if interrupted_by == TIME_LIMIT_SIGNAL else SLURM_SIGTERM_SECONDS)
    status = process.wait() or 0
    if status < 0:  # a signal ended it, which shells report as 128 and the signal's number
        status = 128 - status
    return status, interrupted_by


def _stop(process: psutil.Process, wait_seconds: float) -> None:
    """Wait for a process and its descendants to end, then terminate those that are left, and at last kill them."""
    alive = []
    with suppress(psutil.NoSuchProcess):
        alive = [process, *process.children(recursive=True)]
    _, alive = psutil.wait_procs(alive, wait_seconds)
    for number, seconds in ((signal.SIGTERM, SHUTDOWN_SECONDS), (signal.SIGKILL, 5)):
        for survivor in alive:
            with suppress(psutil.NoSuchProcess):
                survivor.send_signal(number)
        _, alive = psutil.wait_procs(alive, seconds)


def main(most_requeues: int, command: list[str]) -> int:
    """Run `command` on a Ray over the job's nodes, and return its exit status."""
    if not command or "SLURMD_NODENAME" not in os.environ:
        raise UserError(f"Submit it as: {USAGE}")
    if not shutil.which(command[0]):
        raise UserError(f"There is no program '{command[0]}'. Activate cohlab's environment, and submit: {USAGE}")
    job = os.environ["SLURM_JOB_ID"]
    restarts = int(os.environ.get("SLURM_RESTART_COUNT") or 0)
    for number in (TIME_LIMIT_SIGNAL, signal.SIGTERM):
        signal.signal(number, _on_signal)
    try:
        with claimed(job), _ray() as environment:
            status, interrupted_by = _run(resumable(command, job), environment)
    except Signalled as signalled:
        if signalled.args[0] == TIME_LIMIT_SIGNAL:
            raise UserError("The time limit came before the command could start. Ask for a longer --time.") from None
        return 128 + signal.SIGTERM
    if interrupted_by != TIME_LIMIT_SIGNAL or status == 0:
        return status
    if restarts >= most_requeues:
        _report(f"The time limit is near, and the job has been requeued {restarts} times. Submit it again to go on.")
        return status
    _report("The time limit is near, so the job is requeued. It will go on from here.")
    _scontrol("requeue", job)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sleep(60)  # Slurm ends this process, so that the job is not first seen to fail
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
    except UserError as error:
        _report(f"error: {error}")
        sys.exit(2)
