"""Optuna's sampler and pruner, on a study in memory that holds the trials which lie in today's space.

Optuna lets no study change its choices or its objectives. This one is made anew for each command, so a search can.
"""

import optuna
from optuna.trial import Trial, TrialState

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, Params, TrialRecord

RANDOM_TRIALS = 6  # before the TPE sampler has enough to go by
UNPRUNED_TRIALS = 2  # before the median pruner has enough to go by
OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Advisor:
    """Suggests the next trial's values, and says when a trial has fallen behind."""

    def __init__(self, space: Space, settings: SearchSettings, goal: Goal, seed: int) -> None:
        self._space = space
        self._goal = goal
        self._study = optuna.create_study(
            directions=["maximize", "minimize"] if goal.seeks_front else ["maximize"],
            sampler=_sampler(settings, seed),
            pruner=_pruner(settings),
        )

    def ask(self, planned: Params | None = None) -> Trial:
        """Return a new trial whose `params` are the `planned` ones, or else the sampler's."""
        if planned is not None:
            self._study.enqueue_trial(planned)
        trial = self._study.ask()
        self._space.suggest(trial)
        return trial

    def is_behind(self, trial: Trial, epoch: int, best_score: float) -> bool:
        """Report a trial's best score up to this epoch, and return whether the pruner would stop it."""
        if self._goal.cost:  # a cheap trial scores less than the others, and may yet be what is sought
            return False
        trial.report(best_score, epoch)
        return trial.should_prune()

    def tell(self, trial: Trial, record: TrialRecord) -> None:
        """Tell the sampler and the pruner how a trial ended."""
        goal = self._goal
        lacks_cost = goal.cost and record.cost is None
        if record.state != "complete" or lacks_cost:
            self._study.tell(trial, state=TrialState.PRUNED if record.state == "pruned" else TrialState.FAIL)
            return
        if goal.max_cost is not None and record.cost is not None:
            trial.set_constraint("cost", record.cost - goal.max_cost)
        objectives = [goal.score(record)]
        if goal.seeks_front:
            objectives.append(record.cost or 0.0)
        self._study.tell(trial, objectives)

    def replay(self, record: TrialRecord) -> None:
        """Go through a trial that an earlier command ended, as if it ran now."""
        trial = self.ask(record.params)
        if not self._goal.cost:
            has_rungs = isinstance(self._study.pruner, optuna.pruners.SuccessiveHalvingPruner)
            for epoch, best_score in sorted(record.curve.items()):
                trial.report(best_score, epoch)
                if has_rungs:  # successive halving fills its rungs only when it is asked
                    trial.should_prune()
        self.tell(trial, record)


def _sampler(settings: SearchSettings, seed: int) -> optuna.samplers.BaseSampler:
    if settings.sampler == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    return optuna.samplers.RandomSampler(seed=seed)  # also for a grid, whose trials are all planned


def _pruner(settings: SearchSettings) -> optuna.pruners.BasePruner:
    if settings.pruner == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS, n_warmup_steps=settings.grace)
    if settings.pruner == "asha":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=settings.grace, reduction_factor=3)
    return optuna.pruners.NopPruner()
