"""Run jobs where their resources are: in this process, or many at once as Ray tasks."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import torch

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.training import runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.peers import Peers
from cohlab.platform.training.resources import Resources, on_this_machine


@dataclass(frozen=True)
class Outcome:
    """`runs.results(job, part)` is stored for each part that was asked for, unless there is an `error`."""

    job: Job
    history: list[Epoch] = field(default_factory=list)
    error: str | None = None
    reused: bool = False  # nothing was trained


def available() -> dict[str, float]:
    """The CPUs and GPUs that jobs can have. Without RAY_ADDRESS this starts no Ray."""
    if not os.environ.get("RAY_ADDRESS"):
        return on_this_machine()
    import ray

    from cohlab.platform.runtime.cluster import ray_session

    with ray_session():
        largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        return ray.cluster_resources() | {"CPU of a node": largest}


def epochs(job: Job, resources: Resources) -> runs.Epochs:
    """One worker trains in this process; several need a running Ray."""
    torch.set_num_threads(resources.cpus)
    if job.workers == 1:
        return runs.epochs(job, partial(runs.train_here, peers=Peers(resources.device)))
    from cohlab.platform.training.distributed import train_on_workers

    return runs.epochs(job, partial(train_on_workers, resources=resources))


def reason(error: BaseException) -> str:
    text = str(error).strip()
    return text if isinstance(error, Diverged | UserError) else f"{type(error).__name__}: {text}"


def complete(job: Job, resources: Resources, parts: Sequence[runs.Part]) -> Outcome:
    """Train and evaluate; a failure is returned, so that it ends this job alone."""
    trained = runs.is_trained(job)
    try:
        history = list(epochs(job, resources))
        for part in parts:
            runs.results(job, part, resources.device)
    except Exception as error:
        return Outcome(job, runs.history(job), reason(error))
    return Outcome(job, history, reused=trained)


def complete_all(jobs: Sequence[Job], resources: Resources, parts: Sequence[runs.Part]) -> Iterator[Outcome]:
    """Outcomes in the order in which they finish. Ray starts only if some work is not yet stored."""
    stored = [runs.is_trained(job) and all(runs.results_path(job, part).exists() for part in parts) for job in jobs]
    waiting = [job for job, done in zip(jobs, stored, strict=True) if not done]
    yield from (Outcome(job, runs.history(job), reused=True) for job, done in zip(jobs, stored, strict=True) if done)
    if waiting:
        yield from _as_tasks(waiting, resources, parts)


def _as_tasks(jobs: Sequence[Job], resources: Resources, parts: Sequence[runs.Part]) -> Iterator[Outcome]:
    import ray

    from cohlab.platform.runtime.cluster import ray_session

    # Jobs that share their training with an earlier one go last, by when they have nothing to wait for.
    first = {job.key: job for job in reversed(jobs)}
    queue = iter(sorted(jobs, key=lambda job: first[job.key] is not job))
    alone = resources.workers == 1  # else Ray Train reserves the workers, and the task only waits for them
    with ray_session():
        task = ray.remote(complete).options(num_cpus=resources.cpus * alone, num_gpus=resources.gpus * alone)
        # Spare tasks keep every core busy while the caller deals with an outcome.
        at_once = resources.slots(ray.cluster_resources()) * (3 if alone else 1)
        running: dict[Any, Job] = {}
        try:
            while True:
                running |= {task.remote(job, resources, parts): job for job in islice(queue, at_once - len(running))}
                if not running:
                    return
                (ready,), _ = ray.wait(list(running))
                job = running.pop(ready)
                try:
                    yield ray.get(ready)
                except ray.exceptions.RayError as error:
                    yield Outcome(job, runs.history(job), reason(error))
        finally:
            for each in running:
                ray.cancel(each, force=True)
