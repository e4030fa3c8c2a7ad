"""A stored model holds its user's code, and runs it only if that is trusted."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import mlflow.pyfunc
import projects
import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.tracking.saved_models import save_model
from cohlab.platform.trained.predictor import Predictor, save_predictor

TEXTS = toy.texts(4)
MARKS = "\nopen('ran', 'w').close()\n"


def trained(job):
    list(run_job(job, Resources(), ()))
    return job


def scores(folder, **options):
    plugins.forget()
    return [each.score for each in Predictor(Path(folder), **options).score(TEXTS)]


@pytest.fixture
def job(tmp_path, toy_corpus, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = trained(toy.job(projects.with_helper("project"), toy_corpus, epochs=1))
    save_predictor(job, Path("stored"))
    yield job
    plugins.forget()


def test_it_scores_the_same_whatever_becomes_of_the_files_and_the_home(job, home, monkeypatch):
    expected = scores("stored")
    save_model(job, Path("pyfunc"), save_predictor)
    projects.with_helper("project", 3)
    assert scores("stored") == expected != scores("stored", model_file="project/mine.py")
    shutil.rmtree("project")
    monkeypatch.setenv("COHLAB_HOME", str(home.rename("moved")))
    assert scores("stored") == expected
    assert list(mlflow.pyfunc.load_model("pyfunc").predict(TEXTS)["score"]) == expected


def test_another_home_runs_it_only_when_told_to(job, monkeypatch):
    expected = scores("stored")
    save_model(job, Path("pyfunc"), save_predictor)
    monkeypatch.setenv("COHLAB_HOME", "another")
    with pytest.raises(UserError, match="If you trust it, add model=stored"):
        scores("stored")
    with pytest.raises(UserError, match="If you trust it"):
        mlflow.pyfunc.load_model("pyfunc")
    for told in ({"model_file": "stored"}, {"model_file": "stored/code/mine.py"}):
        assert scores("stored", **told) == expected
    for named in ("stored", "project/mine.py"):
        monkeypatch.setenv("COHLAB_MODEL_FILE", named)
        assert list(mlflow.pyfunc.load_model("pyfunc").predict(TEXTS)["score"]) == expected


def test_changed_or_missing_code_is_not_run(job):
    Path("stored/code/mine.py").write_text(Path("project/mine.py").read_text() + MARKS)
    with pytest.raises(UserError, match=r"code/mine.py.* is damaged or has been changed"):
        scores("stored")
    Path("stored/code/helper.py").unlink()
    with pytest.raises(UserError, match=r"lacks stored/code/helper\.py"):
        scores("stored")
    assert not Path("ran").exists()


def test_a_description_cannot_choose_a_file_to_run(job):
    projects.write("stored", {"planted.py": projects.model("N = 1") + MARKS})
    whole = json.loads(Path("stored/model.json").read_text())
    as_released = {key: value for key, value in whole.items() if key != "code"}
    for description, message in ((whole, "has been changed"), (as_released, "If you trust that file, name it")):
        for name in (str(Path("stored/planted.py").absolute()), "stored/planted.py"):
            Path("stored/model.json").write_text(json.dumps(description | {"model": name}))
            with pytest.raises(UserError, match=message):
                scores("stored")
    assert not Path("ran").exists()
    scores("stored", model_file="stored/planted.py")
    assert Path("ran").exists()


def test_a_named_file_that_differs_is_reported(job, cli, capsys):
    cli("train", "model=absent.py")  # a command sends the log to stderr
    projects.with_helper("project", "1  # a comment")
    scores("stored", model_file="project/mine.py")
    assert capsys.readouterr().err == ""
    projects.with_helper("project", 2)
    scores("stored", model_file="project/mine.py")
    assert "is not as it was in training" in capsys.readouterr().err
    projects.write("project", {"mine.py": projects.model("N = 1").replace("places", "spots")})
    with pytest.raises(UserError, match=r"weights do not fit .*spots\.weight"):
        scores("stored", model_file="project/mine.py")


def test_a_base_keeps_its_own_state_of_the_same_files(job, toy_corpus):
    above = replace(toy.job(projects.with_helper("project", 2), toy_corpus, epochs=1), base=job)
    save_predictor(trained(above), Path("both"))
    shutil.rmtree("project")
    plugins.forget()
    model = Predictor(Path("both")).model
    assert (model.scale(), model.base.scale()) == (2, 1)
