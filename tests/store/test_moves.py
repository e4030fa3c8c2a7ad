"""A home that is moved or copied works whole, and leaves the folder that it came from alone."""

import json
import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest
from released_home import query, snapshot
from servers import free_port, user_interface

from cohlab.platform.store.relocation import PATH_COLUMNS, followed
from cohlab.platform.tracking.client import connect, tracking_uri
from cohlab.platform.trained.trained_model import TrainedModel


def locations(home):
    columns = (f"SELECT {column} FROM {table} WHERE {rows}" for table, column, rows in PATH_COLUMNS)
    return [each for statement in columns for (each,) in query(home / "mlflow.db", statement) if each]


def test_a_copy_leaves_the_original_as_it_was(released, tmp_path):
    original = released.path
    client, experiment = connect()
    logged = client.create_logged_model(experiment)
    client.create_registered_model("best")
    client.create_model_version("best", f"{client.get_run(released.run_id('train')).info.artifact_uri}/model")
    elsewhere = client.create_experiment("the user's own", "/data/mine")
    client.log_text(released.run_id("train"), "in the original", "note.txt")
    before = snapshot(original)

    released.use(shutil.copytree(original, tmp_path / "a copy"))
    new_run = released.repeat("train")["run"]
    assert "The home has moved" in released.notices
    assert (released.path / "artifacts" / new_run / "artifacts" / "model" / "MLmodel").exists()
    client, _ = connect()
    client.log_text(released.run_id("train"), "in the copy", "note.txt")
    assert client.get_experiment(elsewhere).artifact_location == "/data/mine"
    assert client.get_logged_model(logged.model_id).artifact_location.startswith(released.path.as_uri())
    assert [each for each in locations(released.path) if not each.startswith(released.path.as_uri())] == ["/data/mine"]
    assert snapshot(original) == before

    released.use(original)
    assert released.orders_as_released()
    assert "There is no run" in released.refusal("order", f"run={new_run}", "input=new.jsonl")


def test_mlflow_itself_loads_a_model_after_any_command(released, monkeypatch):
    import mlflow.pyfunc

    released.printed("stored")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    model = mlflow.pyfunc.load_model(f"runs:/{released.run_id('train')}/model")
    texts = [json.loads(each)["sentences"] for each in Path("new.jsonl").read_text().splitlines()]
    assert list(model.predict(texts)["order"]) == [each["order"] for each in released.expected["train"]["order"]]


@pytest.mark.slow
def test_the_ui_serves_the_artifacts(released):
    run, port = released.run_id("ablation"), free_port()
    address = f"http://127.0.0.1:{port}/get-artifact?run_uuid={run}&path=report.html"
    with user_interface(f"port={port}"), urlopen(address) as reply:
        assert reply.read() == (released.path / "artifacts" / run / "artifacts" / "report.html").read_bytes()


def test_data_that_lay_in_the_home_is_read_where_it_is_now(released, tmp_path):
    run, recorded = released.run_id("train"), released.path / "artifacts" / released.run_id("train") / "artifacts"
    settings = json.loads((recorded / "data.json").read_text())
    source = shutil.copy("new.jsonl", released.path / "mine.jsonl")
    (recorded / "data.json").write_text(json.dumps(settings | {"source": str(source)}))
    released.printed("stored")
    for name in ("first", "second"):
        released.use(released.path.rename(tmp_path / name))
        assert TrainedModel(run).data_settings["source"] == str(tmp_path / name / "mine.jsonl")
    assert released.printed("evaluate", f"run={run}", "split=all")[0]["documents"] == 6


def test_a_database_outside_the_home_does_not_write_to_the_former_one(released, tmp_path, monkeypatch):
    released.printed("stored")
    outside, original = shutil.copy(released.path / "mlflow.db", tmp_path / "outside.db"), released.path
    before = snapshot(original)
    released.use(shutil.copytree(original, tmp_path / "copy"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{outside}")
    assert "where this home used to be" in released.refusal(*released.expected["train"]["words"])
    assert snapshot(original) == before


@pytest.mark.parametrize(("now", "former"), [("a/inner", "a"), ("a", "a/inner")])
def test_one_place_may_lie_within_another(tmp_path, monkeypatch, now, former):
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / now))
    places, expected = [tmp_path / former], tmp_path / now / "artifacts"
    assert followed(tmp_path / former / "artifacts", places) == expected == followed(expected, places)
    assert followed(tmp_path / "ab" / "artifacts", places) == tmp_path / "ab" / "artifacts"
