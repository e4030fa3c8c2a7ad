"""The stored study by itself, in SQLite and in a real PostgreSQL."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from urllib.parse import quote

import optuna
import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import Choice, Interval
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search import database
from cohlab.platform.search.pruner import Ending, Report
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.running_trials import RunningTrials
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import winner_of
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.search.trials import TrialHistory
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.tracking.tracker import Tracker

STARTED = {"model": "cbow", "corpus": "a", "seed": 0, "precision": "fp32"}  # a study's identity
SECRET = "s3same"
PASSWORD = f"{SECRET}@/%:{SECRET}"
HOLDER = """
import sys
from cohlab.platform.search import database
with database.locked("held"):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def postgres_server():
    initdb = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb or not find_spec("psycopg"):
        pytest.skip("needs PostgreSQL and psycopg")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            line = [Path(initdb).with_name(program), "-D", "data", *words]
            subprocess.run(line, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--username=lab", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8")
        run("pg_ctl", "start", "-t", "300", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        yield f"postgresql://lab:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres", run
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def postgres(postgres_server, home, monkeypatch):
    monkeypatch.setenv("COHLAB_OPTUNA_URI", postgres_server[0])
    return postgres_server


@pytest.fixture(params=["home", "postgres"])
def either(request):
    request.getfixturevalue(request.param)


def space(**sweeps):
    return Space.build(toy.config("cbow"), "tau", {}, sweeps or {"dropout": Interval(0, 0.5)})


def complete(study, score=None):
    """End the next trial with this score, or with its dropout as that."""
    trial = study.next_trial()
    trial.metrics = {"tau": trial.params["dropout"] if score is None else score}
    study.finish(trial, "complete")
    return trial


def test_a_trial_left_open_is_taken_up_again_and_the_budget_extends(either):
    with TrialHistory.open("open", space(), SearchSettings(trials=2), STARTED) as study:
        complete(study, 0.4)
        trial = study.next_trial()
    with TrialHistory.open("open", space(), SearchSettings(trials=2), STARTED) as study:
        assert study.remaining == 1
        again = complete(study, 0.5)
        assert (again.number, again.params) == (trial.number, trial.params)
        assert (study.remaining, study.stop_reason) == (0, "trials")
    with TrialHistory.open("open", space(), SearchSettings(trials=5), STARTED) as study:
        assert study.remaining == 3
        assert study.next_trial().params != trial.params


def test_trials_of_other_code_run_again_under_their_numbers_whatever_their_end(either, toy_corpus):
    search = Search(toy.job("cbow", toy_corpus), space(), SearchSettings())
    with TrialHistory.open("mended", space(), SearchSettings(trials=4), STARTED) as study:
        for state in ("complete", "pruned", "failed", "complete"):
            trial = study.next_trial()
            trial.metrics = {"tau": 0.9 - trial.number / 10}
            trial.job_key = search.trial_job(trial.params).key if trial.number == 3 else "of other code"
            study.finish(trial, state)
        points = [trial.params for trial in study.trials]
    with TrialHistory.open("mended", space(), SearchSettings(trials=4), STARTED) as study:
        study.reopen(study.outdated(search))
        assert (study.remaining, study.best_score) == (3, pytest.approx(0.6))
    with TrialHistory.open("mended", space(), SearchSettings(trials=5), STARTED) as study:  # as after a kill
        assert study.outdated(search) == []
        again = [complete(study, 0.1) for _ in range(4)]
        assert [trial.number for trial in again] == [0, 1, 2, 4]
        assert [trial.params for trial in again[:3]] == points[:3]
        assert (study.goal.ranked(study.trials)[0].number, study.stop_reason) == (3, "trials")


def test_a_space_that_is_widened_or_narrowed_keeps_the_trials_that_apply(either):
    def go_on(**sweeps):
        with TrialHistory.open("changes", space(**sweeps), SearchSettings(), STARTED) as study:
            kept = {each.number for each in study.trials}
            while not study.stop_reason:
                complete(study, 0.5)
            assert study.stop_reason == "exhausted"
            return kept, sorted(tuple(each.params.values()) for each in study.trials)

    assert go_on(dropout=Choice((0.1, 0.2)), layers=1) == (set(), [(0.1,), (0.2,)])
    assert go_on(dropout=Choice((0.1, 0.2, 0.3)), layers=1) == ({0, 1}, [(0.1,), (0.2,), (0.3,)])
    assert go_on(dropout=0.2, layers=Choice((1, 2))) == ({1}, [(1,), (2,)])
    assert go_on(dropout=Choice((0.1, 0.3)), layers=1) == ({0, 2}, [(0.1,), (0.3,)])
    with TrialHistory.open(
        "changes", space(dropout=Interval(0.15, 0.5), layers=1), SearchSettings(trials=9), STARTED
    ) as study:
        assert ({each.number for each in study.trials}, study.remaining) == ({1, 2}, 7)
        assert all(0.15 <= complete(study).params["dropout"] <= 0.5 for _ in range(7))


@pytest.mark.parametrize(
    ("settings", "scores", "reason"),
    [
        ({"plateau": 2}, [0.3, 0.2, 0.4, 0.4, 0.1], "plateau"),
        ({"target": 0.4}, [0.3, 0.2, 0.4], "target"),
        ({"target": 0.9, "trials": 2}, [0.3, 0.2], "trials"),
    ],
)
def test_it_stops_for_its_reason_even_if_resumed_at_every_trial(home, settings, scores, reason):
    for score in scores:
        with TrialHistory.open("stops", space(), SearchSettings(**settings), STARTED) as study:
            assert study.stop_reason is None
            complete(study, score)
    assert (study.stop_reason, study.remaining) == (reason, 0)


def test_a_warm_start_tries_the_best_of_another_corpus_first(home):
    with TrialHistory.open("first", space(), SearchSettings(sampler="random"), STARTED | {"corpus": "a"}) as study:
        best = sorted((complete(study).params["dropout"] for _ in range(12)), reverse=True)
    narrower = space(dropout=Interval(0, best[1]))
    with TrialHistory.open("second", narrower, SearchSettings(start_from="first"), STARTED | {"corpus": "b"}) as study:
        assert [complete(study).params["dropout"] for _ in range(4)] == [0, *best[1:4]]


def test_the_sampler_knows_of_max_cost(home):
    """The score rises with the cost, so a sampler that did not would draw ever dearer trials."""

    def drawn(name, **limit):
        with TrialHistory.open(name, space(), SearchSettings(trials=30, **limit), STARTED) as study:
            for _ in range(30):
                trial = study.next_trial()
                trial.metrics, trial.cost = {"tau": trial.params["dropout"]}, trial.params["dropout"]
                study.finish(trial, "complete")
            return sum(each.cost <= 0.2 for each in study.trials[10:]), study.best_score

    (within, best), (unlimited, _) = drawn("limit", cost="order_ms", max_cost=0.2), drawn("none")
    assert within >= 12 > 6 >= unlimited
    assert 0.17 < best <= 0.2


@pytest.mark.parametrize("pruner", ["median", "asha"])
def test_pruning_remembers(home, pruner):
    def pruned(name, score):
        with TrialHistory.open(name, space(), SearchSettings(pruner=pruner, grace=1), STARTED) as study:
            trial = study.next_trial()
            study.pruner.report(trial, [Report(1, score, can_prune=True)], Ending("complete"))
            trial.metrics = {"tau": score}
            study.finish(trial, *study.pruner.ending(trial))
            return trial.state == "pruned"

    assert [pruned("rising", score) for score in (0.5, 0.6, 0.1, 0.7)] == [False, False, True, False]


def test_one_process_has_a_study_until_it_dies(either):
    line = [sys.executable, "-c", HOLDER]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(UserError, match="'held' is running in another process"), database.locked("held"):
            pass
        with database.locked("another"):
            pass
        holder.kill()
    deadline = monotonic() + 60  # a server takes a moment to see that the connection has ended
    while True:
        try:
            with database.locked("held"):
                return
        except database.StudyRunning:
            assert monotonic() < deadline
            sleep(0.1)


LEE = {"source": "lee", "limit": None, "vectors": None}
SWEEPS = {"layers": Choice((1, 2)), "learning_rate": Interval(0.001, 0.1, True)}


@pytest.mark.parametrize(
    ("identity", "data", "sweeps", "message"),
    [
        ({"corpus": "b"}, {"source": "accidents"}, {}, "data was lee and is now accidents"),
        ({"corpus": "b"}, {"limit": 100}, {}, "data.limit was null and is now 100"),
        ({"corpus": "b"}, {}, {}, "the content of lee has changed"),
        ({"seed": 1}, {}, {"epochs": 9}, "seed was 0 and is now 1; model.epochs was 4 and is now 9"),
        ({"model": "cnn"}, {}, {"epochs": 9}, "model was cbow and is now cnn"),
    ],
)
def test_resuming_otherwise_names_the_difference(identity, data, sweeps, message):
    with TrialHistory.open("differs", space(**SWEEPS), SearchSettings(), STARTED, LEE):
        pass
    with (
        pytest.raises(UserError) as refusal,
        TrialHistory.open("differs", space(**SWEEPS | sweeps), SearchSettings(), STARTED | identity, LEE | data),
    ):
        pass
    assert f"was started otherwise: {message}. Repeat" in str(refusal.value)


def test_a_search_in_postgres_leaves_its_password_nowhere(postgres, toy_corpus, home, local_ray, cli):
    job = toy.job("cbow", toy_corpus)
    search = Search(job, space(), SearchSettings(study="it's remote", trials=1))
    with Tracker.session() as tracker, StudyGroup.open([search], Resources(), tracker) as group:
        group.run_trials()
        group.select_winners()
        study = group.only_study()
        study.test_winner()
    assert study.history.counts()["complete"] == 1
    assert winner_of("it's remote").config == replace(job.config, **study.ranked[0].params).values()
    assert not (home / "studies").exists()
    assert [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
    assert "1 complete" in cli("stored", "kind=studies")[1]
    assert cli("stored", "remove=studies/it's remote")[0] == 0
    with pytest.raises(UserError, match="no finished study named 'it's remote' at COHLAB_OPTUNA_URI"):
        winner_of("it's remote")


def test_another_programs_study_is_left_alone(postgres, cli):
    with database.locked("theirs") as held:
        optuna.create_study(storage=held.storage, study_name="theirs").optimize(lambda trial: 1.0, n_trials=1)
    status, _, err = cli("stored", "remove=studies/theirs")
    assert (status, "Nothing stored is named" in err) == (2, True)
    with (
        pytest.raises(UserError, match="is not cohlab's"),
        TrialHistory.open("theirs", space(), SearchSettings(), STARTED),
    ):
        pass


def test_open_trials_that_wait_for_a_place_keep_their_checkpoints(toy_corpus, home):
    search = Search(toy.job("cbow", toy_corpus), space(), SearchSettings(trials=3))
    with Tracker.session() as tracker:
        parent = tracker.open("waiting", kind="study")
        with TrialHistory.open("waiting", space(), SearchSettings(trials=3), STARTED) as study:
            trials = RunningTrials(search, study, parent, WeightRetention(study.stored.key, 1), lambda *shown: None)
            checkpoints = [trials.start(key).folder / "checkpoint.pt" for key in "abc"]
        for each in checkpoints:
            each.touch()
        with TrialHistory.open("waiting", space(), SearchSettings(trials=3), STARTED) as study:
            retention = WeightRetention(study.stored.key, 1)
            retention.take_over(search.template)
            trials = RunningTrials(search, study, parent, retention, lambda *shown: None)
            trials.start("a")
            trials.end("a", [], {"tau": 0.5}, None)
    assert [each.exists() for each in checkpoints[1:]] == [True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("lab:", "lab:x"), "password authentication failed"),
        (("/postgres", "/absent"), '"absent" does not exist'),
        (("%40", "@"), "any other @ as %40"),
        (("postgresql:", "mysql:"), "must read postgresql://"),
        (("://", " "), "must read postgresql://"),
    ],
)
def test_a_wrong_address_is_explained_without_the_password(postgres, monkeypatch, change, message):
    monkeypatch.setenv("COHLAB_OPTUNA_URI", postgres[0].replace(*change))
    with pytest.raises(UserError, match=message) as refusal, database.locked("s"):
        pass
    assert SECRET not in str(refusal.value)


def test_a_driver_that_has_lost_its_lock_stops(postgres):
    def search_through_a_restart():
        with TrialHistory.open("restarted", space(), SearchSettings(trials=2), STARTED) as study:
            trial = study.next_trial()
            postgres[1]("pg_ctl", "restart", "-t", "300", "-l", "log")
            study.stored.storage.engine.dispose()  # Optuna's own connections are made anew; the lock's is not
            study.finish(trial, "failed", "unseen")

    with pytest.raises(StorageFailed, match="The same command goes on once it is back") as failure:
        search_through_a_restart()
    assert SECRET not in str(failure.value)
    with TrialHistory.open("restarted", space(), SearchSettings(trials=2), STARTED) as study:
        assert [each.number for each in study.waiting] == [0]
