"""Give jobs to Ray, which places them on the nodes that have their resources."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import islice
from time import monotonic
from typing import Any, TypeVar

import ray

from cohlab.platform.execution import growth, nodes
from cohlab.platform.execution.gpu_workers import WarmWorkers
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Capacity, Resources
from cohlab.platform.execution.retries import first_line, gave_up
from cohlab.platform.execution.session import ray_session
from cohlab.platform.training.job import Job

T = TypeVar("T")

POLL_SECONDS = 1.0
TASKS_PER_SLOT = 3  # spare tasks keep every core busy while the caller deals with an outcome
MAX_CALLS = 2**31 - 1  # of one worker, after which Ray replaces it


def capacity() -> Capacity:
    """Return the nodes of the running Ray, and those that it may start."""
    return Capacity(nodes.running(), nodes.largest(), on_cluster())


def slots(resources: Resources) -> int:
    """Return how many jobs to hand to Ray at once. Those that must wait are what makes an autoscaler grow."""
    available = capacity()
    count = resources.slots(available)
    if not resources.fitting(available.running):
        need = f"{resources.workers * resources.gpus:g} GPU" if resources.gpus else f"{resources.workers} worker"
        logging.getLogger("cohlab").info(
            f"Waiting for the autoscaler to start nodes: a run needs {need}(s). "
            "This takes minutes; `ray status` shows how it goes."
        )
    return count


class NodeWatch:
    """Warns when the nodes that could hold a job have gone. Ray would wait in silence, and in a lab none returns."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.job_fitted = False  # at the last look
        self.next_look = 0.0

    def look(self) -> None:
        """Check the cluster's nodes, unless that was done a moment ago."""
        if not on_cluster() or monotonic() < self.next_look:
            return
        job_fits = self.resources.fitting(nodes.running()) > 0
        nodes.tell_of_failed_checks(fatal=not job_fits)
        if self.job_fitted and not job_fits:
            logging.getLogger("cohlab").warning(
                "The nodes that are left cannot hold a run. Waiting for others; `ray status` shows the cluster."
            )
        self.job_fitted = job_fits
        self.next_look = monotonic() + POLL_SECONDS


def _task(work: Callable[..., object], resources: Resources) -> Any:
    """Wrap `work` as a Ray task that reserves the resources of a job."""
    # With several workers Ray Train reserves the cores, and the task only waits for it.
    cpus = resources.cpus if resources.workers == 1 else 0
    remote: Any = ray.remote(
        num_cpus=cpus,
        max_calls=MAX_CALLS,
        max_retries=resources.restarts,
        scheduling_strategy="DEFAULT",  # not in the placement group of a trial that calls, which may hold no core
    )
    return remote(lambda job: _work_and_retire_if_grown(work, job)).options(name="cohlab-job")


def _work_and_retire_if_grown(work: Callable[[Job], T], job: Job) -> T:
    """Run a task. If that leaves its worker grown, have Ray end the worker once it has delivered the result."""
    memory = growth.of_this_process()
    try:
        return work(job)
    finally:
        if memory.is_excessive():  # Ray does so only after `max_calls` tasks, and its count of them is private
            functions: Any = ray._private.worker.global_worker.function_actor_manager
            functions.get_task_counter = lambda function: MAX_CALLS


def _result(task: Any, resources: Resources) -> Any:
    """Return what the task returned, or what it raised."""
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        return error.cause
    except ray.exceptions.RayError as error:
        return gave_up(resources.restarts, first_line(error))


def place(
    work: Callable[[Job], T],
    jobs: Sequence[Job],
    resources: Resources,
    poll: Callable[[Job], object] = lambda job: None,
) -> Generator[tuple[Job, T | Exception], None, None]:
    """Run `work` for each job on Ray, and yield the job with its result or error as it finishes.

    `poll` is called about once a second for each job that has been handed to Ray.
    """
    with ray_session():
        if resources.gpus and resources.workers == 1:
            yield from _on_gpus(work, jobs, resources, poll)
        else:
            yield from _as_tasks(work, jobs, resources, poll)


def _as_tasks(
    work: Callable[[Job], T], jobs: Sequence[Job], resources: Resources, poll: Callable[[Job], object]
) -> Generator[tuple[Job, T | Exception], None, None]:
    """Do as `place` does, with a Ray task for each job."""
    remote_work = _task(work, resources)
    node_watch = NodeWatch(resources)
    most_submitted = slots(resources)
    if resources.workers == 1:
        most_submitted *= TASKS_PER_SLOT
    queue = iter(jobs)
    job_of_task: dict[Any, Job] = {}
    try:
        while True:
            for job in islice(queue, most_submitted - len(job_of_task)):
                job_of_task[remote_work.remote(job)] = job
            if not job_of_task:
                return
            node_watch.look()
            finished, _ = ray.wait(list(job_of_task), timeout=POLL_SECONDS)
            for job in job_of_task.values():
                poll(job)
            for task in finished:
                yield job_of_task.pop(task), _result(task, resources)
    finally:
        for task in job_of_task:
            ray.cancel(task, force=True)


def _on_gpus(
    work: Callable[[Job], T], jobs: Sequence[Job], resources: Resources, poll: Callable[[Job], object]
) -> Generator[tuple[Job, T | Exception], None, None]:
    """Do as `place` does, on workers that keep their GPU from one job to the next."""
    slots(resources)  # raises if no job can ever fit, and logs a wait for the autoscaler
    node_watch = NodeWatch(resources)
    with closing(WarmWorkers(work, jobs, resources, capacity())) as workers:
        while workers.queue or workers.running:
            node_watch.look()
            ended = workers.advance(POLL_SECONDS)
            for job in (*workers.running, *(job for job, _ in ended)):
                poll(job)
            yield from ended
