"""Run jobs in processes that keep their GPU from one job to the next.

A Ray task with a GPU gets a new process each time, and pays for its imports and its CUDA context. Tasks cannot reuse a
process either: the next one might be given another GPU than CUDA has started on. An actor keeps both.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray

from cohlab.platform.execution import gpus, growth
from cohlab.platform.execution.gpu_sharing import Sharing
from cohlab.platform.execution.resources import Capacity, Resources
from cohlab.platform.execution.retries import first_line, gave_up
from cohlab.platform.training.job import Job

EndedJob = tuple[Job, Any]  # a job, and what it returned or raised


class _Process:
    """The Ray actor that runs jobs."""

    def ready(self) -> None:
        """Do nothing. The caller learns from the answer that the actor has started."""

    def run(self, work: Callable[[Job], Any], job: Job) -> tuple[Any, float | None, bool]:
        """Return the result of `work`, the largest share of the GPU's memory that it held, and if this has grown."""
        memory = growth.of_this_process()
        return work(job), gpus.peak_share(), memory.is_excessive()

    def release(self) -> None:
        gpus.release()


class _NumberedJob(NamedTuple):
    number: int  # tells equal jobs apart
    job: Job


@dataclass(eq=False)
class _Worker:
    actor: Any
    resources: Resources
    pending_call: Any  # Ray's reference to its start or its job; None while it is idle
    assigned: _NumberedJob | None = None


class WarmWorkers:
    """A pool of GPU actors. A job goes only to one that has started, so none waits for a node that may never come."""

    def __init__(
        self, work: Callable[[Job], Any], jobs: Sequence[Job], resources: Resources, capacity: Capacity
    ) -> None:
        self.work = work
        self.sharing = Sharing(resources, capacity, len(jobs))
        self.queue = deque(_NumberedJob(number, job) for number, job in enumerate(jobs))
        self.workers: list[_Worker] = []
        self.deaths: Counter[int] = Counter()  # by the number of the job
        self.actor_class: Any = ray.remote(_Process)

    @property
    def running(self) -> list[Job]:
        return [worker.assigned.job for worker in self.workers if worker.assigned]

    def advance(self, seconds: float) -> list[EndedJob]:
        """Hand out jobs, wait at most `seconds` for an answer, and return the jobs that have ended."""
        self._schedule()
        worker_of_call = {worker.pending_call: worker for worker in self.workers if worker.pending_call}
        answered, _ = ray.wait(list(worker_of_call), timeout=seconds)
        ended_jobs = []
        for call in answered:
            if ended := self._collect(worker_of_call[call]):
                ended_jobs.append(ended)
        self._schedule()  # so that no GPU idles while the caller deals with an outcome
        return ended_jobs

    def close(self) -> None:
        """End all workers."""
        for worker in list(self.workers):
            self._end(worker)

    def _schedule(self) -> None:
        """Give idle workers a job, end those that are not needed, and start new ones while there is room."""
        resources = self.sharing.resources
        without_job = [worker for worker in self.workers if not worker.assigned]
        for worker in without_job:
            if worker.resources != resources or not self.queue:
                self._end(worker)
            elif not worker.pending_call:
                worker.assigned = self.queue.popleft()
                worker.pending_call = worker.actor.run.remote(self.work, worker.assigned.job)
        same_size = sum(worker.resources == resources for worker in self.workers)
        starting = sum(not worker.assigned for worker in self.workers)
        free_slots = resources.slots(self.sharing.capacity) - same_size
        jobs_without_worker = len(self.queue) - starting
        for _ in range(min(free_slots, jobs_without_worker)):
            options = {"num_cpus": resources.cpus, "num_gpus": resources.gpus, "scheduling_strategy": "DEFAULT"}
            actor = self.actor_class.options(**options).remote()
            self.workers.append(_Worker(actor, resources, actor.ready.remote()))

    def _collect(self, worker: _Worker) -> EndedJob | None:
        """Take a worker's answer. Return None if it has only started, or if its job will be tried again."""
        call, assigned = worker.pending_call, worker.assigned
        worker.pending_call = None
        worker.assigned = None
        try:
            answer = ray.get(call)
        except ray.exceptions.RayTaskError as error:
            answer = error.cause
        except ray.exceptions.RayError as error:
            self._end(worker)
            return self._retry_after_death(assigned, first_line(error))
        if not assigned:
            return None
        worker.actor.release.remote()
        if not isinstance(answer, Exception):
            result, memory_share, has_grown = answer
            if has_grown:
                self._end(worker)
            self.sharing.measured(memory_share)
            return assigned.job, result
        if gpus.spoils_the_process(answer):
            self._end(worker)
        if gpus.lacked_memory(answer) and self.sharing.ran_out(worker.resources):
            self.queue.appendleft(assigned)
            return None
        return assigned.job, answer

    def _retry_after_death(self, assigned: _NumberedJob | None, cause: str) -> EndedJob | None:
        """Queue a dead worker's job again, or return it as failed if it has no restarts left."""
        if assigned is None:
            if not self.queue:
                return None
            # A death at the start counts against the next job, or workers that cannot start would be tried for ever.
            assigned = self.queue.popleft()
        restarts = self.sharing.resources.restarts
        self.deaths[assigned.number] += 1
        if self.deaths[assigned.number] > restarts:
            return assigned.job, gave_up(restarts, cause)
        self.queue.appendleft(assigned)
        return None

    def _end(self, worker: _Worker) -> None:
        self.workers.remove(worker)
        ray.kill(worker.actor)
