"""Real Ray Tune, Optuna and MLflow, on the toy corpus."""

import pytest
import ray
import toy
from optuna.trial import TrialState

from cohlab.models.errors import UserError
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.search.grammar import Choice
from cohlab.platform.search.search import score_winner, search
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import Study, winner_of
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training import runs
from cohlab.platform.training.resources import Resources

pytestmark = pytest.mark.usefixtures("local_ray")


def tune(job, sweeps, **settings):
    space = Space.build(job.config, job.metric, {}, {name: Choice(values) for name, values in sweeps.items()})
    resources = Resources(job.workers)
    with Tracker.session() as tracker:
        found = search(job, space, SearchSettings(**settings), resources, tracker)
        final = score_winner(found, resources, {})
    query = f"tags.mlflow.parentRunId = '{found.parent.id}'"
    return found, final, tracker.client.search_runs([tracker.experiment], query)


def test_trials_end_in_true_states_and_a_study_extends(toy_corpus):
    job = toy.job("cbow", toy_corpus, optimizer="sgd", learning_rate=0.3, epochs=8, patience=0)
    sweeps = {"learning_rate": (0.3, 0.2, 0.25, 0.22, 0.27, 1e-8, 2e-8, 3e-8, 4e-8, 5e-8, 1e12)}
    first, _, _ = tune(job, sweeps, study="states / a&b", sampler="grid", trials=4, grace=1)
    assert sum(first.counts.values()) == 4
    found, final, children = tune(job, sweeps, study="states / a&b", sampler="grid", grace=1, finalists=2, seeds=2)

    assert found.parent.id == first.parent.id
    assert found.counts["failed"] == 1
    assert found.counts["pruned"] >= 1
    trials = {run.info.run_name: run for run in children if "seed" not in run.info.run_name}
    assert (len(trials), len(children)) == (11, 13)
    assert len({run.data.params["learning_rate"] for run in trials.values()}) == 11
    assert trials["trial 0"].data.params["learning_rate"] == "0.3"
    for state, status in (("complete", "FINISHED"), ("pruned", "KILLED"), ("failed", "FAILED")):
        alike = [run for run in trials.values() if run.data.tags["state"] == state]
        assert [run.info.status for run in alike] == [status] * found.counts[state]
    assert "training loss was" in alike[0].data.tags["reason"]

    client = found.parent.client
    assert [each.step for each in client.get_metric_history(final.run.id, "train_loss")] == list(range(1, 9))
    assert found.seed_means[found.ranked[0].number] == max(found.seed_means.values())
    assert winner_of("states / a&b")["config"] == final.job.config.values()
    plots = {"search_history.png", "parameter_importance.png", "parallel_coordinates.png"}
    assert plots <= {each.path for each in client.list_artifacts(found.parent.id)}
    with pytest.raises(UserError, match=r"started with model\.learning_rate"):
        tune(job, {"learning_rate": (0.3, 0.1)}, study="states / a&b")


def test_a_study_over_beam_width_trains_once_and_tests_the_winner_alone(toy_corpus, home):
    found, _, _ = tune(toy.job("pairwise", toy_corpus, exhaustive_up_to=0), {"beam_width": (1, 4, 16)})
    assert found.counts == {"complete": 3, "pruned": 0, "failed": 0}
    (folder,) = (home / "runs").iterdir()
    assert (len(list(folder.glob("dev-*"))), len(list(folder.glob("test-*")))) == (3, 1)


def test_after_folds_the_winner_trains_on_all_of_train(toy_corpus):
    found, final, _ = tune(toy.job("cbow", toy_corpus, folds=2), {"hidden_size": (8, 16)}, time="0.01s")
    assert found.counts["complete"] == 1  # the time was up at once, but a study always gets its first trial
    assert (final.job.folds, final.job.config.epochs) == (None, runs.history(found.job)[-1].best_number)
    assert final.dev["tau"] == found.ranked[0].value
    assert final.test["metrics"]["tau"] > 0.5


def test_if_every_trial_fails_the_search_says_why(toy_corpus):
    with pytest.raises(RunFailed, match="training loss was"):
        tune(toy.job("cbow", toy_corpus, optimizer="sgd"), {"learning_rate": (1e12,)}, study="doomed")
    tracker = Tracker()
    assert tracker.client.search_runs([tracker.experiment], "run_name = 'doomed'")[0].info.status == "FAILED"


def test_a_pruned_trial_frees_its_workers(toy_corpus):
    job = toy.job("cbow", toy_corpus, workers=2, epochs=2, patience=0)
    for _ in range(2):  # the default runs to its end; then the endless trial is cut off after an epoch
        found, _, _ = tune(job, {"epochs": (2, 100_000)}, time="5s", trials=2, study="two workers")
    assert found.counts == {"complete": 1, "pruned": 1, "failed": 0}
    assert ray.get(ray.remote(num_cpus=2)(lambda: "free").remote(), timeout=60) == "free"


def test_a_trial_left_open_by_a_dead_driver_is_taken_up_again(toy_corpus, home):
    job = toy.job("cbow", toy_corpus)
    space, settings = Space.build(job.config, "tau", {}, {"hidden_size": Choice((1, 2, 3))}), SearchSettings(trials=2)
    with Study.open("s", space, settings, {}) as study:
        trial, values = study.next_trial()
        with pytest.raises(UserError, match="running in another process"), Study.open("s", space, settings, {}):
            pass
    with Study.open("s", space, settings, {}) as study:
        assert study.remaining == 2
        again, same = study.next_trial()
        assert (again.number, same) == (trial.number, values)
        study.finish(again, TrialState.COMPLETE, {"tau": 0.5}, None)
        assert study.remaining == 1
