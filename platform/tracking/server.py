"""Serve the MLflow UI on loopback."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import sleep

import psutil

from cohlab.models.errors import UserError
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.client import connect, find_run, is_server, tracking_uri

HOST = "127.0.0.1"
SERVER_ENVIRONMENT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # several more processes, for features that are not used
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs as errors requests that the UI makes and recovers from
    "PYTHONWARNINGS": "ignore",
}


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """The server answers within the block, and all its processes have ended after it."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with port=."
        ) from error
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level error"]
    # The address goes by the environment: it may hold a password, and command lines are public.
    environment = os.environ | SERVER_ENVIRONMENT | {"MLFLOW_BACKEND_STORE_URI": tracking_uri()}
    server = subprocess.Popen(command, env=environment, stdout=sys.__stderr__)
    try:
        while not _listening(port):
            if server.poll() is not None:
                raise RunFailed("The MLflow server did not start; its message is above.")
            sleep(0.2)
        yield server
    finally:
        if server.poll() is None:
            leader = psutil.Process(server.pid)
            family = leader.children(recursive=True)
            for process in (*family, leader):
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            psutil.wait_procs(family, timeout=10)
            server.wait()


@contextmanager
def user_interface(port: int, run_id: str | None) -> Iterator[tuple[str, Callable[[], object]]]:
    """The address of the results, and a function that waits until the user is done with them."""
    client, experiment = connect()
    page = f"#/experiments/{experiment}/runs"
    if run_id:
        run = find_run(client, run_id)
        page = f"#/experiments/{run.info.experiment_id}/runs/{run_id}"
        if artifact := run.data.tags.get("cohlab.opens"):
            page += f"/artifacts/{artifact}"
    page += "?workflowType=machine_learning"  # or the UI opens in its mode for language-model traces
    if is_server(uri := tracking_uri()):  # it has a UI of its own
        yield f"{without_credentials(uri).rstrip('/')}/{page}", lambda: None
        return
    with serving(port) as server, suppress(KeyboardInterrupt):
        yield f"http://{HOST}:{port}/{page}", server.wait
