from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
import toy

from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.training import outcomes
from cohlab.platform.training.workers import WorkerGroup

pytestmark = pytest.mark.usefixtures("home")


def curve(job, threads=1):
    return [(each.loss, each.score) for each in run_job(job, Resources(cpus=threads))]


@pytest.mark.parametrize("name", ["dcm", "first_next"])
def test_the_same_seed_gives_the_same_numbers(name, toy_corpus, tmp_path):
    job = toy.job(name, toy_corpus, dropout=0.3, epochs=2)
    assert curve(job, 2) == curve(replace(job, root=tmp_path / "other"), 2)
    assert curve(job) != curve(replace(job, seed=1))


def test_a_job_goes_on_from_its_checkpoint_as_if_unbroken(toy_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(outcomes, "CHECKPOINT_SECONDS", 0)
    job = toy.job("dcm", toy_corpus, dropout=0.3, epoch_steps=4)
    with closing(run_job(job, Resources())) as epochs:
        list(islice(epochs, 2))
    assert [each.number for each in outcomes.train_here(job, WorkerGroup())] == [3, 4]
    assert curve(job) == curve(replace(job, root=tmp_path / "other"))


def test_early_stopping_keeps_the_best_weights(tmp_path):
    job = toy.job("cnn", toy.write_corpus(tmp_path / "noise", cues=False), epochs=50, patience=2)
    scores = [score for _, score in curve(job)]
    assert len(scores) < 50
    assert scores[-3] == max(scores) > scores[-1]
    assert outcomes.results(job, "dev").value("tau") == pytest.approx(max(scores))


def test_a_decoding_field_never_trains_again(toy_corpus):
    narrow, wide = (toy.job("dcm", toy_corpus, epochs=1, epoch_steps=1, beam_width=width) for width in (1, 50))
    first, second = (toy.complete(job, Resources(), ["dev"]) for job in (narrow, wide))
    assert (first.reused, second.reused) == (False, True)
    assert outcomes.results(narrow, "dev").value("tau") != outcomes.results(wide, "dev").value("tau")


def test_an_outcome_keeps_the_versions_that_trained_it(toy_corpus, monkeypatch):
    job = toy.job("cbow", toy_corpus, epochs=1, epoch_steps=1)
    toy.complete(job, Resources(), [])
    monkeypatch.setattr(outcomes, "installed_versions", lambda: {"torch": "99"})
    assert toy.complete(job, Resources(), ["dev"]).reused
    assert outcomes.versions(job)["torch"] == torch.__version__


def test_folds_hold_out_each_training_document_once(toy_corpus):
    job = toy.job("cbow", toy_corpus, folds=3)
    assert all(not {*train.rows} & {*held_out.rows} for train, held_out in job.partitions())
    toy.complete(job, Resources(), [])
    assert outcomes.results(job, "dev").column("row").tolist() == list(range(160))


def test_divergence_is_a_named_failure(toy_corpus):
    job = toy.job("cbow", toy_corpus, optimizer="sgd", learning_rate=1e12)
    assert "training loss was" in toy.complete(job, Resources(), ["dev"]).error
    assert not outcomes.is_trained(job)


def test_frozen_vectors_are_neither_changed_nor_saved(toy_corpus):
    frozen, free = (toy.job("cnn", toy_corpus, freeze_embeddings=each, epochs=1) for each in (True, False))
    for job in (frozen, free):
        toy.complete(job, Resources(), [])
    assert "encoder.words.weight" not in outcomes.weights(frozen)[0]
    prepared = torch.from_numpy(free.corpus.embeddings)
    assert not torch.equal(outcomes.weights(free)[0]["encoder.words.weight"], prepared)
    assert torch.equal(prepared, torch.from_numpy(toy.embeddings()))


def test_crossed_dev_scores_are_not_flattered_by_the_choice_of_epoch(tmp_path):
    noise = toy.write_corpus(tmp_path / "noise", cues=False)
    jobs = [
        toy.job("cbow", noise, seed=seed, epochs=12, patience=12, averaging=0, learning_rate=0.1) for seed in range(8)
    ]
    gains = {"dev": [], "crossed": []}
    for job in jobs:
        typical = np.mean([each.score for each in toy.complete(job, Resources(), []).history])
        for part, found in gains.items():
            assert outcomes.results(job, part).column("row").tolist() == list(range(60))
            found.append(outcomes.results(job, part).value("tau") - typical)
    assert np.mean(gains["dev"]) > 0.08
    assert abs(np.mean(gains["crossed"])) < 0.04


def test_a_long_document_trains_on_a_run_of_its_sentences():
    documents = toy.documents([[str(n) for n in range(size)] for size in (3, 250, 5)])
    starts = set()
    for step in range(5):
        batch, gold = for_training(documents, frozenset({"text"}), 0, step)
        assert batch.sizes.tolist() == [3, 100, 5]
        for start, size, order in zip(batch.starts, batch.sizes, gold, strict=True):
            numbers = [int(batch.text[start + index]) for index in order[:size]]
            assert numbers == list(range(numbers[0], numbers[0] + size))
            starts.add(numbers[0])
    assert len(starts) > 2
