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
from cohlab.platform.evaluation.scoring import evaluate
from cohlab.platform.execution.resources import Resources
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

WARM_UP_STEPS, TIMED_STEPS = 2, 8
TIMED_DOCUMENTS = 100
DIRECT_DOCUMENTS = (500, 2500)  # a direct fit is timed at two sizes, since solving costs the same at any
START_SECONDS = 20  # Ray, its workers' imports and the report, as seen on two cores
TRAINER_SECONDS = 25  # to start Ray Train's workers for one job


@dataclass(frozen=True)
class Cost:
    """Seconds of one job."""

    epoch: float
    fixed: float
    epochs: int
    fewest_epochs: int  # with the earliest stop

    @property
    def likely_epochs(self) -> float:
        """When a run will stop cannot be timed, so this is the middle of the possible."""
        return (self.epochs + self.fewest_epochs) / 2

    def seconds(self, epochs: float) -> float:
        return self.fixed + self.epoch * min(epochs, self.epochs)


def cost(job: Job, resources: Resources, part: outcomes.Part) -> Cost:
    """Of what is still to do: a stored training costs nothing."""
    trained = not outcomes.must_train(job, [part])
    if trained and not outcomes.missing(job, [part]):
        return Cost(0, 0, 0, 0)
    config = job.config
    if isinstance(config, GradientConfig):  # the rate costs nothing, and timing must not diverge
        config = replace(config, learning_rate=1e-9)
    timed = _timed(replace(job, seed=0, config=config), resources, part)
    return replace(timed, epoch=0) if trained else timed


@cache
def _timed(job: Job, resources: Resources, part: outcomes.Part) -> Cost:
    torch.set_num_threads(resources.cpus)
    torch.set_flush_denormal(True)
    partitions, group = job.partitions(), WorkerGroup(resources.device)
    train, held_out = partitions[0]
    sample = held_out[:: ceil(len(held_out) / TIMED_DOCUMENTS)]
    start = perf_counter()
    model = job.build()
    building = (perf_counter() - start) * (len(partitions) + 1)
    if model.fitting == "gradient":
        stands_in = resources.gpus and group.device.type == "cpu"  # a cluster's driver, which may only emulate bf16
        learner: Learner = GradientLearner(model, train, sample, 0, group, "fp32" if stands_in else job.precision)
        training = _gradient_epoch(learner)
    else:
        learner = Learner(model, train, sample, 0, group)
        training = _direct_fit(learner)
    start = perf_counter()
    learner.validate(job.metric)
    middle = perf_counter()
    evaluate(model, sample, group.device)
    validating, evaluating = (middle - start) / len(sample), (perf_counter() - middle) / len(sample)

    held = sum(len(each) for _, each in partitions)
    epoch = (training * len(partitions) + validating * min(held, outcomes.EARLY_STOPPING_DOCUMENTS)) / job.workers
    fixed = building + evaluating * (len(job.corpus.split(part)) if part == "test" else held)
    patience = job.config.patience if isinstance(job.config, GradientConfig) else 0
    fewest = min(job.epochs, patience + 1) if patience else job.epochs
    return Cost(epoch, fixed + TRAINER_SECONDS * (job.workers > 1), job.epochs, fewest)


def _gradient_epoch(learner: Learner) -> float:
    assert isinstance(learner, GradientLearner)
    learner.model.train()
    seconds = []
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        start = perf_counter()
        float(learner.step(step))  # waits for a GPU
        seconds.append(perf_counter() - start)
    return median(seconds[WARM_UP_STEPS:]) * learner.steps_per_epoch


def _direct_fit(learner: Learner) -> float:
    train, seconds = learner.train, []
    for size in DIRECT_DOCUMENTS:
        learner.train, start = train[:size], perf_counter()
        learner.epoch(0)
        seconds.append(perf_counter() - start)
    small, large = DIRECT_DOCUMENTS
    return seconds[1] + max(0, seconds[1] - seconds[0]) * max(0, len(train) - large) / (large - small)


def wall_seconds(each: Sequence[float], slots: int) -> float:
    """For jobs of these lengths, each started as soon as one of `slots` is free."""
    ends = [0.0] * slots
    for seconds in each:
        heapreplace(ends, ends[0] + seconds)
    return max(ends) + START_SECONDS * any(each)
