"""Start a loopback-only Ray, or join the cluster that `RAY_ADDRESS` names. Ray is imported only then."""

import atexit
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from cohlab.models.errors import UserError
from cohlab.platform.execution import local_node, sigterm_shield
from cohlab.platform.execution.machine import cores
from cohlab.platform.execution.ray_notices import send_notices_to_stderr
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.gpu_access import may_use_gpus
from cohlab.platform.store.interrupts import raise_if_interrupted, uninterrupted

START_ATTEMPTS = 3
# Otherwise glibc hands each step's tensors back to the system, and the next step faults them in again.
MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
HIDING_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}  # from a worker that has been given none

# One stack for each open `keeping_ray` block. The outermost shuts down a Ray that is started within it.
_keepers: list[ExitStack] = []
_kept_for_good = ExitStack()
atexit.register(_kept_for_good.close)


@contextmanager
def keeping_ray(for_good: bool = False) -> Iterator[None]:
    """Keep a Ray that is started within the block running until the block ends, or with `for_good` the process."""
    with ExitStack() as stack:
        _keepers.append(_kept_for_good if for_good else stack)
        try:
            yield
        finally:
            _keepers.pop()


@contextmanager
def ray_session() -> Iterator[None]:
    """Have Ray running within the block. If it already runs, it is used and left running."""
    import ray

    send_notices_to_stderr()
    with ExitStack() as stack:
        if not ray.is_initialized():
            with ExitStack() as started:  # a start that fails or is interrupted is undone at once
                if address := os.environ.get("RAY_ADDRESS"):
                    _join(address, started)
                else:
                    _start(started)
                owner = _keepers[0] if _keepers else stack
                owner.push(started.pop_all())
        yield


def end_kept_ray() -> None:
    """Shut down a Ray that is kept for good, as Python's exit would."""
    _kept_for_good.close()


def _join(address: str, cleanup: ExitStack) -> None:
    """Connect to the cluster at `address`, until `cleanup` closes."""
    import ray

    if "://" in address:
        raise UserError(
            "cohlab runs on a node of its cluster, with RAY_ADDRESS=auto or HOST:PORT. "
            "From elsewhere, send the command with `ray exec` or `ray job submit`."
        )
    cleanup.callback(ray.shutdown)
    try:
        with _keeping_sigterm_handler():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from error


def _start(cleanup: ExitStack) -> None:
    """Start a local Ray, which runs until `cleanup` closes."""
    for _ in range(START_ATTEMPTS):
        raise_if_interrupted()  # or it would wait for the start as well
        try:
            with uninterrupted("Ray has started"), _keeping_sigterm_handler():
                cleanup.enter_context(local_node.running(_start_local))
            return
        except Exception as error:
            if not local_node.is_slow_start(error):
                raise
    raise RunFailed(f"Ray did not start in {START_ATTEMPTS} tries; this machine may be overloaded. Try again.")


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Keep SIGTERM's handler from `ray.init`, whose own would print a stack and exit 15."""
    handler = signal.getsignal(signal.SIGTERM)
    with patch("ray._private.utils.set_sigterm_handler"):
        yield
    if handler is not None:  # Ray's compiled part has set one too
        with suppress(ValueError):  # only the main thread can
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def node_settings() -> Iterator[None]:
    """Give a Ray node that starts within the block cohlab's settings: no dashboard process, and the variables above."""
    from ray._private.node import Node

    # The dashboard process asks the cloud metadata addresses which cloud this is, even when it and usage statistics
    # are off. Only this private method starts it, and `patch.object` raises if Ray moves the name.
    variables = MALLOC_SETTINGS | HIDING_GPUS | dict(os.environ)
    with patch.dict(os.environ, variables), patch.object(Node, "start_api_server"), sigterm_shield.shielding():
        yield


def _start_local() -> None:
    import ray
    from ray._private import ray_constants

    gpus = None if may_use_gpus() else 0  # with None, Ray counts them
    # Without the patch, a Ray that the caller imported before cohlab would listen on a public address.
    with node_settings(), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init(
            "local",
            num_cpus=cores(),
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
