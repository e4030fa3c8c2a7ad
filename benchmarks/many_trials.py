"""Does the driver slow down or swell over 1,000 trivial trials? The last hundred are set against the first.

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
from typing import Any

import psutil

from cohlab.models.loading.registry import model_type
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import Study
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


@dataclass(frozen=True)
class Mark:
    wall: float
    cpu: float
    tracker_cpu: float  # of the thread that writes to MLflow
    mebibytes: float
    backlog: int

    @classmethod
    def now(cls) -> "Mark":
        own = psutil.Process()
        writers = {each.native_id for each in threading.enumerate() if each.name == "outbox"}
        writing = sum(each.user_time + each.system_time for each in own.threads() if each.id in writers)
        backlog = len(list(home().glob("outbox/*/[0-9]*")))
        return cls(perf_counter(), process_time(), writing, own.memory_info().rss / 2**20, backlog)

    def each_since(self, start: "Mark", count: int) -> list[float]:
        """Milliseconds of wall time, of CPU, and of CPU in the tracker."""
        return [1000 * (getattr(self, key) - getattr(start, key)) / count for key in ("wall", "cpu", "tracker_cpu")]


def run_study(corpus: Path, epochs: int, watch: Any, **settings: Any) -> dict[str, int]:
    space = Space.build(model_type("cbow").config_type(), "tau", SPACE, TRIVIAL | {"epochs": epochs})
    job = Job("cbow", space.config(space.default()), corpus, "tau")
    search = Search(job, space, SearchSettings(**settings))
    with (
        Tracker.session() as tracker,
        Study.open(search, Resources(), tracker, lambda unit: nullcontext(watch)) as study,
    ):
        study.run_trials()
        return study.history.counts()


def trial_costs(corpus: Path, trials: int) -> None:
    window, warm, marks = trials // 10, 10, {}  # the first trials wait for the actors to start

    def watch(ended: int, total: int | None, detail: str) -> None:
        if ended not in marks and ended % window == warm % window:
            marks[ended] = Mark.now()
            if ended > warm:
                wall, cpu, tracker = marks[ended].each_since(marks[ended - window], window)
                mark = marks[ended]
                print(
                    f"{ended:6} {wall:9.0f} {cpu:8.0f} {tracker:12.0f} {mark.mebibytes:6.0f} {mark.backlog:8}",
                    flush=True,
                )

    print("trials   wall ms   CPU ms   in tracker    MiB  backlog")
    counts = run_study(corpus, 2, watch, trials=trials + warm, grace=1)
    first, last = (marks[end].each_since(marks[end - window], window) for end in (warm + window, warm + trials))
    memory = marks[warm + trials].mebibytes / marks[warm + window].mebibytes
    print(f"{counts}; {len(list(home().glob('runs/*/weights.pt')))} runs have weights")
    print(f"Growth (target 2x): wall {last[0] / first[0]:.2f}x, CPU {last[1] / first[1]:.2f}x, memory {memory:.2f}x")


def epoch_cost(corpus: Path) -> None:
    marks: list[Mark] = []
    reports = 0

    def watch(ended: int, total: int | None, detail: str) -> None:
        nonlocal reports
        reports += 1
        if reports in (LONG_EPOCHS // 2, LONG_EPOCHS * 5 // 2):
            marks.append(Mark.now())

    run_study(corpus, LONG_EPOCHS, watch, trials=3, pruner="none")
    wall, cpu, tracker = marks[1].each_since(marks[0], 2 * LONG_EPOCHS)
    backlog = marks[1].backlog - marks[0].backlog
    print(f"An epoch's report: wall {wall:.0f} ms, CPU {cpu:.1f} ms, {tracker:.1f} in the tracker; backlog {backlog:+}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="a multiple of 10, from 200")
    gc.set_threshold(50_000)  # as the commands do
    trials = parser.parse_args().trials
    corpus = prepare(DataConfig()).corpus.path
    with TemporaryDirectory() as folder:
        os.environ["COHLAB_HOME"] = folder
        with ray_session():
            trial_costs(corpus, trials)
            epoch_cost(corpus)


if __name__ == "__main__":
    main()
