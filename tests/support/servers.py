"""Real MLflow servers on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from time import sleep

import psutil
from processes import kill


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class TrackingServer:
    """`mlflow server`, which keeps its database and serves its artifacts from `folder`."""

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None

    def start(self):
        line = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]
        line += ["--backend-store-uri=sqlite:///db", "--serve-artifacts", "--artifacts-destination=served"]
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_LOGGING_LEVEL": "CRITICAL"}
        environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | quiet
        self.process = psutil.Popen(line, cwd=self.folder, env=environment, stdout=subprocess.DEVNULL)
        while not answers(self.port):
            assert self.process.poll() is None
            sleep(0.2)

    def stop(self):
        if self.process and self.process.poll() is None:
            kill(self.process)
            self.process.wait()
        while answers(self.port):
            sleep(0.05)


@contextmanager
def user_interface(*words):
    """`cohlab ui` in a process of its own; gives the link that it prints."""
    with subprocess.Popen([sys.executable, "-m", "platform.ui", *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0
