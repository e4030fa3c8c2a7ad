"""Follow each of a study's trials from its start to its end, with its MLflow run, its weights and the progress."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic, time

from cohlab.models.errors import UserError
from cohlab.platform.config.progress import Update
from cohlab.platform.execution.job_output import tell_of_output
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.stalls.notes import TIME_WAS_UP, tells_of_a_stall
from cohlab.platform.search.pruner import Ending, Report
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.search import Search
from cohlab.platform.search.trial_record import TrialRecord
from cohlab.platform.search.trials import StopReason, TrialHistory
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.repair import repair

logger = logging.getLogger("cohlab")

RUNNING_TRIALS_SHOWN = 4


@dataclass(eq=False)
class _Started:
    trial: TrialRecord
    job: Job
    run: Run
    last_epoch: Epoch | None = None
    unlogged_epochs: list[Epoch] = field(default_factory=list)  # an epoch is logged once the pruner has judged it
    scores: dict[str, float] = field(default_factory=dict)  # they count only if the trial ends as complete


class RunningTrials:
    """Starts one study's trials, hears of their epochs and ends them.

    It lives in the driver. Ray Tune calls it through `tuner`, and names each trial by a `tune_id` of its own. A trial
    can outlast its actor, while the pruner waits for earlier trials, and can end before its actor hears of it.
    """

    def __init__(
        self, search: Search, history: TrialHistory, study_run: Run, weights: WeightRetention, update: Update
    ) -> None:
        self.search = search
        self.history = history
        self._study_run = study_run
        self._weights = weights
        self._update = update
        self._started: dict[TrialRecord, _Started] = {}  # those that have not ended
        self._on_actors: dict[str, _Started] = {}  # by tune_id
        self._to_retry: list[_Started] = []
        self._ran_out_of_time = False
        # A cluster's nodes may take minutes to come, so there the clock starts with the first result.
        self._start_time = None if on_cluster() else monotonic()

    @property
    def stop_reason(self) -> StopReason:
        """What ended the trials, once they have ended."""
        if self._ran_out_of_time and self.history.stop_reason != "target":
            return "time"
        return self.history.stop_reason or "trials"

    @property
    def has_more(self) -> bool:
        """Whether `start` may yet give a job, now or when running trials have ended."""
        if self._to_retry or self.history.waiting:
            return True
        return not self.history.stop_reason and not self._ran_out_of_time

    @property
    def actor_count(self) -> int:
        """How many of the study's trials Ray Tune has."""
        return len(self._on_actors)

    def start(self, tune_id: str) -> Job | None:
        """Start the next trial and return its job, or return None if none can start now."""
        while self._to_retry:
            started = self._to_retry.pop(0)
            if self._goes_on(started):
                self._on_actors[tune_id] = started
                return started.job
        if not self.history.stop_reason and self._time_is_up():
            self._ran_out_of_time = True
        while self.has_more and self.history.can_start:
            trial = self.history.next_trial()
            try:
                job = self.search.trial_job(trial.params)
            except UserError as error:  # values that are each allowed, but not together
                self._fail_without_job(trial, str(error))
                continue
            repair(job)
            self._weights.hold(job)
            started = _Started(trial, job, self._study_run.child(trial.name, job))
            self._started[trial] = self._on_actors[tune_id] = started
            return job
        return None

    def within_time(self, tune_id: str, resources: Resources) -> Resources:
        """Return a started trial's resources with the end of `time=`, which the default trial alone may outlast."""
        limit = self.search.settings.seconds
        if not limit or self._start_time is None:
            return resources
        deadline = time() + limit - (monotonic() - self._start_time)
        return resources.until(deadline, not self.history.is_default(self._on_actors[tune_id].trial))

    def report(self, tune_id: str, epochs: Sequence[Epoch]) -> bool:
        """Record a trial's epochs, and return whether it should go on."""
        started = self._on_actors[tune_id]
        self._tell_pruner(started, epochs)
        if self._goes_on(started) and self._time_is_up() and not self.history.is_default(started.trial):
            self._ran_out_of_time = True
            self.history.pruner.cut_short(started.trial, TIME_WAS_UP)
        self._close_decided_trials()
        if not self._goes_on(started):
            del self._on_actors[tune_id]
        return tune_id in self._on_actors

    def end(self, tune_id: str, epochs: Sequence[Epoch], scores: dict[str, float], error: str | None) -> None:
        """Record that a trial's job is complete, or has an `error`. `scores` are the dev metrics, and any `cost`."""
        if started := self._on_actors.pop(tune_id, None):  # else `report` has stopped it
            started.scores = scores
            if error is not None:
                tell_of_output(started.job, f"Trial {started.trial.number}")
            self._tell_pruner(started, epochs, Ending("complete" if error is None else "failed", error))
            self._close_decided_trials()

    def cut_short(self, tune_id: str, reason: str) -> None:
        """Record that a trial was stopped within an epoch, since the time was up."""
        self._ran_out_of_time = True
        if (started := self._on_actors.pop(tune_id, None)) and self._goes_on(started):
            self.history.pruner.cut_short(started.trial, reason)
            self._close_decided_trials()

    def retry(self, tune_id: str) -> None:
        """Have `start` give a trial's job again, since it was stopped through no fault of its own."""
        if started := self._on_actors.pop(tune_id, None):
            self._to_retry.append(started)

    def _goes_on(self, started: _Started) -> bool:
        return started.trial in self._started and self.history.pruner.ending(started.trial) is None

    def _time_is_up(self) -> bool:
        limit = self.search.settings.seconds
        if not limit or self._start_time is None:
            return False
        if not self.history.trials:  # a study gets its first trial, however short the time
            return False
        return monotonic() - self._start_time > limit

    def _tell_pruner(self, started: _Started, epochs: Sequence[Epoch], job_ending: Ending | None = None) -> None:
        if self._start_time is None:
            self._start_time = monotonic()
        if not self._goes_on(started):
            return
        if last := started.last_epoch:  # a restarted trial reports its stored epochs again
            epochs = [epoch for epoch in epochs if epoch.number > last.number]
        job, is_default = started.job, self.history.is_default(started.trial)
        reports = []
        for epoch in epochs:
            can_prune = not is_default and not epoch.is_last(job.epochs, job.patience)
            reports.append(Report(epoch.number, epoch.best, can_prune))
            started.unlogged_epochs.append(epoch)
            started.last_epoch = epoch
        self.history.pruner.report(started.trial, reports, job_ending)

    def _fail_without_job(self, trial: TrialRecord, reason: str) -> None:
        run_key = f"{self.history.stored.key} trial {trial.number}"
        run = self._study_run.tracker.open(trial.name, "run", self._study_run, run_key)
        run.log_params(trial.params)
        # The template stands in for its job: that key changes with the model's code, as the trial's own would.
        self._started[trial] = _Started(trial, self.search.template, run)
        self.history.pruner.report(trial, [], Ending("failed", reason))
        self._close_decided_trials()

    def _close_decided_trials(self) -> None:
        """Log the epochs that have been judged, and end every trial whose ending is decided."""
        for started in self._started.values():
            judged = [epoch for epoch in started.unlogged_epochs if epoch.number in started.trial.curve]
            started.run.log_epochs(judged, started.job.metric)
            del started.unlogged_epochs[: len(judged)]
        while decided := self.history.next_ending():
            trial, ending = decided
            self._close(self._started.pop(trial), ending)
            self._remove_spare_weights()
        if self.history.stop_reason == "target":
            for started in self._started.values():
                started.run.end("pruned", "an earlier trial reached the target, so this one does not count")
            self._started.clear()
        self._show_progress()

    def _close(self, started: _Started, ending: Ending) -> None:
        trial, run, goal = started.trial, started.run, self.search.goal
        trial.job_key = started.job.key
        if ending.state == "complete":
            trial.cost = started.scores.pop("cost", None)
            trial.metrics = started.scores
        # MLflow's queue first: if the driver dies in between, the trial is still open and both are written again.
        run.log_metrics(trial.metrics, "dev_")
        if goal.cost and trial.cost is not None:
            run.log_metrics({goal.cost: trial.cost})
        run.end(ending.state, ending.reason)
        self.history.finish(trial, ending.state, ending.reason)
        if tells_of_a_stall(ending.reason):
            logger.warning(f"Trial {trial.number} of '{self.history.name}' failed: {ending.reason}.")
        if goal.can_win(trial):
            self._weights.rank(started.job, goal.rank(trial))

    def _remove_spare_weights(self) -> None:
        if self.history.waiting or self._trials_may_share_weights():  # trials that wait need their checkpoints
            return
        self._weights.remove_spare(started.job for started in (*self._started.values(), *self._on_actors.values()))

    def _trials_may_share_weights(self) -> bool:
        """Return whether a later trial may well differ from an ended one in decoding alone, and need its weights."""
        space = self.search.space
        return space.searches_decoding and (space.is_finite or self.search.settings.sampler == "grid")

    def _show_progress(self) -> None:
        history, settings = self.history, self.search.settings
        details = []
        if (best_score := history.best_score) is not None:
            details.append(f"best {best_score:.3f}")
        counts = history.counts()
        details += [f"{count} {state}" for state, count in counts.items() if count]
        latest_epochs = []
        for started in self._on_actors.values():
            if started.last_epoch and started.trial in self._started:
                epoch = started.last_epoch
                latest_epochs.append(f"#{started.trial.number} epoch {epoch.number}: {epoch.best:.3f}")
        details += latest_epochs[:RUNNING_TRIALS_SHOWN]
        ended_count = sum(counts.values())
        total = None if settings.is_open_ended else ended_count + len(self._started) + history.remaining
        self._update(ended_count, total, ", ".join(details))
