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

WARNING = signal.SIGUSR1  # what the script asks Slurm to send before the time limit
PARTING_SECONDS = 40  # for the command to close its runs
NODE = [sys.executable, "-m", "cohlab.platform.cluster.node"]
USAGE = "sbatch [OPTIONS] cluster/slurm.sbatch COMMAND [WORD ...]"


class Signalled(BaseException):
    pass


def _on_signal(number: int, frame: object) -> None:
    _defer_signals()
    raise Signalled(number)


def _defer_signals() -> None:
    for each in (WARNING, signal.SIGTERM):
        signal.signal(each, lambda *_: None)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def resumable(command: Sequence[str], job: str) -> list[str]:
    """A search without a name would begin again each time, so it gets the job's."""
    start = " ".join([Path(command[0]).name, *command[1:]])
    named = any(word.startswith("study=") for word in command)
    searches = re.match(r"(cohlab |python[\d.]*( -\w+)* -m (cohlab\.)?platform\.)(tune|ablate)( |$)", start)
    return [*command, f"study=slurm-{job}"] if searches and not named else list(command)


def _scontrol(*words: str) -> str:
    done = subprocess.run(["scontrol", *words], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"`scontrol {' '.join(words)}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _address_toward(node: str) -> str:
    """A machine's own name may stand for a loopback, and its route out for a network that the others are not on."""
    there = _scontrol("show", "node", node).partition("NodeAddr=")[2].split()[0]
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((there, 1))  # which sends nothing
            return probe.getsockname()[0]
    except OSError as error:
        raise UserError(f"{socket.gethostname()} has no IPv4 route to the node {node} at {there}: {error}") from None


def _environment(several: bool) -> dict[str, str]:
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
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(several)),  # one node listens on loopback alone
        "RAY_grpc_client_keepalive_time_ms": "20000",  # as in cluster/install.sh
        "COHLAB_STORAGE": os.environ["COHLAB_STORAGE"] if not isinstance(storage(), Path) else str(storage()),
        "LD_LIBRARY_PATH": library_path(),
        "SLURM_EXPORT_ENV": "ALL",
    }


@contextmanager
def _node(line: list[str], environment: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    process = subprocess.Popen(line, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        try:
            process.communicate(timeout=20)  # it ends with its input
        except subprocess.TimeoutExpired:
            process.terminate()


def _when_ready(process: "subprocess.Popen[str]", name: str) -> list[str]:
    for line in process.stdout or ():
        if line.startswith(READY):
            return line.removeprefix(READY).rstrip("\n").split(" ", 1)
    raise UserError(f"Ray did not start on {name}; the cause is above.")


@contextmanager
def _ray() -> Iterator[dict[str, str]]:
    """Yields the environment of its driver. Each worker is a step of its own, so that one can die alone."""
    here = os.environ["SLURMD_NODENAME"]
    others = [each for each in _scontrol("show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split() if each != here]
    environment = _environment(several=bool(others))
    step = ["srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--quiet"]
    with ExitStack() as stack:
        own = _address_toward(others[0]) if others else "127.0.0.1"
        head = stack.enter_context(_node([*NODE, "head", own], environment))
        workers = [stack.enter_context(_node([*step, f"-w{each}", *NODE, "worker"], environment)) for each in others]
        address, folder = _when_ready(head, here)
        for worker in workers:
            with suppress(BrokenPipeError):
                print(address, file=worker.stdin, flush=True)
        for name, worker in zip(others, workers, strict=True):
            _when_ready(worker, name)
        _say(f"Ray runs on {1 + len(others)} node(s), at {address}.")
        yield environment | {"RAY_ADDRESS": address, "RAY_TMPDIR": folder}


def _run(command: list[str], environment: dict[str, str]) -> tuple[int, int | None]:
    """Its exit status, and the signal for which it was interrupted."""
    process, number = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL), None
    try:
        process.wait()
        _defer_signals()
    except Signalled as signalled:
        (number,), family = signalled.args, []
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
        # Slurm's own SIGTERM may have reached the command too, and a second would cut its parting short.
        stages = [(0, 0 if number == WARNING else 12), (signal.SIGTERM, PARTING_SECONDS), (signal.SIGKILL, 5)]
        for sent, seconds in stages:
            for each in family if sent else ():
                with suppress(psutil.NoSuchProcess):
                    each.send_signal(sent)
            family = psutil.wait_procs(family, seconds)[1]
    status = process.wait() or 0
    return (status if status >= 0 else 128 - status), number


def main(most_requeues: int, command: list[str]) -> int:
    if not command or "SLURMD_NODENAME" not in os.environ:
        raise UserError(f"Submit it as: {USAGE}")
    if not shutil.which(command[0]):
        raise UserError(f"There is no program '{command[0]}'. Activate cohlab's environment, and submit: {USAGE}")
    job, restarts = os.environ["SLURM_JOB_ID"], int(os.environ.get("SLURM_RESTART_COUNT") or 0)
    for each in (WARNING, signal.SIGTERM):
        signal.signal(each, _on_signal)
    try:
        with claimed(job), _ray() as environment:
            status, number = _run(resumable(command, job), environment)
    except Signalled as signalled:
        if signalled.args[0] == WARNING:
            raise UserError("The time limit came before the command could start. Ask for a longer --time.") from None
        return 128 + signal.SIGTERM
    if number != WARNING or not status:
        return status
    if restarts >= most_requeues:
        _say(f"The time limit is near, and the job has been requeued {restarts} times. Submit it again to go on.")
        return status
    _say("The time limit is near, so the job is requeued. It will go on from here.")
    _scontrol("requeue", job)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sleep(60)  # Slurm ends this process, so that the job is not first seen to fail
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
    except UserError as error:
        _say(f"error: {error}")
        sys.exit(2)
