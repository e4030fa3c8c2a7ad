"""Optuna's sampler, on a study in memory that holds the trials which lie in today's space.

Optuna lets no study change its choices or its objectives. This one is made anew for each command, so a search can.
"""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.trial import Trial, TrialState

from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, Params, TrialRecord

RANDOM_TRIALS = 6  # before the TPE sampler has enough to go by


class Sampler:
    """Suggests a trial's values. They depend on the arguments of `suggest` alone, and not on earlier calls."""

    def __init__(self, space: Space, settings: SearchSettings, goal: Goal) -> None:
        self._space = space
        self._settings = settings
        self._goal = goal
        self._study = optuna.create_study(directions=["maximize", "minimize"] if goal.seeks_front else ["maximize"])
        self._copies: list[Trial] = []  # of the earlier trials, in the study in memory
        self._told_count = 0

    def reads_results(self, known_count: int) -> bool:
        """Return whether a suggestion would depend on the results of this many trials, or be random anyway."""
        return self._settings.sampler == "tpe" and known_count >= RANDOM_TRIALS

    def suggest(self, number: int, earlier: Sequence[TrialRecord] = (), known_count: int = 0) -> Params:
        """Return the values of the trial of this number.

        It learns from the results of the first `known_count` of the `earlier` trials. The others count as running,
        which keeps it away from their values. From call to call, `earlier` and `known_count` may only grow.
        """
        seed = int(np.random.SeedSequence([self._settings.seed, number]).generate_state(1)[0])
        if self.reads_results(known_count):
            self._catch_up(earlier, known_count)
            self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        else:
            self._study.sampler = optuna.samplers.RandomSampler(seed=seed)
        draw = self._study.ask()
        params = self._space.suggest(draw)
        self._study.tell(draw, state=TrialState.FAIL)  # hides the draw: it comes back in `earlier`, as after a restart
        return params

    def _catch_up(self, earlier: Sequence[TrialRecord], known_count: int) -> None:
        for trial in earlier[len(self._copies) :]:
            self._study.enqueue_trial(trial.params)
            self._copies.append(self._study.ask())
            self._space.suggest(self._copies[-1])
        for position in range(self._told_count, known_count):
            self._tell(self._copies[position], earlier[position])
        self._told_count = known_count

    def _tell(self, copy: Trial, trial: TrialRecord) -> None:
        goal = self._goal
        if trial.state == "pruned":
            if trial.curve and not goal.cost:  # TPE ranks pruned trials by their last epoch and its score
                last_epoch = max(trial.curve)
                copy.report(trial.curve[last_epoch], last_epoch)
            self._study.tell(copy, state=TrialState.PRUNED)
            return
        if trial.state == "failed" or (goal.cost and trial.cost is None):
            self._study.tell(copy, state=TrialState.FAIL)
            return
        if goal.max_cost is not None and trial.cost is not None:
            copy.set_constraint("cost", trial.cost - goal.max_cost)
        objectives = [goal.score(trial)]
        if goal.seeks_front:
            objectives.append(trial.cost or 0.0)
        self._study.tell(copy, objectives)
