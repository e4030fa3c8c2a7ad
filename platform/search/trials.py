"""The life of each trial, as the driver sees it: created, progressing, and ended in a named state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic

from optuna.trial import Trial, TrialState

from cohlab.models.errors import UserError
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.search.database import STATES
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.study import Study
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.repair import repair


@dataclass(frozen=True)
class Status:
    """What a progress display shows."""

    ended: dict[str, int]
    total: int | None
    running: dict[int, Epoch]  # the last epoch, by trial number
    best: float | None


@dataclass
class _Active:
    trial: Trial
    job: Job
    run: Run
    last: Epoch | None = None


def trial_run(parent: Run, number: int, job: Job) -> Run:
    return parent.child(f"trial {number}", job)


class Trials:
    def __init__(
        self,
        study: Study,
        template: Job,
        parent: Run,
        retention: WeightRetention,
        seconds: float | None,
        watch: Callable[[Status], None],
    ) -> None:
        self.study, self.template, self.parent, self.retention, self.watch = study, template, parent, retention, watch
        self.seconds = seconds
        # A cluster's nodes may take minutes to come, so there the clock starts with the first result.
        self.began = None if on_cluster() else monotonic()
        self.active: dict[str, _Active] = {}
        self.ended = study.counts()
        self.best = next((each.value for each in study.ranked()), None)

    @property
    def out_of_time(self) -> bool:
        return self.seconds is not None and self.began is not None and monotonic() - self.began > self.seconds

    def create(self, key: str) -> Job | None:
        """The next trial's job, or None if the budget is spent. A study always gets its first trial."""
        while self.study.remaining and not (self.out_of_time and self.study.started and not self.study.unfinished):
            trial, chosen = self.study.next_trial()
            try:
                job = replace(self.template, config=self.study.space.config(chosen))
            except UserError as error:  # values that are each allowed, but not together
                own = f"{self.study.key} trial {trial.number}"
                run = self.parent.tracker.open(f"trial {trial.number}", "run", self.parent, own)
                run.log_params(chosen)
                self._finish(trial, run, TrialState.FAIL, None, str(error))
                continue
            repair(job)
            self.retention.hold(job)
            self.active[key] = _Active(trial, job, trial_run(self.parent, trial.number, job))
            return job
        return None

    def progress(self, key: str, epochs: Sequence[Epoch]) -> bool:
        """Record `epochs`; returns whether the trial should go on."""
        active = self.active[key]
        if self._record(active, epochs):
            self._close(key, TrialState.PRUNED, None, f"behind earlier trials after epoch {epochs[-1].number}")
        elif self.out_of_time and (self.best is not None or active.trial.number > 0):
            self._close(key, TrialState.PRUNED, None, "the time was up")
        self._show()
        return key in self.active

    def end(self, key: str, epochs: Sequence[Epoch], metrics: dict[str, float], error: str | None) -> None:
        if key not in self.active:  # pruned
            return
        self._record(self.active[key], epochs)
        if error is None:
            score = metrics[self.template.metric]
            self.best = score if self.best is None else max(self.best, score)
            self._close(key, TrialState.COMPLETE, metrics, None)
        else:
            self._close(key, TrialState.FAIL, None, error)
        self._show()

    def _record(self, active: _Active, epochs: Sequence[Epoch]) -> bool:
        self.began = self.began or monotonic()
        # A restarted trial reports its stored epochs again.
        fresh = [each for each in epochs if active.last is None or each.number > active.last.number]
        if not fresh:
            return False
        active.last = fresh[-1]
        active.run.log_epochs(fresh, active.job.metric)
        return self.study.should_prune(active.trial, fresh)

    def _close(self, key: str, state: TrialState, metrics: dict[str, float] | None, reason: str | None) -> None:
        active = self.active.pop(key)
        self._finish(active.trial, active.run, state, metrics, reason)
        if metrics:
            self.retention.rank(active.job, self.study.rank(active.trial.number, metrics))
        if not (self.study.has_twins or self.study.unfinished):  # open trials that wait need their checkpoints
            ending = [active.job] if state == TrialState.PRUNED else []  # its actor has yet to hear of it
            self.retention.settle([*ending, *(each.job for each in self.active.values())])

    def _finish(
        self, trial: Trial, run: Run, state: TrialState, metrics: dict[str, float] | None, reason: str | None
    ) -> None:
        # MLflow's queue first: if the driver dies in between, the trial is still open and both are written again.
        run.log_metrics(metrics or {}, "dev_")
        run.end(STATES[state], reason)
        self.study.finish(trial, state, metrics, reason)
        self.ended[STATES[state]] += 1

    def _show(self) -> None:
        running = {each.trial.number: each.last for each in self.active.values() if each.last}
        total = sum(self.ended.values()) + len(self.active) + self.study.remaining
        self.watch(Status(self.ended, None if self.seconds else total, running, self.best))
