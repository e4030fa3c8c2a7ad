"""Optuna's sampler and pruner, on a study in memory that holds the trials which apply to today's space and goal.

A stored study cannot change its choices or its objectives. This one is made anew for each command, so a search can.
"""

from typing import Any

import optuna
from optuna.trial import Trial, TrialState

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.records import Goal, TrialRecord
from cohlab.platform.search.space import Space

RANDOM_TRIALS = 6  # before TPE has enough to go by
OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Advisor:
    def __init__(self, space: Space, settings: SearchSettings, goal: Goal, seed: int) -> None:
        self.space, self.goal = space, goal
        self.seeks_front = goal.cost is not None and goal.max_cost is None
        self.study = optuna.create_study(
            directions=["maximize", "minimize"] if self.seeks_front else ["maximize"],
            sampler=_sampler(settings, seed),
            pruner=_pruner(settings),
        )

    def ask(self, planned: dict[str, Any] | None = None) -> Trial:
        """A trial with its `params` set: the `planned` ones, or the sampler's."""
        if planned is not None:
            self.study.enqueue_trial(planned)
        self.space.suggest(trial := self.study.ask())
        return trial

    def is_behind(self, trial: Trial, epoch: int, best: float) -> bool:
        """With a cost nothing is: a cheap trial is behind the others, and yet what is sought."""
        if self.goal.cost:
            return False
        trial.report(best, epoch)
        return trial.should_prune()

    def tell(self, trial: Trial, record: TrialRecord) -> None:
        if record.state != "complete" or (self.goal.cost and record.cost is None):
            self.study.tell(trial, state=OPTUNA_STATES["pruned" if record.state == "pruned" else "failed"])
            return
        if self.goal.max_cost is not None and record.cost is not None:
            trial.set_constraint("cost", record.cost - self.goal.max_cost)
        self.study.tell(trial, [self.goal.score(record), *[record.cost or 0.0] * self.seeks_front])

    def recall(self, record: TrialRecord) -> None:
        """Go through an ended trial again, so that successive halving has its rungs back."""
        trial = self.ask(record.params)
        has_rungs = isinstance(self.study.pruner, optuna.pruners.SuccessiveHalvingPruner)
        for epoch, best in sorted(record.curve.items()) if not self.goal.cost else ():
            trial.report(best, epoch)
            if has_rungs:
                trial.should_prune()
        self.tell(trial, record)


def _sampler(settings: SearchSettings, seed: int) -> optuna.samplers.BaseSampler:
    if settings.sampler == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    return optuna.samplers.RandomSampler(seed=seed)  # a grid's points are all queued


def _pruner(settings: SearchSettings) -> optuna.pruners.BasePruner:
    if settings.pruner == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=settings.grace)
    if settings.pruner == "asha":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=settings.grace, reduction_factor=3)
    return optuna.pruners.NopPruner()
