"""Give jobs to Ray, which places them on the nodes that have their resources."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import islice
from time import monotonic
from typing import Any, TypeVar

import ray

from cohlab.platform.execution import nodes
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Capacity, Resources
from cohlab.platform.execution.retries import gave_up
from cohlab.platform.execution.session import ray_session
from cohlab.platform.execution.warm import WarmWorkers
from cohlab.platform.training.job import Job

T = TypeVar("T")

POLL_SECONDS = 1.0


def capacity() -> Capacity:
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


class NodeWatch:
    """Ray waits in silence for nodes that have gone, and on a lab's machines nothing replaces them."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self.fitted, self.due = resources, False, 0.0

    def look(self) -> None:
        if on_cluster() and monotonic() >= self.due:
            fits = self.resources.fitting(nodes.running()) > 0
            nodes.tell_of_failed_checks(fatal=not fits)
            if self.fitted and not fits:
                logging.getLogger("cohlab").warning(
                    "The nodes that are left cannot hold a run. Waiting for others; `ray status` shows the cluster."
                )
            self.fitted, self.due = fits, monotonic() + POLL_SECONDS


def _task(work: Callable[..., object], resources: Resources) -> Any:
    alone = resources.workers == 1  # else Ray Train reserves the workers, and the task only waits for them
    remote: Any = ray.remote(
        num_cpus=resources.cpus * alone,
        max_retries=resources.restarts,
        scheduling_strategy="DEFAULT",  # not in the placement group of a trial that calls, which may hold no core
    )
    return remote(lambda job: work(job)).options(name="cohlab-job")


def _result(task: Any, resources: Resources) -> Any:
    """What the task returned, or what it raised."""
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        return error.cause
    except ray.exceptions.RayError as error:
        return gave_up(resources.restarts, str(error).strip().partition("\n")[0])


def place(
    work: Callable[[Job], T], jobs: Sequence[Job], resources: Resources, poll: Callable[[Job], object] = id
) -> Generator[tuple[Job, T | Exception], None, None]:
    """Each job with what `work` returns or raises for it, as they finish. `poll` is called for those that have not."""
    with ray_session():
        if resources.gpus and resources.workers == 1:
            yield from _on_gpus(work, jobs, resources, poll)
            return
        task, queue, node_watch = _task(work, resources), iter(jobs), NodeWatch(resources)
        # Spare tasks keep every core busy while the caller deals with an outcome.
        at_once = slots(resources) * (3 if resources.workers == 1 else 1)
        running: dict[Any, Job] = {}
        try:
            while running := running | {task.remote(job): job for job in islice(queue, at_once - len(running))}:
                node_watch.look()
                ready = ray.wait(list(running), timeout=POLL_SECONDS)[0]
                for job in running.values():
                    poll(job)
                for each in ready:
                    yield running.pop(each), _result(each, resources)
        finally:
            for each in running:
                ray.cancel(each, force=True)


def _on_gpus(
    work: Callable[[Job], T], jobs: Sequence[Job], resources: Resources, poll: Callable[[Job], object]
) -> Generator[tuple[Job, T | Exception], None, None]:
    slots(resources)  # refuses what can never fit, and tells of a wait
    node_watch = NodeWatch(resources)
    with closing(WarmWorkers(work, jobs, resources, capacity())) as workers:
        while workers.queue or workers.running:
            node_watch.look()
            ended = workers.advance(POLL_SECONDS)
            for job in (*workers.running, *(job for job, _ in ended)):
                poll(job)
            yield from ended
