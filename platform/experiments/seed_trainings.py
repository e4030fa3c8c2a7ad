"""Train chosen configurations on their seeds, all side by side, and score them on test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

from cohlab.platform.config.progress import Progress
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.final_model import job_after_folds
from cohlab.platform.runtime.plan import Plan
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.outcomes import Outcome


@dataclass(eq=False)
class SeedSeries:
    """One configuration on consecutive seeds: a cell's winner, or a variant of it."""

    name: str
    job: Job  # with the seed of the search, and its folds if it had any
    first_seed: int
    seeds: int
    fold_seeds: int = 1  # on how many seeds a cross-validation chooses the epochs
    error: str | None = None  # with a failed seed there are no results: the mean of the others would flatter it
    tested_jobs: list[Job] = field(default_factory=list)

    @property
    def fold_jobs(self) -> list[Job]:
        """The cross-validations that choose the epochs. There are none if dev does that."""
        return self.job.seeded(self.fold_seeds) if self.job.folds else []

    def on_its_seeds(self, job: Job) -> list[Job]:
        """Return `job` on each seed of the series."""
        return replace(job, seed=self.first_seed).seeded(self.seeds)

    def run_name(self, job: Job) -> str:
        """Return the name of a seed's run in MLflow."""
        return f"{self.name} / seed {job.seed}"

    def results(self) -> list[Results]:
        """Return each seed's test results, once `SeedTrainings` has run."""
        return [] if self.error else [outcomes.results(job, "test") for job in self.tested_jobs]

    def add_to(self, plan: Plan) -> None:
        """Add what `SeedTrainings` would run to a dry run. The most epochs stand in for those that folds choose."""
        for job in self.fold_jobs:
            if plan.would_train(job, "dev"):
                plan.add(f"{self.name}, on folds", job, "dev")
        job = self.job
        if job.folds:
            histories = [outcomes.history(job) for job in self.fold_jobs if not outcomes.must_train(job, ["dev"])]
            is_known = len(histories) == self.fold_seeds
            epochs = median_high(history[-1].best_number for history in histories) if is_known else job.epochs
            job = job.on_all_of_train(epochs)
        for seed_job in self.on_its_seeds(job):
            plan.add(self.name, seed_job, "test")


class SeedTrainings:
    """Runs the jobs of many series in shared batches, and logs each under one MLflow run."""

    def __init__(self, resources: Resources, parent: Run, progress: Progress) -> None:
        self.trained_keys: set[str] = set()  # of the jobs that were not stored
        self._resources = resources
        self._parent = parent
        self._progress = progress

    def test(self, all_series: Sequence[SeedSeries]) -> None:
        """Train every series and score it on test. A series with a failed job gets its `error`."""
        self._run({series: series.fold_jobs for series in all_series}, "dev", "cross-validation")
        for series in all_series:
            if not series.error:  # its cross-validations are stored by now
                series.tested_jobs = series.on_its_seeds(
                    job_after_folds(series.job, self._resources, series.fold_seeds)
                )
        self._run({series: series.tested_jobs for series in all_series}, "test", "training")

    def keep_first_models(self, all_series: Sequence[SeedSeries]) -> None:
        """Make sure that the first seed of each series has its weights and dev scores, which a saved model needs."""
        first_jobs = {series: series.tested_jobs[:1] for series in all_series if not series.error}
        self._run(first_jobs, "dev", "model", weights=True)

    def _run(self, jobs_of: dict[SeedSeries, list[Job]], part: outcomes.Part, unit: str, weights: bool = False) -> None:
        series_of: dict[Job, list[SeedSeries]] = defaultdict(list)  # a variant's baseline is also a cell
        for series, jobs in jobs_of.items():
            for job in jobs:
                series_of[job].append(series)
        if not series_of:
            return
        # Seed by seed, so that an interrupted command leaves a whole table for a smaller number of seeds.
        jobs = sorted(series_of, key=lambda job: job.seed)
        ended: dict[Job, Outcome] = {}
        with self._progress(unit) as update:
            for outcome in run_jobs(jobs, self._resources, [part], weights=weights):
                job = outcome.job
                ended[job] = outcome
                if not outcome.reused:
                    self.trained_keys.add(job.key)
                if part == "test":
                    for series in series_of[job]:
                        self._parent.child(series.run_name(job), job).log_outcome(outcome, part)
                name = series_of[job][0].name
                update(len(ended), len(jobs), f"{name} failed" if outcome.error else name)
        for series, series_jobs in jobs_of.items():  # by seed, so that the reason does not depend on timing
            series.error = series.error or next((ended[job].error for job in series_jobs if ended[job].error), None)
