"""Run a batch of jobs, of one study or of several, and log each as an MLflow run under its study's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cohlab.platform.config.progress import Update
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Part


class LoggedJob(NamedTuple):
    """A job, the name of its run, and the run under which that goes. With no `parent`, it is not logged."""

    job: Job
    name: str
    parent: Run | None


def run_and_log(logged_jobs: Sequence[LoggedJob], resources: Resources, split: Part, update: Update) -> dict[Job, str]:
    """Run and score the jobs, and return the errors of those that failed. Their studies must hold their weights."""
    by_job = defaultdict(list)  # two studies may have the same job
    for logged in logged_jobs:
        by_job[logged.job].append(logged)
    errors = {}
    for done, outcome in enumerate(run_jobs(list(by_job), resources, [split], holder=None), 1):
        for job, name, parent in by_job[outcome.job]:
            if parent:
                parent.child(name, job).log_outcome(outcome, split)
            update(done, len(by_job), name)
        if outcome.error:
            errors[outcome.job] = outcome.error
    return errors
