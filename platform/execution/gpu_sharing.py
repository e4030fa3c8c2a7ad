"""Decide how many jobs share a GPU: more once their memory has been measured, and fewer when it runs out."""

import logging
from dataclasses import replace

from cohlab.platform.execution.resources import Capacity, Resources

MAX_JOBS_PER_GPU = 4  # beyond that they mostly wait for each other's kernels
MEMORY_HEADROOM = 1.5  # a later batch or configuration may need more than the measured ones


def _most_useful_per_gpu(unshared: Resources, capacity: Capacity, jobs: float) -> int:
    """Return the most jobs that may share a GPU without leaving another idle.

    Ray fills one GPU before the next, so there must be enough cores and jobs to fill them all.
    """
    unshared_slots = unshared.slots(capacity)
    jobs_after_measuring = jobs - unshared_slots
    per_gpu = MAX_JOBS_PER_GPU
    while per_gpu > 1:
        shared_slots = replace(unshared, gpus=1 / per_gpu).slots(capacity)
        if per_gpu * unshared_slots <= min(shared_slots, jobs_after_measuring):
            break
        per_gpu //= 2
    return per_gpu


class Sharing:
    """Keeps `resources`, what the next job gets, in line with the GPU memory that earlier jobs needed.

    Only under the default does a job's part of a GPU shrink. With a given `gpus=` it can only grow.
    """

    def __init__(self, resources: Resources, capacity: Capacity, jobs: float) -> None:
        if resources.shares:
            self.max_per_gpu = _most_useful_per_gpu(resources, capacity, jobs)
        else:
            self.max_per_gpu = resources.workers_per_gpu
        self.resources = replace(resources, shares=resources.shares and self.max_per_gpu > 1)
        self.capacity = capacity
        self.peak_share = 0.0  # of a GPU's memory, the most that any job has held

    @property
    def densest(self) -> Resources:
        """The smallest resources that a job may come to get."""
        return replace(self.resources, gpus=1 / self.max_per_gpu) if self.resources.shares else self.resources

    @property
    def is_measuring(self) -> bool:
        """Whether jobs may share a GPU, but none has reported its memory yet."""
        return self.resources.shares and not self.peak_share

    def measured(self, share: float | None) -> None:
        """Record that a job has held this `share` of a GPU's memory."""
        if not self.resources.shares or not share or share <= self.peak_share:
            return
        self.peak_share = share
        per_gpu = self.max_per_gpu
        while per_gpu > 1 and per_gpu * share * MEMORY_HEADROOM > 1:
            per_gpu //= 2  # halves, so that parts of different sizes still fill a GPU
        self._share_among(per_gpu, f"A run takes up to {share:.0%} of a GPU's memory")

    def ran_out(self, job_resources: Resources) -> bool:
        """Record that a job ran out of memory. Return whether to try it again, as it will then get more."""
        if not 0 < job_resources.gpus < 1:
            return False
        self.max_per_gpu = min(self.max_per_gpu, max(1, job_resources.workers_per_gpu // 2))
        per_gpu = min(self.max_per_gpu, self.resources.workers_per_gpu)
        self._share_among(per_gpu, "A run ran out of memory on a shared GPU and is tried again")
        return True

    def _share_among(self, per_gpu: int, reason: str) -> None:
        if self.resources.gpus != 1 / per_gpu:
            self.resources = replace(self.resources, gpus=1 / per_gpu)
            change = f"up to {per_gpu} runs share each" if per_gpu > 1 else "each run gets a whole one"
            logging.getLogger("cohlab").info(f"{reason}, so {change}.")
