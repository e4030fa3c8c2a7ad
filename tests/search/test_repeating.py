"""A search repeats exactly, whatever the order in which its trials report, and wherever it is killed."""

import random
from dataclasses import replace

import optuna
import pytest
import ray
import toy
from ray.util import placement_group, remove_placement_group

from cohlab.platform.config.grammar import Choice, Interval
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.machine import cores
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.database import Locked
from cohlab.platform.search.lag import lag_for_slots
from cohlab.platform.search.pruner import Ending, Pruner, Report
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.running_trials import RunningTrials
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import StoredStudy
from cohlab.platform.search.study import NoTrialFinished
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.trials import TrialHistory
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.loop import Epoch

CONDITIONAL = {
    "layers": ["1", "2"],
    "dropout": {"values": "interval(0, 0.5)", "when": {"layers": "2"}},  # trials of one layer are often twins
    "hidden_size": ["8", "16", "24"],
}
FINITE = {"layers": ["1", "2"], "hidden_size": ["8", "16", "24"], "dropout": ["0", "0.1", "0.2"]}
IDENTITY = {"model": "cbow", "seed": 0, "precision": "fp32"}


def build_space(entries):
    return Space.build(toy.config("cbow"), "tau", entries, {})


def in_memory(storage, space, settings, **default_lag):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    stored = StoredStudy("repeats", Locked(storage, lambda: None), space, IDENTITY, None)
    return TrialHistory(stored, space, settings, **default_lag)


def training_of(params):
    """Return a configuration's curve, which has many ties, and how its job ends."""
    draws = random.Random(repr(sorted(params.items())))
    curve = [round(draws.uniform(0, 0.3) + params.get("dropout", 0.2), 1)]
    for _ in range(draws.randrange(7)):
        curve.append(round(curve[-1] + draws.choice([0, 0, 0.1]), 1))
    return curve, Ending("failed", "it diverged") if draws.random() < 0.15 else Ending("complete")


def run_search(storage, space, settings, slots=1, chance_of_kill=0.0, timing_seed=0):
    """Run a search whose trials advance at random speeds, and return all that is to repeat."""
    timing = random.Random(timing_seed)
    history, reported, speeds = in_memory(storage, space, settings), {}, {}
    while True:
        while len(reported) < slots and history.can_start:
            trial = history.next_trial()
            reported[trial], speeds[trial] = 0, timing.choice([1, 5, 25])
        if not reported:
            break
        (trial,) = timing.choices(list(reported), [speeds[trial] for trial in reported])
        curve, job_ending = training_of(trial.params)
        first = reported[trial] + 1
        last = reported[trial] = len(curve) if timing.random() < 0.2 else first  # stored epochs come all at once
        is_stopped = trial.state != "open" or history.pruner.ending(trial)
        if not is_stopped:
            can_prune = not history.is_default(trial)
            reports = [Report(n, curve[n - 1], can_prune and n < len(curve)) for n in range(first, last + 1)]
            history.pruner.report(trial, reports, job_ending if last == len(curve) else None)
        if is_stopped or last == len(curve):
            del reported[trial]
        while timing.random() >= chance_of_kill:
            if not (decided := history.next_ending()):
                break
            ended, ending = decided
            if ending.state == "complete":
                ended.metrics = {"tau": training_of(ended.params)[0][-1]}
                ended.cost = ended.params["hidden_size"] if settings.cost else None
            history.finish(ended, *ending)
        else:
            history, reported = in_memory(storage, space, settings), {}
    return {
        "trials": [(t.number, t.params, t.state, t.reason, t.curve, t.metrics) for t in history.ended],
        "ranks": [trial.number for trial in history.goal.ranked(history.trials)],
        "stopped": history.stop_reason,
    }


@pytest.mark.parametrize(
    ("entries", "settings", "stopped"),
    [
        (CONDITIONAL, {}, "trials"),
        (CONDITIONAL, {"pruner": "asha", "grace": 1, "lag": 1}, "trials"),
        (CONDITIONAL, {"sampler": "random", "plateau": 5}, "plateau"),
        (CONDITIONAL, {"plateau": 9, "trials": 60}, "plateau"),
        (CONDITIONAL, {"target": 0.8, "seed": 3}, "target"),
        (CONDITIONAL, {"cost": "parameters"}, "trials"),
        (FINITE, {"trials": 18}, "exhausted"),
    ],
)
def test_any_timing_gives_the_trials_of_one_at_a_time(entries, settings, stopped):
    space, settings = build_space(entries), SearchSettings(**{"trials": 18, "grace": 2} | settings)
    expected = run_search(optuna.storages.InMemoryStorage(), space, settings)
    assert expected["stopped"] == stopped
    assert settings.cost or settings.target or "pruned" in [state for _, _, state, *_ in expected["trials"]]
    for seed in range(12):
        slots, chance_of_kill = [2, 3, 16][seed % 3], [0, 0.03][seed % 2]
        assert run_search(optuna.storages.InMemoryStorage(), space, settings, slots, chance_of_kill, seed) == expected


@pytest.mark.parametrize("first_limit", [{"trials": 12}, {"target": 0.6}, {"plateau": 2}])
def test_an_extended_study_is_the_one_that_ran_in_one_go(first_limit):
    space, settings = build_space(CONDITIONAL), SearchSettings(trials=20, grace=2)
    storage = optuna.storages.InMemoryStorage()
    assert len(run_search(storage, space, replace(settings, **first_limit), slots=4)["trials"]) < 20
    in_one_go = run_search(optuna.storages.InMemoryStorage(), space, settings)
    assert run_search(storage, space, settings, slots=3) == in_one_go
    assert run_search(optuna.storages.InMemoryStorage(), space, replace(settings, seed=1)) != in_one_go


@pytest.mark.parametrize(("sampler", "started"), [("tpe", 9), ("random", 29)])
def test_a_slow_trial_holds_up_only_the_suggestions_that_read_it(sampler, started):
    settings = SearchSettings(trials=30, lag=4, sampler=sampler)
    history = in_memory(optuna.storages.InMemoryStorage(), build_space(CONDITIONAL), settings)
    history.next_trial()
    while history.can_start:
        history.finish(history.next_trial(), "pruned")
    assert len(history.ended) == started  # TPE's first six trials and the four of its lag are random


def test_a_trial_that_is_surely_behind_is_pruned_without_waiting():
    ended = [TrialRecord(number, {}, "complete", {3: score}) for number, score in enumerate([0.4, 0.5, 0.6])]
    slow, poor, middling = (TrialRecord(number, {}) for number in (3, 4, 5))
    pruner = Pruner(SearchSettings(), [*ended, slow, poor, middling])
    pruner.report(poor, [Report(3, 0.1, True)])
    pruner.report(middling, [Report(3, 0.52, True), Report(4, 0.9, False)], Ending("complete"))
    assert (pruner.ending(poor).state, pruner.ending(middling)) == ("pruned", None)
    pruner.report(slow, [Report(3, 0.7, True)])
    assert (pruner.ending(middling).state, middling.curve) == ("pruned", {3: 0.52})


def test_asha_prunes_as_optuna_does():
    draws = random.Random(0)
    theirs = optuna.create_study(direction="maximize", pruner=optuna.pruners.SuccessiveHalvingPruner(1, 3))
    pruner = Pruner(SearchSettings(pruner="asha", grace=1), [])
    for number in range(60):
        trial, their_trial = TrialRecord(number, {}), theirs.ask()
        pruner.add(trial)
        for epoch in range(1, 11):
            score = round(draws.random(), 1)
            pruner.report(trial, [Report(epoch, score, True)])
            their_trial.report(score, epoch)
            assert their_trial.should_prune() == bool(pruner.ending(trial))
            if pruner.ending(trial):
                break


def test_the_lag_is_stored_and_is_the_same_on_small_machines():
    storage, space = optuna.storages.InMemoryStorage(), build_space(CONDITIONAL)
    assert in_memory(storage, space, SearchSettings(), default_lag=128).lag == 128
    assert in_memory(storage, space, SearchSettings(), default_lag=4).lag == 128
    assert in_memory(storage, space, SearchSettings(lag=0)).lag == 0
    assert in_memory(storage, space, SearchSettings()).lag == 0
    assert len({lag_for_slots(slots) for slots in range(1, 9)}) == 1
    assert lag_for_slots(64) >= 64


def test_trials_that_overtake_earlier_ones_end_as_if_they_had_not(toy_corpus, home):
    job = toy.job("cbow", toy_corpus, epochs=3, patience=0)
    space = Space.build(job.config, "tau", {}, {"dropout": Interval(0, 0.5)})
    search = Search(job, space, SearchSettings(grace=2, target=0.9))
    curves = {"0": [0.5] * 3, "1": [0.5] * 3, "2": [0.1, 0.1, 1], "3": [0.5, 0.5, 0.2], "4": [0.9] * 3, "5": [1] * 3}
    with Tracker.session() as tracker, TrialHistory.open("overtaken", space, search.settings, IDENTITY) as history:
        parent = tracker.open("overtaken", kind="study")
        running = RunningTrials(search, history, parent, WeightRetention(history.stored.key, 1), lambda *shown: None)
        assert all(running.start(tune_id) for tune_id in curves)
        for tune_id, curve in reversed(curves.items()):
            epochs = [Epoch(number, 1.0, score, score, number, 1.0) for number, score in enumerate(curve, 1)]
            assert running.report(tune_id, epochs)  # even its last epoch comes before its end
            running.end(tune_id, [], {"tau": curve[-1]}, None)
    assert [trial.state for trial in history.trials] == [*["complete"] * 2, "pruned", *["complete"] * 2, "open"]
    assert (history.trials[2].curve, history.trials[2].metrics) == ({1: 0.1, 2: 0.1}, {})
    assert (running.stop_reason, running.has_more, history.best_score) == ("target", False, 0.9)
    (pruned_run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'trial 2'")
    assert pruned_run.data.metrics["epoch"] == 2


def test_one_core_and_two_give_the_same_study_also_beside_one_that_fails(toy_corpus, home, tmp_path, local_ray):
    def search(name, job, sweeps, trials):
        job = replace(job, root=tmp_path / name)  # so that no study reuses another's trainings
        settings = SearchSettings(study=name, trials=trials, grace=1, lag=1, finalists=2, seeds=2, folds=0)
        return Search(job, Space.build(job.config, "tau", {}, sweeps), settings)

    def run(*searches):
        with Tracker.session() as tracker, StudyGroup.open(searches, Resources(), tracker) as group:
            group.run_trials()
            group.select_winners()
        return group.studies

    def result(study):
        trials = [(trial.params, trial.state, trial.curve, trial.metrics) for trial in study.trials]
        return trials, study.finalists, study.winner.config

    job = toy.job("cbow", toy_corpus, optimizer="sgd", learning_rate=0.01, epochs=3, patience=0)
    sweeps = {"learning_rate": Interval(1e-4, 0.3, True), "hidden_size": Choice((4, 64))}
    diverging = toy.job("cbow", toy_corpus, optimizer="sgd", learning_rate=1e12)
    doomed, on_two = run(search("doomed", diverging, {}, 1), search("two", job, sweeps, 10))
    other_cores = placement_group([{"CPU": 1}] * (cores() - 1) or [{"memory": 1}])
    try:
        ray.get(other_cores.ready())
        (on_one,) = run(search("one", job, sweeps, 10))
    finally:
        remove_placement_group(other_cores)
    assert isinstance(doomed.failure, NoTrialFinished)
    assert on_one.history.counts()["pruned"] >= 1
    assert result(on_one) == result(on_two)
