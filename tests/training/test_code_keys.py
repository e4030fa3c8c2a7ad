import json

import pytest

from cohlab.models import dcm, pairwise
from cohlab.models.loading.registry import model_names, model_type
from cohlab.models.parts import regression
from cohlab.platform.training import code_keys
from cohlab.platform.training.job import Job


def keys():
    return {name: code_keys.code_key(name) for name in model_names()}


@pytest.mark.parametrize(
    ("module", "name", "changed"),
    [
        (dcm, "VERSION", {"dcm", "recurrent", "recursive"}),
        (pairwise, "VERSION", {"pairwise"}),
        (regression, "VERSION", {"context", "cbow", "cnn", "lstm", "linear", "stacked"}),
        (code_keys, "LOOP_VERSION", set(model_names())),
    ],
)
def test_a_raised_version_changes_the_keys_of_the_models_that_use_the_file(module, name, changed, monkeypatch):
    before = keys()
    monkeypatch.setattr(module, name, getattr(module, name, 1) + 1, raising=False)
    after = keys()
    assert {model for model in before if before[model] != after[model]} == changed


def test_a_built_in_job_has_the_key_that_the_releases_gave_it(released):
    (corpus,) = released.path.glob("corpora/[!.]*")
    stored = {path.parent.name: json.loads(path.read_text()) for path in released.path.glob("runs/*/job.json")}
    built_in = {key: job for key, job in stored.items() if job["model"] in model_names()}
    assert {job["model"] for job in built_in.values()} == {"cbow", "dcm"}
    for key, job in built_in.items():
        config = model_type(job["model"]).config_type(**job["config"])
        assert Job(job["model"], config, corpus, job["metric"], job["seed"]).key == key
