"""Real Ray Tune, Optuna and MLflow, on the toy corpus."""

import errno
import logging
import os
import signal
from dataclasses import replace

import pytest
import ray
import torch
import toy
from kill_search import finished

from cohlab.platform.config.grammar import Choice
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.machine import cores
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job

pytestmark = pytest.mark.usefixtures("local_ray")


def tune(job, sweeps, cpus=1, **settings):
    space = Space.build(job.config, job.metric, {}, {name: Choice(values) for name, values in sweeps.items()})
    search = Search(job, space, SearchSettings(**settings))
    with Tracker.session() as tracker, StudyGroup.open([search], Resources(job.workers, cpus), tracker) as group:
        group.run_trials()
        group.select_winners()
        study = group.only_study()
        final = study.test_winner()
    query = f"tags.mlflow.parentRunId = '{study.run.id}'"
    return study, final, tracker.client.search_runs([tracker.experiment], query)


def with_weights():
    return {each.key for each in inventory.stored_outcomes() if each.state == "trained"}


def test_trials_end_in_true_states_and_a_study_extends(toy_corpus, home):
    job = toy.job("cbow", toy_corpus, optimizer="sgd", learning_rate=0.3, epochs=8, patience=0)
    sweeps = {"learning_rate": (0.3, 0.2, 0.25, 0.22, 0.27, 1e-8, 2e-8, 3e-8, 4e-8, 5e-8, 1e12)}
    first, _, _ = tune(job, sweeps, study="states / a&b", sampler="grid", trials=4, grace=1, keep=1)
    assert with_weights() == {first.winner.key}
    assert sum(first.history.counts().values()) == 4
    study, final, children = tune(
        job, sweeps, study="states / a&b", sampler="grid", grace=1, finalists=2, seeds=2, keep=1, folds=0
    )
    finalists = {replace(job, config=replace(job.config, **each.params)).key for each in study.ranked[:3]}
    assert {first.winner.key, study.winner.key} <= with_weights() <= {first.winner.key, *finalists}  # a winner stays
    assert 0 in study.finalists.means  # the default
    scored = set(home.glob("runs/*/dev-*.parquet"))
    for trial in study.trials:
        if trial.state == "pruned":  # it may have trained to its end while an earlier trial was still behind it
            scored.discard(outcomes.results_path(study.search.trial_job(trial.params), "dev"))
    assert len(scored) == study.history.counts()["complete"] + len(study.finalists.means)
    assert not list(home.glob("runs/*/checkpoint.pt"))

    assert study.run.id == first.run.id
    assert study.history.counts()["failed"] == 1
    assert study.history.counts()["pruned"] >= 1
    trials = {run.info.run_name: run for run in children if "seed" not in run.info.run_name}
    assert (len(trials), len(children)) == (11, 11 + len(study.finalists.means))
    assert len({run.data.params["learning_rate"] for run in trials.values()}) == 11
    assert trials["trial 0"].data.params["learning_rate"] == "0.3"
    assert "pretrained" not in trials["trial 0"].data.tags  # the corpus's sentence vectors are means of its own words
    for state, status in (("complete", "FINISHED"), ("pruned", "KILLED"), ("failed", "FAILED")):
        alike = [run for run in trials.values() if run.data.tags["state"] == state]
        assert [run.info.status for run in alike] == [status] * study.history.counts()[state]
    assert "training loss was" in alike[0].data.tags["reason"]

    client = study.run.client
    assert [each.step for each in client.get_metric_history(final.run.id, "train_loss")] == list(range(1, 9))
    assert study.finalists.means[study.ranked[0].number] == max(study.finalists.means.values())
    assert winner_of("states / a&b").config == final.job.config.values()


def test_a_study_over_beam_width_trains_once_and_tests_the_winner_alone(toy_corpus, home):
    study, _, _ = tune(toy.job("pairwise", toy_corpus, exhaustive_up_to=0), {"beam_width": (1, 4, 16)}, keep=1)
    assert study.history.counts() == {"complete": 3, "pruned": 0, "failed": 0}
    (folder,) = (home / "runs").iterdir()
    assert (len(list(folder.glob("dev-*"))), len(list(folder.glob("test-*")))) == (3, 1)


def test_after_folds_the_winner_trains_on_all_of_train(toy_corpus):
    study, final, _ = tune(toy.job("cbow", toy_corpus, folds=2), {"hidden_size": (8, 16)}, time="0.01s")
    assert study.history.counts()["complete"] == 1  # the time was up at once, but a study always gets its first trial
    assert (final.job.folds, final.job.config.epochs) == (None, outcomes.history(study.winner)[-1].best_number)
    assert final.dev["tau"] == study.ranked[0].metrics["tau"]
    assert final.test["metrics"]["tau"] > 0.5


def test_a_trial_that_runs_out_of_memory_fails_alone(toy_corpus, home, monkeypatch):
    class Greedy(Job):
        def build(self, config=None):
            print(f"building {self.config.hidden_size}")
            if self.config.hidden_size == 10:
                torch.empty(2**58, dtype=torch.uint8)  # more than any machine can map
            if self.config.hidden_size == 12:
                os.kill(os.getpid(), signal.SIGKILL)  # as the kernel ends a process whose memory it cannot back
            return super().build(config)

    warnings = []
    monkeypatch.setattr(logging.getLogger("cohlab"), "warning", warnings.append)
    job = Greedy("cbow", toy.config("cbow", hidden_size=8, epochs=1), toy_corpus, "tau")
    study, _, children = tune(job, {"hidden_size": (8, 10, 12, 14)}, trials=4, pruner="none")
    assert study.history.counts() == {"complete": 2, "pruned": 0, "failed": 2}
    reasons = {run.data.params["hidden_size"]: run.data.tags["reason"] for run in children if "reason" in run.data.tags}
    assert reasons.keys() == {"10", "12"}
    assert reasons["10"].startswith("it ran out of memory")
    assert reasons["12"].startswith("its process died 3 times, as when memory runs out: The actor died")

    outputs = {path.read_text().splitlines()[0]: path for path in home.glob("runs/*/output-*.txt")}
    assert outputs.keys() == {"building 10", "building 12"}  # nothing is kept of a trial that succeeds
    assert "torch.empty(2**58" in outputs["building 10"].read_text()
    assert all(f"failed. Its output is in {path}" in "\n".join(warnings) for path in outputs.values())


def test_a_cuda_error_does_not_spoil_the_next_trial(toy_corpus, home):
    class Spoiling(Job):
        def build(self, config=None):
            if self.config.hidden_size == 8 or "SPOILT" in os.environ:
                os.environ["SPOILT"] = "as a process is by a failed assertion on its GPU"
                raise RuntimeError("CUDA error: device-side assert triggered")
            return super().build(config)

    job = Spoiling("cbow", toy.config("cbow", hidden_size=8, epochs=1), toy_corpus, "tau")
    study, _, _ = tune(job, {"hidden_size": (8, 10)}, cpus=cores(), pruner="none")
    assert study.history.counts() == {"complete": 1, "pruned": 0, "failed": 1}


def test_a_stale_mount_halts_the_search_and_fails_no_trial(toy_corpus, home, tmp_path):
    class Stale(Job):
        def build(self, config=None):
            if not (tmp_path / "mended").exists():
                raise OSError(errno.ESTALE, "Stale file handle")
            return super().build(config)

    job = Stale("cbow", toy.config("cbow", epochs=1), toy_corpus, "tau")
    with pytest.raises(StorageFailed, match="Stale file handle"):
        tune(job, {"hidden_size": (8, 10)}, study="stale")
    assert finished("stale") == []
    (tmp_path / "mended").touch()
    assert tune(job, {"hidden_size": (8, 10)}, study="stale")[0].history.counts() == {
        "complete": 2,
        "pruned": 0,
        "failed": 0,
    }


def test_if_every_trial_fails_the_search_says_why(toy_corpus):
    job = toy.job("transformer", toy_corpus, optimizer="sgd", learning_rate=1e30, heads=4)
    with pytest.raises(RunFailed, match="No trial of the study 'doomed' finished") as failure:
        tune(job, {"heads": (4, 5)}, study="doomed", trials=2)
    assert "model.heads=5 must divide model.hidden_size=24. (1 of 2 trials)" in str(failure.value)
    assert "training loss was" in str(failure.value)
    tracker = Tracker()
    assert tracker.client.search_runs([tracker.experiment], "run_name = 'doomed'")[0].info.status == "FAILED"


@pytest.mark.slow
def test_a_pruned_trial_frees_its_workers(toy_corpus):
    job = toy.job("cbow", toy_corpus, workers=2, epochs=2, patience=0)
    for _ in range(2):  # the default runs to its end; then the endless trial is cut off after an epoch
        study, _, _ = tune(job, {"epochs": (2, 100_000)}, time="5s", trials=2, study="two workers")
    assert study.history.counts() == {"complete": 1, "pruned": 1, "failed": 0}
    assert ray.get(ray.remote(num_cpus=2)(lambda: "free").remote(), timeout=60) == "free"

    outcomes.results_path(
        study.winner, "dev"
    ).unlink()  # so that a trial has weights, and needs a core to evaluate them
    assert tune(job, {"epochs": (2,)})[0].history.counts() == {"complete": 1, "pruned": 0, "failed": 0}
