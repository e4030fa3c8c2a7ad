"""Programs that follow the last release's manual keep working on the homes of both releases."""

import json
from importlib.util import find_spec
from pathlib import Path

import mlflow.pyfunc
import pytest
import toy
from released_home import RELEASES

from cohlab.models.errors import UserError
from cohlab.models.loading import isolation, plugins, registry
from cohlab.models.parts import regression
from cohlab.platform.training.code_keys import code_key

of_every_release = pytest.mark.parametrize("released", RELEASES, indirect=True)


@pytest.fixture(autouse=True)
def files_are_read_anew():
    yield
    plugins.forget()


def new_texts():
    return [json.loads(line)["sentences"] for line in Path("new.jsonl").read_text().splitlines()]


def test_the_example_of_preparing_data(released, local_ray):
    from cohlab.platform.corpus.featurizer import Featurizer
    from cohlab.platform.corpus.records import Record
    from cohlab.platform.corpus.settings import DataConfig
    from cohlab.platform.execution.preparing import prepare

    corpus = prepare(DataConfig(source="stories.jsonl", dimensions=8, word2vec_passes=2, leaks="keep")).corpus
    assert [text[0][:5] for text in corpus.split("dev")[:2].column("sentences").to_pylist()] == ["First", "First"]
    featurizer = Featurizer(corpus.featurizer, corpus.vocabulary, corpus.embeddings)
    documents = featurizer.documents([Record("1", "It rained. We stayed in.", where="example")])
    assert [len(sentence) for sentence in documents.column("tokens").to_pylist()[0]] == [3, 4]


@of_every_release
def test_the_example_of_using_a_model(released):
    from cohlab.platform.api import load, report

    model, texts, expected = load(released.run_id("train")), new_texts(), released.expected["train"]
    assert [ordering.order for ordering in model.order(texts)] == [row["order"] for row in expected["order"]]
    assert [score.score for score in model.score(texts)] == pytest.approx(
        [row["score"] for row in expected["score"]], abs=1e-5
    )
    assert report(model.evaluate(texts, harder=True))["metrics"].items() >= model.evaluate(texts).metrics().items()


def test_the_imports_of_the_tutorial(released):
    from cohlab.models.base import GradientConfig
    from cohlab.models.config import option
    from cohlab.models.parts.regression import Regressor
    from cohlab.platform.testing.contract import ModelContract
    from cohlab.platform.testing.toy import SMALL

    kind = registry.model_type("opener.py")
    assert issubclass(kind, Regressor)
    assert issubclass(kind.config_type, GradientConfig)
    assert (option(6, "words", low=1).default, toy.config("opener.py").epochs) == (6, SMALL["epochs"])
    ModelContract().test_a_batch_equals_its_documents_alone("opener.py", {})


@pytest.mark.parametrize(
    "imports",
    [
        "from cohlab.models.regression import Regressor",
        "from cohlab.models import regression\nRegressor = regression.Regressor",
        "import cohlab.models.regression\nRegressor = cohlab.models.regression.Regressor",
        "import cohlab.models.regression as old\nRegressor = old.Regressor",
        "import importlib\nRegressor = importlib.import_module('cohlab.models.regression').Regressor",
    ],
)
def test_a_model_may_import_a_module_by_its_old_name(released, imports):
    source = Path("opener.py").read_text()
    assert "from cohlab.models.regression import Regressor" in source
    Path("opener.py").write_text(source.replace("from cohlab.models.regression import Regressor", imports))
    assert issubclass(registry.model_type("opener.py"), regression.Regressor)


def test_old_names_lead_to_modules_and_are_for_models_only():
    for old, new in isolation.MOVED_MODULES.items():
        assert find_spec(old) is None
        assert find_spec(new) is not None


def test_a_version_counts_for_a_model_that_imports_the_file_by_its_old_name(released, monkeypatch):
    from cohlab.models.parts import markov

    Path("opener.py").write_text("import cohlab.models.markov\n" + Path("opener.py").read_text())
    before = code_key("opener.py")
    monkeypatch.setattr(markov, "VERSION", 99, raising=False)
    assert code_key("opener.py") != before


@of_every_release
@pytest.mark.parametrize("name", ["train", "own"])
def test_mlflow_loads_a_model_of_the_release(released, name, tmp_path, monkeypatch):
    folder = released.path / "artifacts" / released.run_id(name) / "artifacts" / "model"
    folder = folder.rename(tmp_path / "model")  # MLflow would read the home's odd path as a URL
    if name == "own" and not list(folder.rglob("opener.py")):  # the first release stored no code
        with pytest.raises(UserError, match=r"opener\.py, which is not there now"):
            mlflow.pyfunc.load_model(str(folder))
        monkeypatch.setenv("COHLAB_MODEL_FILE", "opener.py")
    predicted, expected = mlflow.pyfunc.load_model(str(folder)).predict(new_texts()), released.expected[name]
    assert list(predicted["order"]) == [row["order"] for row in expected["order"]]
    assert list(predicted["score"]) == pytest.approx([row["score"] for row in expected["score"]], abs=1e-5)
