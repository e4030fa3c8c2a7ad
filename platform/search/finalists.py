"""Guard against the winner's curse: the best trials meet the default again, on seeds and documents that are new."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from statistics import fmean

from cohlab.platform.config.progress import Progress
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.records import TrialRecord
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.study import Study
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

FINALISTS = 3
FOLDS = 3
TINY_DEV = 20  # documents; with fewer, even the trials are scored on folds
SMALL_DEV = 100  # with fewer, the finalists are


def folds_for(job: Job, fewest: int) -> int | None:
    """The job's own folds; or `FOLDS`, if dev has under `fewest` documents and train has more to offer."""
    counts = job.corpus.manifest["documents"]
    helps = counts["dev"] < fewest and counts["train"] >= FOLDS * counts["dev"] and job.can_fold
    return job.folds or (FOLDS if helps else None)


def rematch(job: Job, seeds: int, dev_only: bool) -> list[Job]:
    """What a finalist is judged by: `seeds` trainings. The trial's own is one, unless they move to folds."""
    if dev_only or (folds := folds_for(job, SMALL_DEV)) == job.folds:
        return job.seeded(seeds)
    return replace(job, folds=folds).seeded(ceil(seeds / FOLDS), skipping=1)


@dataclass(frozen=True)
class Finals:
    means: dict[int, float]  # by trial number
    seeds: int
    folds: int | None


def choose(study: Study, ranked: Sequence[TrialRecord], template: Job) -> dict[int, Job]:
    """The best different configurations and the default, by trial number."""
    numbers: dict[Job, int] = {}
    for each in ranked:
        if len(numbers) < (study.settings.finalists or 1) or study.is_default(each):
            numbers.setdefault(replace(template, config=study.space.config(each.params)), each.number)
    return {number: job for job, number in numbers.items()}


def confirm(
    study: Study,
    jobs: dict[int, Job],
    resources: Resources,
    parent: Run,
    retention: WeightRetention,
    progress: Progress,
) -> Finals:
    """A finalist that fails on any seed is out."""
    judged = {number: rematch(job, study.settings.seeds, study.settings.folds == 0) for number, job in jobs.items()}
    numbers = {job: number for number, own in judged.items() for job in own}
    failed = set()
    for job in numbers:
        retention.hold(job)
    with progress("finalists' run") as update:
        for done, outcome in enumerate(run_jobs(list(numbers), resources, ["dev"], holder=retention.holder), 1):
            job = outcome.job
            if job not in jobs.values():  # which have their trials' runs
                parent.child(f"trial {numbers[job]} seed {job.seed}", job).log_outcome(outcome, "dev")
            if outcome.error:
                failed.add(job)
            update(done, len(numbers), f"trial {numbers[job]}, seed {job.seed}")
    means = {
        number: fmean(outcomes.results(job, "dev").value(job.metric) for job in own)
        for number, own in judged.items()
        if not failed.intersection(own)
    }
    return Finals(means, len(numbers) // len(jobs), next(iter(numbers)).folds)
