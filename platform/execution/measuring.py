"""Measure what a trained job costs, on the kind of device that it trains on."""

from dataclasses import replace
from functools import partial

import torch

from cohlab.platform.execution.placement import place
from cohlab.platform.execution.resources import Resources
from cohlab.platform.training import costs
from cohlab.platform.training.job import Job


def measure_cost(job: Job, cost: str, resources: Resources) -> float:
    """Return the `cost` of a job, from the process that ran it with these resources."""
    if not costs.is_timed(cost):
        return costs.measure(job, cost, torch.device("cpu"))
    resources = resources.for_jobs([job])
    if not resources.gpus or resources.workers == 1:
        return _measure_here(cost, resources, job)
    # The workers held the GPUs, and this process has none, so the timing is placed as a job of its own.
    ((_, result),) = place(partial(_measure_here, cost, resources), [job], replace(resources, workers=1))
    if isinstance(result, Exception):
        raise result
    return result


def _measure_here(cost: str, resources: Resources, job: Job) -> float:
    return costs.measure(job, cost, resources.claim())
