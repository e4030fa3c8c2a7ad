"""`dry_run=true`: the jobs that a command would run, and how long they should take."""

import logging
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any

from cohlab.platform.execution.forecast import cost, wall_seconds
from cohlab.platform.execution.resources import Resources, available
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")


@dataclass(frozen=True, kw_only=True, repr=False)
class DryRunResult(Result):
    """What a dry run returns. Its frame has a row for each job."""

    dry_run: bool = True
    runs: list[dict[str, Any]]  # each holds the fields of a `PlannedJob`
    trainings: int
    seconds: float
    at_most: float


@dataclass(frozen=True)
class PlannedJob:
    """One job of a plan, with its forecast."""

    name: str
    seed: int
    trains: bool  # False if it reuses a stored training, or that of an earlier job of the plan
    seconds: float
    at_most: float  # seconds if it does not stop early


class Plan:
    """A list of jobs that are timed but not run. A command adds the very jobs that it would run."""

    def __init__(self, resources: Resources) -> None:
        logger.info("Timing a few steps of each configuration")
        self._resources = resources
        self._jobs: list[PlannedJob] = []
        self._keys: set[str] = set()
        self._added: list[Job] = []

    def would_train(self, job: Job, part: outcomes.Part) -> bool:
        """Return whether scoring the job on `part` takes a training that is neither stored nor planned."""
        return job.key not in self._keys and outcomes.must_train(job, [part])

    def add(
        self,
        name: str,
        job: Job,
        part: outcomes.Part,
        chance_of_pruning: float = 0,
        pruned_after: int = 0,
        is_stand_in: bool = False,
    ) -> None:
        """Add a job that is scored on `part`, and before it any base model that it needs.

        If it is pruned, that is after `pruned_after` epochs. A stand-in takes the place of a job that is not known yet,
        so it shares no training with the other jobs of the plan.
        """
        trains = outcomes.must_train(job, [part]) if is_stand_in else self.would_train(job, part)
        if trains and job.base and job.base.key not in self._keys and not outcomes.is_trained(job.base):
            self.add(f"{name}: its base, {job.base.model}", job.base, "dev")
        self._keys.add(job.key)
        self._added.append(job)

        job_cost = cost(job, self._resources, part)
        if not trains:
            job_cost = replace(job_cost, epoch=0)
        seconds_if_pruned = job_cost.seconds(pruned_after)
        seconds_otherwise = job_cost.seconds(job_cost.likely_epochs)
        seconds = chance_of_pruning * seconds_if_pruned + (1 - chance_of_pruning) * seconds_otherwise
        self._jobs.append(PlannedJob(name, job.seed, trains, seconds, at_most=job_cost.seconds(job_cost.epochs)))

    def result(self, limit: float | None = None, fills_limit: bool = False) -> DryRunResult:
        """Return the jobs and the forecast. `limit` is a budget in seconds, which a search with no other one fills."""
        slots = self._resources.for_jobs(self._added).slots(available())
        seconds = wall_seconds([job.seconds for job in self._jobs], slots)
        at_most = wall_seconds([job.at_most for job in self._jobs], slots)
        if limit:
            seconds = limit if fills_limit else min(seconds, limit)
            at_most = limit if fills_limit else min(at_most, limit)

        trainings = sum(job.trains for job in self._jobs)
        rows = [[job.name, job.seed, "train" if job.trains else "reuse", round(job.seconds)] for job in self._jobs]
        blocks: list[Block] = [
            Section("Jobs", ["job", "seed", "weights", "seconds"], rows),
            f"{len(self._jobs):,} jobs, of which {trainings:,} train, {slots} at a time.",
            f"Forecast: {_duration(seconds)}; {_duration(at_most)} if no job stops early.",
        ]
        records = [asdict(job) for job in self._jobs]
        return DryRunResult(
            runs=records, trainings=trainings, seconds=seconds, at_most=at_most, blocks=blocks, records=records
        )


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
