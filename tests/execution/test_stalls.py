"""Jobs that hang, exit or leak fail alone, and slow ones do not."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import inf

import pytest
import ray
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.ablation.trainings import OutOfTime, Trainings
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.experiment_settings import ExperimentSettings
from cohlab.platform.config.grammar import Choice
from cohlab.platform.config.requests import Request
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution import growth
from cohlab.platform.execution.exits import refusing_exit
from cohlab.platform.execution.machine import cores
from cohlab.platform.execution.placement import place
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.stalls import clock, limits, watchdog
from cohlab.platform.execution.stalls.limits import Limits
from cohlab.platform.runtime.runtime import Runtime, plan_resources
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Ray's workers cannot import a test


@pytest.fixture(autouse=True)
def quick_watchdog(home, monkeypatch):
    """Limits of under a second hold in this process. A collection of its garbage could take longer."""
    for module in (clock, watchdog):
        monkeypatch.setattr(module, "TICK_SECONDS", 0.1)
    gc.disable()
    yield
    gc.enable()


def sleeps():
    time.sleep(3600)


def spins():
    while True:
        with suppress(Exception):
            sum(range(10_000))


def dawdles():
    time.sleep(0.05)


def exits():
    sys.exit(0)


def leaks():
    if not hasattr(os, "leaked"):
        os.leaked = b"x" * (growth.ALLOWED_BYTES + (100 << 20))


@dataclass(frozen=True)
class Troubled(Job):
    """Before each call of `method`, its model calls the function that `troubles` pairs with its hidden size."""

    troubles: tuple = ()
    method: str = "loss"

    def build(self, config=None):
        model = super().build(config)
        if trouble := dict(self.troubles).get(self.config.hidden_size):
            method = getattr(model, self.method)
            setattr(model, self.method, lambda *arguments: trouble() or method(*arguments))
        return model


def troubled(corpus, troubles, method="loss", **fields):
    config = toy.config("cbow", **{"hidden_size": 8, "epochs": 1} | fields)
    return Troubled("cbow", config, corpus, "tau", troubles=tuple(troubles.items()), method=method)


def error_of(job, **allowed):
    return toy.complete(job, Resources(limits=Limits(**allowed)), ["dev"]).error


@pytest.mark.parametrize(("trouble", "method"), [(sleeps, "loss"), (spins, "order")])
def test_a_job_that_hangs_fails_with_its_place_until_it_is_given_longer(toy_corpus, trouble, method):
    job = troubled(toy_corpus, {8: trouble}, method)
    error = error_of(job, timeout=0.5)
    assert error.startswith("it made no progress for 0.5 s, at ")
    assert f"in {trouble.__name__}" in error.partition("test_stalls.py, line ")[2]

    mended = replace(job, troubles=())  # its key is the same, so only the note can fail it
    assert error_of(mended, timeout=0.5) == error_of(mended) == error
    assert error_of(mended, timeout=60) is None
    assert not list(job.folder.glob("stopped-*"))


def test_an_epoch_may_take_far_longer_than_the_timeout(toy_corpus):
    job = troubled(toy_corpus, {8: dawdles}, batch_size=2, epoch_steps=30)
    assert error_of(job, timeout=0.5) is None
    assert outcomes.history(job)[0].seconds >= 1.5  # its sleeps alone


def test_by_default_a_job_may_stand_still_as_long_as_its_peers_allow(toy_corpus, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 0.5)
    peer = troubled(toy_corpus, {})
    toy.complete(peer, Resources(), [])

    def give_peer_an_epoch_of(seconds):
        history = peer.folder / "history.json"
        history.write_text(json.dumps([json.loads(history.read_text())[0] | {"seconds": seconds}]))

    give_peer_an_epoch_of(0.1)
    assert "no progress for 1 s" in error_of(troubled(toy_corpus, {9: sleeps}, hidden_size=9))
    give_peer_an_epoch_of(60)
    assert error_of(troubled(toy_corpus, {10: lambda: time.sleep(1.5)}, hidden_size=10, epoch_steps=1)) is None
    assert limits.longest_peer_epoch(toy.job("linear", toy_corpus)) is None  # another model is no peer


@pytest.mark.parametrize(
    ("model", "peer_epoch", "is_computing", "is_late", "seconds"),
    [
        ("cbow", None, False, False, 120),
        ("cbow", 1, True, False, 600),
        ("cbow", 1, True, True, 60),
        ("cbow", 500, False, True, 5000),
        ("cbow", None, True, False, 3600),
        ("linear", None, True, False, inf),
        ("linear", None, True, True, 600),
    ],
)
def test_the_default_limits_are_those_of_the_manual(toy_corpus, model, peer_epoch, is_computing, is_late, seconds):
    assert Limits().longest_standstill(toy.job(model, toy_corpus), peer_epoch, is_computing, is_late) == seconds


def test_a_slow_epoch_is_cut_short_once_the_time_is_up(toy_corpus):
    job = troubled(toy_corpus, {8: dawdles}, batch_size=1)
    assert error_of(job, deadline=time.time(), ends_at_deadline=True, grace=0.2).startswith("the time was up, at ")
    assert error_of(replace(job, troubles=())) is None


def test_an_ablation_keeps_its_time_though_a_job_hangs(toy_corpus, monkeypatch):
    monkeypatch.setattr(limits, "LATE_SECONDS", 0.5)
    job = troubled(toy_corpus, {8: sleeps})
    resources = Resources(limits=Limits(grace=0.5))
    with Tracker.session() as tracker:
        trainings = Trainings(["hung"], [tracker.open("hung", kind="variant")], "crossed", resources, None)
        trainings.run([[job]], lambda *shown: None, time.time(), must_end=True)
        with pytest.raises(OutOfTime):
            trainings.run([[replace(job, seed=1)]], lambda *shown: None, time.time() + 0.3)
    (run,) = tracker.client.search_runs([tracker.experiment], "run_name = 'hung / seed 0'")
    assert run.data.tags["reason"].startswith("it made no progress for 0.5 s")
    assert error_of(replace(job, troubles=())) is None  # what one command's time= decided does not bind the next


OWN_MODEL = """
import time
from dataclasses import dataclass
from cohlab.models.base import GradientConfig
from cohlab.models.config import option
from cohlab.models.parts.regression import Regressor

@dataclass(frozen=True, kw_only=True)
class Settings(GradientConfig):
    hangs: bool = option(False, "whether it does")

class Own(Regressor):
    config_type = Settings

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        if config.hangs:
            WAIT

    def encode(self, batch):
        raise NotImplementedError
"""


@pytest.mark.parametrize("wait", ["time.sleep(3600)", "time.sleep(3600) or open('words.txt')"])
def test_a_model_that_hangs_where_the_driver_tries_it_fails_only_its_job(toy_corpus, tmp_path, wait):
    path = tmp_path / "own.py"
    path.write_text(OWN_MODEL.replace("WAIT", wait))
    keys = []
    for _ in range(2):
        plugins.forget()
        with Runtime.open(Request(SearchSettings(gpus=0, trial_timeout="0.5s"))) as runtime:
            job = toy.job(str(path), toy_corpus, hangs=True)
            job.check()
            error = toy.complete(job, runtime.resources, ["dev"]).error
        assert error.startswith("it made no progress for 0.5 s, at own.py, line 18, in __init__")
        keys.append(job.key)
    assert keys[0] == keys[1]


STUCK_WORKERS = """
import ctypes, os, signal, sys, time
from pathlib import Path
from cohlab.platform.execution.stalls import watchdog
from cohlab.platform.execution.stalls.limits import Limits
from cohlab.platform.testing import toy

def holds_the_interpreter():
    ctypes.PyDLL(None).sleep(3600)

def ignores_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, [watchdog.SIGNAL])
    time.sleep(3600)

job = toy.job("cbow", Path(sys.argv[1]))
job.folder.mkdir(parents=True)
watchdog.TICK_SECONDS = watchdog.RESPONSE_SECONDS = 0.1
for work, margin in ((holds_the_interpreter, 0.5), (ignores_signals, 600)):
    watchdog.FREEZE_MARGIN_SECONDS = margin
    for deaths in range(3):  # as Ray restarts a job
        if not os.fork():
            try:
                watchdog.Watchdog(job, job.folder / work.__name__, Limits(timeout=0.5, driver="another")).run(work)
            except Exception as error:
                print(deaths, error, flush=True)
                os._exit(0)
        if os.wait()[1] == 0:
            break
"""


def test_a_worker_that_cannot_be_interrupted_ends_and_its_successor_says_why(toy_corpus, home):
    done = subprocess.run(
        [sys.executable, "-c", STUCK_WORKERS, toy_corpus], capture_output=True, text=True, timeout=600, check=True
    )
    assert [line.partition(";")[0] for line in done.stdout.splitlines()] == [
        "2 it made no progress for 0.5 s, at <string>, line 9, in holds_the_interpreter",
        "1 it made no progress for 0.5 s, at <string>, line 13, in ignores_signals",
    ]
    assert not list(home.glob("runs/*/frozen-*"))


@contextmanager
def study_group(job, sizes, **keys):
    """A search over hidden sizes, with one actor at a time."""
    settings = SearchSettings(study="troubled", pruner="none", cpus=cores(), gpus=0, **keys)
    search = Search(job, Space.build(job.config, job.metric, {}, {"hidden_size": Choice(sizes)}), settings)
    resources = plan_resources(settings, single_job=False)
    resources = replace(resources, limits=replace(resources.limits, grace=0.5))
    with Tracker.session() as tracker, StudyGroup.open([search], resources, tracker) as group:
        yield group


def ended_trials(job, sizes, **keys):
    with study_group(job, sizes, **keys) as group:
        group.run_trials()
        by_size = {trial.params["hidden_size"]: trial for trial in group.only_study().trials}
    return [by_size[size] for size in sizes]


def test_trials_that_leak_hang_or_exit_do_not_harm_the_others(toy_corpus, local_ray):
    def needs_a_fresh_worker():
        assert not hasattr(os, "leaked")

    sizes = (8, 9, 10, 11)
    job = troubled(toy_corpus, {8: leaks, 9: sleeps, 10: exits, 11: needs_a_fresh_worker})
    trials = ended_trials(job, sizes, trial_timeout="3s")
    assert [trial.state for trial in trials] == ["complete", "failed", "failed", "complete"]
    assert trials[1].reason.startswith("it made no progress for 3 s, at test_stalls.py, line ")
    assert trials[2].reason.startswith("sys.exit(0) was called at test_stalls.py, line ")

    for timeout, reopened in ((None, []), ("3s", []), ("1m", [trials[1].params])):
        with study_group(job, sizes, trial_timeout=timeout) as group:
            group.only_study().prepare_trials()
            assert [trial.params for trial in group.only_study().history.waiting] == reopened


def test_time_holds_for_a_study_that_goes_on_with_a_hung_trial(toy_corpus, local_ray):
    sizes = (8, 9)
    job = troubled(toy_corpus, {9: sleeps})
    with study_group(job, sizes) as group:
        for _ in sizes:  # they are left open, as by Ctrl-C
            group.only_study().history.next_trial()
    default, hung = ended_trials(job, sizes, time="0.01s")
    assert default.state == "complete"
    assert (hung.state, hung.reason.partition(", at ")[0]) == ("pruned", "the time was up")


def test_a_worker_that_has_grown_is_replaced(local_ray):
    def work(name):
        was_fresh = not hasattr(os, "leaked")
        if name == "leaking":
            leaks()
        return was_fresh, os.getpid()

    resources = Resources(cpus=cores(), restarts=0)  # so the worker's end must cost no job a try
    ended = dict(place(work, ["leaking", "next"], resources))
    assert [was_fresh for was_fresh, _ in ended.values()] == [True, True]
    assert ended["next"][1] != ended["leaking"][1]


def test_rays_notice_of_a_dead_worker_goes_to_stderr(local_ray, capsys):
    with pytest.raises(ray.exceptions.WorkerCrashedError):
        ray.get(ray.remote(max_retries=0)(lambda: os._exit(1)).remote())
    out = err = ""
    deadline = time.monotonic() + 120
    while "A worker died" not in out + err and time.monotonic() < deadline:
        time.sleep(0.1)
        captured = capsys.readouterr()
        out, err = out + captured.out, err + captured.err
    assert (out, "A worker died" in err) == ("", True)


def test_a_model_that_exits_fails_the_command(cli, monkeypatch, toy_corpus):
    assert error_of(troubled(toy_corpus, {8: exits})).startswith("sys.exit(0) was called at test_stalls.py, line ")
    monkeypatch.setattr("cohlab.platform.commands.train.train", lambda request: exits())  # as a model's __init__ may
    status, out, err = cli("train")
    assert (status, out) == (1, "")
    assert "error: sys.exit(0) was called at test_stalls.py, line " in err


def test_an_exit_on_a_signal_is_not_taken_for_the_models():
    before = signal.signal(signal.SIGUSR2, lambda number, frame: exits())
    try:
        with pytest.raises(SystemExit), refusing_exit():
            signal.raise_signal(signal.SIGUSR2)
    finally:
        signal.signal(signal.SIGUSR2, before)


@pytest.mark.parametrize("settings", [SearchSettings, AblationSettings, ExperimentSettings])
def test_a_malformed_timeout_is_refused(settings):
    with pytest.raises(UserError, match="trial_timeout must be a duration"):
        settings(trial_timeout="soon")
