"""A search, and the jobs that it consists of. A `Study` runs these jobs, and a dry run lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.folds import FOLDS, SMALL_DEV, needs_folds
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, Params, TrialRecord
from cohlab.platform.training.job import Job


@dataclass(frozen=True)
class Search:
    """What to search, and how. It has four stages:

    1. Trials: each trains one configuration of the space, and is scored on dev or on folds of train.
    2. Finalists: the best trials and the default are compared again on more seeds, since the best of many noisy
       scores is partly luck (the winner's curse). The best mean wins.
    3. The winner is scored on test. After a cross-validation it is first trained on all of train.
    4. Fresh seeds: the winner and the default are trained on seeds that chose nothing, and are compared on test.
    """

    template: Job  # a trial's job is this one with the trial's configuration
    space: Space
    settings: SearchSettings
    data: dict[str, Any] | None = None  # the `data.*` settings, by which an ablation of the winner finds the corpus
    warnings: Sequence[str] = ()  # for the report
    command: str = ""  # the command line that repeats the search as a new study

    @property
    def identity(self) -> dict[str, Any]:
        """What a study must keep when it goes on, beside the model's fields that are not searched."""
        keys = ("model", "corpus", "metric", "seed", "folds", "workers")
        return {key: self.template.identity[key] for key in keys} | {"precision": self.template.precision}

    @property
    def goal(self) -> Goal:
        """What the trials are ranked by."""
        return Goal(self.space.metric, self.settings.cost, self.settings.max_cost)

    @property
    def finalist_count(self) -> int:
        """How many of the best trials are finalists. With 1, the best trial simply wins."""
        return self.settings.finalists or 1

    @property
    def default_job(self) -> Job:
        """The job that the winner is compared with: no searched field is changed, even if the space lacks its value."""
        return replace(self.template, config=self.space.base)

    def trial_job(self, params: Params) -> Job:
        """Return a trial's job. Raise a `UserError` if the model refuses these values together."""
        return replace(self.template, config=self.space.config(params))

    def finalists(self, ranked: Sequence[TrialRecord]) -> dict[int, Job]:
        """Return the jobs of the best different trials and of the default trial, by trial number.

        There are none if there is nothing to decide.
        """
        if self.finalist_count == 1:
            return {}
        default_params = self.space.default()
        finalists: dict[int, Job] = {}
        for trial in ranked:
            if len(finalists) < self.finalist_count or trial.params == default_params:
                job = self.trial_job(trial.params)
                if job not in finalists.values():
                    finalists[trial.number] = job
        return finalists if len(finalists) > 1 else {}

    def finalist_jobs(self, trial_job: Job) -> list[Job]:
        """Return the jobs whose mean score a finalist is judged by: about `seeds` trainings in all.

        The trial's own job is one of them, unless a small dev moves the finalists to folds, and to other seeds.
        """
        seeds = self.settings.seeds
        insists_on_dev = self.settings.folds == 0
        if trial_job.folds or insists_on_dev or not needs_folds(trial_job, SMALL_DEV):
            return trial_job.seeded(seeds)
        return replace(trial_job, folds=FOLDS).seeded(ceil(seeds / FOLDS), skipping=1)

    def seeds_to_choose_epochs(self, winner_was_finalist: bool) -> int:
        """Return on how many seeds a cross-validation chooses the epochs of the training on all of train."""
        return self.settings.seeds if winner_was_finalist else 1

    def fresh_seed_jobs(self, job: Job) -> list[Job]:
        """Return the job on seeds that no trial or finalist had, since a lucky seed is lucky on test too."""
        return job.seeded(self.settings.seeds, skipping=self.settings.seeds)
