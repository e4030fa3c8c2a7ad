"""A study's trials: `TrialHistory` decides which comes next, and `RunningTrials` follows each one to its end."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, Self

import optuna

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import plugin_of
from cohlab.platform.config.progress import Update
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.search import database
from cohlab.platform.search.advisor import RANDOM_TRIALS, Advisor
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import StoredStudy, best_configs
from cohlab.platform.search.trial_record import END_STATES, Goal, Params, State, TrialRecord, hashable
from cohlab.platform.store.migrations.studies import ran_todays_code
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.repair import repair

StopReason = Literal["trials", "time", "plateau", "target", "exhausted"]

MOST_ENUMERATED = 1000  # a larger space is left to the sampler, however many trials there are
STOPS_THAT_PRUNE = {"time": "the time was up", "target": "another trial had reached the target"}
RUNNING_TRIALS_SHOWN = 4


def is_exhaustive(space: Space, settings: SearchSettings) -> bool:
    """Return whether each configuration runs once: in a grid search, or if there are no more of them than trials."""
    is_small = space.is_finite and space.size <= min(settings.trial_budget, MOST_ENUMERATED)
    return is_small or settings.sampler == "grid"


def planned_trials(space: Space, settings: SearchSettings, tried: Sequence[TrialRecord]) -> list[Params]:
    """Return the trials that no sampler chooses, less those `tried`: the default, `start_from`'s best, and a grid."""
    default = space.default()
    planned = {hashable(default): default}
    if settings.start_from:
        for config in best_configs(settings.start_from):
            if len(planned) < RANDOM_TRIALS:  # they take the place of the sampler's random trials
                params = space.nearest(config)
                planned.setdefault(hashable(params), params)
    if is_exhaustive(space, settings):
        planned |= {hashable(params): params for params in space.grid(settings.seed)}
    for trial in tried:
        planned.pop(hashable(trial.params), None)
    return list(planned.values())


class TrialHistory:
    """The trials of a stored study so far, which one comes next, and whether the search is over."""

    def __init__(self, stored: StoredStudy, space: Space, settings: SearchSettings) -> None:
        self.name = stored.name
        self.stored = stored
        self.space = space
        self.settings = settings
        self.goal = Goal(space.metric, settings.cost, settings.max_cost)
        self.trials = stored.records(self.goal)  # those that lie in the space
        self.ended = [trial for trial in self.trials if trial.state != "open"]  # in the order in which they ended
        self.waiting = _by_number([trial for trial in self.trials if trial.state == "open"])  # left open earlier
        self._planned = deque(planned_trials(space, settings, self.trials))
        self._is_exhaustive = is_exhaustive(space, settings)
        self._optuna_trials: dict[TrialRecord, optuna.Trial] = {}  # the advisor's, for the trials that are running
        self._replay()

    @classmethod
    @contextmanager
    def open(
        cls,
        name: str,
        space: Space,
        settings: SearchSettings,
        identity: dict[str, Any],
        data: dict[str, Any] | None = None,
    ) -> Iterator[Self]:
        """Lock the study of this name and read its trials. `StoredStudy` explains `identity` and `data`."""
        with database.locked(name) as lock:
            yield cls(StoredStudy(name, lock, space, identity, data), space, settings)

    def _replay(self) -> None:
        """Bring the sampler, the pruner and the count toward a plateau up to the ended trials."""
        seed = self.settings.seed + self.stored.trial_count  # with the first seed, the sampler would repeat its draws
        self._advisor = Advisor(self.space, self.settings, self.goal, seed)
        self._improvements: list[TrialRecord] = []  # each beat the trials that ended before it
        self._trials_since_improvement = 0
        for trial in self.ended:
            self._advisor.replay(trial)
            self._count_toward_plateau(trial)

    @property
    def best_score(self) -> float | None:
        """The highest score of a trial that can win."""
        return max(map(self.goal.score, self._improvements), default=None)

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no new trial is to start, or None if one is. `RunningTrials` watches the time."""
        best_score, settings = self.best_score, self.settings
        if best_score is not None and settings.target is not None and best_score >= settings.target:
            return "target"
        if self._is_exhaustive and not self._planned:
            return "exhausted"
        if settings.plateau and self._trials_since_improvement >= settings.plateau:
            return "plateau"
        if len(self.trials) >= settings.trial_budget:
            return "trials"
        return None

    @property
    def remaining(self) -> int:
        """An upper bound on the number of trials that are yet to start."""
        new_trials = 0 if self.stop_reason else self.settings.trial_budget - len(self.trials)
        if self._is_exhaustive:
            new_trials = min(new_trials, len(self._planned))
        return len(self.waiting) + new_trials

    def counts(self) -> dict[str, int]:
        """Return the numbers of complete, pruned and failed trials."""
        counts = Counter(trial.state for trial in self.ended)
        return {state: counts[state] for state in END_STATES}

    def next_trial(self) -> TrialRecord:
        """Start a trial: one that was left open, or else a planned one, or else the sampler's choice."""
        if self.waiting:
            self.stored.check_lock()
            trial = self.waiting.pop(0)
            optuna_trial = self._advisor.ask(trial.params)
        else:
            optuna_trial = self._advisor.ask(self._planned.popleft() if self._planned else None)
            trial = self.stored.add(optuna_trial.params, optuna_trial.distributions)
            self.trials.append(trial)
        self._optuna_trials[trial] = optuna_trial
        return trial

    def is_default(self, trial: TrialRecord) -> bool:
        """Return whether this is the trial of the default configuration, which the others are measured against."""
        return trial.params == self.space.default()

    def should_prune(self, trial: TrialRecord, epochs: Sequence[Epoch]) -> bool:
        """Record a trial's new epochs, and return whether it is to stop early. The default trial never is."""
        is_behind = False
        for epoch in epochs:
            trial.curve[epoch.number] = epoch.best
            is_behind = self._advisor.is_behind(self._optuna_trials[trial], epoch.number, epoch.best)
        return is_behind and not self.is_default(trial)

    def finish(self, trial: TrialRecord, state: State, reason: str | None = None) -> None:
        """End a trial and store it. A complete one must have its `metrics`, and its `cost` if one is sought."""
        trial.state = state
        trial.reason = reason
        self.stored.finish(trial, self.goal)
        self._advisor.tell(self._optuna_trials.pop(trial), trial)
        self.ended.append(trial)
        self._count_toward_plateau(trial)

    def _count_toward_plateau(self, trial: TrialRecord) -> None:
        self._trials_since_improvement += 1
        if self.goal.improves(trial, self._improvements):
            self._improvements.append(trial)
            self._trials_since_improvement = 0

    def outdated(self, search: Search) -> list[TrialRecord]:
        """Return the trials that ended with other code or files than today's, be they complete, pruned or failed."""
        return [trial for trial in self.ended if not self._is_current(trial, search)]

    def _is_current(self, trial: TrialRecord, search: Search) -> bool:
        try:
            job = search.trial_job(trial.params)
        except UserError:  # as in `RunningTrials.start`
            job = search.template
        if trial.job_key is not None:
            return trial.job_key == job.key
        return ran_todays_code(self.stored.notes, job.identity, job.root, plugin_of(job.model, job.config))

    def without_cost(self) -> list[TrialRecord]:
        """Return the complete trials that ended before the study's cost was asked for."""
        if not self.goal.cost:
            return []
        return [trial for trial in self.ended if trial.state == "complete" and trial.cost is None]

    def reopen(self, ended: Sequence[TrialRecord]) -> None:
        """Have these trials run again, whatever the budget. Until they have, the study has no winner."""
        self.stored.clear_winner()
        reopened = {trial: self.stored.reopen(trial) for trial in ended}
        self.trials = [reopened.get(trial, trial) for trial in self.trials]
        self.ended = [trial for trial in self.ended if trial not in reopened]
        self.waiting = _by_number([*self.waiting, *reopened.values()])
        self._replay()


def _by_number(trials: list[TrialRecord]) -> list[TrialRecord]:
    return sorted(trials, key=lambda trial: trial.number)


@dataclass
class _Running:
    trial: TrialRecord
    job: Job
    run: Run
    last_epoch: Epoch | None = None


class RunningTrials:
    """Starts trials, hears of their epochs and ends them, with their MLflow runs, weights and the progress display.

    It lives in the driver. Ray Tune calls it through `tuner`, and names each trial by a `tune_id` of its own.
    """

    def __init__(
        self, search: Search, history: TrialHistory, study_run: Run, weights: WeightRetention, update: Update
    ) -> None:
        self.search = search
        self.history = history
        self.stop_reason: StopReason | None = None
        self.to_retry: list[str] = []  # trials that lacked memory on a shared GPU, and wait for another try
        self._study_run = study_run
        self._weights = weights
        self._update = update
        self._running: dict[str, _Running] = {}
        # A cluster's nodes may take minutes to come, so there the clock starts with the first result.
        self._start_time = None if on_cluster() else monotonic()

    def start(self, tune_id: str) -> Job | None:
        """Start the next trial and return its job, or return None if the search is over."""
        if self.to_retry:
            self._running[tune_id] = self._running.pop(self.to_retry.pop(0))
            return self._running[tune_id].job
        while True:
            stop_reason = self._reason_to_stop()
            if stop_reason and not self.history.waiting:
                self.stop_reason = self.stop_reason or stop_reason
                return None
            trial = self.history.next_trial()
            try:
                job = self.search.trial_job(trial.params)
            except UserError as error:  # values that are each allowed, but not together
                self._fail_without_job(trial, str(error))
                continue
            repair(job)
            self._weights.hold(job)
            self._running[tune_id] = _Running(trial, job, self._study_run.child(trial.name, job))
            return job

    def report(self, tune_id: str, epochs: Sequence[Epoch]) -> bool:
        """Record a trial's epochs, and return whether it should go on."""
        running = self._running[tune_id]
        is_behind = self._record(running, epochs)
        stop_reason = self._reason_to_stop()
        if is_behind:
            self._close(tune_id, "pruned", f"behind earlier trials after epoch {epochs[-1].number}")
        elif stop_reason in STOPS_THAT_PRUNE and not self.history.is_default(running.trial):
            self.stop_reason = stop_reason
            self._close(tune_id, "pruned", STOPS_THAT_PRUNE[stop_reason])
        self._show_progress()
        return tune_id in self._running

    def end(self, tune_id: str, epochs: Sequence[Epoch], scores: dict[str, float], error: str | None) -> None:
        """End a trial as complete, or with an `error` as failed. `scores` are the dev metrics, and any `cost`."""
        if tune_id not in self._running:  # it has been pruned
            return
        running = self._running[tune_id]
        self._record(running, epochs)
        running.trial.cost = scores.pop("cost", None)
        running.trial.metrics = scores
        self._close(tune_id, "complete" if error is None else "failed", error)
        self._show_progress()

    def _reason_to_stop(self) -> StopReason | None:
        if self.history.stop_reason != "target" and self._time_is_up():
            return "time"
        return self.history.stop_reason

    def _time_is_up(self) -> bool:
        limit = self.search.settings.seconds
        if not limit or self._start_time is None:
            return False
        if not self.history.trials:  # a study gets its first trial, however short the time
            return False
        return monotonic() - self._start_time > limit

    def _record(self, running: _Running, epochs: Sequence[Epoch]) -> bool:
        """Log the epochs that are new, and return whether the pruner would stop the trial."""
        if self._start_time is None:
            self._start_time = monotonic()
        if last := running.last_epoch:  # a restarted trial reports its stored epochs again
            epochs = [epoch for epoch in epochs if epoch.number > last.number]
        if not epochs:
            return False
        running.last_epoch = epochs[-1]
        running.run.log_epochs(epochs, running.job.metric)
        return self.history.should_prune(running.trial, epochs)

    def _fail_without_job(self, trial: TrialRecord, reason: str) -> None:
        run_key = f"{self.history.stored.key} trial {trial.number}"
        run = self._study_run.tracker.open(trial.name, "run", self._study_run, run_key)
        run.log_params(trial.params)
        trial.job_key = self.search.template.key  # this changes with the model's code, as the trial's own would
        self._finish(trial, run, "failed", reason)

    def _close(self, tune_id: str, state: State, reason: str | None) -> None:
        """End a running trial, and remove the weights that are now spare."""
        closed = self._running.pop(tune_id)
        closed.trial.job_key = closed.job.key
        self._finish(closed.trial, closed.run, state, reason)
        goal = self.search.goal
        if goal.can_win(closed.trial):
            self._weights.rank(closed.job, goal.rank(closed.trial))
        if self.history.waiting or self._trials_may_share_weights():  # trials that wait need their checkpoints
            return
        busy = [running.job for running in self._running.values()]
        if state == "pruned":  # its actor has yet to hear of it
            busy.append(closed.job)
        self._weights.remove_spare(busy)

    def _trials_may_share_weights(self) -> bool:
        """Return whether a later trial may well differ from an ended one in decoding alone, and need its weights."""
        space = self.search.space
        return space.searches_decoding and (space.is_finite or self.search.settings.sampler == "grid")

    def _finish(self, trial: TrialRecord, run: Run, state: State, reason: str | None) -> None:
        # MLflow's queue first: if the driver dies in between, the trial is still open and both are written again.
        run.log_metrics(trial.metrics, "dev_")
        if self.search.goal.cost and trial.cost is not None:
            run.log_metrics({self.search.goal.cost: trial.cost})
        run.end(state, reason)
        self.history.finish(trial, state, reason)

    def _show_progress(self) -> None:
        history, settings = self.history, self.search.settings
        details = []
        if history.best_score is not None:
            details.append(f"best {history.best_score:.3f}")
        details += [f"{count} {state}" for state, count in history.counts().items() if count]
        latest_epochs = []
        for running in self._running.values():
            if epoch := running.last_epoch:
                latest_epochs.append(f"#{running.trial.number} epoch {epoch.number}: {epoch.best:.3f}")
        details += latest_epochs[:RUNNING_TRIALS_SHOWN]
        is_open_ended = settings.time or settings.plateau
        total = None if is_open_ended else len(history.ended) + len(self._running) + history.remaining
        self._update(len(history.ended), total, ", ".join(details))
