"""A model that builds on another, through the commands."""

import json

import pytest

from cohlab.platform.testing import toy

SMALL = ["model.encoder=cbow", "model.hidden_size=16", "model.batch_size=16", "epochs=1"]


@pytest.fixture(scope="module")
def data(tmp_path_factory, local_ray):
    path = tmp_path_factory.mktemp("bases") / "toy.jsonl"
    path.write_text("\n".join(json.dumps({"sentences": each}) for each in toy.texts(200, seed=5)))
    return [f"data={path}", "data.dimensions=8", "data.word2vec_passes=1", "data.leaks=keep"]


def test_the_search_starts_from_a_runs_own_weights_and_changes_without_training(cli, cli_json, data, session_home):
    base = cli_json("train", "model=cbow", *data, *SMALL)
    words = ["train", "model=fitness", *data, *SMALL, f"model.base={base['run']}"]
    searched = cli_json(*words)
    assert searched["test"]["tau"] != base["test"]["tau"]
    trained = {path: path.stat().st_mtime_ns for path in session_home.glob("runs/*/weights.pt")}
    assert cli_json(*words, "model.search=none")["test"]["tau"] == base["test"]["tau"]
    assert {path: path.stat().st_mtime_ns for path in session_home.glob("runs/*/weights.pt")} == trained
    # The logged model holds its base.
    assert cli_json("evaluate", f"run={searched['run']}", "model.search=none")["metrics"]["tau"] == base["test"]["tau"]

    for extra, message in (("data.max_tokens=5", "trained on another corpus"), ("folds=2", "has seen every fold")):
        status, _, err = cli(*words, extra)
        assert (status, message in err) == (2, True), err


def test_a_base_that_is_named_by_its_model_is_trained_first(cli_json, data):
    built = cli_json("train", "model=fitness", *data, *SMALL, "model.base=cnn", "model.search=none")
    assert built["test"]["tau"] == cli_json("train", "model=cnn", *data)["test"]["tau"]


@pytest.mark.parametrize(
    ("command", "base", "message"),
    [("train", "fitness", "builds on another"), ("train", "contxt", "context"), ("tune", "cnn,cbow", "one value")],
)
def test_a_base_that_cannot_be_is_refused(cli, data, command, base, message):
    status, _, err = cli(command, "model=fitness", *data, f"model.base={base}")
    assert (status, message in err) == (2, True), err
