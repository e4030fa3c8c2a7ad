"""Have a Ray node outlive SIGTERM, so that its driver can stop in order. Whoever starts such a node ends it.

Slurm sends SIGTERM to every process of a job. Ray ends a driver whose raylet has died, and has it wait for a minute
for a dead GCS. Either way its MLflow runs would stay open.
"""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

SHIELDED = ("gcs_server", "raylet", "monitor")  # the last would print its stack to the user
WORKER_SCRIPT = Path(__file__).with_name("unshielded_worker.py")


@contextmanager
def shielding() -> Iterator[None]:
    """Shield a node that starts within the block. Ray has no setting for it, and `patch` raises if a name moves."""
    with ExitStack() as stack:
        for process_type in SHIELDED:
            stack.enter_context(_shielding_one(process_type))
        yield


def _shielding_one(process_type: str) -> AbstractContextManager[object]:
    from ray._private.node import Node

    start = getattr(Node, f"start_{process_type}")

    def start_shielded(node: Node, *arguments: Any, **named: Any) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # which its descendants inherit
        try:
            with patch.object(node._ray_params, "worker_path", str(WORKER_SCRIPT)):
                start(node, *arguments, **named)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        (started,) = node.all_processes[process_type]
        started.process.terminate = partial(_kill_with_descendants, started.process.pid)  # for `ray.shutdown`

    return patch.object(Node, f"start_{process_type}", start_shielded)


def _kill_with_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        parent.suspend()  # or it could start a worker that is not on the list
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
