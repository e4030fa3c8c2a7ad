"""Forecast how long jobs will take, from a few timed steps of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from heapq import heapreplace
from math import ceil
from statistics import median
from time import perf_counter

import torch

from cohlab.models.base import GradientConfig
from cohlab.models.parts.devices import seeded
from cohlab.platform.evaluation.tasks import evaluate
from cohlab.platform.execution.resources import Resources
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import GradientLearner, Learner, gradient_learner
from cohlab.platform.training.workers import WorkerGroup

WARM_UP_STEPS, TIMED_STEPS = 2, 8
TIMED_DOCUMENTS = 100
DIRECT_DOCUMENTS = (500, 2500)  # a direct fit is timed at two sizes, since solving costs the same at any
START_SECONDS = 20  # Ray, its workers' imports and the report, as seen on two cores
TRAINER_SECONDS = 25  # to start Ray Train's workers for one job


@dataclass(frozen=True)
class Cost:
    """How long one job takes."""

    epoch: float  # seconds for each
    fixed: float  # seconds to build and evaluate the model
    epochs: int  # at most
    fewest_epochs: int  # with the earliest stop

    @property
    def likely_epochs(self) -> float:
        """The midpoint of the possible numbers of epochs, since timing cannot tell when early stopping will come."""
        return (self.epochs + self.fewest_epochs) / 2

    def seconds(self, epochs: float) -> float:
        """Return the seconds that the job takes if it runs for `epochs`."""
        return self.fixed + self.epoch * min(epochs, self.epochs)


def cost(job: Job, resources: Resources, part: outcomes.Part) -> Cost:
    """Estimate the time for what is left to do of a job. A stored training costs nothing."""
    trained = not outcomes.must_train(job, [part])
    if trained and not outcomes.missing(job, [part]):
        return Cost(0, 0, 0, 0)
    config = job.config
    if isinstance(config, GradientConfig):  # the rate does not affect the time, and a tiny one cannot diverge
        config = replace(config, learning_rate=1e-9)
    measured = _measure(replace(job, seed=0, config=config), resources.for_jobs([job]), part)
    return replace(measured, epoch=0) if trained else measured


@cache
def _measure(job: Job, resources: Resources, part: outcomes.Part) -> Cost:
    """Time a few steps and a small evaluation of a job, and scale them to its corpus."""
    torch.set_num_threads(resources.cpus)
    torch.set_flush_denormal(True)
    partitions = job.partitions()
    group = WorkerGroup(resources.device)
    train, held_out = partitions[0]
    sample = held_out[:: ceil(len(held_out) / TIMED_DOCUMENTS)]

    start = perf_counter()
    model = job.build()
    building_seconds = (perf_counter() - start) * (len(partitions) + 1)
    if model.fitting == "gradient":
        # A cluster's driver may time a GPU job on its CPU, which would only emulate bf16.
        precision = "fp32" if resources.gpus and group.device.type == "cpu" else job.precision
        learner: Learner = gradient_learner(model, train, sample, 0, group, precision)
        with seeded(job.seed, group.device):
            training_seconds = _time_gradient_epoch(learner)
    else:
        learner = Learner(model, train, sample, 0, group)
        training_seconds = _time_direct_fit(learner)
    start = perf_counter()
    learner.validate(job.metric)
    validation_per_document = (perf_counter() - start) / len(sample)
    start = perf_counter()
    evaluate(model, sample, group.device)
    evaluation_per_document = (perf_counter() - start) / len(sample)

    held_out_count = sum(len(documents) for _, documents in partitions)
    validated_count = min(held_out_count, outcomes.EARLY_STOPPING_DOCUMENTS)
    evaluated_count = len(job.test_corpus.split(part)) if part == "test" else held_out_count
    epoch_seconds = (training_seconds * len(partitions) + validation_per_document * validated_count) / job.workers
    fixed_seconds = building_seconds + evaluation_per_document * evaluated_count
    if job.workers > 1:
        fixed_seconds += TRAINER_SECONDS
    fewest_epochs = min(job.epochs, job.patience + 1) if job.patience else job.epochs
    return Cost(epoch_seconds, fixed_seconds, job.epochs, fewest_epochs)


def _time_gradient_epoch(learner: Learner) -> float:
    """Estimate the seconds of one epoch from the median of a few steps."""
    assert isinstance(learner, GradientLearner)
    learner.model.train()
    seconds = []
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        start = perf_counter()
        float(learner.step(step))  # waits for a GPU
        seconds.append(perf_counter() - start)
    return median(seconds[WARM_UP_STEPS:]) * learner.steps_per_epoch


def _time_direct_fit(learner: Learner) -> float:
    """Estimate the seconds of a fit without gradients, by extrapolating from two sizes."""
    train = learner.train
    seconds = []
    for size in DIRECT_DOCUMENTS:
        learner.train = train[:size]
        start = perf_counter()
        learner.epoch(0)
        seconds.append(perf_counter() - start)
    small_size, large_size = DIRECT_DOCUMENTS
    small_seconds, large_seconds = seconds
    per_document = max(0, large_seconds - small_seconds) / (large_size - small_size)
    return large_seconds + per_document * max(0, len(train) - large_size)


def wall_seconds(job_seconds: Sequence[float], slots: int) -> float:
    """Return the wall-clock time of jobs of these lengths, each started as soon as one of `slots` is free."""
    if not any(job_seconds):
        return 0.0
    slot_ends = [0.0] * slots  # a heap
    for seconds in job_seconds:
        heapreplace(slot_ends, slot_ends[0] + seconds)
    return START_SECONDS + max(slot_ends)
