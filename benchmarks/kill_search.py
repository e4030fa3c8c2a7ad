"""Kill a real search at seeded random moments, and check that it ends with exactly the trials that were asked for.

The driver is the process of the `tune` command. Only it gets the SIGKILL, and the next one starts at once, beside
whatever the last has left running. Moments are drawn in epochs and in the driver's CPU time, so that they spread alike
on a fast and a slow machine. The tests of kills, outages and full disks use `Driver` and `audit` too.
"""

import argparse
import json
import os
import re
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, mkdtemp
from time import monotonic, sleep
from typing import Any

import psutil
from commands import run_command

from cohlab.platform.search import database
from cohlab.platform.store.storage import home
from cohlab.platform.tracking.client import connect

STUDY = "killed"
EPOCHS = 8
SEARCH = ["model=cbow", "data=lee", f"epochs={EPOCHS}", "model.patience=0", "model.batch_size=64", f"study={STUDY}"]
TRIALS_ONLY = ["finalists=1", "gain=false"]  # so that `audit` finds one run for each trial and no other
MLFLOW_STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class Driver:
    """A `tune` command in a process group of its own, as a shell starts it. Its output goes to files in `folder`."""

    def __init__(self, keys: Sequence[str], folder: Path) -> None:
        self.out, self.err = folder / "stdout", folder / "stderr"
        command = [sys.executable, "-m", "platform.tune", *keys, *TRIALS_ONLY, "format=json"]
        environment = os.environ | {"COHLAB_CHECKPOINT_SECONDS": "0"}
        # A shell's background process ignores SIGINT, and its children would inherit that.
        restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = psutil.Popen(
                command, stdout=out, stderr=err, env=environment, start_new_session=True, preexec_fn=restore_sigint
            )

    @property
    def log(self) -> str:
        """What it has written to stderr so far."""
        return self.err.read_text()

    @property
    def ended(self) -> int:
        """The number of trials that have ended, according to its log."""
        return max(map(int, re.findall(r"(?:^trial|goes on:) (\d+)", self.log, re.MULTILINE)), default=0)

    @property
    def cpu_seconds(self) -> float:
        """The CPU time that it has used, without that of its workers."""
        times = self.process.cpu_times()
        return times.user + times.system

    def until(self, condition: Callable[[], object]) -> bool:
        """Wait until `condition` holds, and return True. Return False if the command succeeds first."""
        while self.process.poll() is None:
            if condition():
                return True
            sleep(0.1)
        assert self.process.returncode == 0, self.log
        return False

    def result(self) -> dict[str, Any]:
        """Wait for the command to succeed, and return its JSON result."""
        assert self.process.wait() == 0, self.log
        return json.loads(self.out.read_text())


def stored_trials(name: str) -> list[Any]:
    """Return the trials that Optuna has for the named study."""
    with database.reading(name) as studies:
        return [trial for study, _ in studies for trial in study.trials]


def finished(name: str) -> list[Any]:
    """Return the study's trials that are complete, pruned or failed."""
    return [trial for trial in stored_trials(name) if trial.state.is_finished()]


def trials_from_copy(folder: Path) -> list[Any]:
    """Read the trials from a copy of this home's studies, since opening them mends what a kill has left."""
    with TemporaryDirectory() as copy:
        if (folder / "studies").exists():
            shutil.copytree(folder / "studies", Path(copy, "studies"))
        os.environ["COHLAB_HOME"] = copy
        try:
            return stored_trials(STUDY)
        finally:
            os.environ["COHLAB_HOME"] = str(folder)


def audit(name: str, count: int, seen: Sequence[Any]) -> int:
    """Check that Optuna and MLflow have the same `count` trials, and return the number of metric points checked.

    The trials that were `seen` finished on the way must be there unchanged.
    """
    trials = stored_trials(name)
    finished_numbers = [trial.number for trial in trials if trial.state.is_finished()]
    assert finished_numbers == list(range(count)), "these are not the trials that were asked for"
    assert len(trials) == count, "a trial is left open"
    assert all(trial == trials[trial.number] for trial in seen), "a finished trial was lost or repeated"

    client, experiment = connect()
    (parent,) = client.search_runs([experiment], f"run_name = '{name}'")
    runs = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    trials_by_name = {f"trial {trial.number}": trial for trial in trials}
    assert sorted(run.info.run_name for run in runs) == sorted(trials_by_name), "a trial has no run, or several"
    assert (parent.info.status, parent.data.tags.get("reason")) == ("FINISHED", None)
    return sum(audit_run(client, run, trials_by_name[run.info.run_name]) for run in runs)


def audit_run(client: Any, run: Any, trial: Any) -> int:
    """Check one MLflow run against its trial, and return the number of its metric points."""
    name = run.info.run_name
    state = database.STATES[trial.state]
    assert (run.info.status, run.data.tags["state"]) == (MLFLOW_STATUSES[state], state), name
    assert run.data.tags.get("reason") == trial.user_attrs.get("reason"), name
    for key, value in trial.user_attrs.get("metrics", {}).items():
        assert run.data.metrics[f"dev_{key}"] == value, name
    last_epoch = int(run.data.metrics.get("epoch", 0))
    assert last_epoch >= (trial.last_step or 0), f"{name} lacks epochs"
    points = 0
    for key in run.data.metrics:  # each is logged once in all, or once for every epoch
        steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, key))
        assert steps in ([0], list(range(1, last_epoch + 1))), f"{name} has {key} at {steps}"
        points += len(steps)
    return points


def alive(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    """Return the processes that still run."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def wait_for_end(processes: Sequence[psutil.Process]) -> None:
    """Wait for processes to end. Ray's agents outlive a killed driver by a minute, in which they try to report it."""
    deadline = monotonic() + 120
    while alive(processes):
        assert monotonic() < deadline, alive(processes)
        sleep(0.1)


def check_nothing_is_left(trials: int, orphans: Sequence[psutil.Process]) -> None:
    """Check that the kills have left no extra or open run, no checkpoint and no process."""
    client, experiment = connect()
    statuses = [run.info.status for run in client.search_runs([experiment])]
    assert len(statuses) == trials + 1, "there must be a run for each trial, and one for the study"
    assert "RUNNING" not in statuses
    assert not list(home().glob("runs/*/checkpoint.pt"))
    wait_for_end(orphans)


def epochs_stored() -> int:
    """Return the number of epochs that all jobs of the home have finished."""
    return sum(path.read_text().count('"number"') for path in home().glob("runs/*/history.json"))


def use_home(folder: Path, corpus: Path) -> None:
    """Make `folder` the home of later commands, with a copy of the prepared corpus."""
    shutil.copytree(corpus, folder / "corpora" / corpus.name)
    os.environ["COHLAB_HOME"] = str(folder)


def start_up_seconds(keys: Sequence[str], corpus: Path) -> float:
    """Return the driver's CPU time until a first epoch is stored, in a search that is thrown away."""
    with TemporaryDirectory() as folder:
        use_home(Path(folder), corpus)
        driver = Driver(keys, Path(folder))
        driver.until(epochs_stored)
        seconds = driver.cpu_seconds
        driver.process.send_signal(signal.SIGINT)
        driver.process.wait()
    return seconds


def wait_for_moment(driver: Driver, phase: str, random: Random, trials: int, start_up: float) -> bool:
    """Wait for a random moment in this phase of the search. Return False if the search ends first."""
    if phase == "start":
        moment = random.uniform(0, start_up)
        return driver.until(lambda: driver.cpu_seconds > moment or driver.ended > 0)
    if phase == "trials":
        epochs = epochs_stored() + random.randint(1, 2 * EPOCHS)
        is_running = driver.until(lambda: epochs_stored() >= epochs or driver.ended == trials)
        delay = random.uniform(0, 0.1)
    else:
        is_running = driver.until(lambda: driver.ended == trials)
        delay = random.uniform(0, 4)
    if not is_running:
        return False
    moment = driver.cpu_seconds + delay
    return driver.until(lambda: driver.cpu_seconds > moment)


def phases_of(kills: int) -> list[str]:
    """Return the phase that each kill aims at: 15% at the start, 15% at the end, and the others among the trials."""
    at_each_end = max(1, kills * 3 // 20)
    return ["start"] * at_each_end + ["trials"] * (kills - 2 * at_each_end) + ["end"] * at_each_end


def stage_reached(finished_trials: int, trials: int) -> str:
    """Name the stage that a kill really fell in."""
    if finished_trials == trials:
        return "the final scoring"
    return "trials" if epochs_stored() else "start-up"


def main() -> None:
    """Kill and restart one search many times, let it finish, and audit what it stored."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = Random(arguments.seed)
    keys = [*SEARCH, f"trials={arguments.trials}"]
    folder = Path(mkdtemp(prefix="cohlab-kills-"))
    print(f"Working in {folder}, which stays if a check fails.", flush=True)
    corpus = Path(run_command("prepare", "data=lee")["path"])
    start_up = start_up_seconds(keys, corpus)
    use_home(folder, corpus)

    seen: list[Any] = []
    orphans: list[psutil.Process] = []
    kills_by_stage: Counter[str] = Counter()
    for number, phase in enumerate(phases_of(arguments.kills), 1):
        driver = Driver(keys, folder)
        while not wait_for_moment(driver, phase, random, arguments.trials, start_up):
            print("The search ended before the moment; it is started again.", flush=True)
            driver = Driver(keys, folder)
        with suppress(psutil.NoSuchProcess):
            orphans += driver.process.children(recursive=True)
        cpu_seconds = driver.cpu_seconds
        driver.process.kill()
        driver.process.wait()

        trials = trials_from_copy(folder)
        ended = [trial for trial in trials if trial.state.is_finished()]
        seen += ended
        stage = stage_reached(len(ended), arguments.trials)
        kills_by_stage[stage] += 1
        print(
            f"kill {number} in {stage}, after {cpu_seconds:.1f} s of CPU: {len(ended)} of {len(trials)} ended",
            flush=True,
        )

    result = Driver(keys, folder).result()
    points = audit(STUDY, arguments.trials, seen)
    check_nothing_is_left(arguments.trials, orphans)
    print(f"Kills: {dict(kills_by_stage)}. Trials: {result['trials']}, of {arguments.trials} asked for.")
    print(f"MLflow has one run for each, none RUNNING, and each of {points:,} metric points once.")
    print(f"{len(list(home().glob('runs/*/weights.pt')))} jobs have weights. No process or checkpoint is left.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
