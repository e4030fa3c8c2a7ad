"""A real MLflow server that is stopped, or lies behind a relay that is cut."""

import json
import select
import socket
import socketserver
from contextlib import suppress
from threading import Thread

import pytest
from kill_search import Driver, audit, finished
from mlflow import MlflowClient
from processes import kill
from servers import TrackingServer

from cohlab.platform import api
from cohlab.platform.tracking import outbox
from cohlab.platform.tracking.tracker import Tracker

SMALL = ["model=cbow", "model.hidden_size=8", "model.layers=1", "model.patience=0", "epochs=4", "seed=52"]
SECRET = "s3same"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = TrackingServer(tmp_path_factory.mktemp("server"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(autouse=True)
def prompt_deliveries(monkeypatch):
    """These commands end sooner than the outbox would gather for."""
    monkeypatch.setattr(outbox, "GATHER_SECONDS", 0.1)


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
def relay(server, monkeypatch):
    with Relay(("127.0.0.1", 0), Relaying) as relay:
        relay.target = server.port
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
    status, out, err = cli("tune", *SMALL, "trials=3", "study=outage", "finalists=1", "gain=false", "format=json")
    assert status == 0, err
    assert err.index("MLflow is not taking writes") < err.index("MLflow is taking writes again")
    assert audit("outage", 3, []) > 3 * 5 * 3
    assert MlflowClient().get_run(json.loads(out)["run"]).data.metrics["test_tau"] == json.loads(out)["test"]["tau"]


@pytest.mark.slow
def test_the_server_is_stopped_in_the_middle_of_a_search(server, home, tmp_path, monkeypatch, cli):
    address = f"http://127.0.0.1:{server.port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    trials, client = 24, MlflowClient()  # enough to outlast the time for which writes are gathered
    search = ["model=cbow", "model.hidden_size=8", "model.patience=0", "epochs=8", "pruner=none"]
    driver = Driver([*search, f"trials={trials}", "study=stopped"], tmp_path)

    def delivered():
        query = f"tags.`cohlab.pid` = '{driver.process.pid}' and tags.kind = 'run'"
        return client.search_runs([each.experiment_id for each in client.search_experiments()], query)

    try:
        assert driver.until(lambda: driver.ended and delivered())
        server.stop()
        before = driver.ended
        assert before < trials - 1
        assert driver.until(lambda: driver.ended > before + 1 and "MLflow is not taking writes" in driver.log)
        seen = finished("stopped")
        server.start()
        found = driver.result()
    finally:
        if driver.process.poll() is None:
            kill(driver.process)
        if server.process.poll() is not None:
            server.start()
    assert "MLflow is taking writes again" in driver.log
    assert audit("stopped", trials, seen) > trials * 5 * 8
    assert list(server.folder.glob(f"served/*/{found['run']}/artifacts/model/data/cohlab/weights.pt"))
    assert not list(home.glob("artifacts/**/weights.pt"))
    assert api.load(found["run"]).score(["It began. It ended."])[0].score is not None
    assert cli("ui")[1].startswith(f"MLflow: {address}/#/experiments/1/runs?viewStateShareKey=cohlab")
    (study,) = client.search_runs(["1"], "run_name = 'stopped'")
    (model,) = client.search_logged_models(["1"], f"source_run_id = '{study.info.run_id}'")
    assert model.tags["cohlab.run"] == found["run"]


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


def test_a_server_takes_back_what_is_withdrawn_and_nothing_else(relay):
    with Tracker.session() as tracker:
        run = tracker.open("outdated", "study")
        for name in ("old", "kept"):
            run.log_metrics({name: 1})
            run.set_tags({name: "yes"})
            run.log_dict({}, f"{name}.json")
        for _ in range(2):
            run.withdraw("old", "old.json", "never")
    found = tracker.client.get_run(run.id).data
    assert {key: str(value) for key, value in found.metrics.items()} == {"old": "nan", "kept": "1.0"}
    assert len(tracker.client.get_metric_history(run.id, "old")) == 2
    assert found.tags.keys() & {"old", "kept"} == {"kept"}
    assert [each.path for each in tracker.client.list_artifacts(run.id)] == ["kept.json"]


def test_a_run_that_was_deleted_does_not_hold_up_the_others(relay):
    with Tracker.session() as tracker:
        deleted, other = tracker.open("deleted", "run"), tracker.open("other", "run")
        tracker.client.delete_run(deleted.id)
        for run in (deleted, other):
            run.log_metrics({"tau": 0.5})
            run.end("complete")
    assert tracker.client.get_run(other.id).data.metrics == {"tau": 0.5}
