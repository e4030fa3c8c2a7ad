import pytest

from cohlab.models import dcm, pairwise
from cohlab.models.loading.registry import model_names
from cohlab.models.parts import regression
from cohlab.platform.store.storage import digest, write_json
from cohlab.platform.testing import toy
from cohlab.platform.training import code_keys


def keys():
    return {name: code_keys.code_keys(name) for name in model_names()}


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
    assert not any(set(before[model]) & set(after[model]) for model in changed)


def test_a_job_that_the_release_stored_under_another_python_keeps_its_key(tmp_path, monkeypatch):
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path))
    corpus = toy.write_corpus(tmp_path / "toy")
    new = toy.job("cbow", corpus)
    assert new.identity["code"] == "e4244a62f11ad547cd98"
    earlier = new.identity | {"code": "3146ffd574cf12ac6241"}
    write_json(tmp_path / "runs" / digest(earlier) / "job.json", earlier)
    assert toy.job("cbow", corpus).key == digest(earlier)
    assert toy.job("cbow", corpus, seed=1).identity["code"] == new.identity["code"]
    write_json(new.folder / "job.json", new.identity)
    assert toy.job("cbow", corpus).key == new.key
