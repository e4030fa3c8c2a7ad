"""Run jobs where their resources are: in this process, or on Ray, which is imported only if it is needed."""

import logging
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.runtime.credentials import scrubbed
from cohlab.platform.runtime.failure import RunFailed, StorageFailed, is_out_of_memory, naming_a_broken_disk
from cohlab.platform.runtime.machine import on_cluster
from cohlab.platform.training import inventory, runs
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.peers import Peers
from cohlab.platform.training.resources import Capacity, Resources, on_this_machine

Parts = Sequence[runs.Part]


@dataclass(frozen=True)
class Outcome:
    """`runs.results(job, part)` is stored for each part that was asked for, unless there is an `error`."""

    job: Job
    history: list[Epoch] = field(default_factory=list)
    error: str | None = None
    reused: bool = False  # nothing was trained


def available() -> Capacity:
    """The CPUs and GPUs that jobs can have. A cluster is checked first; without one this starts no Ray."""
    if not on_cluster():
        return on_this_machine()
    from cohlab.platform.runtime.cluster import ray_session
    from cohlab.platform.runtime.nodes import check_cluster
    from cohlab.platform.training.placing import capacity

    with ray_session():
        check_cluster()
        return capacity()


def reason(error: BaseException) -> str:
    text = scrubbed(str(error).strip())
    if is_out_of_memory(error):
        return f"it ran out of memory: {text or type(error).__name__}"
    return text if isinstance(error, Diverged | UserError | RunFailed) else f"{type(error).__name__}: {text}"


def epochs(job: Job, resources: Resources, parts: Parts = ("dev",), weights: bool = False) -> runs.Epochs:
    """Every epoch of the job. After the last, the results of `parts` are stored, and the `weights` if asked for.

    One worker trains in this process; several need a running Ray.
    """
    if job.base and runs.must_train(job, parts, weights) and not runs.is_trained(job.base):
        _finish(job.base, _for(job.base, resources), (), weights=True)
    torch.set_num_threads(resources.cpus)
    train = partial(runs.train_here, peers=Peers(resources.device))
    if job.workers > 1:
        from cohlab.platform.training.distributed import train_on_workers

        train = partial(train_on_workers, resources=resources, parts=parts)
    yield from runs.epochs(job, train, parts, weights)
    if job.workers > 1 and runs.missing(job, parts) and _ray_runs():  # this process has been given no core or GPU
        from cohlab.platform.training import placing

        placing.one(partial(_evaluate, resources=resources, parts=parts), job, replace(resources, workers=1))
    else:
        _evaluate(job, resources, parts)


def _for(job: Job, resources: Resources) -> Resources:
    return replace(resources, workers=job.workers, gpus=1 if resources.gpus and job.workers > 1 else resources.gpus)


def _ray_runs() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _evaluate(job: Job, resources: Resources, parts: Parts) -> None:
    torch.set_num_threads(resources.cpus)
    for part in runs.missing(job, parts):
        runs.results(job, part, resources.device)


def _finish(job: Job, resources: Resources, parts: Parts, weights: bool) -> None:
    deque(epochs(job, resources, parts, weights), 0)


def follow(job: Job, resources: Resources, parts: Parts, weights: bool = True) -> runs.Epochs:
    """As `epochs`, for a driver. On a cluster the work goes to a node that has the resources."""
    if weights:
        inventory.hold(job.folder)
    trains = runs.must_train(job, parts, weights)
    if trains:
        train_bases([job], resources)
    if on_cluster() and (trains or runs.missing(job, parts)):
        from cohlab.platform.training import placing

        yield from placing.watched(partial(_finish, resources=resources, parts=parts, weights=weights), job, resources)
        return
    with ExitStack() as stack:
        if trains and job.workers > 1:
            from cohlab.platform.runtime.cluster import ray_session

            stack.enter_context(ray_session())
        yield from stack.enter_context(closing(epochs(job, resources, parts, weights)))


def train_bases(jobs: Sequence[Job], resources: Resources) -> None:
    """On the driver, before these jobs take the resources: train the models that they build on, and keep them."""
    for base in dict.fromkeys(job.base for job in jobs if job.base):
        inventory.hold(base.folder)
        if not runs.is_trained(base):
            logging.getLogger("cohlab").info(f"Training the base model, {base.model}")
            try:
                deque(follow(base, _for(base, resources), ()), 0)
            except Diverged as error:
                raise RunFailed(f"The base model, {base.model}, diverged: {error}.") from error


def complete(job: Job, resources: Resources, parts: Parts, weights: bool = False) -> Outcome:
    """Train and evaluate. A failure is returned, so that it ends this job alone; that of the storage is raised."""
    try:
        with naming_a_broken_disk():
            trains = runs.must_train(job, parts, weights)
            return Outcome(job, list(epochs(job, resources, parts, weights)), reused=not trains)
    except StorageFailed:
        raise
    except Exception as error:
        return Outcome(job, runs.history(job), reason(error))


def complete_all(
    jobs: Sequence[Job], resources: Resources, parts: Parts, weights: bool = False, holder: str = inventory.USER
) -> Iterator[Outcome]:
    """Outcomes in the order in which they finish. Ray starts only if some work is not yet stored."""
    waiting = []
    for job in jobs:
        if runs.is_trained(job) or runs.must_train(job, parts, weights):
            inventory.hold(job.folder, holder)
        if runs.must_train(job, parts, weights) or runs.missing(job, parts):
            waiting.append(job)
        else:
            yield Outcome(job, runs.history(job), reused=True)
    if not waiting:
        return
    from cohlab.platform.training import placing

    train_bases([job for job in waiting if not runs.is_trained(job)], resources)
    # Jobs that share their training with an earlier one go last, by when they have nothing to wait for.
    first = {job.key: job for job in reversed(waiting)}
    waiting.sort(key=lambda job: first[job.key] is not job)
    work = partial(complete, resources=resources, parts=parts, weights=weights)
    with closing(placing.many(work, waiting, resources)) as outcomes:
        for job, outcome in outcomes:
            if isinstance(outcome, StorageFailed):
                raise outcome
            yield outcome if isinstance(outcome, Outcome) else Outcome(job, runs.history(job), reason(outcome))
