"""The life of each trial, as the driver sees it: created, progressing, and ended in a named state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import monotonic

from cohlab.models.errors import UserError
from cohlab.platform.config.progress import Update
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.search.records import State, TrialRecord
from cohlab.platform.search.retention import WeightRetention
from cohlab.platform.search.study import Stop, Study
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job
from cohlab.platform.training.loop import Epoch
from cohlab.platform.training.repair import repair

CUT_SHORT = {"time": "the time was up", "target": "another trial had reached the target"}
RUNNING_SHOWN = 4


@dataclass
class _Active:
    trial: TrialRecord
    job: Job
    run: Run
    last: Epoch | None = None


def trial_run(parent: Run, number: int, job: Job) -> Run:
    return parent.child(f"trial {number}", job)


class Trials:
    def __init__(self, study: Study, template: Job, parent: Run, retention: WeightRetention, update: Update) -> None:
        self.study, self.template, self.parent, self.retention, self.update = study, template, parent, retention, update
        # A cluster's nodes may take minutes to come, so there the clock starts with the first result.
        self.began = None if on_cluster() else monotonic()
        self.active: dict[str, _Active] = {}
        self.put_back: list[str] = []  # active trials that wait for another try
        self.stopped: Stop | None = None

    def _stop(self) -> Stop | None:
        """A study always gets its first trial, however short the time."""
        seconds = self.study.settings.seconds
        late = seconds and self.began and self.study.trials and monotonic() - self.began > seconds
        return "target" if self.study.stop == "target" else "time" if late else self.study.stop

    def create(self, key: str) -> Job | None:
        """The next trial's job, or None if the search is over."""
        if self.put_back:
            self.active[key] = self.active.pop(self.put_back.pop(0))
            return self.active[key].job
        while self.study.unfinished or not (stop := self._stop()):
            trial = self.study.next_trial()
            try:
                job = replace(self.template, config=self.study.space.config(trial.params))
            except UserError as error:  # values that are each allowed, but not together
                own = f"{self.study.key} trial {trial.number}"
                run = self.parent.tracker.open(f"trial {trial.number}", "run", self.parent, own)
                run.log_params(trial.params)
                trial.job_key = self.template.key  # it has no job of its own
                self._finish(trial, run, "failed", str(error))
                continue
            repair(job)
            self.retention.hold(job)
            self.active[key] = _Active(trial, job, trial_run(self.parent, trial.number, job))
            return job
        self.stopped = self.stopped or stop
        return None

    def progress(self, key: str, epochs: Sequence[Epoch]) -> bool:
        """Record `epochs`; returns whether the trial should go on."""
        active = self.active[key]
        if self._record(active, epochs):
            self._close(key, "pruned", f"behind earlier trials after epoch {epochs[-1].number}")
        elif (stop := self._stop()) in CUT_SHORT and not self.study.is_default(active.trial):
            self.stopped = stop
            self._close(key, "pruned", CUT_SHORT[stop])
        self._show()
        return key in self.active

    def end(self, key: str, epochs: Sequence[Epoch], scores: dict[str, float], error: str | None) -> None:
        """`scores` are the dev metrics, and the `cost` if one is sought."""
        if key not in self.active:  # pruned
            return
        self._record(active := self.active[key], epochs)
        active.trial.cost, active.trial.metrics = scores.pop("cost", None), scores
        self._close(key, "complete" if error is None else "failed", error)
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

    def _close(self, key: str, state: State, reason: str | None) -> None:
        active, goal = self.active.pop(key), self.study.goal
        active.trial.job_key = active.job.key
        self._finish(active.trial, active.run, state, reason)
        if goal.admits(active.trial):
            self.retention.rank(active.job, goal.rank(active.trial))
        if not (self.study.has_twins or self.study.unfinished):  # open trials that wait need their checkpoints
            ending = [active.job] if state == "pruned" else []  # its actor has yet to hear of it
            self.retention.settle([*ending, *(each.job for each in self.active.values())])

    def _finish(self, trial: TrialRecord, run: Run, state: State, reason: str | None) -> None:
        # MLflow's queue first: if the driver dies in between, the trial is still open and both are written again.
        run.log_metrics(trial.metrics, "dev_")
        if self.study.goal.cost and trial.cost is not None:
            run.log_metrics({self.study.goal.cost: trial.cost})
        run.end(state, reason)
        self.study.finish(trial, state, reason)

    def _show(self) -> None:
        study = self.study
        parts = [] if study.best is None else [f"best {study.best:.3f}"]
        parts += [f"{count} {state}" for state, count in study.counts().items() if count]
        running = [(each.trial.number, each.last) for each in self.active.values() if each.last]
        parts += [f"#{number} epoch {epoch.number}: {epoch.best:.3f}" for number, epoch in running[:RUNNING_SHOWN]]
        open_ended = study.settings.time or study.settings.plateau
        total = None if open_ended else len(study.ended) + len(self.active) + study.remaining
        self.update(len(study.ended), total, ", ".join(parts))
