"""The trials that a release ended are kept, unless their code has changed since."""

import json
from pathlib import Path

import pytest
from released_home import RELEASES, query

from cohlab.models.loading import plugins, registry
from cohlab.platform.store.migrations.studies import ran_todays_code
from cohlab.platform.store.storage import digest, write_json
from cohlab.platform.training import code_keys
from cohlab.platform.training.job import Job


@pytest.fixture(autouse=True)
def files_are_read_anew():
    yield
    plugins.forget()


def is_kept(released, **changes):
    """Whether a trial would be kept that was the release's training of the user's own model."""
    plugins.forget()
    identities = [json.loads(path.read_text()) for path in released.path.glob("runs/*/job.json")]
    (stored,) = [identity for identity in identities if "opener" in identity["model"]]
    (corpus,) = released.path.glob(f"corpora/*-{stored['corpus']}")
    name = registry.checked_name("opener.py")
    job = Job(name, registry.model_type(name).config_type(**stored["config"] | changes), corpus, stored["metric"])
    notes = {"code": stored["code"], "identity": {"model": stored["model"]}}
    return ran_todays_code(notes, job.identity, job.root, registry.plugin_of(name))


@pytest.mark.parametrize("released", RELEASES, indirect=True)
def test_a_trial_of_an_own_model_is_kept_until_its_code_changes(released, monkeypatch):
    assert is_kept(released)
    assert not is_kept(released, epochs=3)  # no outcome shows that this code trained it
    with monkeypatch.context() as patch:
        patch.setattr(code_keys, "LOOP_VERSION", 2)
        assert not is_kept(released)
    Path("opener.py").write_text(Path("opener.py").read_text().replace(", 1)", ", 2)"))
    assert not is_kept(released)


def test_a_trial_of_the_first_release_is_not_kept_if_its_model_imports_the_users_code(released):
    # As if the release had trained this text, whose helper it knew nothing of.
    Path("opener.py").write_text(Path("opener.py").read_text() + "import helper\n")
    Path("helper.py").touch()
    saved = released.path / "artifacts" / released.run_id("own") / "artifacts/model/data/cohlab/model.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"source": plugins.find("opener.py").digest}))
    assert is_kept(released)
    Path("helper.py").write_text("N = 1")
    assert not is_kept(released)


def test_a_study_keeps_its_trials_though_their_jobs_have_other_keys_today(released, local_ray):
    """Some versions of Python made the first release spell the code of `dcm` otherwise."""
    other_spelling = "eaf180224380fd1ed634"
    (database,) = released.path.glob("studies/finished-*/optuna.db")
    query(database, "UPDATE study_user_attributes SET value_json = ? WHERE key = 'code'", json.dumps(other_spelling))
    for path in list(released.path.glob("runs/*/job.json")):
        identity = json.loads(path.read_text())
        if identity["model"] == "dcm":
            identity["code"] = other_spelling
            write_json(path, identity)
            path.parent.rename(released.path / "runs" / digest(identity))
    trials, outcomes = query(database, "SELECT * FROM trials"), set(released.path.glob("runs/*/history.json"))

    result, expected = released.repeat("finished"), released.expected["finished"]["result"]
    assert query(database, "SELECT * FROM trials") == trials
    assert len(set(released.path.glob("runs/*/history.json")) - outcomes) == 1  # only the winner is trained again
    assert result["trials"] == expected["trials"]
    assert result["params"].items() >= expected["params"].items()
    assert result["test"] == pytest.approx(expected["test"])
