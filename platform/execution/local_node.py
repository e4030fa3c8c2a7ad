"""The processes and the temporary folder of a Ray that cohlab starts on this machine. Neither outlasts it."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cohlab.platform.store.interrupts import uninterrupted


@contextmanager
def running(init: Callable[[], None]) -> Iterator[None]:
    """Start Ray by calling `init`, and end it with the block. After a failed start its logs stay, to say why."""
    import ray

    with _starting_processes():
        init()
    node = ray._private.worker.global_worker.node
    try:
        yield
    finally:
        with uninterrupted("Ray has ended"):
            if ray._private.worker.global_worker.node is node:  # else the caller has ended it, and may have its own
                ray.shutdown()
            _remove_folder(Path(node.get_session_dir_path()))


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Give each process that Ray starts within the block a process group of its own, and end all if the block fails.

    A SIGTERM to the command's group then reaches only the driver, as Ctrl-C does, and no worker seems to have died.
    """
    import ray

    processes = []
    # On Linux they die with the driver all the same. Elsewhere Ray relies on the group for that.
    group = 0 if sys.platform == "linux" else None

    def start_process(*arguments: Any, **options: Any) -> "subprocess.Popen[bytes]":
        processes.append(subprocess.Popen(*arguments, **options, process_group=group))
        return processes[-1]

    try:
        with patch("ray._private.services.ConsolePopen", start_process):
            yield
    except BaseException:
        ray.shutdown()  # which knows of no process unless all have started
        for process in processes:
            process.kill()
            process.wait()
        raise


def _remove_folder(session: Path) -> None:
    shutil.rmtree(session, ignore_errors=True)
    latest = session.with_name("session_latest")
    with suppress(OSError):
        if latest.readlink() == session:  # Ray never replaces a link that leads nowhere
            latest.unlink()
