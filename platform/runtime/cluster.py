"""Start a loopback-only Ray, or join the cluster that `RAY_ADDRESS` names."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

from cohlab.models.errors import UserError


@contextmanager
def ray_session() -> Iterator[None]:
    """Have Ray running within the block. If it already runs, it is used and left running."""
    if ray.is_initialized():
        yield
        return
    _connect()
    try:
        yield
    finally:
        ray.shutdown()


def _connect() -> None:
    if address := os.environ.get("RAY_ADDRESS"):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from error
        return
    # The dashboard process asks the cloud metadata addresses which cloud this is, even when it and usage
    # statistics are off, so it is never started. `patch.object` raises if Ray moves either name.
    with (
        patch.object(Node, "start_api_server"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
