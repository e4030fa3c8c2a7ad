"""Whatever MLflow lists as a model can be registered and loaded."""

from dataclasses import replace

import mlflow.pyfunc
import pytest
import toy

from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.final_model import train_final_model
from cohlab.platform.tracking import front_page
from cohlab.platform.tracking.client import connect, tracking_uri
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.trained_model import TrainedModel

SENTENCES = ["Then it ended.", "First it began.", "Next it went on."]


@pytest.fixture
def register(monkeypatch):
    """Register a logged model as MLflow's button does, and return the address of the version."""

    def run(model, name):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
        client = mlflow.MlflowClient()
        client.create_registered_model(name)
        version = client.create_model_version(name, model.model_uri, model_id=model.model_id)
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        return f"models:/{name}/{version.version}"

    return run


def served_score(address):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
        return mlflow.pyfunc.load_model(address).predict([{"sentences": SENTENCES}])["score"][0]


def score_of_run(run_id):
    return TrainedModel(run_id).predictor.score([SENTENCES])[0].score


def models_of(run_id):
    client, experiment = connect()
    return client.search_logged_models([experiment], f"source_run_id = '{run_id}'")


def test_a_study_lists_its_latest_winner_and_any_that_was_registered(toy_corpus, register):
    job = toy.job("cbow", toy_corpus, epochs=2)
    with Tracker.session() as session:
        study = session.open("improving", "study")

        def win(seed):
            winner = train_final_model(replace(job, seed=seed), Resources(), {}, lambda job: study.child("trial", job))
            study.point_to(winner.run)
            return winner.run.id

        first = win(73)
        version = register(*models_of(study.id), "an early winner")
        win(74)
        last = win(75)
    models = {model.tags["cohlab.run"]: model for model in models_of(study.id)}
    assert models.keys() == {first, last}
    assert f"runs/{last}/artifacts/model" in models[last].tags["mlflow.note.content"]
    assert served_score(version) == pytest.approx(score_of_run(first))
    assert served_score(register(models[last], "the winner")) == pytest.approx(score_of_run(last))


def test_a_best_run_without_files_is_no_model(toy_corpus):
    with Tracker.session() as session:
        ablation = session.open("ablation", "ablation")
        ablation.name_best(ablation.child("baseline", toy.job("cbow", toy_corpus, epochs=2), "variant"))
    assert not models_of(ablation.id)


@pytest.mark.parametrize("released", ["a8044ac"], indirect=True)
def test_a_releases_empty_models_load_once_mended_and_after_a_move(released, register, tmp_path):
    client, experiment = connect()
    before = {model.tags["cohlab.run"]: model for model in client.search_logged_models([experiment])}
    trained = released.run_id("train")
    assert not client.list_logged_model_artifacts(before[trained].model_id)
    assert models_of(released.run_id("ablation"))
    registered_empty = register(before[trained], "early")
    users_own = client.create_logged_model(experiment, "mine", tags={"mlflow.model.isExternal": "true"})

    for _ in range(2):
        front_page.fill_in(client, experiment)
    assert not models_of(released.run_id("ablation"))
    after = {model.model_id: model for model in client.search_logged_models([experiment])}
    assert after.pop(users_own.model_id).status == "PENDING"
    assert len(after) == len(before) - 1
    for model_id in after:
        assert "MLmodel" in {file.path for file in client.list_logged_model_artifacts(model_id)}
    winner = register(before[released.run_id("finished")], "winner")

    released.use(released.path.rename(tmp_path / "moved"))
    released.printed("stored")
    assert served_score(registered_empty) == pytest.approx(score_of_run(trained))
    assert served_score(winner) == pytest.approx(score_of_run(released.run_id("finished")))


@pytest.mark.parametrize("released", ["a8044ac"], indirect=True)
@pytest.mark.parametrize("tag", [None, "mlflow.note.content", "paper"])
def test_an_empty_model_that_the_user_has_touched_stays_and_is_not_ready(released, register, tag):
    client, experiment = connect()
    (model,) = models_of(released.run_id("ablation"))
    if tag:
        client.set_logged_model_tags(model.model_id, {tag: "Table 2"})
    else:
        register(model, "a variant")
    front_page.fill_in(client, experiment)
    assert [model.status for model in models_of(released.run_id("ablation"))] == ["FAILED"]
