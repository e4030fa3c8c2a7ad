"""From runs to a paper: `compare`, `export`, and `train config=`."""

import json
import shutil
from pathlib import Path

import acl_page
import pytest
import toy
import yaml

import cohlab
from cohlab.platform.corpus.pieces import whole_text_hashes
from cohlab.platform.tracking.tracker import Tracker

TEXTS = toy.texts(200, seed=7)
DATA = {"dimensions": 8, "word2vec_passes": 1, "leaks": "keep"}
SMALL = {"encoder": "cbow", "hidden_size": 16, "batch_size": 16, "epochs": 1}
LEAK = "Position leak in toy.jsonl: 'first' occurs in the first sentence only"
OWN = "from cohlab.models import cbow\nfrom helper import NAME\n\n\nclass Own(cbow.CbowRegressor):\n    note = NAME\n"


def write(path, texts):
    path.write_text("\n".join(json.dumps({"sentences": each}) for each in texts))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory, local_ray):
    return write(tmp_path_factory.mktemp("papers") / "toy.jsonl", TEXTS).parent


@pytest.fixture(scope="module")
def weak(folder):
    return cohlab.train("pairwise", data=folder / "toy.jsonl", data_options=DATA, params=SMALL | {"epoch_steps": 1})


@pytest.fixture(scope="module")
def strong(folder):
    return cohlab.train("cbow", data=folder / "toy.jsonl", data_options=DATA, params=SMALL | {"epochs": 5}, seed=3)


@pytest.fixture(scope="module")
def exported(strong, folder):
    return Path(cohlab.export(strong, folder / "a,b").path)


def test_runs_of_different_models_are_paired(weak, strong, exported, tmp_path):
    found = cohlab.compare([weak, strong, exported, f"{weak.run}:beam_width=1"], metric="tau")
    first, second, copy, narrow = found.rows
    assert [first["mean"], second["mean"]] == pytest.approx([weak.test["tau"], strong.test["tau"]])
    assert (second["verdict"], second["delta"]) == ("higher", pytest.approx(second["mean"] - first["mean"]))
    assert copy["ci"] == second["ci"]
    assert narrow["variant"].endswith("beam_width=1")
    assert any(LEAK in warning for warning in found.warnings)
    assert "Position leak" in found.to_markdown()
    assert ("documents only" in found.to_latex(), "cohlab" in found.to_latex()) == (True, False)
    if acl_page.IS_INSTALLED:
        acl_page.typeset(found.to_latex(), tmp_path)
    tags = Tracker().client.get_run(found.run).data.tags
    assert (tags["best_run"], tags["result"].startswith("tau: higher")) == (strong.run, True)


def test_documents_that_a_run_trained_on_are_refused(weak, strong, cli, tmp_path):
    runs = f"runs={weak.run},{strong.run}"
    status, _, err = cli("compare", runs, "split=train")
    assert (status, "was trained on" in err) == (2, True)

    disguised = [[each.upper().replace(" .", "!") for each in text] for text in TEXTS[:20]]
    data = f"data={write(tmp_path / 'mixed.jsonl', [*toy.texts(30, seed=8), *disguised])}"
    status, _, err = cli("compare", runs, data, "split=all")
    assert (status, "on_overlap=skip" in err) == (2, True)
    found = json.loads(cli("compare", runs, data, "split=all", "on_overlap=skip", "format=json")[1])
    assert 10 < found["skipped"] == 50 - found["documents"] <= 20


def test_hashes_know_a_text_however_it_is_written():
    first, same, other = whole_text_hashes(
        [["It's 3 km.", "Énorme!"], ["it 's 3km . énorme"], ["It's 4 km.", "Énorme!"]]
    )
    assert first == same != other


def test_an_export_stands_alone(strong, exported, folder, cli, tmp_path, monkeypatch):
    expected = cohlab.score(strong, TEXTS[:5]).to_dict()
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "empty"))
    moved = shutil.copytree(exported, tmp_path / "moved")
    assert cohlab.score(moved, TEXTS[:5]).to_dict() == expected
    assert cohlab.load(moved).score(TEXTS[:1])[0].score == pytest.approx(expected[0]["score"], abs=1e-5)
    assert cohlab.evaluate(moved, harder=False).metrics == strong.test
    assert not (tmp_path / "empty" / "mlflow.db").exists()
    assert "was trained on" in cli("compare", f"runs={moved},{moved}", "split=all")[2]
    assert not (tmp_path / "empty" / "corpora").exists()  # the folder knows its training documents
    card = (moved / "README.md").read_text()
    assert all(each in card for each in ("Position leak", f"{strong.test['tau']:.3f}"))


def test_an_export_is_a_base(strong, exported, folder):
    params = SMALL | {"base": f"'{exported}'", "search": "none"}
    built = cohlab.train("fitness", data=folder / "toy.jsonl", data_options=DATA, params=params)
    assert built.test["tau"] == strong.test["tau"]


def test_a_config_repeats_its_run_in_an_empty_home(strong, exported, home, tmp_path):
    again = cohlab.train(config=exported / "config.yaml", data=write(tmp_path / "elsewhere.jsonl", TEXTS))
    assert (again.dev, again.test, again.params) == (strong.dev, strong.test, strong.params)


def test_another_corpus_is_refused_with_its_cause(exported, cli):
    status, _, err = cli("train", f"config={exported}/config.yaml", "data.limit=20")
    assert status == 2
    assert all(each in err for each in ("train has 20 documents", "data.limit is 20, and was null"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sead": 1}, "seed"),
        ({"format": 2}, "Upgrade"),
        ({"params": [1]}, "must map names"),
        ({"params": {"learning_rate": "1e-3", "filtres": 1}}, "model.filtres"),
        ({"corpus": {"texts": 1}}, "is not as"),
    ],
)
def test_an_edited_config_is_checked(exported, cli, tmp_path, change, message):
    edited = yaml.safe_load((exported / "config.yaml").read_text()) | change
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(edited))
    status, _, err = cli("train", f"config={tmp_path}/config.yaml")
    assert (status, message in err) == (2, True), err


def test_a_users_code_goes_with_its_export(folder, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "own.py").write_text(OWN)
    (project / "helper.py").write_text("NAME = 'own'\n")
    trained = cohlab.train(project / "own.py", data=folder / "toy.jsonl", data_options=DATA, params=SMALL)
    copy = cohlab.export(trained, tmp_path / "copy")
    shutil.rmtree(project)
    assert cohlab.train(config=copy.path).test == trained.test
    expected = cohlab.score(trained, TEXTS[:5]).to_dict()
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "empty"))
    assert cohlab.score(copy, TEXTS[:5], model="stored").to_dict() == expected


def test_mistakes_lose_nothing(strong, exported, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for words, message in (
        (["export", f"run={strong.run}", f"to={tmp_path}"], "nothing is overwritten"),
        (["export", f"run={strong.run}"], "to= is needed"),
        (["score", f"run={tmp_path}", f"input={tmp_path}/notes.txt"], "cohlab export"),
        (["score", f"run={tmp_path}/gone", f"input={tmp_path}/notes.txt"], "is not a folder"),
        (["compare", f"runs={exported}"], "needs 2"),
    ):
        status, _, err = cli(*words)
        assert (status, message in err) == (2, True), err
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]
