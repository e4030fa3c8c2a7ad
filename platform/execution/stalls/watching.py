"""Run the pieces of a job's work under the watchdog."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import torch

from cohlab.models.parts import heartbeat
from cohlab.platform.execution.exits import refusing_exit
from cohlab.platform.execution.stalls.limits import Limits
from cohlab.platform.execution.stalls.notes import note_path
from cohlab.platform.store.storage import storage
from cohlab.platform.training import driver_watch, outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.workers import WorkerGroup

T = TypeVar("T")


def watched(job: Job, task: str, limits: Limits | None, work: Callable[[], T], rank: int = 0) -> T:
    """Return what `work` returns. Raise `Stopped` if it breaks the `limits`, or did in an earlier try at this `task`.

    `work` runs the job's model, so a `sys.exit` in it is a failure of the job, with or without limits.
    """
    with refusing_exit():
        if limits is None:
            return work()
        from cohlab.platform.execution.stalls.watchdog import Watchdog  # it needs psutil, which a bare host may lack

        return Watchdog(job, note_path(job.folder, task), limits, rank).run(work)


def watched_training(job: Job, group: WorkerGroup, limits: Limits | None) -> outcomes.Epochs:
    """Train in this process, and yield each epoch. The caller may take any time between two."""
    with closing(outcomes.train_here(job, group)) as epochs:
        while epoch := watched(job, "training", limits, lambda: next(epochs, None), group.rank):
            yield epoch


def watched_evaluation(job: Job, part: outcomes.Part, device: torch.device, limits: Limits | None) -> None:
    """Store a trained job's results of this part."""
    task = outcomes.results_path(job, part).name.removesuffix(".parquet")  # another decoding may not hang
    watched(job, task, limits, lambda: outcomes.results(job, part, device))


@contextmanager
def watching_the_driver(limits: Limits) -> Iterator[None]:
    """Within the block, also watch a user's model where the driver tries it, to check it and to find its files."""
    from cohlab.platform.execution.stalls.watchdog import Watchdog

    def run_watched(name: str, work: Callable[[], T]) -> T:
        with heartbeat.paused():  # for any watch that this is within
            task = f"rehearsal-{limits.timeout}"  # a stall under a short `time=` says nothing of other limits
            return Watchdog(None, note_path(storage() / "runs" / name, task), limits).run(work)

    token = driver_watch.watch.set(run_watched)
    try:
        yield
    finally:
        driver_watch.watch.reset(token)
