"""A study's trials: which comes next, when it may start, and when the search is over.

The search repeats exactly, however many trials run at once and in whatever order they report:

- A trial's values depend on its number, and on the results of all earlier trials but the last `lag`, which it
  does not wait for.
- The `Pruner` compares a trial with those of lower numbers only.
- `plateau=` and `target=` stop at the trial at which they would if trials ran one at a time.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import plugin_of
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.search import database
from cohlab.platform.search.lag import SMALL_MACHINE_LAG
from cohlab.platform.search.pruner import Ending, Pruner
from cohlab.platform.search.sampler import RANDOM_TRIALS, Sampler
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.stored_study import StoredStudy, best_configs
from cohlab.platform.search.trial_record import END_STATES, Goal, Params, State, TrialRecord, hashable
from cohlab.platform.store.migrations.studies import ran_todays_code

StopReason = Literal["trials", "time", "plateau", "target", "exhausted"]

MOST_ENUMERATED = 1000  # a larger space is left to the sampler, however many trials there are


def is_current(trial: TrialRecord, search: Search, notes: dict[str, Any]) -> bool:
    """Return whether a trial that has ended ran today's code and files. `notes` are those of its study."""
    try:
        job = search.trial_job(trial.params)
    except UserError:  # as in `RunningTrials.start`
        job = search.template
    if trial.job_key is not None:
        return trial.job_key == job.key
    return ran_todays_code(notes, job.identity, job.root, plugin_of(job.model, job.config))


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
    """The trials of a stored study so far, which one comes next, and whether the search is over.

    Start a trial with `next_trial` while `can_start`, tell the `pruner` of its epochs, and `finish` each `next_ending`.
    """

    def __init__(
        self, stored: StoredStudy, space: Space, settings: SearchSettings, default_lag: int = SMALL_MACHINE_LAG
    ) -> None:
        self.name = stored.name
        self.stored = stored
        self.space = space
        self.settings = settings
        self.goal = Goal(space.metric, settings.cost, settings.max_cost)
        self.lag = stored.settle_lag(settings.lag, default_lag)
        self.trials = stored.records(self.goal)  # those that lie in the space, by number
        self._planned = deque(planned_trials(space, settings, self.trials))
        self._is_exhaustive = is_exhaustive(space, settings)
        self._take_stock()

    @classmethod
    @contextmanager
    def open(
        cls,
        name: str,
        space: Space,
        settings: SearchSettings,
        identity: dict[str, Any],
        data: dict[str, Any] | None = None,
        default_lag: int = SMALL_MACHINE_LAG,
    ) -> Iterator[Self]:
        """Lock the study of this name and read its trials. `StoredStudy` explains `identity` and `data`."""
        with database.locked(name) as lock:
            yield cls(StoredStudy(name, lock, space, identity, data), space, settings, default_lag)

    def _take_stock(self) -> None:
        """Work out from `trials` all that the next decisions depend on. No trial may be running."""
        self._sampler = Sampler(self.space, self.settings, self.goal)
        self.pruner = Pruner(self.settings, self.trials)
        self._open = [trial for trial in self.trials if trial.state == "open"]
        self.waiting = list(self._open)  # left open by an earlier command, and not yet taken up
        self._settled_count = 0  # the trials before the first open one
        self._improvements: list[TrialRecord] = []  # each of these settled trials beat all before it
        self._last_improvement = 0  # how many trials there are up to and with the last of them
        self._reached_target = False
        self._settle()

    def _settle(self) -> None:
        """Go through the ended trials that no open one precedes, in order, for `plateau=` and `target=`."""
        target = self.settings.target
        while self._settled_count < len(self.trials) and self.trials[self._settled_count].state != "open":
            trial = self.trials[self._settled_count]
            self._settled_count += 1
            if self.goal.improves(trial, self._improvements):
                self._improvements.append(trial)
                self._last_improvement = self._settled_count
                if target is not None and self.goal.score(trial) >= target:
                    self._reached_target = True
        if self._reached_target:  # later trials do not count, and stay open in case the study is extended
            self.waiting.clear()

    @property
    def ended(self) -> list[TrialRecord]:
        """The complete, pruned and failed trials, by number."""
        return [trial for trial in self.trials if trial.state != "open"]

    @property
    def best_score(self) -> float | None:
        """The highest score of a trial that can win."""
        return max(map(self.goal.score, filter(self.goal.can_win, self.trials)), default=None)

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no new trial is to start, or None if one may yet. `RunningTrials` watches the time."""
        if self._reached_target:
            return "target"
        if self._is_exhaustive and not self._planned:
            return "exhausted"
        if self._may_be_on_plateau and not self._open:
            return "plateau"
        if len(self.trials) >= self.settings.trial_budget:
            return "trials"
        return None

    @property
    def _may_be_on_plateau(self) -> bool:
        """Whether `plateau=` ends the search here, unless an open trial turns out to be a gain."""
        plateau = self.settings.plateau
        return plateau is not None and len(self.trials) - self._last_improvement >= plateau

    @property
    def _known_count(self) -> int:
        """How many trials the next one may learn from: all but those of the last `lag` numbers."""
        return bisect_left(self.trials, self.stored.trial_count - self.lag, key=lambda trial: trial.number)

    @property
    def can_start(self) -> bool:
        """Whether a trial can start now. If not, either there is a `stop_reason`, or an open trial must end first."""
        if self.waiting:
            return True
        if self.stop_reason or self._may_be_on_plateau:
            return False
        if self._planned or not self._sampler.reads_results(self._known_count):
            return True
        return self._settled_count >= self._known_count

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
            return self.waiting.pop(0)
        if self._planned:
            params = self._planned.popleft()
        else:
            params = self._sampler.suggest(self.stored.trial_count, self.trials, self._known_count)
        trial = self.stored.add(params)
        self.trials.append(trial)
        self._open.append(trial)
        self.pruner.add(trial)
        return trial

    def is_default(self, trial: TrialRecord) -> bool:
        """Return whether this is the trial of the default configuration, which the others are measured against."""
        return trial.params == self.space.default()

    def next_ending(self) -> tuple[TrialRecord, Ending] | None:
        """Return a trial that is to be finished now, and how it ends, or None if there is none.

        With `target=` trials end in order, since one does not count if an earlier one reaches the target.
        """
        if self._reached_target:
            return None
        for trial in self._open if self.settings.target is None else self._open[:1]:
            if ending := self.pruner.ending(trial):
                return trial, ending
        return None

    def finish(self, trial: TrialRecord, state: State, reason: str | None = None) -> None:
        """End a trial and store it. A complete one must have its `metrics`, and its `cost` if one is sought."""
        trial.state = state
        trial.reason = reason
        self.stored.finish(trial, self.goal)
        self._open.remove(trial)
        self.pruner.remove(trial)
        self._settle()

    def outdated(self, search: Search) -> list[TrialRecord]:
        """Return the trials that ended with other code or files than today's, be they complete, pruned or failed."""
        return [trial for trial in self.ended if not is_current(trial, search, self.stored.notes)]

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
        self._take_stock()
