"""Measure whether the driver slows down or grows over 1,000 trivial trials: the last hundred against the first.

The search is real in all but the training, which is one step on two documents for each of two epochs: TPE over a
conditional space, the median pruner, MLflow on SQLite, and the removal of weights. CPU time is the driver's own, so
it means the same on a busy machine. A second study, of a few long trials, gives the cost of one epoch's report.
"""

import argparse
import gc
import os
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any, NamedTuple

import psutil

from cohlab.models.loading.registry import model_type
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.store.storage import home
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.training.job import Job

TRIVIAL = {"epoch_steps": 1, "batch_size": 2, "patience": 0, "freeze_embeddings": True}
SPACE = {
    "hidden_size": ["4", "8", "16"],
    "layers": ["1", "2"],
    "learning_rate": "tag(log, interval(1e-4, 1e-1))",
    "dropout": {"values": "interval(0, 0.5)", "when": {"layers": "2"}},
}
LONG_EPOCHS = 150
WARM_UP_TRIALS = 10  # the first trials wait for Ray's actors to start


class Cost(NamedTuple):
    """The driver's milliseconds for one trial or epoch."""

    wall: float
    cpu: float
    tracker_cpu: float


@dataclass(frozen=True)
class Snapshot:
    """The driver's clocks, in seconds, and its size at one moment."""

    wall: float
    cpu: float
    tracker_cpu: float  # of the thread that writes to MLflow
    mebibytes: float
    backlog: int  # writes that MLflow has not yet taken

    @classmethod
    def now(cls) -> "Snapshot":
        """Read the clocks and the size of this process."""
        process = psutil.Process()
        writer_ids = {thread.native_id for thread in threading.enumerate() if thread.name == "outbox"}
        tracker_cpu = sum(
            thread.user_time + thread.system_time for thread in process.threads() if thread.id in writer_ids
        )
        backlog = len(list(home().glob("outbox/*/[0-9]*")))
        return cls(perf_counter(), process_time(), tracker_cpu, process.memory_info().rss / 2**20, backlog)

    def cost_since(self, start: "Snapshot", count: int) -> Cost:
        """Return the mean cost of the `count` trials or epochs since `start`."""
        seconds = (self.wall - start.wall, self.cpu - start.cpu, self.tracker_cpu - start.tracker_cpu)
        return Cost(*(1000 * total / count for total in seconds))


def run_study(corpus: Path, epochs: int, watch: Any, **settings: Any) -> dict[str, int]:
    """Run trivial trials, with `watch` in place of the progress display. Return how many ended in each state."""
    space = Space.build(model_type("cbow").config_type(), "tau", SPACE, TRIVIAL | {"epochs": epochs})
    job = Job("cbow", space.config(space.default()), corpus, "tau")
    search = Search(job, space, SearchSettings(**settings))
    with (
        Tracker.session() as tracker,
        StudyGroup.open([search], Resources(), tracker, lambda unit: nullcontext(watch)) as group,
    ):
        group.run_trials()
        return group.only_study().history.counts()


def measure_trials(corpus: Path, trials: int) -> None:
    """Print the cost of a trial in each tenth of a long search, and how it grew from the first tenth to the last."""
    tenth = trials // 10
    snapshots: dict[int, Snapshot] = {}  # by the number of trials since the warm-up

    def watch(ended: int, total: int | None, detail: str) -> None:
        measured = ended - WARM_UP_TRIALS
        if measured % tenth or measured in snapshots:
            return
        now = snapshots[measured] = Snapshot.now()
        if measured > 0:
            cost = now.cost_since(snapshots[measured - tenth], tenth)
            times = f"{cost.wall:9.0f} {cost.cpu:8.0f} {cost.tracker_cpu:12.0f}"
            print(f"{ended:6} {times} {now.mebibytes:6.0f} {now.backlog:8}", flush=True)

    print("trials   wall ms   CPU ms   in tracker    MiB  backlog")
    counts = run_study(corpus, 2, watch, trials=WARM_UP_TRIALS + trials, grace=1)
    first = snapshots[tenth].cost_since(snapshots[0], tenth)
    last = snapshots[trials].cost_since(snapshots[trials - tenth], tenth)
    memory = snapshots[trials].mebibytes / snapshots[tenth].mebibytes
    print(f"{counts}; {len(list(home().glob('runs/*/weights.pt')))} jobs have weights")
    print(
        f"Growth (target 2x): wall {last.wall / first.wall:.2f}x, CPU {last.cpu / first.cpu:.2f}x, memory {memory:.2f}x"
    )


def measure_epochs(corpus: Path) -> None:
    """Print the cost of one epoch's report, from the middle of three long trials."""
    first_report, last_report = LONG_EPOCHS // 2, LONG_EPOCHS * 5 // 2
    snapshots: list[Snapshot] = []
    reports = 0

    def watch(ended: int, total: int | None, detail: str) -> None:
        nonlocal reports
        reports += 1
        if reports in (first_report, last_report):
            snapshots.append(Snapshot.now())

    run_study(corpus, LONG_EPOCHS, watch, trials=3, pruner="none")
    start, end = snapshots
    cost = end.cost_since(start, last_report - first_report)
    print(
        f"An epoch's report: wall {cost.wall:.0f} ms, CPU {cost.cpu:.1f} ms, {cost.tracker_cpu:.1f} in the tracker; "
        f"backlog {end.backlog - start.backlog:+}"
    )


def main() -> None:
    """Run both studies in a temporary home."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="a multiple of 10, from 200")
    gc.set_threshold(50_000)  # as the commands do
    trials = parser.parse_args().trials
    corpus = prepare(DataConfig()).corpus.path
    with TemporaryDirectory() as folder:
        os.environ["COHLAB_HOME"] = folder
        with ray_session():
            measure_trials(corpus, trials)
            measure_epochs(corpus)


if __name__ == "__main__":
    main()
