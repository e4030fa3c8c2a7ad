"""Writes reach a real MLflow once each, in few calls, with durations that are the time of the work."""

import subprocess
from dataclasses import replace
from time import time

import pytest
import toy
from mlflow import MlflowClient

from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.final_model import train_final_model
from cohlab.platform.tracking import drivers, tracker, writes
from cohlab.platform.tracking.client import connect
from cohlab.platform.tracking.delivery import Delivery
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.tracking.writes import Write, batches
from cohlab.platform.training.loop import Epoch

DAY = 86400
EPOCHS = [Epoch(number, 1.0, 0.5, 0.5, 1, seconds) for number, seconds in ((1, 3.0), (2, 4.5))]


class Clock:
    def __init__(self):
        self.now = round(time())

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(writes, "time", clock := Clock())
    return clock


@pytest.fixture
def job(toy_corpus):
    return toy.job("cbow", toy_corpus, epochs=2)


def stored(run):
    return run.client.get_run(run.id)


def seconds(run):
    return (stored(run).info.end_time - stored(run).info.start_time) / 1000


def steps(run):
    return [each.step for each in run.client.get_metric_history(run.id, "train_loss")]


def test_a_trial_lasts_as_long_as_its_epochs_and_a_study_as_its_commands(clock, job):
    job = replace(job, seed=71)
    with Tracker.session() as first:
        study = first.open("over two days", "study", key="over two days")
        trial = study.child("trial 0", job)
        clock.now += 60  # it waits for a core
        trial.log_epochs(EPOCHS[:1], "tau")
    assert (seconds(study), seconds(trial), stored(trial).info.status) == (60, 3, "KILLED")

    clock.now += DAY
    with Tracker.session() as second:
        study = second.open("over two days", "study", key="over two days")
        trial = study.child("trial 0", job)
        trial.log_epochs(EPOCHS, "tau")
        trial.end("complete")
        clock.now += 25
        winner = study.child("trial 0", job)
        winner.log_metrics({"tau": 0.4}, "test_")
        winner.end("complete")
        study.end("complete")
    assert (seconds(study), seconds(winner), steps(winner)) == (85, 7.5, [1, 2])


def test_a_killed_study_lasted_until_its_last_write(clock, job, monkeypatch):
    with subprocess.Popen(["true"]) as dead:
        pass
    with monkeypatch.context() as patch:
        tags = drivers.driver_tags() | {"cohlab.pid": str(dead.pid)}
        patch.setattr(drivers, "driver_tags", lambda: tags)
        killed = Tracker()
        study = killed.open("killed", "study")
        trial = study.child("trial 0", replace(job, seed=72))
        clock.now += 40
        trial.log_epochs(EPOCHS, "tau")
        killed.flush()
        ids = study.id, trial.id
        killed.outbox.close()
    clock.now += DAY
    with Tracker.session():
        pass
    assert (study.id, trial.id, seconds(study), seconds(trial)) == (*ids, 40, 7.5)
    assert stored(study).data.tags["reason"] == "its driver was killed"


def test_a_job_logged_afterwards_keeps_its_time_and_says_how_its_epoch_was_picked(job):
    outcome = toy.complete(job, Resources(), ["crossed"])
    with Tracker.session() as session:
        variant = session.open("ablation", "ablation").child("baseline", job, "variant")
        runs = [variant.child(name, job) for name in ("trained", "reused")]
        for run in runs:
            run.log_outcome(outcome, "crossed")
        variant.end("complete")
    work = sum(each.seconds for each in outcome.history)
    assert [seconds(each) for each in (*runs, variant)] == pytest.approx([work, work, 2 * work], abs=0.002)
    assert stored(runs[0]).info.end_time <= 1000 * time()
    assert "dev_tau_epoch_picked_on_other_half" in stored(runs[0]).data.metrics
    assert "dev_tau" not in stored(runs[0]).data.metrics


def test_a_lone_training_has_its_result(job):
    with Tracker.session() as session:
        tested = train_final_model(job, Resources(), {}, session.open_job)
    score, (low, high) = tested.test["metrics"]["tau"], tested.test["intervals"]["tau"]
    assert stored(tested.run).data.tags["result"].startswith(f"test tau {score:.3f} [{low:.3f}, {high:.3f}] on ")


def test_commands_that_take_turns_to_deliver_repeat_nothing(job):
    """The second writes as one that has delivered the first's queue would."""
    job = replace(job, seed=75)
    with Tracker.session() as first:
        study = first.open("shared", "study", key="shared")
        first.flush()
        with Tracker.session() as second:
            tracker.Run(second, study.address).child("trial 0", job).log_epochs(EPOCHS[:1], "tau")
        trial = study.child("trial 0", job)
        trial.log_epochs(EPOCHS, "tau")
    assert len(first.client.search_runs([first.experiment], f"tags.mlflow.parentRunId = '{study.id}'")) == 1
    assert steps(trial) == [1, 2]


def test_a_refused_write_takes_no_other_with_it():
    with Tracker.session() as session:
        run = session.open("refused", "run")
        run.log_params({"size": 1})
        run.log_params({"size": 2})
        run.log_metrics({"tau": 0.5})
        run.end("complete")
    data = stored(run).data
    assert (data.params, data.metrics, data.tags["state"]) == ({"size": "1"}, {"tau": 0.5}, "complete")


def search_writes(name):
    study, trials = [name], [[name, [number]] for number in range(2)]
    tags = drivers.driver_tags()
    yield Write(study, name, tags=tags | {"kind": "study"})
    for trial in trials:
        yield Write(trial, "trial", {"mlflow.parentRunId": study}, tags | {"kind": "run"}, {"size": "8"})
    for epoch in (1, 2):
        for trial in trials:
            yield Write(trial, metrics=[("epoch", epoch, epoch), ("epoch_seconds", 2, epoch)])
    for trial in trials:
        yield Write(trial, metrics=[("dev_tau", 0.5, 0)])
        yield Write(trial, ends="complete")
    yield Write(study, ends="complete")


def test_a_trial_takes_three_calls_and_reads_nothing(tmp_path, monkeypatch):
    delivery, calls = Delivery(*connect()), []
    opening, *trials, ending = batches((each, tmp_path) for each in search_writes("cheap"))
    delivery(opening.writes, tmp_path / "files")
    for name in ("create_run", "log_batch", "set_terminated", "get_run", "search_runs", "get_metric_history"):
        real = getattr(MlflowClient, name)
        monkeypatch.setattr(MlflowClient, name, lambda *given, real=real: calls.append(real.__name__) or real(*given))
    for each in trials:
        delivery(each.writes, tmp_path / "files")
    assert calls == ["create_run", "log_batch", "set_terminated"] * 2
    assert ending.writes[0].ends == "complete"


@pytest.mark.parametrize("removed", range(5))
def test_a_batch_that_a_kill_left_partly_queued_adds_nothing(removed, tmp_path):
    client, experiment = connect()
    name = f"again {removed}"
    study, trial, *_ = batches((each, tmp_path) for each in search_writes(name))
    for each in (study.writes, trial.writes, trial.writes[removed:]):
        (delivery := Delivery(client, experiment))(each, tmp_path / "files")
    (run,) = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{delivery.id_of([name])}'")
    points = {key: len(client.get_metric_history(run.info.run_id, key)) for key in run.data.metrics}
    assert points == {"epoch": 2, "epoch_seconds": 2, "dev_tau": 1}
    assert (run.info.status, run.info.end_time - run.info.start_time) == ("FINISHED", 4000)
