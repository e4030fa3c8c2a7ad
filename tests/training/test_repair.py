"""A job whose folder is damaged ends with the numbers of one that never was."""

import logging
import shutil
from itertools import islice

import pytest
import toy
from released_home import cut, remove

from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.store.damage import Damaged
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.repair import repair

PARTS = ["dev", "crossed"]


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("cohlab"), "propagate", True)
    return caplog


def numbers(job):
    outcome = toy.complete(job, Resources(), PARTS, weights=True)
    assert outcome.error is None
    return [each.loss for each in outcome.history], [outcomes.results(job, part).table for part in PARTS]


@pytest.mark.parametrize("harm", [cut, remove])
def test_every_file_of_a_trained_job(toy_corpus, home, notices, harm):
    # The first seed on which a half of dev prefers another epoch, and so has weights of its own.
    jobs = (toy.job("cbow", toy_corpus, seed=seed, epochs=3, patience=3, learning_rate=1e-4) for seed in range(20))
    job = next(each for each in jobs if numbers(each) and any(each.folder.glob("weights-*.pt")))
    expected, whole = numbers(job), shutil.copytree(job.folder, home / "whole")
    names = [each.name for each in whole.iterdir() if each.stat().st_size]
    for name in names:
        shutil.rmtree(job.folder)
        shutil.copytree(whole, job.folder)
        harm(job.folder / name)
        assert numbers(job) == expected, name
        assert not inventory.outcome_flaws(job.folder)
        # As if they had never been stored.
        untold = harm is remove and name.endswith((".parquet", "picks.json", "versions.json"))
        assert untold or f"{job.folder / name} is " in notices.text


@pytest.mark.parametrize("name", ["history.json", "picks.json", "weights.pt"])
def test_a_repair_deletes_no_weights(toy_corpus, home, notices, name):
    job = toy.job("cbow", toy_corpus, epochs=1)
    numbers(job)
    cut(job.folder / name)
    weights = (job.folder / "weights.pt").read_bytes()
    repair(job)
    (backup,) = home.glob("backups/*")
    assert (backup / "weights.pt").read_bytes() == weights
    assert f"kept in {backup}" in notices.text


def test_a_file_that_training_did_not_write_is_no_damage(toy_corpus, home):
    job = toy.job("cbow", toy_corpus, epochs=1)
    numbers(job)
    for name in ("notes.json", "mine.parquet", "._weights.pt", "../.DS_Store"):
        (job.folder / name).write_text("not ours")
    assert toy.complete(job, Resources(), PARTS, weights=True).reused
    assert (job.folder / "notes.json").exists()
    assert [each.key for each in inventory.stored_outcomes()] == [job.key]


def test_lost_weights_cost_no_training_while_results_will_do(toy_corpus, home):
    job = toy.job("cbow", toy_corpus, epochs=1)
    numbers(job)
    cut(job.folder / "weights.pt")
    assert toy.complete(job, Resources(), PARTS).reused


@pytest.mark.parametrize(("name", "harm"), [("history.json", cut), ("history.json", remove), ("checkpoint.pt", cut)])
def test_an_unfinished_job(toy_corpus, home, monkeypatch, notices, name, harm):
    monkeypatch.setattr(outcomes, "CHECKPOINT_SECONDS", 0)
    job = toy.job("cbow", toy_corpus, epochs=3, patience=0)
    expected = numbers(job)
    shutil.rmtree(job.folder)
    training = run_job(job, Resources())
    first = list(islice(training, 2))
    training.close()
    harm(job.folder / name)
    assert numbers(job) == expected
    assert f"{job.folder / name} is " in notices.text
    assert name == "checkpoint.pt" or outcomes.history(job)[:2] == first  # with their seconds


def test_damage_within_a_file_is_named(toy_corpus, home):
    job = toy.job("cbow", toy_corpus, epochs=1)
    numbers(job)
    path = outcomes.results_path(job, "dev")
    path.write_bytes(bytes(200) + path.read_bytes()[200:])
    with pytest.raises(Damaged, match=f"{path} is damaged. `cohlab stored remove=runs/{job.key}`"):
        outcomes.results(job, "dev")
