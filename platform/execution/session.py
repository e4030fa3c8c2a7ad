"""Start a loopback-only Ray, or join the cluster that `RAY_ADDRESS` names. Ray is imported only then."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from cohlab.models.errors import UserError
from cohlab.platform.execution.machine import cores
from cohlab.platform.store.failure import RunFailed

START_ATTEMPTS = 3
# Otherwise glibc hands each step's tensors back to the system, and the next step faults them in again.
KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

_owners: list[ExitStack] = []  # the first ends a Ray that is started


@contextmanager
def keeping_ray(for_good: bool = False) -> Iterator[None]:
    """If a step within the block starts Ray, later steps find it running. It ends with the block, or the process."""
    with ExitStack() as stack:
        _owners.append(ExitStack() if for_good else stack)
        try:
            yield
        finally:
            _owners.pop()


@contextmanager
def ray_session() -> Iterator[None]:
    """Have Ray running within the block. If it already runs, it is used and left running."""
    import ray

    with ExitStack() as own:
        if not ray.is_initialized():
            handler = signal.getsignal(signal.SIGTERM)
            _connect()
            if callable(handler):  # Ray's own would print a stack and exit 15
                with suppress(ValueError):  # only the main thread can set one, so Ray has not either
                    signal.signal(signal.SIGTERM, handler)
            (_owners[0] if _owners else own).callback(ray.shutdown)
        yield


def start_early(module: str) -> None:
    """Within `keeping_ray`. If this starts a local Ray, its workers import `module` before they are given work."""
    # By default Ray ends an idle worker as soon as its core is reserved, even for the actor that would have used it.
    settings = {"RAY_preload_python_modules": module, "RAY_num_workers_soft_limit": str(cores())}
    with patch.dict(os.environ, settings), ray_session():
        pass


def _connect() -> None:
    import ray

    if address := os.environ.get("RAY_ADDRESS"):
        if "://" in address:
            raise UserError(
                "cohlab runs on a node of its cluster, with RAY_ADDRESS=auto or HOST:PORT. "
                "From elsewhere, send the command with `ray exec` or `ray job submit`."
            )
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from error
        return None
    for _ in range(START_ATTEMPTS):
        try:
            return _start()
        except Exception as error:
            if not is_slow_start(error):
                raise
    raise RunFailed(f"Ray did not start in {START_ATTEMPTS} tries; this machine may be overloaded. Try again.")


def is_slow_start(error: Exception) -> bool:
    """Ray has no class for it, and no setting for the time."""
    return "timed out during startup" in str(error)


@contextmanager
def without_helpers() -> Iterator[None]:
    """A node of Ray that starts within the block has none of the processes that cohlab can do without."""
    from ray._private.node import Node

    # The dashboard process asks the cloud metadata addresses which cloud this is, even when it and usage
    # statistics are off, so it is never started. Nor are the autoscaler's monitor, the forwarder of logs and the
    # server of ray:// clients, which have nothing to do here. `patch.object` raises if Ray moves a name.
    with (
        patch.dict(os.environ, KEEPING_MEMORY | dict(os.environ)),
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
        patch.object(Node, "start_ray_client_server"),
    ):
        yield


def _start() -> None:
    import ray
    from ray._private import ray_constants

    with without_helpers(), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init("local", num_cpus=cores(), include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
