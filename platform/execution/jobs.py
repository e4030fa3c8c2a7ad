"""The one way to run jobs. Ray is imported only if some work is not yet stored, and cannot be done here."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial

from cohlab.platform.evaluation.scoring import Diverged
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.execution.worker import Parts, carry_out
from cohlab.platform.store.failure import RunFailed, StorageFailed, naming_a_broken_disk
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.outcomes import Outcome
from cohlab.platform.training.repair import repair

Watch = Callable[[Job, Epoch], None]


def run_jobs(
    jobs: Sequence[Job],
    resources: Resources,
    parts: Parts,
    *,
    weights: bool = False,
    holder: str | None = inventory.USER,
    watch: Watch | None = None,
) -> Iterator[Outcome]:
    """Outcomes in the order in which they finish. A failure ends its job alone; that of the storage is raised.

    `weights` trains again a job that has only its results left, and `holder` keeps them. `watch` sees every epoch.
    """
    seen: Counter[Job] = Counter()

    def poll(job: Job) -> None:
        for epoch in outcomes.history(job)[seen[job] :] if watch else ():
            seen[job] += 1
            assert watch
            watch(job, epoch)

    waiting = []
    for job in jobs:
        repair(job)
        trains = outcomes.must_train(job, parts, weights)
        if holder and (trains or outcomes.is_trained(job)):
            inventory.hold(job.folder, holder)
        if trains or outcomes.missing(job, parts):
            waiting.append(job)
        else:
            poll(job)
            yield Outcome(job, outcomes.history(job), reused=True)
    if not waiting:
        return
    train_bases([job for job in waiting if not outcomes.is_trained(job)], resources)
    # Jobs that share their training with an earlier one go last, by when they have nothing to wait for.
    first = {job.key: job for job in reversed(waiting)}
    waiting.sort(key=lambda job: first[job.key] is not job)
    work = partial(_work, resources, parts, weights)
    if len(jobs) == 1 and not on_cluster():
        ended = _here(partial(work, after_epoch=poll), jobs[0])
    else:
        from cohlab.platform.execution.placing import place

        ended = place(work, waiting, resources, poll)
    with closing(ended):
        for job, trained in ended:
            if isinstance(trained, StorageFailed):
                raise trained
            failure = trained if isinstance(trained, Exception) else None
            yield Outcome(job, outcomes.history(job), failure, reused=not trained)


def _work(
    resources: Resources, parts: Parts, weights: bool, job: Job, after_epoch: Callable[[Job], object] = id
) -> bool:
    """Returns whether it trained."""
    with naming_a_broken_disk(), closing(carry_out(job, resources, parts, weights)) as epochs:
        trains = outcomes.must_train(job, parts, weights)
        for _ in epochs:
            after_epoch(job)
    return trains


def _here(work: Callable[[Job], bool], job: Job) -> Generator[tuple[Job, bool | Exception], None, None]:
    with ray_session() if job.workers > 1 and not outcomes.is_trained(job) else nullcontext():
        try:
            ended: bool | Exception = work(job)
        except Exception as error:
            ended = error
    yield job, ended


def train_bases(jobs: Sequence[Job], resources: Resources) -> None:
    """Before these jobs take the resources: train the models that they build on, and keep them."""
    for base in dict.fromkeys(job.base for job in jobs if job.base):
        if not outcomes.is_trained(base):
            logging.getLogger("cohlab").info(f"Training the base model, {base.model}")
        (outcome,) = run_jobs([base], resources.with_workers(base.workers), (), weights=True)
        if isinstance(outcome.failure, Diverged):
            raise RunFailed(f"The base model, {base.model}, diverged: {outcome.error}.") from outcome.failure
        if outcome.failure:
            raise outcome.failure
