"""Kill a real search at seeded random moments, and check that it ends with exactly the trials that were asked for.

Only the driver gets the SIGKILL, and the next one starts at once, beside whatever the last has left running.
Moments are drawn in epochs and in the driver's CPU time, so that they spread alike on a fast and a slow machine.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from time import monotonic, sleep
from typing import Any

import psutil
from commands import timed

from cohlab.platform.search import database
from cohlab.platform.store.storage import home

EPOCHS = 8
SEARCH = ["model=cbow", "data=lee", f"epochs={EPOCHS}", "model.patience=0", "model.batch_size=64", "study=killed"]
TRIALS_ALONE = ["finalists=1", "gain=false"]  # so that `audit` finds one run for each trial and no other
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class Driver:
    """`tune` in a process group of its own, as a shell starts it."""

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        self.out, self.err = folder / "stdout", folder / "stderr"
        line = [sys.executable, "-m", "platform.tune", *words, *TRIALS_ALONE, "format=json"]
        environment = os.environ | {"COHLAB_CHECKPOINT_SECONDS": "0"}
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job passes on that it ignores it
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = psutil.Popen(
                line, stdout=out, stderr=err, env=environment, start_new_session=True, preexec_fn=heed
            )

    @property
    def log(self) -> str:
        return self.err.read_text()

    @property
    def ended(self) -> int:
        """Trials, by its own account."""
        return max(map(int, re.findall(r"(?:^trial|goes on:) (\d+)", self.log, re.MULTILINE)), default=0)

    @property
    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def until(self, condition: Callable[[], object]) -> bool:
        """False if the command succeeds first."""
        while self.process.poll() is None:
            if condition():
                return True
            sleep(0.1)
        assert self.process.returncode == 0, self.log
        return False

    def result(self) -> dict[str, Any]:
        assert self.process.wait() == 0, self.log
        return json.loads(self.out.read_text())


def stored_trials(name: str) -> list[Any]:
    with database.reading(name) as found:
        return [trial for study, _ in found for trial in study.trials]


def finished(name: str) -> list[Any]:
    return [each for each in stored_trials(name) if each.state.is_finished()]


def audit(name: str, count: int, seen: Sequence[Any]) -> int:
    """Check Optuna and MLflow against each other, and against the trials that were `seen` finished on the way.

    Returns the number of metric points checked.
    """
    from cohlab.platform.tracking.client import connect

    trials, (client, experiment) = stored_trials(name), connect()
    assert [each.number for each in trials if each.state.is_finished()] == list(range(count)), "not the trials asked"
    assert len(trials) == count, "a trial is left open"
    assert all(each == trials[each.number] for each in seen), "a finished trial was lost or repeated"
    (parent,) = client.search_runs([experiment], f"run_name = '{name}'")
    children = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert sorted(each.info.run_name for each in children) == sorted(f"trial {n}" for n in range(count)), "duplicates"
    assert (parent.info.status, parent.data.tags.get("reason")) == ("FINISHED", None)
    points = 0
    for run in children:
        trial = trials[int(run.info.run_name.split()[1])]
        state = database.STATES[trial.state]
        assert (run.info.status, run.data.tags["state"]) == (STATUSES[state], state), run.info.run_name
        assert run.data.tags.get("reason") == trial.user_attrs.get("reason"), run.info.run_name
        for key, value in trial.user_attrs.get("metrics", {}).items():
            assert run.data.metrics[f"dev_{key}"] == value, run.info.run_name
        last = int(run.data.metrics.get("epoch", 0))
        assert last >= (trial.last_step or 0), f"{run.info.run_name} lacks epochs"
        for key in run.data.metrics:
            steps = sorted(each.step for each in client.get_metric_history(run.info.run_id, key))
            assert steps in ([0], list(range(1, last + 1))), f"{run.info.run_name} has {key} at {steps}"
            points += len(steps)
    return points


def epochs_stored() -> int:
    return sum(path.read_text().count('"number"') for path in home().glob("runs/*/history.json"))


def use_home(folder: str, corpus: Path) -> None:
    shutil.copytree(corpus, Path(folder, "corpora", corpus.name))
    os.environ["COHLAB_HOME"] = folder


def start_up_seconds(words: Sequence[str], corpus: Path) -> float:
    """The driver's CPU time until a first epoch is stored, in a search that is thrown away."""
    with TemporaryDirectory() as folder:
        use_home(folder, corpus)
        driver = Driver(words, Path(folder))
        driver.until(epochs_stored)
        seconds = driver.cpu
        driver.process.send_signal(signal.SIGINT)
        driver.process.wait()
    return seconds


def wait_for_moment(driver: Driver, phase: str, draw: random.Random, trials: int, start_up: float) -> bool:
    if phase == "start":
        seconds = draw.uniform(0, start_up)
        return driver.until(lambda: driver.cpu > seconds or driver.ended > 0)
    if phase == "trials":
        goal = epochs_stored() + draw.randint(1, 2 * EPOCHS)
        reached = driver.until(lambda: epochs_stored() >= goal or driver.ended == trials)
        longer = draw.uniform(0, 0.1)
    else:
        reached, longer = driver.until(lambda: driver.ended == trials), draw.uniform(0, 4)
    seconds = driver.cpu + longer if reached else 0
    return reached and driver.until(lambda: driver.cpu > seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draw, words = random.Random(arguments.seed), [*SEARCH, f"trials={arguments.trials}"]
    edge = max(1, arguments.kills * 3 // 20)
    phases = ["start"] * edge + ["trials"] * (arguments.kills - 2 * edge) + ["end"] * edge
    folder = mkdtemp(prefix="cohlab-kills-")
    print(f"Working in {folder}, which stays if a check fails.", flush=True)
    corpus = Path(timed("prepare", "data=lee")[1]["path"])
    start_up = start_up_seconds(words, corpus)
    use_home(folder, corpus)
    seen: list[Any] = []
    orphans: list[psutil.Process] = []
    found: Counter[str] = Counter()
    for number, phase in enumerate(phases, 1):
        while not wait_for_moment(driver := Driver(words, Path(folder)), phase, draw, arguments.trials, start_up):
            print("The search ended before the moment; it is started again.", flush=True)
        with suppress(psutil.NoSuchProcess):
            orphans += driver.process.children(recursive=True)
        cpu = driver.cpu
        driver.process.kill()
        driver.process.wait()
        # A copy is read: opening the database would mend what the next driver has to cope with.
        done = _copied_trials(Path(folder))
        ended = [each for each in done if each.state.is_finished()]
        seen += ended
        where = "the final scoring" if len(ended) == arguments.trials else "trials" if epochs_stored() else "start-up"
        found[where] += 1
        print(
            f"kill {number} in {where}, after {cpu:.1f} s of CPU: {len(ended)} of {len(done)} ended",
            flush=True,
        )
    result = Driver(words, Path(folder)).result()
    points = audit("killed", arguments.trials, seen)
    _check_nothing_is_left(arguments.trials, orphans)
    print(f"Kills: {dict(found)}. Trials: {result['trials']}, of {arguments.trials} asked for.")
    print(f"MLflow has one run for each, none RUNNING, and each of {points:,} metric points once.")
    print(f"{len(list(home().glob('runs/*/weights.pt')))} runs have weights. No process or checkpoint is left.")
    shutil.rmtree(folder)


def _copied_trials(folder: Path) -> list[Any]:
    with TemporaryDirectory() as copy:
        if (folder / "studies").exists():
            shutil.copytree(folder / "studies", Path(copy, "studies"))
        os.environ["COHLAB_HOME"] = copy
        try:
            return stored_trials("killed")
        finally:
            os.environ["COHLAB_HOME"] = str(folder)


def alive(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    found = []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            found += [each] if each.is_running() and each.status() != psutil.STATUS_ZOMBIE else []
    return found


def wait_for_end(processes: Sequence[psutil.Process]) -> None:
    """Ray's agents outlive a killed driver by a minute, in which they try to report it."""
    deadline = monotonic() + 120
    while alive(processes):
        assert monotonic() < deadline, alive(processes)
        sleep(0.1)


def _check_nothing_is_left(trials: int, orphans: Sequence[psutil.Process]) -> None:
    from cohlab.platform.tracking.client import connect

    client, experiment = connect()
    statuses = [each.info.status for each in client.search_runs([experiment])]
    assert (len(statuses), statuses.count("RUNNING")) == (trials + 1, 0)
    assert not list(home().glob("runs/*/checkpoint.pt"))
    wait_for_end(orphans)


if __name__ == "__main__":
    main()
