"""A study: a search that is being run, with its stored trials, finalists, winner and MLflow run."""

import logging
import shlex
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from math import inf
from statistics import fmean
from typing import Self
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.config.progress import Progress, Update
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import over_seeds
from cohlab.platform.execution.jobs import train_bases
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.stalls.notes import deserves_another_try, tells_of_a_stall
from cohlab.platform.runtime.final_model import FinalModel, job_after_folds, train_final_model
from cohlab.platform.search.edges import Edge, edges
from cohlab.platform.search.gain import Comparison, measure_gain
from cohlab.platform.search.lag import default_lag
from cohlab.platform.search.logged_jobs import LoggedJob, run_and_log
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.running_trials import RunningTrials
from cohlab.platform.search.search import Search
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.trials import StopReason, TrialHistory
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.tracking.tracker import Run, Tracker
from cohlab.platform.training import inventory, outcomes
from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")


class NoTrialFinished(RunFailed):
    """No trial of a study can win: each one failed, was pruned, or costs more than `max_cost`."""


@dataclass(frozen=True)
class FinalistScores:
    """How the finalists did when they were compared again."""

    means: dict[int, float]  # by trial number; a finalist that failed on any seed is left out
    seeds: int
    folds: int | None


class Study:
    """Goes through the stages of a `Search`, in the order in which its methods stand here.

    A `StudyGroup` opens it and takes it as far as its winner. Only `test_winner` and `compare_with_default` read the
    test split, when the winner has been chosen.
    """

    def __init__(
        self, search: Search, history: TrialHistory, run: Run, resources: Resources, progress: Progress
    ) -> None:
        self.search = search
        self.history = history
        self.run = run  # the parent of the runs of its trials, finalists and fresh seeds
        self.name = history.name
        self.lag = history.lag
        self.failure: RunFailed | None = None  # why it has no winner
        self.stop_reason: StopReason = "trials"
        self.ranked: list[TrialRecord] = []  # the trials that can win; after `select_winner`, the winner is the first
        self.finalists: FinalistScores | None = None
        self.resources = resources
        self._progress = progress
        self._finalist_jobs: dict[int, list[Job]] = {}  # by trial number
        self._weights = WeightRetention(history.stored.key, max(search.settings.keep, search.finalist_count))

    @classmethod
    @contextmanager
    def open(
        cls,
        search: Search,
        resources: Resources,
        tracker: Tracker,
        progress: Progress,
        under: Run | None,
    ) -> Iterator[Self]:
        """Start the study, or go on with the stored one of its name. Its MLflow run goes `under` another, if given.

        No other process can have the study until the block ends. Its run ends with the block, too.
        """
        name = search.settings.study or _new_name(search.template)
        lag = default_lag(resources)
        with TrialHistory.open(name, search.space, search.settings, search.identity, search.data, lag) as history:
            run = tracker.open(name, kind="study", parent=under, key=history.stored.key)
            study = cls(search, history, run, resources, progress)
            study._log_start()
            try:
                yield study
            except RunFailed as error:  # a caller may go on after it; any other error ends the tracker's session
                run.end("failed", outcomes.reason(study.failure or error))
                raise
            if study.failure:
                run.end("failed", outcomes.reason(study.failure))
            else:
                run.end("complete")

    @property
    def trials(self) -> list[TrialRecord]:
        """The ended trials that lie in the search space, by number."""
        return self.history.ended

    @property
    def winner(self) -> Job:
        """The job of the trial that `select_winner` chose."""
        return self.search.trial_job(self.ranked[0].params)

    @property
    def edges(self) -> list[Edge]:
        """The winner's values that lie at an end of their searched range."""
        return edges(self.search.space, self.ranked[0].params)

    def prepare_trials(self) -> None:
        """Reopen the outdated trials, and take over the weights that earlier commands kept."""
        self._reopen_outdated_trials()
        self._keep_weights_of_best_trials()
        self.stop_reason = self.history.stop_reason or "trials"

    def train_base(self) -> None:
        """Train the model that the trials build on, if there is one. If that fails, so does the study."""
        try:
            train_bases([self.search.template], self.resources)
        except (StorageFailed, OSError, UserError):
            raise
        except RunFailed as error:
            self.failure = error
        except Exception as error:  # in a user's own model
            self.failure = RunFailed(f"The base model failed: {outcomes.reason(error)}")
            self.failure.__cause__ = error

    def running_trials(self, update: Update) -> RunningTrials:
        """Return what starts and ends the study's remaining trials. The clock of `time=` starts now."""
        return RunningTrials(self.search, self.history, self.run, self._weights, update)

    def end_trials(self) -> None:
        """Remove the spare weights, and log how many trials ended in each state."""
        self._weights.remove_all_spare()
        self.run.log_metrics(self.history.counts(), "trials_")

    def choose_finalists(self) -> list[LoggedJob]:
        """Rank the trials, and return the jobs that the finalists are judged by. If none can win, the study fails."""
        self.ranked = self.search.goal.ranked(self.history.trials)
        if not self.ranked:
            self.failure = NoTrialFinished(self._why_no_trial_can_win())
        logged_jobs = []
        for number, trial_job in self.search.finalists(self.ranked).items():
            self._finalist_jobs[number] = self.search.finalist_jobs(trial_job)
            for job in self._finalist_jobs[number]:
                self._weights.hold(job)
                parent = None if job == trial_job else self.run  # the trial's own job has its run already
                logged_jobs.append(LoggedJob(job, f"trial {number} seed {job.seed}", parent))
        return logged_jobs

    def select_winner(self, failed_jobs: Container[Job]) -> None:
        """Compare the finalists, whose jobs have run, and store the winner."""
        first_fresh_seed = self.search.template.seed + 1
        if self._finalist_jobs:
            self.finalists = self._score_finalists(failed_jobs)
            means = self.finalists.means
            self.ranked.sort(key=lambda trial: -means.get(trial.number, -inf))
            first_fresh_seed = self.search.template.seed + self.search.settings.seeds

        winner = self.winner
        inventory.hold(winner.folder)  # for good, even if the study is extended and finds a better one
        self._weights.always_kept.clear()
        self._weights.remove_all_spare()
        self.history.stored.set_winner(winner, self.search.data, first_fresh_seed)

    def test_winner(self) -> FinalModel:
        """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
        run_name = self.ranked[0].name
        if self.winner.folds:
            run_name += " on all of train"
        model = train_final_model(
            self.winner,
            self.resources,
            self.search.data or {},
            lambda job: self.run.child(run_name, job),
            seeds=self._seeds_to_choose_epochs(),
        )
        self.run.log_metrics(model.dev, "dev_")
        self.run.log_metrics(model.test["metrics"], "test_")
        self.run.point_to(model.run)
        return model

    def compare_with_default(self, winner: FinalModel) -> Comparison:
        """Train the winner and the default on fresh seeds, and compare them on test.

        If a training fails, the comparison has no gain, and a warning that says why.
        """
        sides = {"winner": winner.job}
        failures = []
        try:
            default = self._default_after_folds()
        except StorageFailed:
            raise
        except RunFailed as error:
            failures.append(str(error))
        else:
            if default.config != winner.job.config:
                sides["default"] = default

        results, failed_seeds = self._test_on_fresh_seeds(sides)
        failures += failed_seeds
        test_mean = over_seeds(results["winner"]) if "winner" in results else None
        if failures:
            return Comparison(test_mean, warning=f"The winner could not be compared with the default. {failures[0]}")
        gain = measure_gain(results["winner"], results.get("default"), winner.job.metric, self.search.settings.within)
        return Comparison(test_mean, gain)

    def _log_start(self) -> None:
        """Log the settings to MLflow, and tell the user how the study goes on."""
        search, history, stored = self.search, self.history, self.history.stored
        first_model = stored.notes["identity"]["model"]  # its file may have moved, but MLflow lets no parameter change
        names = {"model": first_model, "corpus": search.template.corpus.name, "study": self.name}
        self.run.log_params(search.identity | names)
        self.run.log_dict({"settings": search.settings.values(), "space": search.space.describe()}, "study.json")
        if stored.trial_count:
            logger.info(
                f"The study '{self.name}' goes on: {len(history.ended)} trials have ended, "
                f"{len(history.waiting)} are open."
            )
        elif search.settings.study is None:
            logger.info(f"If this search is interrupted, add {self._study_argument} to go on with it.")
        if outside := stored.trial_count - len(history.trials):
            logger.info(
                f"{outside} more lie outside this space, by their {', '.join(stored.fields_outside_space())}. "
                "They are set aside, and do not count toward trials=."
            )

    @property
    def _study_argument(self) -> str:
        return shlex.quote(f"study={self.name}")

    def _reopen_outdated_trials(self) -> None:
        if trials := self.history.outdated(self.search):
            logger.info(f"The model's code or files have changed since {len(trials)} trials ended, so those run again.")
            self.history.reopen(trials)
        if trials := self.history.without_cost():
            cost = self.search.goal.cost
            logger.info(f"{len(trials)} trials have no {cost} yet, so they run again, from what is stored.")
            self.history.reopen(trials)
        if trials := self._stalled_under_shorter_limits():
            logger.info(f"{len(trials)} trials failed under a shorter time= or trial_timeout=, so those run again.")
            self.history.reopen(trials)

    def _stalled_under_shorter_limits(self) -> list[TrialRecord]:
        timeout, has_time_limit = self.search.settings.timeout_seconds, bool(self.search.settings.seconds)
        stalled = [trial for trial in self.trials if tells_of_a_stall(trial.reason)]
        return [
            trial
            for trial in stalled
            if deserves_another_try(self.search.trial_job(trial.params), timeout, has_time_limit)
        ]

    def _default_after_folds(self) -> Job:
        """Return the default's job, with its epochs chosen as the winner's were. Raise `RunFailed` if it has hung."""
        default = self.search.default_job
        for trial in self.trials:
            if trial.job_key == default.key and tells_of_a_stall(trial.reason):  # it would on every fresh seed too
                raise RunFailed(f"The default, {trial.name}, failed: {trial.reason}.")
        return job_after_folds(default, self.resources, self._seeds_to_choose_epochs())

    def _keep_weights_of_best_trials(self) -> None:
        search, weights = self.search, self._weights
        if search.finalist_count > 1:  # the default trial is always a finalist, so it may yet win
            weights.always_kept.add(search.template.key)
        if self.history.stored.trial_count:
            weights.take_over(search.template)
        for trial in search.goal.ranked(self.history.trials):
            if weights.is_full:
                break
            weights.rank(search.trial_job(trial.params), search.goal.rank(trial))

    def _why_no_trial_can_win(self) -> str:
        goal = self.search.goal
        if costs := [trial.cost for trial in self.history.trials if trial.cost is not None]:
            return (
                f"No trial of the study '{self.name}' has {goal.cost} within max_cost={goal.max_cost:g}; the lowest is "
                f"{min(costs):g}. Raise max_cost= or trials=, with {self._study_argument} to go on."
            )
        reasons = Counter(trial.reason for trial in self.history.ended)
        commonest = [f"{reason} ({count} of {reasons.total()} trials)" for reason, count in reasons.most_common(3)]
        return f"No trial of the study '{self.name}' finished: {'; '.join(commonest)}"

    def _score_finalists(self, failed_jobs: Container[Job]) -> FinalistScores:
        means = {}
        for number, jobs in self._finalist_jobs.items():
            if not any(job in failed_jobs for job in jobs):
                means[number] = fmean(outcomes.results(job, "dev").value(job.metric) for job in jobs)
        any_finalists_jobs = next(iter(self._finalist_jobs.values()))
        return FinalistScores(means, seeds=len(any_finalists_jobs), folds=any_finalists_jobs[0].folds)

    def _seeds_to_choose_epochs(self) -> int:
        was_finalist = self.finalists is not None and self.ranked[0].number in self.finalists.means
        return self.search.seeds_to_choose_epochs(was_finalist)

    def _test_on_fresh_seeds(self, sides: Mapping[str, Job]) -> tuple[dict[str, list[Results]], list[str]]:
        """Return each side's test results by seed, and the failures. A side with a failure has no results."""
        jobs_by_side = {side: self.search.fresh_seed_jobs(job) for side, job in sides.items()}
        logged_jobs = []
        for side, jobs in jobs_by_side.items():
            for job in jobs:
                self._weights.hold(job)
                logged_jobs.append(LoggedJob(job, f"{side} seed {job.seed}", self.run))
        with self._progress("fresh seed") as update:
            errors = run_and_log(logged_jobs, self.resources, "test", update)
        self._weights.remove_all_spare()
        results = {}
        for side, jobs in jobs_by_side.items():
            if errors.keys().isdisjoint(jobs):
                results[side] = [outcomes.results(job, "test") for job in jobs]
        return results, [f"The run {name} failed: {errors[job]}" for job, name, _ in logged_jobs if job in errors]


def _new_name(template: Job) -> str:
    return f"{template.model}-{template.corpus.name}-{datetime.now():%m%d-%H%M}-{uuid4().hex[:4]}"
