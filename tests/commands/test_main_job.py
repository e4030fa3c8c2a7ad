"""The README's search in a process of its own, and then its winner at work."""

import io
import json
import os
import re
import subprocess
import sys

import network_trace
import pytest
import toy

from cohlab.platform import api
from cohlab.platform.evaluation.metrics import metrics_for

TEXT = "A fire broke out near Sydney on Monday. Crews fought it all night. It is now under control."


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    done = toy.command(
        "tune",
        "model=dcm",
        "trials=3",
        "epochs=3",
        "finalists=1",
        "gain=false",
        "format=json",
        prefix=network_trace.prefix(folder / "trace"),
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr, folder


@pytest.fixture
def run(tuned):
    return f"run={tuned[0]['run']}"


def test_the_search_learns_and_reports(tuned):
    result, log, folder = tuned
    assert sum(result["trials"].values()) == 3
    assert tuple(result["dev"]) == tuple(result["test"]) == metrics_for(None)
    assert result["test"]["discrimination"] > 0.65
    low, high = result["test_report"]["intervals"]["discrimination"]
    assert low < result["test"]["discrimination"] < high
    assert "trial 3/3" in log
    assert not re.search(r"INFO|WARNING|Traceback|pid=", log)
    assert {each.name for each in folder.iterdir()} <= {"trace"}


def test_it_talks_to_loopback_only(tuned):
    addresses = network_trace.addresses(tuned[2] / "trace")
    assert addresses
    assert addresses <= network_trace.LOOPBACK


def test_prepare_finds_the_corpus_again(tuned, cli):
    found = json.loads(cli("prepare", "format=json")[1])
    assert (found["cached"], found["skipped"], sum(found["documents"].values())) == (True, {"duplicate": 7}, 293)
    assert "duplicate" in cli("prepare")[1]


def test_train_repeats_the_winner(tuned, cli):
    fields = [f"model.{name}={value}" for name, value in tuned[0]["params"].items()]
    assert json.loads(cli("train", *fields, "format=json")[1])["test"] == tuned[0]["test"]


def test_evaluate_repeats_the_test_score(tuned, run, cli):
    found = json.loads(cli("evaluate", run, "format=json")[1])
    assert found["metrics"] == pytest.approx(tuned[0]["test"])
    unseen = json.loads(cli("evaluate", run, "data=lee", "split=all", "format=json")[1])
    assert unseen["documents"] + unseen["skipped"] == 300
    assert unseen["skipped_by_reason"]["seen in training"] > 200
    assert "By length" in cli("evaluate", run, "split=dev", "model.beam_width=1")[1]
    assert "fixed by training" in cli("evaluate", run, "model.filters=3")[2]
    assert "model.beam_width" in cli("evaluate", run, "model.filter_widht=3")[2]


def test_order_and_score_keep_every_record(run, cli, tmp_path):
    records = [{"id": "1", "text": TEXT}, {"id": "1", "text": "Alone."}, {"id": "[b]", "text": ""}]
    (tmp_path / "my texts.jsonl").write_text("\n".join(map(json.dumps, records)))
    orders, scores = (
        [json.loads(line) for line in cli(name, run, f"input={tmp_path}/my texts.jsonl", "format=json")[1].splitlines()]
        for name in ("order", "score")
    )
    assert [each["id"] for each in orders] == [each["id"] for each in scores] == ["1", "1", "[b]"]
    assert [sorted(each["order"]) for each in orders] == [[0, 1, 2], [0], []]
    assert [type(each["score"]) for each in scores] == [float, type(None), type(None)]


def test_stdin_and_the_python_api_agree(tuned, run, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    printed = json.loads(cli("order", run, "format=json")[1])
    assert printed["sentences"] == api.load(tuned[0]["run"]).order([TEXT])[0].sentences


def test_the_logged_model_predicts_with_the_corpus_gone(tuned, session_home, tmp_path):
    script = f"""
import json, sys, mlflow, pandas
model = mlflow.pyfunc.load_model("runs:/{tuned[0]["run"]}/model")
answers = [model.predict(given) for given in ([{TEXT!r}], pandas.DataFrame({{"id": [1], "Abstract": [{TEXT!r}]}}))]
assert "ray" not in sys.modules
print(json.dumps([each["sentences"][0] for each in answers]))
"""
    elsewhere = {"COHLAB_HOME": str(tmp_path), "MLFLOW_TRACKING_URI": f"sqlite:///{session_home}/mlflow.db"}
    hidden = (session_home / "corpora").rename(session_home / "hidden")
    try:
        done = subprocess.run([sys.executable, "-c", script], env=os.environ | elsewhere, capture_output=True)
    finally:
        hidden.rename(session_home / "corpora")
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [api.load(tuned[0]["run"]).order([TEXT])[0].sentences] * 2


def test_an_ablation_of_the_winner_starts_from_its_settings(tuned, cli):
    words = [f"baseline={tuned[0]['study']}", "factors=similarity", "seeds=2", "dry_run=true", "format=json"]
    status, out, err = cli("ablate", *words)
    assert status == 0, err
    assert [(run["seed"], run["trains"]) for run in json.loads(out)["runs"]] == [(1, True), (2, True)] * 2
    assert "judged on test" in err


def test_a_dry_run_of_a_preset_and_of_a_time_budget(cli):
    plan = json.loads(
        cli(
            "tune",
            "trials=2",
            "finalists=1",
            "gain=false",
            "preset=paper",
            "data.dimensions=64",
            "dry_run=true",
            "format=json",
        )[1]
    )
    assert [each["name"] for each in plan["runs"] if "learning_rate" in each["name"]] == []
    assert len(plan["runs"]) == 2
    plan = json.loads(
        cli(
            "tune",
            "time=2h",
            "space=none",
            "model.dropout=interval(0,0.5)",
            "model.negatives=1",
            "model.filters=2",
            "dry_run=true",
            "format=json",
        )[1]
    )
    assert plan["seconds"] == 7200
