"""Run jobs in processes that keep their GPU from one job to the next.

A Ray task with a GPU gets a new process each time, and pays for its imports and its CUDA context. Nor may tasks reuse
one: the next might be given another GPU than CUDA has started on. An actor keeps both its process and its GPU.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray

from cohlab.platform.execution import gpus
from cohlab.platform.execution.resources import Capacity, Resources
from cohlab.platform.execution.retries import gave_up
from cohlab.platform.execution.sharing import Sharing
from cohlab.platform.training.job import Job


class _Process:
    def ready(self) -> None:
        pass

    def run(self, work: Callable[[Job], Any], job: Job) -> tuple[Any, float | None]:
        return work(job), gpus.peak_share()

    def release(self) -> None:
        gpus.release()


class _Turn(NamedTuple):
    number: int
    job: Job


@dataclass(eq=False)
class _Worker:
    actor: Any
    resources: Resources
    awaited: Any  # its start or its job; None while it is idle
    turn: _Turn | None = None


class WarmWorkers:
    """A job goes only to a worker that has started, so none waits for a node that may never come."""

    def __init__(
        self, work: Callable[[Job], Any], jobs: Sequence[Job], resources: Resources, capacity: Capacity
    ) -> None:
        self.work, self.sharing = work, Sharing(resources, capacity, len(jobs))
        self.queue = deque(_Turn(*each) for each in enumerate(jobs))
        self.workers: list[_Worker] = []
        self.deaths: Counter[int] = Counter()
        self.kind: Any = ray.remote(_Process)

    @property
    def running(self) -> list[Job]:
        return [each.turn.job for each in self.workers if each.turn]

    def advance(self, seconds: float) -> list[tuple[Job, Any]]:
        """Wait this long at most. Returns the jobs that have ended, each with what it returned or raised."""
        self._hand_out()
        waiting = {each.awaited: each for each in self.workers if each.awaited}
        ended = [self._hear(waiting[each]) for each in ray.wait(list(waiting), timeout=seconds)[0]]
        self._hand_out()  # before the caller deals with an outcome
        return [each for each in ended if each]

    def _hand_out(self) -> None:
        resources = self.sharing.resources
        for each in [each for each in self.workers if not each.turn]:
            if each.resources != resources or not self.queue:
                self._end(each)
            elif not each.awaited:
                each.turn = self.queue.popleft()
                each.awaited = each.actor.run.remote(self.work, each.turn.job)
        alike = sum(each.resources == resources for each in self.workers)
        starting = sum(not each.turn for each in self.workers)
        for _ in range(min(resources.slots(self.sharing.capacity) - alike, len(self.queue) - starting)):
            options = {"num_cpus": resources.cpus, "num_gpus": resources.gpus, "scheduling_strategy": "DEFAULT"}
            actor = self.kind.options(**options).remote()
            self.workers.append(_Worker(actor, resources, actor.ready.remote()))

    def _hear(self, worker: _Worker) -> tuple[Job, Any] | None:
        awaited, turn, worker.awaited, worker.turn = worker.awaited, worker.turn, None, None
        try:
            answer = ray.get(awaited)
        except ray.exceptions.RayTaskError as error:
            answer = error.cause
        except ray.exceptions.RayError as error:
            self._end(worker)
            return self._died(turn, str(error).strip().partition("\n")[0])
        if not turn:
            return None
        worker.actor.release.remote()
        if not isinstance(answer, Exception):
            self.sharing.measured(answer[1])
            return turn.job, answer[0]
        if gpus.spoils_the_process(answer):
            self._end(worker)
        if gpus.lacked_memory(answer) and self.sharing.ran_out(worker.resources):
            self.queue.appendleft(turn)
            return None
        return turn.job, answer

    def _died(self, turn: _Turn | None, cause: str) -> tuple[Job, Any] | None:
        """A death at the start counts against the next job, or workers that cannot start would be tried for ever."""
        if not turn and not self.queue:
            return None
        turn, restarts = turn or self.queue.popleft(), self.sharing.resources.restarts
        self.deaths[turn.number] += 1
        if self.deaths[turn.number] > restarts:
            return turn.job, gave_up(restarts, cause)
        self.queue.appendleft(turn)
        return None

    def _end(self, worker: _Worker) -> None:
        self.workers.remove(worker)
        ray.kill(worker.actor)

    def close(self) -> None:
        for each in list(self.workers):
            self._end(each)
