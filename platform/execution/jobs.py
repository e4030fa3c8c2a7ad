"""Run jobs, here or on Ray. Ray is imported only if some work is not yet stored, and cannot be done here."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial

from cohlab.platform.evaluation.tasks import Diverged
from cohlab.platform.execution.job_output import tell_of_output
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import ray_session
from cohlab.platform.execution.worker import Parts, run_job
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
    """Run the jobs that are not yet stored, and yield every job's outcome as it finishes.

    A job's failure is part of its outcome; only a failure of the storage is raised. With `weights`, a job whose weights
    were removed is trained again. `holder` names who keeps the weights from being pruned. `watch` sees every epoch.
    """
    epochs_reported: Counter[Job] = Counter()

    def report_new_epochs(job: Job) -> None:
        if watch is None:
            return
        for epoch in outcomes.history(job)[epochs_reported[job] :]:
            epochs_reported[job] += 1
            watch(job, epoch)

    waiting = []
    for job in jobs:
        repair(job)
        needs_training = outcomes.must_train(job, parts, weights)
        if holder and (needs_training or outcomes.is_trained(job)):
            inventory.hold(job.folder, holder)
        if needs_training or outcomes.missing(job, parts):
            waiting.append(job)
        else:
            report_new_epochs(job)
            yield Outcome(job, outcomes.history(job), reused=True)
    if not waiting:
        return
    train_bases([job for job in waiting if not outcomes.is_trained(job)], resources)
    # Jobs that share their training with an earlier one go last, by when they have nothing to wait for.
    first_with_key = {job.key: job for job in reversed(waiting)}
    waiting.sort(key=lambda job: first_with_key[job.key] is not job)
    resources = resources.for_jobs(waiting)
    work = partial(_work, resources, parts, weights)
    if len(jobs) == 1 and not on_cluster() and not resources.bars_driver:
        ended_jobs = _run_here(partial(work, after_epoch=report_new_epochs), jobs[0])
    else:
        from cohlab.platform.execution.placement import place

        ended_jobs = place(work, waiting, resources, report_new_epochs)
    with closing(ended_jobs):
        for job, result in ended_jobs:  # a result is whether the job was trained, or else its error
            if isinstance(result, StorageFailed):
                raise result
            failure = result if isinstance(result, Exception) else None
            if failure:
                tell_of_output(job, f"A job of {job.model} with seed {job.seed}")
            yield Outcome(job, outcomes.history(job), failure, reused=not result)


def _work(
    resources: Resources, parts: Parts, weights: bool, job: Job, after_epoch: Callable[[Job], object] | None = None
) -> bool:
    """Carry out one job, and return whether that took training."""
    with naming_a_broken_disk(), closing(run_job(job, resources, parts, weights)) as epochs:
        needs_training = outcomes.must_train(job, parts, weights)
        for _ in epochs:
            if after_epoch:
                after_epoch(job)
    return needs_training


def _run_here(work: Callable[[Job], bool], job: Job) -> Generator[tuple[Job, bool | Exception], None, None]:
    """Run one job in this process, and yield it with its result or error, as `place` does."""
    needs_ray = job.workers > 1 and not outcomes.is_trained(job)
    with ray_session() if needs_ray else nullcontext():
        try:
            result: bool | Exception = work(job)
        except Exception as error:
            result = error
    yield job, result


def train_bases(jobs: Sequence[Job], resources: Resources) -> None:
    """Train and keep the models that these jobs build on. Call it before the jobs take the resources."""
    for base in dict.fromkeys(job.base for job in jobs if job.base):
        if not outcomes.is_trained(base):
            logging.getLogger("cohlab").info(f"Training the base model, {base.model}")
        (outcome,) = run_jobs([base], resources.with_workers(base.workers), (), weights=True)
        if isinstance(outcome.failure, Diverged):
            raise RunFailed(f"The base model, {base.model}, diverged: {outcome.error}.") from outcome.failure
        if outcome.failure:
            raise outcome.failure
