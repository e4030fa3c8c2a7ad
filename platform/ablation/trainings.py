"""The trainings of an ablation: run each job once, however many variants and rounds ask for it, and log it."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from math import inf
from time import time

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.ablation.analysis import VariantResults
from cohlab.platform.config.progress import Update
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.execution.jobs import Watch, run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.store.failure import Stopped
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome


class OutOfTime(BaseException):
    """The limit of `time=` has passed. As an `Exception` it would count as a failure of the job that it interrupts."""


def scored_job(job: Job, part: outcomes.Part) -> Job:
    """Return the job whose scores go in the table, which is usually `job` itself.

    A cross-validation has no single model to score on test. It only finds the number of epochs for one more training,
    on all of train. Until it has run, the most epochs stand in for that number.
    """
    if not job.folds or part != "test":
        return job
    if outcomes.must_train(job, []):
        return job.on_all_of_train(job.epochs)
    return job.on_all_of_train(outcomes.history(job)[-1].best_number)


class Trainings:
    """The jobs of an ablation that have ended, and their results."""

    def __init__(
        self,
        names: Sequence[str],
        variant_runs: Sequence[Run],
        part: outcomes.Part,
        resources: Resources,
        judged_documents: NDArray[np.bool_] | None,
    ) -> None:
        """`judged_documents` says which rows of the split count, if not all do."""
        self._names = names
        self._variant_runs = variant_runs
        self._part = part
        self._resources = resources
        self._judged_documents = judged_documents
        self._outcomes: dict[Job, Outcome] = {}
        self._results: dict[Job, Results | str] = {}  # or the reason why there are none
        self._logged: set[tuple[int, Job]] = set()  # with the index of the variant
        self._trained_keys: set[str] = set()

    @property
    def count(self) -> int:
        """The number of trainings so far. Outcomes that were already stored do not count."""
        return len(self._trained_keys)

    def run(
        self, variant_jobs: Sequence[Sequence[Job]], update: Update, deadline: float = inf, must_end: bool = False
    ) -> list[VariantResults]:
        """Run each variant's jobs in parallel, and return its results.

        Raise `OutOfTime` if there is work left after the `deadline`, in seconds since 1970. Stored outcomes are read
        even then. If the jobs `must_end`, the deadline only shortens the wait for one that hangs.
        """
        resources = self._resources.until(deadline, not must_end) if deadline < inf else self._resources
        stop_at = inf if must_end else deadline
        variants_of: dict[Job, list[int]] = defaultdict(list)  # two variants may have the same job
        for variant, jobs in enumerate(variant_jobs):
            for job in jobs:
                variants_of[job].append(variant)
        new_jobs = [job for job in variants_of if job not in self._outcomes]

        def check_deadline(*_: object) -> None:
            if time() > stop_at and not all(self._is_stored(job) for job in new_jobs):
                raise OutOfTime

        check_deadline()
        for job in variants_of.keys() & self._outcomes.keys():
            self._log(job, variants_of[job])
        with closing(self._run_jobs(new_jobs, resources, check_deadline if stop_at < inf else None)) as ended:
            for job, outcome in ended:
                if isinstance(outcome.failure, Stopped):
                    check_deadline()
                self._outcomes[job] = outcome
                self._results[job] = outcome.error or self._judged_results(outcome.job)
                self._log(job, variants_of[job])
                failed = sum(isinstance(results, str) for results in self._results.values())
                update(len(self._outcomes), len(variants_of), f"{failed} failed" if failed else "")
        return [
            VariantResults(name, [self._results[job] for job in jobs])
            for name, jobs in zip(self._names, variant_jobs, strict=True)
        ]

    def _run_jobs(
        self, jobs: Sequence[Job], resources: Resources, watch: Watch | None
    ) -> Generator[tuple[Job, Outcome], None, None]:
        """Yield each job with the outcome of its `scored_job`, or with its own if its cross-validation failed."""
        cross_validations = [job for job in jobs if scored_job(job, self._part) != job]
        failed = set()
        for outcome in run_jobs(cross_validations, resources, [], watch=watch):
            self._count(outcome)
            if outcome.error:
                failed.add(outcome.job)
                yield outcome.job, outcome

        waiting_for: dict[Job, list[Job]] = defaultdict(list)
        for job in jobs:
            if job not in failed:
                waiting_for[scored_job(job, self._part)].append(job)
        for outcome in run_jobs(list(waiting_for), resources, [self._part], watch=watch):
            self._count(outcome)
            for job in waiting_for[outcome.job]:
                yield job, outcome

    def _count(self, outcome: Outcome) -> None:
        if not outcome.reused:
            self._trained_keys.add(outcome.job.key)

    def _judged_results(self, job: Job) -> Results:
        results = outcomes.results(job, self._part)
        if self._judged_documents is None:
            return results
        return results.where(self._judged_documents[results.column("row")])

    def _is_stored(self, job: Job) -> bool:
        scored = scored_job(job, self._part)
        if scored != job and outcomes.must_train(job, []):
            return False
        return not outcomes.missing(scored, [self._part])

    def _log(self, job: Job, variants: Sequence[int]) -> None:
        """Log the job's outcome under each of these variants, once."""
        outcome = self._outcomes[job]
        for variant in variants:
            if (variant, job) not in self._logged:
                self._logged.add((variant, job))
                run = self._variant_runs[variant].child(f"{self._names[variant]} / seed {job.seed}", outcome.job)
                run.log_outcome(outcome, self._part)
