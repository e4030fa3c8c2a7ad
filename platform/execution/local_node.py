"""The processes and the temporary folder of a Ray that cohlab starts on this machine. Neither outlasts it."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cohlab.platform.store.interrupts import uninterrupted


def is_slow_start(error: BaseException) -> bool:
    """Return whether Ray timed out while starting. It has no exception class for that, and no setting for the time."""
    return "timed out during startup" in str(error)


@contextmanager
def running(init: Callable[[], None]) -> Iterator[None]:
    """Start Ray by calling `init`, and end it with the block."""
    import ray

    node = _start(init)
    try:
        yield
    finally:
        with uninterrupted("Ray has ended"):
            if ray._private.worker.global_worker.node is node:  # else the caller has ended it, and may have its own
                ray.shutdown()
            _remove_folder(node)


def _start(init: Callable[[], None]) -> Any:
    """Call `init`, and return Ray's node. If that fails no process is left, though logs that may say why are."""
    import ray
    from ray._private.node import Node

    nodes = []  # `ray.shutdown` knows of a node only once all of its processes have started
    start_head_processes = Node.start_head_processes

    def note_and_start(node: Node) -> None:
        nodes.append(node)
        start_head_processes(node)

    # In process groups of their own, they do not get a SIGTERM to the command's group, and no worker seems to have
    # died. On Linux they die with the driver all the same; elsewhere Ray relies on the group for that.
    popen = partial(subprocess.Popen, process_group=0 if sys.platform == "linux" else None)
    try:
        with (
            patch.object(Node, "start_head_processes", note_and_start),
            patch("ray._private.services.ConsolePopen", popen),
        ):
            init()
    except BaseException as error:
        ray.shutdown()
        for node in nodes:
            node.kill_all_processes(check_alive=False, allow_graceful=True)
            if is_slow_start(error):
                _remove_folder(node)
        raise
    return nodes[0]


def _remove_folder(node: Any) -> None:
    session = Path(node.get_session_dir_path())
    shutil.rmtree(session, ignore_errors=True)
    latest = session.with_name("session_latest")
    with suppress(OSError):
        if latest.readlink() == session:  # Ray never replaces a link that leads nowhere
            latest.unlink()
