"""Carry out a job in the process that has been given its resources: a Ray task, a trial's actor, or the driver."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from cohlab.platform.execution.job_output import keeping_output
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.stalls.watching import watched_evaluation, watched_training
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.workers import WorkerGroup

Parts = Sequence[outcomes.Part]


@keeping_output
def run_job(job: Job, resources: Resources, parts: Parts = ("dev",), weights: bool = False) -> outcomes.Epochs:
    """Train a job and yield each epoch. Then store the results of `parts`, and the `weights` if asked for.

    One worker trains in this process; several need a running Ray.
    """
    if job.base and outcomes.must_train(job, parts, weights) and not outcomes.is_trained(job.base):
        for _ in run_job(job.base, resources.with_workers(job.base.workers), (), weights=True):
            pass
    resources = resources.for_jobs([job])
    torch.set_num_threads(resources.cpus)
    train = partial(_train_alone, resources=resources)
    if job.workers > 1:
        from cohlab.platform.execution.distributed import train_on_workers

        train = partial(train_on_workers, resources=resources, parts=parts)
    yield from outcomes.epochs(job, train, parts, weights)
    if job.workers > 1 and outcomes.missing(job, parts) and _ray_is_running():
        # The workers held the resources, and this process has none, so the evaluation is placed as a job of its own.
        from cohlab.platform.execution.placement import place

        ((_, failure),) = place(partial(_evaluate, resources, parts), [job], replace(resources, workers=1))
        if failure:
            raise failure
    else:
        _evaluate(resources, parts, job)


def _train_alone(job: Job, resources: Resources) -> outcomes.Epochs:
    group = WorkerGroup(resources.claim(), gpu_share=resources.gpus)
    return watched_training(job, group, resources.limits)


def _ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _evaluate(resources: Resources, parts: Parts, job: Job) -> None:
    torch.set_num_threads(resources.cpus)
    for part in outcomes.missing(job, parts):
        watched_evaluation(job, part, resources.claim(), resources.limits)
