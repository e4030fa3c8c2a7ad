"""Give jobs to Ray, which places them on the nodes that have their resources."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from time import monotonic
from typing import Any, TypeVar

import ray

from cohlab.platform.runtime import nodes
from cohlab.platform.runtime.cluster import ray_session
from cohlab.platform.runtime.credentials import scrubbed
from cohlab.platform.runtime.failure import RunFailed
from cohlab.platform.runtime.machine import on_cluster
from cohlab.platform.training import runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.resources import Capacity, Resources

T = TypeVar("T")

RETRIES = 5  # of a task whose process or node died; it goes on from its checkpoint
POLL_SECONDS = 1.0


def capacity() -> Capacity:
    """Of the running Ray."""
    return Capacity(nodes.running(), nodes.largest(), on_cluster())


def slots(resources: Resources) -> int:
    """How many jobs to hand to the running Ray at once. Those that must wait are what makes an autoscaler grow."""
    found = capacity()
    count = resources.slots(found)
    if not resources.fitting(found.running):
        need = f"{resources.workers * resources.gpus:g} GPU" if resources.gpus else f"{resources.workers} worker"
        logging.getLogger("cohlab").info(
            f"Waiting for the autoscaler to start nodes: a run needs {need}(s). "
            "This takes minutes; `ray status` shows how it goes."
        )
    return count


class Lookout:
    """Ray waits in silence for nodes that have gone, and on a lab's machines nothing replaces them."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self.fitted, self.due = resources, False, 0.0

    def look(self) -> None:
        if on_cluster() and monotonic() >= self.due:
            fits = self.resources.fitting(nodes.running()) > 0
            if self.fitted and not fits:
                logging.getLogger("cohlab").warning(
                    "The nodes that are left cannot hold a run. Waiting for others; `ray status` shows the cluster."
                )
            self.fitted, self.due = fits, monotonic() + POLL_SECONDS


def _task(work: Callable[..., object], resources: Resources) -> Any:
    alone = resources.workers == 1  # else Ray Train reserves the workers, and the task only waits for them
    remote: Any = ray.remote(
        num_cpus=resources.cpus * alone,
        num_gpus=resources.gpus * alone,
        max_retries=RETRIES,
        scheduling_strategy="DEFAULT",  # not in the placement group of a trial that calls, which may hold no core
    )
    return remote(lambda job: work(job)).options(name="cohlab-job")


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        cause = scrubbed(str(error).strip().partition("\n")[0])
        raise RunFailed(f"The process that ran the job died {RETRIES + 1} times: {cause}") from error


@contextmanager
def _running() -> Iterator[dict[Any, Job]]:
    """A place for tasks, which end with the block."""
    with ray_session():
        running: dict[Any, Job] = {}
        try:
            yield running
        finally:
            for each in running:
                ray.cancel(each, force=True)


def one(work: Callable[[Job], T], job: Job, resources: Resources) -> T:
    return _result(_task(work, resources).remote(job))


def watched(work: Callable[[Job], object], job: Job, resources: Resources) -> Iterator[Epoch]:
    """Have a node do `work`, and yield the job's epochs as they are stored."""
    with _running() as running:
        slots(resources)
        task, seen = _task(work, resources).remote(job), 0
        running[task], lookout = job, Lookout(resources)
        while running:
            lookout.look()
            if ray.wait([task], timeout=POLL_SECONDS)[0]:
                running.clear()
            fresh = runs.history(job)[seen:]
            seen += len(fresh)
            yield from fresh
        _result(task)


def many(
    work: Callable[[Job], T], jobs: Sequence[Job], resources: Resources
) -> Generator[tuple[Job, T | RunFailed], None, None]:
    """Each job with what `work` returns for it, or the failure of its process, in the order in which they finish."""
    with _running() as running:
        task, queue, lookout = _task(work, resources), iter(jobs), Lookout(resources)
        # Spare tasks keep every core busy while the caller deals with an outcome.
        at_once = slots(resources) * (3 if resources.workers == 1 else 1)
        while True:
            running |= {task.remote(job): job for job in islice(queue, at_once - len(running))}
            if not running:
                return
            lookout.look()
            for ready in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
                job = running.pop(ready)
                try:
                    outcome = _result(ready)
                except RunFailed as error:
                    outcome = error
                yield job, outcome
