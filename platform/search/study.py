"""A study: a search that is being run, with its stored trials, finalists, winner and MLflow run."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from math import inf
from statistics import fmean
from typing import Self
from uuid import uuid4

from cohlab.platform.config.progress import Progress, no_progress
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import over_seeds
from cohlab.platform.execution.jobs import run_jobs, train_bases
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray, ray_session
from cohlab.platform.runtime.final_model import FinalModel, job_after_folds, train_final_model
from cohlab.platform.search.gain import Comparison, measure_gain
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.search import Search
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.trials import RunningTrials, StopReason, TrialHistory
from cohlab.platform.store.failure import RunFailed, StorageFailed
from cohlab.platform.store.storage import home, naming_a_full_disk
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
    """Runs the stages of a `Search`. Call its methods in the order in which they stand here.

    Only `test_winner` and `compare_with_default` read the test split, when the winner has been chosen.
    """

    def __init__(
        self, search: Search, history: TrialHistory, run: Run, resources: Resources, progress: Progress
    ) -> None:
        self.search = search
        self.history = history
        self.run = run  # the parent of the runs of its trials, finalists and fresh seeds
        self.name = history.name
        self.stop_reason: StopReason = "trials"
        self.ranked: list[TrialRecord] = []  # the trials that can win; after `select_winner`, the winner is the first
        self.finalists: FinalistScores | None = None
        self._resources = resources
        self._progress = progress
        self._weights = WeightRetention(history.stored.key, max(search.settings.keep, search.finalist_count))

    @classmethod
    @contextmanager
    def open(
        cls,
        search: Search,
        resources: Resources,
        tracker: Tracker,
        progress: Progress = no_progress,
        under: Run | None = None,
    ) -> Iterator[Self]:
        """Start the study, or go on with the stored one of its name. Its MLflow run goes `under` another, if given.

        No other process can have the study until the block ends. Its run ends with the block, too.
        """
        name = search.settings.study or _new_name(search.template)
        with (
            keeping_ray(),
            naming_a_full_disk(home()),
            TrialHistory.open(name, search.space, search.settings, search.identity, search.data) as history,
        ):
            run = tracker.open(name, kind="study", parent=under, key=history.stored.key)
            study = cls(search, history, run, resources, progress)
            study._log_start()
            try:
                yield study
            except RunFailed as error:  # a caller may go on after it; any other error ends the tracker's session
                run.end("failed", outcomes.reason(error))
                raise
            run.end("complete")

    @property
    def trials(self) -> list[TrialRecord]:
        """The trials that lie in the search space, by number."""
        return sorted(self.history.trials, key=lambda trial: trial.number)

    @property
    def winner(self) -> Job:
        """The job of the trial that `select_winner` chose."""
        return self.search.trial_job(self.ranked[0].params)

    def run_trials(self) -> None:
        """Run trials until the budget is used or a stopping rule holds. Open and outdated trials run first."""
        self._reopen_outdated_trials()
        self._keep_weights_of_best_trials()
        if self.history.remaining:
            self.stop_reason = self._run_remaining_trials()
        else:
            self.stop_reason = self.history.stop_reason or "trials"
        self._weights.remove_all_spare()
        self.run.log_metrics(self.history.counts(), "trials_")

    def select_winner(self) -> Job:
        """Compare the finalists, store the winner, and return its job. Raise `NoTrialFinished` if no trial can win."""
        self.ranked = self.search.goal.ranked(self.history.trials)
        if not self.ranked:
            raise NoTrialFinished(self._why_no_trial_can_win())
        first_fresh_seed = self.search.template.seed + 1
        if finalists := self.search.finalists(self.ranked):
            self.finalists = self._score_finalists(finalists)
            means = self.finalists.means
            self.ranked.sort(key=lambda trial: -means.get(trial.number, -inf))
            first_fresh_seed = self.search.template.seed + self.search.settings.seeds

        winner = self.winner
        inventory.hold(winner.folder)  # for good, even if the study is extended and finds a better one
        self._weights.always_kept.clear()
        self._weights.remove_all_spare()
        self.history.stored.set_winner(winner, self.search.data, first_fresh_seed)
        return winner

    def test_winner(self) -> FinalModel:
        """Score the winner on test and log its model. After a cross-validation it first trains on all of train."""
        run_name = self.ranked[0].name
        if self.winner.folds:
            run_name += " on all of train"
        model = train_final_model(
            self.winner,
            self._resources,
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
        try:  # after a cross-validation, the default gets its epochs as the winner did
            default = job_after_folds(self.search.default_job, self._resources, self._seeds_to_choose_epochs())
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

    def _run_remaining_trials(self) -> StopReason:
        from cohlab.platform.search import tuner  # Ray Tune loads only if there are trials to run

        with ray_session():
            train_bases([self.search.template], self._resources)
            with self._progress("trial") as update:
                running = RunningTrials(self.search, self.history, self.run, self._weights, update)
                tuner.run_trials(running, self._resources)
        if self.history.stop_reason == "target":
            return "target"
        return running.stop_reason or "trials"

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

    def _score_finalists(self, finalists: Mapping[int, Job]) -> FinalistScores:
        jobs_by_trial = {number: self.search.finalist_jobs(job) for number, job in finalists.items()}
        names: dict[Job, str] = {}
        for number, jobs in jobs_by_trial.items():
            names |= {job: f"trial {number} seed {job.seed}" for job in jobs}
        errors = self._run_jobs(names, "dev", "finalists' job", already_logged=list(finalists.values()))
        means = {}
        for number, jobs in jobs_by_trial.items():
            if errors.keys().isdisjoint(jobs):
                means[number] = fmean(outcomes.results(job, "dev").value(job.metric) for job in jobs)
        any_finalists_jobs = next(iter(jobs_by_trial.values()))
        return FinalistScores(means, seeds=len(any_finalists_jobs), folds=any_finalists_jobs[0].folds)

    def _seeds_to_choose_epochs(self) -> int:
        was_finalist = self.finalists is not None and self.ranked[0].number in self.finalists.means
        return self.search.seeds_to_choose_epochs(was_finalist)

    def _test_on_fresh_seeds(self, sides: Mapping[str, Job]) -> tuple[dict[str, list[Results]], list[str]]:
        """Return each side's test results by seed, and the failures. A side with a failure has no results."""
        jobs_by_side = {side: self.search.fresh_seed_jobs(job) for side, job in sides.items()}
        names: dict[Job, str] = {}
        for side, jobs in jobs_by_side.items():
            names |= {job: f"{side} seed {job.seed}" for job in jobs}
        errors = self._run_jobs(names, "test", "fresh seed", already_logged=[])
        self._weights.remove_all_spare()
        results = {}
        for side, jobs in jobs_by_side.items():
            if errors.keys().isdisjoint(jobs):
                results[side] = [outcomes.results(job, "test") for job in jobs]
        return results, [f"Training {names[job]} failed: {error}" for job, error in errors.items()]

    def _run_jobs(
        self, names: Mapping[Job, str], split: outcomes.Part, progress_unit: str, already_logged: list[Job]
    ) -> dict[Job, str]:
        """Run and score the jobs, log each as a run of its name, and return the errors of those that failed."""
        for job in names:
            self._weights.hold(job)
        errors = {}
        with self._progress(progress_unit) as update:
            ended = run_jobs(list(names), self._resources, [split], holder=self._weights.holder)
            for done, outcome in enumerate(ended, 1):
                job = outcome.job
                if job not in already_logged:
                    self.run.child(names[job], job).log_outcome(outcome, split)
                if outcome.error:
                    errors[job] = outcome.error
                update(done, len(names), names[job])
        return errors


def _new_name(template: Job) -> str:
    return f"{template.model}-{template.corpus.name}-{datetime.now():%m%d-%H%M}-{uuid4().hex[:4]}"
