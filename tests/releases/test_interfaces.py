"""Programs written against the first release keep working, and so do its stored models, a user's own too."""

import json
from pathlib import Path

import mlflow.pyfunc
import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.training import code_keys


@pytest.fixture(autouse=True)
def files_are_read_anew():
    yield
    plugins.forget()


def new_texts():
    return [json.loads(each)["sentences"] for each in Path("new.jsonl").read_text().splitlines()]


def test_the_example_of_preparing_data(released):
    from cohlab.platform.corpus.featurizer import Featurizer
    from cohlab.platform.corpus.prepare import prepare
    from cohlab.platform.corpus.records import Record
    from cohlab.platform.corpus.settings import DataConfig

    corpus = prepare(DataConfig(source="stories.jsonl", dimensions=8, word2vec_passes=2, leaks="keep")).corpus
    assert [each[0][:5] for each in corpus.split("dev")[:2].column("sentences").to_pylist()] == ["First", "First"]
    featurizer = Featurizer(corpus.featurizer, corpus.vocabulary, corpus.embeddings)
    documents = featurizer.documents([Record("1", "It rained. We stayed in.", where="example")])
    assert [len(each) for each in documents.column("tokens").to_pylist()[0]] == [3, 4]


def test_the_example_of_using_a_model(released):
    from cohlab.platform.api import load, report

    model, texts, expected = load(released.run_id("train")), new_texts(), released.expected["train"]
    assert [each.order for each in model.order(texts)] == [each["order"] for each in expected["order"]]
    assert [each.score for each in model.score(texts)] == pytest.approx(
        [each["score"] for each in expected["score"]], abs=1e-5
    )
    assert report(model.evaluate(texts, harder=True))["metrics"].items() >= model.evaluate(texts).metrics().items()


def test_the_imports_of_the_tutorial(released):
    from cohlab.models import registry
    from cohlab.models.base import GradientConfig
    from cohlab.models.config import option
    from cohlab.models.regression import Regressor
    from cohlab.platform.testing.contract import ModelContract
    from cohlab.platform.testing.toy import SMALL

    kind = registry.model_type("opener.py")
    assert issubclass(kind, Regressor)
    assert issubclass(kind.config_type, GradientConfig)
    assert (option(6, "words", low=1).default, toy.config("opener.py").epochs) == (6, SMALL["epochs"])
    ModelContract().test_a_batch_equals_its_documents_alone("opener.py", {})


@pytest.mark.parametrize("name", ["train", "own"])
def test_mlflow_loads_a_model_of_the_release(released, name, tmp_path, monkeypatch):
    folder = released.path / "artifacts" / released.run_id(name) / "artifacts" / "model"
    folder = folder.rename(tmp_path / "model")  # MLflow would read the home's odd path as a URL
    if name == "own":
        with pytest.raises(UserError, match=r"opener\.py, which is not there now"):
            mlflow.pyfunc.load_model(str(folder))
        monkeypatch.setenv("COHLAB_MODEL_FILE", "opener.py")
    found, expected = mlflow.pyfunc.load_model(str(folder)).predict(new_texts()), released.expected[name]
    assert list(found["order"]) == [each["order"] for each in expected["order"]]
    assert list(found["score"]) == pytest.approx([each["score"] for each in expected["score"]], abs=1e-5)


def test_an_own_model_of_the_release_runs_from_a_moved_project(released):
    released.printed("order", f"run={released.run_id('own')}", "model=opener.py", "input=new.jsonl")
    assert "not as it was" not in released.notices


def test_its_earlier_key_is_dropped_if_its_code_may_have_changed(released, monkeypatch):
    def earlier():
        plugins.forget()
        return [each.code for each in code_keys.code_keys("opener.py")[1:]]

    assert earlier() == ["51c216f661c808a4352b"]
    with monkeypatch.context() as patch:
        patch.setattr(code_keys, "LOOP_VERSION", 2)
        assert earlier() == []
    text = Path("opener.py").read_text()
    Path("opener.py").write_text(text.replace(", 1)", ", 2)"))
    assert earlier() == []

    # As if the release had trained this text, whose helper it knew nothing of.
    Path("opener.py").write_text(text + "import helper\n")
    Path("helper.py").touch()
    plugins.forget()
    saved = released.path / "artifacts" / released.run_id("own") / "artifacts/model/data/cohlab/model.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"source": plugins.find("opener.py").digest}))
    released.use(released.path.rename(released.path.with_name("again")))
    assert len(earlier()) == 1
    Path("helper.py").write_text("N = 1")
    assert earlier() == []
