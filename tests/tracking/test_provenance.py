"""A reused outcome is logged with the versions that trained it."""

import json
from importlib.metadata import version

import pytest
import toy
import yaml

import cohlab
from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.final_model import train_final_model
from cohlab.platform.tracking.provenance import training_versions
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.trained_model import TrainedModel
from cohlab.platform.training.ensembles import EnsembleJob


def trained_with(job, numpy_version):
    """Train the job, and make its outcome one of another NumPy, or with None one that recorded no versions."""
    assert toy.complete(job, Resources(), ["dev", "test"]).error is None
    path = job.folder / "versions.json"
    if numpy_version:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"numpy": numpy_version}))
    else:
        path.unlink()


@pytest.mark.parametrize(("recorded", "logged"), [("1.26.4", "1.26.4"), (None, "unknown")])
def test_the_run_its_export_and_its_requirements(recorded, logged, toy_corpus, home, tmp_path):
    trained_with(job := toy.job("cbow", toy_corpus, epochs=1), recorded)
    with Tracker.session() as tracker:
        run_id = train_final_model(job, Resources(), {"source": "absent"}, tracker.open_job).run.id
    run = TrainedModel(run_id)
    cohlab.export(run_id, tmp_path / "exported")
    exported = yaml.safe_load((tmp_path / "exported" / "config.yaml").read_text())
    assert run.files.tags["version.numpy"] == exported["versions"]["numpy"] == logged

    lines = (run.files.folder / "model" / "requirements.txt").read_text().splitlines()
    assert f"numpy=={recorded or version('numpy')}" in lines
    assert any("unknown" in line and "numpy" in line for line in lines) == (recorded is None)


def test_an_ensemble_names_the_versions_of_all_members(toy_corpus, home):
    job = EnsembleJob.of(toy.job("cbow", toy_corpus, epochs=1), 2)
    trained_with(job.members[0], "1.26.4")
    assert training_versions(job)["numpy"] == f"1.26.4, {version('numpy')}"
