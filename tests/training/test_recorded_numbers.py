"""A built-in job's key holds versions, not code, so a change to its numbers must come with a raised version."""

import json
import shutil

import pytest
from recorded_numbers import FILE, can_measure, fault, measure, record, versions

from cohlab.models import cbow
from cohlab.models.loading.registry import model_names
from cohlab.models.parts.regression import Regressor
from cohlab.platform.training import learner

RECORDED = json.loads(FILE.read_text())
HOW = "python tests/support/recorded_numbers.py"


@pytest.mark.parametrize("name", model_names())
def test_the_numbers_are_those_recorded_for_these_versions(name, tmp_path):
    if not can_measure(name):
        pytest.skip("needs spaCy's English model")
    if name not in RECORDED:
        pytest.skip(f"a new model: run `{HOW} {name}`")
    numbers = measure(name, tmp_path)
    assert fault(name, RECORDED[name], numbers) is None
    assert versions(name) == RECORDED[name]["versions"], f"A version has changed: run `{HOW}`."


def test_a_slight_change_to_the_loop_is_caught(tmp_path, monkeypatch):
    adam = learner.OPTIMIZERS["adam"]
    monkeypatch.setitem(learner.OPTIMIZERS, "adam", lambda *given, **named: adam(*given, betas=(0.89, 0.999), **named))
    assert "have changed" in fault("cbow", RECORDED["cbow"], measure("cbow", tmp_path))


def test_changed_numbers_are_recorded_only_with_a_raised_version(tmp_path, monkeypatch):
    file, score = shutil.copyfile(FILE, tmp_path / "numbers.json"), Regressor.score
    monkeypatch.setattr(Regressor, "score", lambda *given: score(*given) * 1.001)
    with pytest.raises(SystemExit, match=r"Nothing was recorded.*score 0 was.*Raise VERSION"):
        record(["cbow"], file)
    assert json.loads(file.read_text()) == RECORDED
    monkeypatch.setattr(cbow, "VERSION", getattr(cbow, "VERSION", 1) + 1, raising=False)
    record(["cbow"], file)
    now, was = json.loads(file.read_text())["cbow"], RECORDED["cbow"]
    assert now["versions"]["cbow"] == cbow.VERSION
    assert now["numbers"]["score 0"] == pytest.approx(was["numbers"]["score 0"] * 1.001, rel=1e-4)
