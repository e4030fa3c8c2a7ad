"""A real MLflow server, behind a relay that can be cut, as when the server or the way to it is down."""

import json
import select
import socket
import socketserver
import subprocess
import sys
from contextlib import suppress
from threading import Thread
from time import sleep

import psutil
import pytest
from kill_search import audit
from mlflow import MlflowClient
from processes import kill

from cohlab.platform import api
from cohlab.platform.tracking.server import SERVER_ENVIRONMENT
from cohlab.platform.tracking.tracker import Tracker

SMALL = ["model=cbow", "model.hidden_size=8", "model.layers=1", "model.patience=0", "epochs=4", "seed=52"]
SECRET = "s3same"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    line = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={free}", "--workers=1"]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SERVER_ENVIRONMENT.items():
            patch.setenv(name, value)
        server = psutil.Popen([*line, "--backend-store-uri=sqlite:///db"], cwd=folder, stdout=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", free)) == 0:
                    break
            assert server.poll() is None
            sleep(0.2)
        yield free
    finally:
        kill(server)
        server.wait()


class Relay(socketserver.ThreadingTCPServer):
    """Once `armed`, it goes down as the server answers the making of a run, so that the answer is lost too."""

    daemon_threads, armed, down = True, False, False

    def is_back(self):
        return False


class Relaying(socketserver.BaseRequestHandler):
    def handle(self):
        relay, fatal = self.server, False
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as server:
            while True:
                source = select.select([self.request, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if fatal and source is server:
                    relay.armed, relay.down = False, True
                    return
                relay.down = relay.down and not relay.is_back()
                if relay.down or not data:
                    return
                fatal = fatal or (relay.armed and b"/runs/create" in data)
                (self.request if source is server else server).sendall(data)


@pytest.fixture
def relay(port, monkeypatch):
    with Relay(("127.0.0.1", 0), Relaying) as relay:
        relay.target = port
        Thread(target=relay.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://lab:{SECRET}@127.0.0.1:{relay.server_address[1]}")
        yield relay
        relay.shutdown()


def queued(home, text):
    with suppress(FileNotFoundError):
        return any(text in path.read_text() for path in home.glob("outbox/*/[0-9]*/write.json"))


def steps(client, run):
    return [each.step for each in client.get_metric_history(run.info.run_id, "train_loss")]


def test_down_to_the_end_of_train_then_the_next_command_delivers(relay, cli, session_home, monkeypatch, local_ray):
    monkeypatch.setenv("COHLAB_MLFLOW_WAIT", "3")
    relay.armed = True
    status, out, err = cli("train", *SMALL)
    assert (status, out) == (1, "")
    assert "epoch 4/4" in err
    assert "The writes are kept" in err
    assert SECRET not in err
    assert "writes that MLflow has yet to get" in cli("stored", "kind=outbox")[1]

    monkeypatch.delenv("COHLAB_MLFLOW_WAIT")
    relay.down = False
    with Tracker.session() as tracker:
        pass
    (run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'cbow on lee, seed 52'")
    assert (run.info.status, steps(tracker.client, run)) == ("FINISHED", [1, 2, 3, 4])
    assert "test_tau" in run.data.metrics
    assert api.load(run.info.run_id).score(["It began. It ended."])[0].score is not None
    assert json.loads(cli("stored", "kind=outbox", "format=json")[1])["items"] == []


def test_down_for_all_of_a_search(relay, cli, session_home, local_ray):
    relay.armed, relay.is_back = True, lambda: queued(session_home, '"winner"')
    status, out, err = cli("tune", *SMALL, "trials=3", "study=outage", "format=json")
    assert status == 0, err
    assert err.index("MLflow is not taking writes") < err.index("MLflow is taking writes again")
    assert audit("outage", 3, []) > 3 * 5 * 3
    assert MlflowClient().get_run(json.loads(out)["run"]).data.metrics["test_tau"] == json.loads(out)["test"]["tau"]


def test_down_for_all_of_an_ablation(relay, cli, session_home, local_ray):
    relay.armed, relay.is_back = True, lambda: queued(session_home, "report.html")
    status, out, err = cli("ablate", *SMALL, "factors=freeze_embeddings", "seeds=2", "format=json")
    assert status == 0, err
    assert not relay.armed
    tracker, parent = Tracker(), json.loads(out)["run"]

    def under(run_id):
        return tracker.client.search_runs([tracker.experiment], f"tags.mlflow.parentRunId = '{run_id}'")

    seeds = [run for variant in under(parent) for run in under(variant.info.run_id)]
    assert [(run.info.status, steps(tracker.client, run)) for run in seeds] == [("FINISHED", [1, 2, 3, 4])] * 4
    assert len(tracker.client.search_runs([tracker.experiment], "tags.kind = 'ablation'")) == 1
    assert "report.html" in {each.path for each in tracker.client.list_artifacts(parent)}


def test_a_run_that_was_deleted_does_not_hold_up_the_others(relay):
    with Tracker.session() as tracker:
        deleted, other = tracker.open("deleted", "run"), tracker.open("other", "run")
        tracker.client.delete_run(deleted.id)
        for run in (deleted, other):
            run.log_metrics({"tau": 0.5})
            run.end("complete")
    assert tracker.client.get_run(other.id).data.metrics == {"tau": 0.5}
