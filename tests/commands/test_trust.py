"""The code in an exported folder runs only when the user says so, however the folder is opened."""

import json
from pathlib import Path

import pytest
import toy
import yaml

import cohlab
from cohlab.models.loading import plugins

OWN = """import os

from cohlab.models import cbow

if marker := os.environ.get("RAN_MARKER"):
    open(marker, "w").close()


class Own(cbow.CbowRegressor): ...
"""
DATA = {"dimensions": 8, "word2vec_passes": 1, "leaks": "keep"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory, local_ray):
    folder = tmp_path_factory.mktemp("trust")
    (folder / "own.py").write_text(OWN)
    (folder / "texts.jsonl").write_text("\n".join(json.dumps({"sentences": text}) for text in toy.texts(80, seed=21)))
    params = {"hidden_size": 8, "epochs": 1}
    trained = cohlab.train(folder / "own.py", folder / "texts.jsonl", params=params, data_options=DATA)
    return Path(cohlab.export(trained, folder / "exported").path)


@pytest.fixture
def marker(exported, home, tmp_path, monkeypatch):
    """The file that the model's code writes if it runs, in a home that has never met that code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAN_MARKER", str(tmp_path / "ran"))
    monkeypatch.setattr(plugins, "_model_types", {})
    plugins.forget()
    return tmp_path / "ran"


@pytest.mark.parametrize(
    "command",
    [
        "score run={folder} input={texts}",
        "order run={folder} input={texts}",
        "evaluate run={folder} harder=false",
        "explain run={folder} input={texts} documents=1",
        "compare runs={folder},{folder}",
        "export run={folder} to=copy",
        "train config={folder}",
        "train init={folder} data={texts} data.leaks=keep data.word2vec_passes=1 epochs=1",
    ],
)
def test_a_command_needs_model_stored(command, exported, marker, cli):
    texts = exported.with_name("texts.jsonl")
    words = [word.format(folder=exported, texts=texts) for word in command.split()]
    status, _, err = cli(*words)
    assert (status, "model=stored" in err, marker.exists()) == (2, True, False), err
    status, _, err = cli(*words, "model=stored")
    assert status == 0, err


def test_so_does_python(exported, marker):
    with pytest.raises(cohlab.UserError, match="If you trust it"):
        cohlab.load(exported)
    assert not marker.exists()
    assert len(cohlab.load(exported, model_file="stored").score(toy.texts(2))) == 2


def test_a_base_needs_the_variable(exported, marker, monkeypatch):
    params = {"base": f"'{exported}'", "encoder": "cbow", "hidden_size": 8, "epochs": 1, "search": "none"}
    keys = {"data": exported.with_name("texts.jsonl"), "params": params, "data_options": DATA}
    with pytest.raises(cohlab.UserError, match="COHLAB_MODEL_FILE=stored"):
        cohlab.train("fitness", **keys)
    assert not marker.exists()
    monkeypatch.setenv("COHLAB_MODEL_FILE", "stored")
    tested = yaml.safe_load((exported / "config.yaml").read_text())["test"]["metrics"]
    assert cohlab.train("fitness", **keys).test["tau"] == tested["tau"]


@pytest.mark.parametrize("config", [{"model": "stored"}, {"model": "fitness", "params": {"base": "own.py"}}])
def test_a_config_cannot_trust_itself_or_name_other_code(config, marker, cli):
    Path("own.py").write_text(OWN)
    Path("config.yaml").write_text(yaml.safe_dump(config))
    assert (cli("train", "config=config.yaml")[0], marker.exists()) == (2, False)
