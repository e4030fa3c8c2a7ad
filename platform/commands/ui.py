"""The `ui` command."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import UiSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.results import Result

HOST = "127.0.0.1"
NEARBY_PORTS = 10  # tried in turn, so that the address stays the same from day to day


@dataclass(frozen=True, kw_only=True, repr=False)
class UiResult(Result):
    """What `ui` prints before it starts to serve."""

    url: str


@contextmanager
def ui(request: Request[UiSettings]) -> Iterator[UiResult]:
    """Yield the address of MLflow's pages. Once the caller has printed it, serve them until Ctrl-C."""
    has_own_server = os.environ.get("MLFLOW_TRACKING_URI", "").startswith(("http://", "https://"))
    with nullcontext() if has_own_server else _listener(request.settings.port, "port" in request.given) as listener:
        from cohlab.platform.tracking.server import user_interface  # MLflow takes seconds to load

        url, serve = user_interface(listener, request.settings.run)
        with suppress(KeyboardInterrupt):
            yield UiResult(url=url, blocks=[f"MLflow: {url}"], records=[])
            serve()


def _listener(port: int, was_typed: bool) -> socket.socket:
    """Listen on the port. If it is taken and the user did not ask for it, listen on a free one nearby."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = f"Port {port} cannot be used ({os.strerror(error.errno or 0)})."
        if was_typed:
            raise UserError(f"{cause} Choose another with port=, or leave that out to get a free one.") from error
    logging.getLogger("cohlab").info(f"{cause} Taking a free one.")
    for nearby in range(port + 1, port + NEARBY_PORTS):
        with suppress(OSError):
            return socket.create_server((HOST, nearby))
    return socket.create_server((HOST, 0))
